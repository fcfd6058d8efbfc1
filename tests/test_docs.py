"""The commands in the docs run as they are written, page by page, on small data and with small models."""

import re
import shlex
import shutil

import pytest
import yaml
from helpers import ROOT, TINY, run
from label_files import annotation, coco_labels, voc_object, write_image, write_json, write_roboflow, write_text

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STARTS = {"python train.py": "train", "python eval.py": "eval", "anchorlab": ""}
SMALL_MODEL = ["backbone=tiny", "neck.channels=16", "recipe.image_size=64", "recipe.short_side=64"]
SMALL = {
    "train": [*SMALL_MODEL, "data.limit=4", "recipe.max_steps=1", "recipe.for_heads.hidden=16"],
    "assign": SMALL_MODEL,
    "anchors": [*SMALL_MODEL, "k=2"],
    "receptive-field": [*SMALL_MODEL, "images=1", "classes=0", "margin=0"],
    "bench": ["heads=[fcos]", "depth=18", "height=64", "width=64", "batch_size=1", "repeats=1", "jobs=[inference]"],
}
SWEEPS_SHORTENED = ("seed", "recipe.lr")


def commands(page):
    """Each as (command, arguments), without what is [optional]."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for line in "".join(blocks).replace("\\\n", " ").splitlines():
        for start, command in STARTS.items():
            if line.startswith(f"{start} "):
                required = re.sub(r" \[([^\[\]]|\[[^\]]*\])*\]", "", line.removeprefix(start))
                first, *rest = shlex.split(f"{command} {required}", comments=True)
                yield first, rest


def variants_of(study):
    return ",".join(yaml.safe_load((ROOT / f"configs/study/{study}.yaml").read_text())["variants"])


def made_small(command, arguments, inputs):
    values = dict(argument.split("=", 1) for argument in arguments if "=" in argument and command != "compare")
    small = dict(each.split("=", 1) for each in SMALL.get(command, []))
    if "resume" in values:  # which takes no settings
        small = {}
    if "checkpoint" in values:
        small = {key: value for key, value in small.items() if not key.startswith(("backbone", "neck", "recipe"))}
    small |= {key: f"choice({values[key].split(',')[0]})" for key in SWEEPS_SHORTENED if "," in values.get(key, "")}
    if "study" in values:
        small |= {"seed": "0", "variant": ",".join(values.get("variant", variants_of(values["study"])).split(",")[:2])}
    if values.get("data.root", "").isupper():
        small["data.root"] = inputs / values["data"]
    placeholders = {"RUN": str(inputs / "run"), "HEAD": "fcos", "runs/demo/head=fcos": str(inputs / "run")}
    for key, value in values.items():
        for name, meant in placeholders.items():
            if value.startswith(name) and key != "output_dir":
                small[key] = value.replace(name, meant)
    return [each for each in arguments if each.partition("=")[0] not in small] + [f"{k}={v}" for k, v in small.items()]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A data set in each format, a finished run, and in `here` the files that the docs name."""
    folder, boxes = tmp_path_factory.mktemp("docs"), [(10, 10, 40, 30), (20, 5, 30, 50)]
    labels = coco_labels([annotation(box, n + 1) for n, box in enumerate(boxes)], (1, 2), ((1, "ellipse"),))
    write_text(folder / "yolo/data.yaml", "names: [ellipse]")
    for split, colour in (("train", "red"), ("val", "green"), ("test", "blue")):
        write_roboflow(folder / "coco" / split, labels)
        for n, (x, y, width, height) in enumerate(boxes):
            for kind in ("voc", "yolo"):
                write_image(folder / kind / split / f"{n}.jpg", colour=colour)
            labelled = voc_object("ellipse", (x, y, x + width, y + height))
            write_text(folder / f"voc/{split}/{n}.xml", f"<annotation>{labelled}</annotation>")
            write_text(folder / f"yolo/{split}/{n}.txt", f"0 0.5 0.5 {width / 80} {height / 60}")
    write_json(folder / "here/instances_val2017.json", labels)
    write_json(folder / "here/results.json", [annotation(boxes[0], score=1)])
    write_image(folder / "here/photos/a.jpg")
    run("train", *TINY, "neck.channels=16", "recipe.epochs=12", f"output_dir={folder}/run")
    return folder


def run_page(page, inputs, call, folder):
    shutil.copytree(inputs / "here", folder, dirs_exist_ok=True)
    found = list(commands(page))
    for command, arguments in found:
        if command == "compare" and not (folder / arguments[0]).exists():  # a sweep that another page has made
            shutil.copytree(inputs / "run", folder / arguments[0] / "run")
        call(command, *made_small(command, arguments, inputs))
    return found


def test_the_readmes_commands_run(inputs, call, tmp_path):
    assert {"inspect", "train", "compare", "eval"} <= {name for name, _ in run_page(PAGES[0], inputs, call, tmp_path)}
    assert (tmp_path / "runs/mine/report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if any(commands(page))], ids=lambda page: page.name)
def test_the_other_pages_commands_run(page, inputs, call, tmp_path):
    run_page(page, inputs, call, tmp_path)  # a command that fails exits


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, section in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if section:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], section
