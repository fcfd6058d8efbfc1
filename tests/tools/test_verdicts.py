"""`compare` on runs whose true order is known."""

import csv
import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from fake_runs import experiment, jittered, write_run, write_seeds
from label_files import annotation, coco_labels, write_json, write_roboflow

from detectors.cli.compare import report_study
from detectors.errors import UserError
from detectors.evaluation import write_results
from detectors.evaluation.seed_noise import SeedNoise
from detectors.evaluation.statistics import Difference
from detectors.reports import formats
from detectors.reports.tables import Table
from detectors.tools.compare.answer import answers
from detectors.tools.compare.comparison import compare
from detectors.tools.compare.failures import FailureBrowser, errors_by_image
from detectors.tools.compare.groups import Group
from detectors.tools.compare.tables import tide_tables
from detectors.tools.compare.tuning import VARIANCE_FACTOR, tune


def verdicts(*paths, **options):
    return {(pair.a.label, pair.b.label): pair.verdict for pair in compare(paths, **options).pairs}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for position, (name, jitter) in enumerate({"base": 0.06, "sharp": 0.02, "same": 0.06, "blunt": 0.12}.items()):
        write_seeds(folder, name, jitter, weights="/files/my_net.pt", study={"position": position})
    return folder


def test_a_study_is_compared_with_its_baseline(study):
    expected = {("sharp", "base"): "better", ("same", "base"): "not resolved", ("blunt", "base"): "worse"}
    assert verdicts(study) == expected
    assert verdicts(study, margin=0.12) == expected | {("same", "base"): "equivalent"}
    every_pair = compare([study], baseline="null")
    assert len(every_pair.pairs) == 6
    assert re.match(r"sharp has the highest AP \(.*\): it is better than .* and blunt \(\+", answers(every_pair)[0])
    assert {b for _, b in verdicts(study, baseline="blunt")} == {"blunt"}


def test_a_study_ends_with_its_answer_and_every_file_names_the_weights(study, capsys):
    report_study([str(path.parent) for path in study.glob("*/run.json")])
    printed = capsys.readouterr().out
    pattern = r"Against base \(AP .*\), sharp \(\+.*\) is better; blunt \(-.*\) is worse; same is not resolved\."
    assert re.match(pattern, printed)
    assert printed.count("my_net.pt") == 1 + 3 + 4 + 4  # the answer, the pairs, the ranking and TIDE
    result = json.loads((study / "comparison.json").read_text())
    assert {group["weights"] for group in result["groups"]} == {"my_net.pt"}
    assert [row["weights"] for row in csv.DictReader((study / "comparison.csv").read_text().splitlines())] == [
        "my_net.pt"
    ] * 4
    assert r"sharp & my\_net.pt & 3 &" in (study / "comparison.tex").read_text()

    page = (study / "report.html").read_text()
    assert page.index(result["answer"]) < page.index("<h2>")
    links = re.findall(r'<a href="(.*?)"', page)
    assert len(links) == page.count("image/svg+xml") == 8
    assert all((study / link).read_bytes().startswith(b"%PDF") for link in links)
    assert set(re.findall('<use href="#(.*?)"', page)) == set(re.findall('<image id="(.*?)"', page)) != set()


def test_tide_blames_loose_boxes_on_localization(study):
    (pair,) = [pair for pair in compare([study]).pairs if pair.a.label == "blunt"]
    assert max(pair.tide(), key=pair.tide().get) == "localization"
    (ranking,) = compare([study]).rankings
    lost, _ = tide_tables(ranking)
    best = ranking.groups[0].runs
    assert float(lost.rows[0][-1]) == pytest.approx(np.mean([run.metrics["AP50"] - run.ap for run in best]), abs=5e-4)


def test_the_failure_browser_shows_the_errors_that_it_chose_by(study):
    (ranking,) = compare([study]).rankings
    pair = ranking.pairs[-1]
    for run in pair.a.runs:
        errors = run.metrics["details"]["errors"]
        assert errors_by_image(run).sum() == sum(errors.values())
    cases = FailureBrowser(ranking.dataset).cases(pair)
    gaps = abs(np.subtract(*(np.mean([errors_by_image(run) for run in side.runs], 0) for side in (pair.a, pair.b))))
    assert [gaps[case["image"]] for case in cases] == sorted(gaps, reverse=True)[:6]
    for case in cases:
        for group, panel in zip((pair.a, pair.b), case["panels"], strict=True):
            expected = errors_by_image(group.runs[panel.seed])[case["image"]]
            assert len(panel.misses) + len(panel.false_positives) == expected


def test_verdicts_are_withheld_with_the_reason_and_such_runs_lend_no_noise(tmp_path):
    write_seeds(tmp_path, "good", 0.04)
    write_seeds(tmp_path, "blind", 0.04, blind_to=1)
    write_seeds(tmp_path, "blind_too", 0.08, blind_to=1)
    alone = compare([tmp_path], baseline="good").pairs[0]
    write_seeds(tmp_path, "idle", 0.04, recall=0)
    for seed, recall in enumerate([0.95, 0.1, 0.95]):
        write_run(tmp_path, "shaky", seed, 0.04, recall=recall)
    pairs = {(pair.a.label, pair.b.label): pair for pair in compare([tmp_path]).pairs}
    assert pairs["good", "blind"].verdict == "better"
    assert pairs["good", "blind"].difference.seeds == alone.difference.seeds
    reasons = {
        ("good", "idle"): "idle has learnt next to nothing",
        ("good", "shaky"): "seed 1 of shaky has collapsed",
        ("blind", "blind_too"): f"both sides score zero on the class {experiment()[1].classes[1]}",
    }
    for names, reason in reasons.items():
        assert pairs[names].verdict == "withheld"
        assert pairs[names].reason.startswith(reason)


def test_each_head_is_compared_at_its_own_best_rate(tmp_path):
    for head, jitters in {"fcos": (0.02, 0.12), "ssd": (0.09, 0.06)}.items():
        for lr, jitter in zip((0.001, 0.01), jitters, strict=True):
            write_seeds(tmp_path, head, jitter, lr=lr)
    write_run(tmp_path, "ssd", 0, 0, lr=0.1)
    result = compare([tmp_path], tuned="recipe.lr").as_json()
    assert {g["name"]: g["tuned"] for g in result["groups"]} == {"head=fcos": [0.001] * 3, "head=ssd": [0.01] * 3}
    assert [pair["verdict"] for pair in result["pairs"]] == ["better"]
    assert "recipe.lr=0.1 lacks seeds" in result["notes"][0]
    assert not any(each["confound"] for each in result["differences"])
    with pytest.raises(UserError, match=r"differ in head, recipe\.lr"):
        compare([tmp_path], tuned="lr")
    with pytest.raises(UserError, match="has one"):
        compare(list(tmp_path.glob("*,0")), tuned="recipe.lr")


def test_tuning_gives_no_edge_to_the_variant_with_more_values():
    random = np.random.default_rng(0)

    def group(head, lr):
        runs = [
            SimpleNamespace(seed=seed, ap=random.normal(), scoring=(), settings={"head": head}) for seed in range(3)
        ]
        return Group({"head": head, "lr": str(lr)}, runs)

    found = []
    for _ in range(1500):
        tuned, _ = tune([group("a", lr) for lr in range(6)] + [group("b", lr) for lr in range(2)], "lr")
        noise = SeedNoise({own.name: {run.seed: run.ap for run in own.runs} for own in tuned})
        seeds = noise.of_difference("head=a", "head=b")
        seeds = seeds._replace(variance=VARIANCE_FACTOR * seeds.variance)
        found.append(Difference(tuned[0].ap - tuned[1].ap, seeds, 0))
    assert abs(np.mean([each.delta for each in found])) < 0.08  # three standard errors; the best means differ by 0.41
    assert np.mean([each.verdict(0) != "not resolved" for each in found]) < 0.067  # 5%, and three standard errors


def test_a_study_at_two_rates_meets_its_baseline_at_each(tmp_path):
    for lr in (0.001, 0.01):
        for position, name in enumerate(("first", "second")):
            write_run(tmp_path, name, 0, 0.05, lr=lr, study={"position": position, "baseline": 1})
    assert set(verdicts(tmp_path)) == {(f"first lr={lr}", f"second lr={lr}") for lr in (0.001, 0.01)}


def test_the_steps_of_a_walk_add_up_and_the_answer_names_the_one_that_matters(tmp_path):
    changes = ["head/predictor=towers_gn", "head/assigner=atss"]
    for position, (name, jitter) in enumerate({"a": 0.1, "predictor": 0.1, "b": 0.03}.items()):
        write_seeds(tmp_path, name, jitter, study={"position": position, "changes": changes[:position]})
    comparison = compare([tmp_path])
    first, second, whole = comparison.pairs
    assert first.delta + second.delta == pytest.approx(whole.delta)
    assert re.match(r"b is better than a .* assigner=atss \(\+.*\) is better; predictor=tow", answers(comparison)[0])


@pytest.mark.parametrize("other", [("dark", "dark"), ("dark", "v"), ("t", "dark")])
def test_runs_on_other_pixels_are_neither_pooled_nor_paired(tmp_path, other):
    write_run(tmp_path, "fcos", 0, 0.05, pixels=("t", "v"))
    write_run(tmp_path, "fcos", 1, 0.05)
    write_run(tmp_path, "ssd", 0, 0.05)
    comparison = compare([tmp_path])
    assert (sorted(len(group.runs) for group in comparison.groups), len(comparison.pairs)) == ([1, 2], 1)

    dark = write_run(tmp_path, "fcos", 2, 0.05, pixels=other)
    (ranking,) = [own for own in compare([tmp_path]).rankings if own.groups[0].runs[0].path == dark]
    assert ([len(group.runs) for group in ranking.groups], ranking.pairs) == ([1], [])


@pytest.mark.parametrize(("typed", "sizes"), [([], [2]), (["recipe.new"], [1, 1])])
def test_a_key_added_by_an_upgrade_parts_seeds_only_if_it_was_typed(tmp_path, typed, sizes):
    write_run(tmp_path, "fcos", 0, 0.05)
    newer = write_run(tmp_path, "fcos", 1, 0.05)
    config = yaml.safe_load((newer / "config.yaml").read_text())
    config["recipe"]["new"] = [1]
    config["command"]["typed"] = typed
    (newer / "config.yaml").write_text(yaml.safe_dump(config))
    write_json(newer / "run.json", json.loads((newer / "run.json").read_text()) | {"code": "1"})
    assert [len(group.runs) for group in compare([tmp_path]).groups] == sizes


def test_moved_data_costs_the_failure_browser_until_its_root_is_given(tmp_path, call):
    labels = coco_labels([annotation(image_id=image) for image in range(12)], range(12))
    for split in ("train", "valid"):
        write_roboflow(tmp_path / "here" / split, labels)
    for head, recall in (("fcos", 1), ("ssd", 0.5)):
        write_run(tmp_path / "runs", head, 0, 0.05, recall=recall, data=("data=coco", f"data.root={tmp_path}/here"))
    (tmp_path / "here").rename(tmp_path / "there")
    assert "data.root=PATH" in call("compare", "runs").err
    assert "<use" not in (tmp_path / "runs/report.html").read_text()
    call("compare", "runs", "data.root=there")
    assert "<use" in (tmp_path / "runs/report.html").read_text()


def test_a_results_file_joins_the_runs_with_their_seed_noise_alone(study, tmp_path, call):
    dataset = experiment()[1]
    write_results(tmp_path / "theirs.json", jittered(dataset, 0.01), dataset)
    result = json.loads(call("compare", study, "theirs.json", "output_dir=out", "--json").out)
    best = result["groups"][0]
    assert (best["label"], best["weights"], best["AP_std"]) == ("theirs", "unknown", None)
    pair = result["pairs"][0]
    assert (pair["a"], pair["b"], pair["verdict"]) == ("file=theirs", "variant=base", "better")
    assert 0 < pair["seed_error"] < result["pairs"][1]["seed_error"]
    assert pair["image_error"] > 0
    assert not any(each["confound"] for each in result["differences"])


def test_a_runs_own_detections_score_as_the_run(study):
    run = next(study.glob("sharp*"))
    (pair,) = compare([run, run / "detections.json"]).pairs
    assert (pair.delta, *pair.interval) == (0, 0, 0)


def test_results_files_are_compared_without_runs(tmp_path, call):
    objects = [annotation(image_id=image) for image in range(30)]
    write_json(tmp_path / "labels.json", coco_labels(objects, range(30)))
    for name, count in (("all", 30), ("half", 15)):
        write_json(tmp_path / name / "results.json", [each | {"score": 1} for each in objects[:count]])
    files = ["all/results.json", "half/results.json"]
    assert call("compare", *files, "annotations=labels.json").out.startswith("all/results is better than half/results")
    with pytest.raises(SystemExit, match="needs labels"):
        call("compare", *files)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("margin=wide", "fraction of AP"),
        ("margin=2", "fraction of AP"),
        ("tune=lr", "The keys are"),
        ("x", "exist"),
        ("class_offset=one", "whole number"),
    ],
)
def test_mistakes_are_named(study, call, argument, message):
    with pytest.raises(SystemExit, match=message):
        call("compare", study, argument)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_alone_and_inside_a_paper(tmp_path):
    table = Table("50% ± 1", ["a_b", "猫"], [["[x] & $y$ #1 ~^\\ {é}", "*"]])
    (tmp_path / "alone.tex").write_text(formats.latex_document([table]), encoding="utf-8")
    (tmp_path / "part.tex").write_text(formats.latex_document([Table("t", ["a"], [["b"]])]))
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{part}\typeout{went on}"
    (tmp_path / "paper.tex").write_text(paper + r"\end{document}")
    for name in ("alone", "paper"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    assert "went on" in (tmp_path / "paper.log").read_text()
