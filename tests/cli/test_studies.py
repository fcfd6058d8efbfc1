"""Studies: every variant trains, and one command gives a report that answers the question."""

import base64
import json
import re
from itertools import pairwise

import pytest
import yaml
from helpers import TINY, make_batch
from label_files import write_text

from detectors.cli.between import walk
from detectors.cli.config import CONFIGS, compose
from detectors.cli.study import Study, with_study
from detectors.errors import UserError
from detectors.model import build_detector
from detectors.runs.settings import settings
from detectors.training.inputs import read_splits, with_fitted_anchors
from detectors.training.recipe import Recipe
from detectors.training.step import Step

STUDIES = sorted(path.stem for path in (CONFIGS / "study").glob("*.yaml"))


def variants(name, *typed):
    """Each variant's config, with `typed` on the command line."""
    study = Study.of(compose([f"study={name}"]))
    typed = [f"study={name}", *typed]
    config = compose(study.overrides(next(iter(study.variants)), typed, on_shapes=False))
    return {variant: study.experiment(config | {"variant": variant}, typed) for variant in study.variants}


@pytest.mark.parametrize("name", STUDIES)
def test_every_variant_differs_from_the_others_and_takes_a_step(name):
    configs = variants(name, "data=shapes", "recipe=demo", "data.limit=8")
    assert len({json.dumps(settings(config)) for config in configs.values()}) == len(configs)
    for config in configs.values():
        config = with_fitted_anchors(config, read_splits(config["data"])[0])
        model = build_detector(config["backbone"], config["neck"], config["head"], 3)
        before = [parameter.clone() for parameter in model.head.parameters()]
        values = Step(model, Recipe.from_config(config["recipe"]))(make_batch([[[8, 8, 44, 40]]]), 1e-3)
        assert values["loss/total"].isfinite() and values["assignment/positives_per_object"] >= 1
        assert any((old != new).any() for old, new in zip(before, model.head.parameters(), strict=True))


def test_the_pair_differs_only_in_what_it_regresses_from():
    configs = variants("heads")
    point, box = (configs[name]["head"] for name in ("fcos", "fcos_from_anchor"))
    assert {part for part in point if point[part] != box[part]} == {"prior", "coder"}


def test_what_is_typed_wins_over_the_studys_scenes_and_other_data_gets_none_of_them():
    assert variants("fcos_ablation")["fcos"]["data"]["max_overlap"] == 0.9
    assert variants("fcos_ablation", "data.max_overlap=0")["fcos"]["data"]["max_overlap"] == 0
    assert "max_overlap" not in variants("fcos_ablation", "data=voc")["fcos"]["data"]


def test_the_coco_study_has_the_published_settings_and_figures():
    config = variants("coco_1x", "data.root=/coco")["faster_rcnn"]
    assert (config["recipe"]["lr"], config["backbone"]["depth"], config["study"]["paper_ap"]) == (0.02, 50, 0.374)


@pytest.fixture
def own_argv(monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py"])


def test_a_study_is_three_seeds_of_each_variant_unless_told_otherwise(own_argv):
    line = with_study(["-m", "study=anchor_cost", "recipe.lr=1,2"])
    assert (line[1], line[-1]) == ("seed=0,1,2", "variant='one','three','nine','twenty'")
    line = with_study(["-m", "variant=one", "study=anchor_cost", "seed=5"])
    assert (line[1], line[-1]) == ("seed=5", "variant='one'")


def test_the_printed_config_is_the_variants_and_its_own_keys_may_be_typed(call):
    arguments = "study=odd_shapes", "variant=kmeans", "head.prior.k=4", "--cfg", "job"
    config = yaml.safe_load(call("train", *arguments).out)
    assert (config["head"]["prior"]["k"], config["data"]["max_aspect"]) == (4, 8)


@pytest.mark.parametrize(
    ("given", "message"), [("{on: head=ssd}", "name the variant True"), ("{a: [x=1]}", "one line")]
)
def test_a_badly_written_study_is_refused(call, tmp_path, given, message):
    write_text(tmp_path / "study/mine.yaml", f"question: Why?\nvariants: {given}")
    with pytest.raises(SystemExit, match=message):
        call("train", "-m", "-cd", tmp_path, "study=mine")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["study=heads"], "add -m, or choose one variant="),
        (["-m", "study=head"], "study=head is unknown. Choose from anchor_cost"),
        (["-m", "study=heads", "head=ssd"], "study=heads sets head itself"),
        (["-m", "study=heads,scale"], "one study at a time"),
        (["-m", "study=between", "b=faster_rcnn"], "b=faster_rcnn is not a dense head"),
        (["-m", "study=between", "a=fcos"], "have the same parts"),
        (["-m", "study=between", "a=ssd,atss"], "one head each"),
    ],
)
def test_mistakes_are_named(own_argv, arguments, message):
    with pytest.raises(UserError, match=message):
        with_study(arguments)


def test_a_users_own_study_trains_and_its_report_has_every_kind_of_plot(call, tmp_path):
    study = {"question": "Is <b> mining better?", "shared": "head=retinanet", "paper_ap": {"mined": 0.25}}
    study["variants"] = {"plain": None, "mined": "head/sampler=hard_negatives"}
    study["plots"] = ["variant", "by_size", "by_aspect_ratio", "negatives_per_positive", "flops"]
    (tmp_path / "study").mkdir()
    (tmp_path / "study/mine.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    call("train", "-m", "--config-dir", tmp_path, "study=mine", "seed=0", *TINY, "recipe.max_steps=4")
    result = json.loads(call("compare", "runs/shapes-demo-mine", "--json").out)
    assert [(pair["b"], pair["verdict"]) for pair in result["pairs"]] == [("variant=plain", "withheld")]
    assert {group["name"]: group.get("paper_AP") for group in result["groups"]} == {
        "variant=plain": None,
        "variant=mined": 0.25,
    }
    assert not [each["key"] for each in result["differences"] if each["confound"]]
    history = json.loads(next(tmp_path.glob("runs/shapes-demo-mine/*variant=mined*/history.json")).read_text())
    assert history["training"][0]["negatives_per_positive"] == 3

    page = (tmp_path / "runs/shapes-demo-mine/report.html").read_text()
    assert "<h1>Is &lt;b&gt; mining better?</h1>" in page
    section = page.partition("<h2>Verdicts</h2>")[2].partition("<h2>")[0]
    drawn = [base64.b64decode(each).decode() for each in re.findall('base64,([^"]+)', section)]
    labels = ["withheld", "published, on COCO", "small", "2:3 to 3:2", "per positive", "GFLOPs"]
    assert all(label in svg and ">mined" in svg for label, svg in zip(labels, drawn, strict=True))
    assert not any("mathdefault" in svg for svg in drawn)


def test_the_walk_from_retinanet_to_fcos_changes_one_part_a_step_and_is_the_same_backwards():
    parts = ["predictor", "box_loss", "quality", "assigner", "coder", "prior"]
    heads = [config["head"] for config in variants("between").values()]
    assert [[part for part in old if old[part] != new[part]] for old, new in pairwise(heads)] == [[x] for x in parts]
    assert list(walk("fcos", "retinanet")) == ["fcos", *parts[:0:-1], "retinanet"]


@pytest.mark.parametrize(("a", "b"), [("yolov2", "fcos"), ("ssd", "yolov5")])
def test_a_walk_builds_at_every_step_and_ends_at_the_other_head(a, b):
    configs = [compose(overrides.split()) for overrides in walk(a, b).values()]
    for config in configs:
        build_detector(config["backbone"], config["neck"], config["head"], 3)
    for config, head in ((configs[0], a), (configs[-1], b)):
        expected = compose([f"head={head}"])
        assert (config["head"], config["neck"]) == (expected["head"], expected["neck"])


def test_between_trains_in_a_folder_of_its_own_and_draws_a_waterfall(call, tmp_path):
    (tmp_path / "head").mkdir()
    write_text(tmp_path / "head/mine.yaml", "defaults: [fcos, _self_]\nassigner: {radius: 3}\nlevels: [3, 4]")
    ends = ["study=between", "a=fcos", "b=mine"]
    call("train", "-m", "-cd", tmp_path, *ends, "seed=0", *TINY, "recipe.max_steps=1")
    folder = tmp_path / "runs/shapes-demo-between-fcos-mine"
    result = json.loads(call("compare", folder, "--json").out)
    steps = [(pair["b"], pair["a"]) for pair in result["pairs"]]
    fcos, assigner, mine = (f"variant={name}" for name in ("fcos", "assigner", "mine"))
    assert steps == [(fcos, assigner), (assigner, mine), (fcos, mine)]
    assert not [each["key"] for each in result["differences"] if each["confound"]]
    assert (folder / "plots/waterfall.pdf").read_bytes().startswith(b"%PDF")
