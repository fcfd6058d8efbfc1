"""Follows docs/extending.md to the letter."""

import json
import os
import re

import pytest
from helpers import ROOT, TINY, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_an_assigner_from_outside_the_package(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    assert len(page.splitlines()) < 40
    (tmp_path / "nearest.py").write_text(blocks["python"])
    (tmp_path / "my_configs/head/assigner").mkdir(parents=True)
    (tmp_path / "my_configs/head/assigner/nearest.yaml").write_text(blocks["yaml"])
    train, evaluate = (line.split()[2:] for line in blocks["sh"].splitlines())
    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": "."}}

    run(*train, *TINY, **where)
    logged = EventAccumulator(str(tmp_path / "runs/nearest")).Reload().Scalars("assignment/positives_per_object")
    assert [event.value for event in logged] == pytest.approx([1] * 4, abs=0.15)
    trained = json.loads((tmp_path / "runs/nearest/metrics.json").read_text())
    assert json.loads(run(*evaluate, "--json", **where).stdout)["AR100"] == trained["AR100"]
    assert "allow=[nearest]" in run(*evaluate[:-1], check=False, **where).stderr
