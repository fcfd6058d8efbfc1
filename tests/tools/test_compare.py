import csv
import json
import re
import shutil
import statistics
from html import unescape

import pytest
import torch
from helpers import TINY, run
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from detectors.cli.config import compose
from detectors.data.formats import shapes
from detectors.errors import UserError
from detectors.reports import formats
from detectors.reports.samples import SampleWriter
from detectors.reports.tables import Table
from detectors.reports.tensorboard import TensorBoard
from detectors.tools.compare.comparison import compare
from detectors.training.run import Run

ODD_NAME = "<b>&_%"


def train(folder, *overrides, swept=("head", "seed")):
    config = compose([*TINY, "recipe.validate_every=2", *overrides, f"output_dir={folder}"])
    config["command"] = {"typed": [override.partition("=")[0] for override in overrides], "swept": list(swept)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapes, "OUTLINES", dict(zip([ODD_NAME, "$x$", "c", "d"], shapes.OUTLINES.values(), strict=True)))
        return Run(config, torch.device("cpu"), [TensorBoard(), SampleWriter()]).train()


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for head in ("fcos", "ssd"):
        for seed in (0, 1):
            train(folder / f"head={head},seed={seed}", f"head={head}", f"seed={seed}", "recipe.epochs=8")
    return folder


def test_groups_pairs_and_files(sweep, tmp_path):
    result = json.loads(run("compare", sweep, "baseline=ssd", f"output_dir={tmp_path}", "--json").stdout)
    aps = {
        head: [json.loads((sweep / f"head={head},seed={seed}/metrics.json").read_text())["AP"] for seed in (0, 1)]
        for head in ("fcos", "ssd")
    }
    groups = {group["name"]: group for group in result["groups"]}
    for head, values in aps.items():
        group = groups[f"head={head}"]
        assert min(values) > 0
        assert [group[key] for key in ("runs", "AP_mean", "AP_std")] == [
            2,
            statistics.fmean(values),
            statistics.stdev(values),
        ]
    assert groups["head=fcos"]["priors_per_image_mean"] == 8**2 + 4**2 + 2**2 + 1  # P7's centre is off the image
    (pair,) = result["pairs"]
    assert (pair["a"], pair["b"]) == ("head=fcos", "head=ssd") and pair["low"] < pair["delta"] < pair["high"]
    assert pair["delta"] == pytest.approx(statistics.fmean(aps["fcos"]) - statistics.fmean(aps["ssd"]))
    assert {"head", "head/assigner", "head.prior.min_scale"} <= {each["key"] for each in result["differences"]}
    assert not any(each["confound"] for each in result["differences"]) and result["failed"] == []

    assert json.loads((tmp_path / "comparison.json").read_text()) == result
    rows = csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines())
    assert {row["name"]: float(row["AP_mean"]) for row in rows} == {name: g["AP_mean"] for name, g in groups.items()}
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and f"<td>{ODD_NAME}</td>" in unescape(page)
    assert {source[:10] for source in re.findall(r'src="(.*?)"', page)} == {"data:image"}
    assert page.count("image/jpeg") == 6 * 3  # the runs' own samples, since data with these names cannot be read again
    assert r"\textless{}b\textgreater{}\&\_\%" in (tmp_path / "comparison.tex").read_text()
    assert r"\<b\>\&\_%" in (tmp_path / "comparison.md").read_text()


def test_confounds_are_marked_and_other_scoring_is_ranked_apart(sweep, tmp_path):
    train(tmp_path / "faster", "head=ssd", "recipe.epochs=8", "recipe.lr=0.004", swept=["head"])
    comparison = compare([sweep, tmp_path])
    assert [each["key"] for each in comparison.differences if each["confound"]] == ["recipe.lr"]
    assert {group.name for group in comparison.groups} >= {"head=ssd,recipe.lr=0.004", "head=ssd,recipe.lr=0.002"}
    assert sorted(pair["seed_noise_known"] for pair in comparison.as_json()["pairs"]) == [False, False, True]

    train(tmp_path / "fewer", "data.limit=4")
    train(tmp_path / "capped", "test.max_detections=7")
    comparison = compare([sweep, tmp_path])
    assert sorted(len(ranking.groups) for ranking in comparison.rankings) == [1, 1, 3] and len(comparison.pairs) == 3


def test_copies_count_once_and_broken_runs_are_listed(sweep, tmp_path):
    for name in ("copy", "damaged", "unfinished"):
        shutil.copytree(sweep / "head=ssd,seed=0", tmp_path / name)
    (tmp_path / "damaged/matches.npz").write_bytes(b"PK\x03\x04")
    (tmp_path / "unfinished/metrics.json").unlink()
    comparison = compare([sweep, tmp_path, sweep])
    assert [len(group.runs) for group in comparison.groups] == [2, 2] and "repeats" in comparison.notes[0]
    assert ["matches.npz" in comparison.failed[0]["cause"], "Not finished" in comparison.failed[1]["cause"]] == [
        True
    ] * 2
    assert "Not finished" in run("compare", tmp_path / "unfinished").stdout
    with pytest.raises(UserError, match="Choose from head="):
        compare([sweep], baseline="yolo")


def test_tensorboard_has_hparams_curves_and_pictures(sweep):
    events = EventAccumulator(str(sweep / "head=fcos,seed=1"))
    events.Reload()
    assert len(events.PluginTagToContent("images")) == 6 and list(events.PluginTagToContent("pr_curves")) == ["IoU_0.5"]
    assert {"val_loss/total", "speed/images_per_second"} <= set(events.PluginTagToContent("scalars"))
    sessions = events.PluginTagToContent("hparams")
    assert (
        b"head.assigner.radius" in sessions["_hparams_/session_start_info"] and "_hparams_/experiment" not in sessions
    )


def test_names_stay_text_in_every_format():
    assert formats.csv_text([{"name": "=1+1", "AP": -0.5}]) == "name,AP\n'=1+1,-0.5\n"
    table = Table("t", ["h"], [["a|b\n[c]"]])
    assert r"| a\|b \[c\] |" in formats.markdown(table)
    assert r"a\textbar{}b {[}c] \\" in formats.latex(table)
