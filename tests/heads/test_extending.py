"""Follows docs/extending.md to the letter."""

import json
import re
import sys

import pytest
import torch
from helpers import ROOT, TINY, make_priors, make_targets
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_one_head_learns import SCHEDULE, SMALL_TASK

from detectors.heads import Points, Predictions

PAGE = (ROOT / "docs/extending.md").read_text()
COMMANDS = [line.split()[2:] for line in re.findall(r"^PYTHONPATH=.*", PAGE, re.MULTILINE)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Each block of code, in the file that the text before it names."""
    for name, content in re.findall(
        r"`([\w/]+\.(?:py|yaml))`[^`]*(?:`_target_`[^`]*)?```\w+\n(.*?)```", PAGE, re.DOTALL
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("task_aligned", None)


def test_the_task_aligned_head_learns_and_shows_in_assign(call, tmp_path):
    train, evaluate, assign_at_start, assign_at_end, _ = COMMANDS
    call(*train, *SMALL_TASK, *SCHEDULE, "head.levels=[3]", "head.predictor.depth=1", "device=cpu", "workers=0")
    trained = json.loads((tmp_path / "runs/aligned/metrics.json").read_text())
    assert trained["AP50"] > 0.8
    assert json.loads(call(*evaluate, "--json").out)["AP"] == trained["AP"]
    with pytest.raises(SystemExit, match=r"allow=\[task_aligned\]"):
        call(*evaluate[:-1])

    at_start = call(*assign_at_start, "data.limit=8", "--json")
    assert "assigns by its predicted boxes and scores" in at_start.err
    for result in map(json.loads, (at_start.out, call(*assign_at_end, "data.limit=8", "--json").out)):
        assert result["recall"] > 0.9 and 5 < result["positives_per_object"] <= 13
        assert result["ambiguous"] is not None


def test_the_task_aligned_targets_by_hand():
    from task_aligned import TaskAlignedAssigner

    # Three points lie in the object. Their IoUs are 1, 1/2 and 1/4, so t = p u is 0.1, 0.4 and 0.05.
    priors = make_priors(Points(), levels=[5], canvas=(32, 128))
    boxes = torch.tensor([[[0.0, 0, width, 32] for width in (96, 48, 24, 96)]])
    scores = torch.tensor([0.1, 0.8, 0.2, 0.9]).view(1, 4, 1)
    predictions = Predictions(lambda: boxes, lambda: scores)
    assignment = TaskAlignedAssigner(top_k=2, beta=1)(priors, make_targets([[[0, 0, 96, 32]]]), predictions)
    assert assignment.objects.tolist() == [[0, 0, -1, -1]]
    assert assignment.class_targets(1).flatten().tolist() == pytest.approx([0.25, 1, 0, 0])


def test_the_cascade_trains(call, tmp_path):
    call(*COMMANDS[-1], *TINY)
    assert EventAccumulator(str(tmp_path / "runs/two_rois")).Reload().Scalars("loss/stage2_class")[0].value > 0
