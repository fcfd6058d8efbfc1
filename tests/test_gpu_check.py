"""benchmarks/gpu_check.py: its cases survive each other, its checks can fail, and its rehearsal ends."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch
from helpers import ROOT

from detectors.training.step import Step

sys.path.insert(0, str(ROOT / "benchmarks"))
from gpu_checks import bundle, commands, parity
from gpu_checks.runner import Case, check, run_stage

UNRULY = """
import os, subprocess, time
from gpu_checks.runner import check

def pid():
    return {"pid": os.getpid()}

def nan():
    return {"checks": {"error": check(float("nan"), at_most=1)}}

def fail():
    raise ValueError("no such thing")

def crash():
    os.abort()

def hang():
    print(subprocess.Popen(["sleep", "60"]).pid, flush=True)
    time.sleep(60)
"""


@pytest.fixture
def stage(tmp_path, monkeypatch):
    (tmp_path / "unruly.py").write_text(UNRULY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def stage(cases, seconds=60):
        passed = run_stage(cases, tmp_path / "stage.json", seconds)
        return passed, json.loads((tmp_path / "stage.json").read_text(), parse_constant=pytest.fail)

    return stage


def case(name, seconds=30, required=False):
    return Case(name, f"unruly:{name.split()[0]}", {}, seconds, required)


def script(*arguments, **options):
    command = [sys.executable, ROOT / "benchmarks/gpu_check.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def failed(result):
    return {name for name, each in result["checks"].items() if not each["passed"]}


def test_a_case_survives_the_others_failure_crash_and_hang(stage):
    cases = [case("pid 1"), case("nan"), case("pid 2"), case("hang", 1), case("fail"), case("crash"), case("pid 3")]
    passed, records = stage(cases)
    assert not passed
    statuses = [record["status"] for record in records.values()]
    assert statuses == ["passed", "failed", "passed", "timed out", "failed", "crashed", "passed"]
    assert records["pid 1"]["result"] == records["pid 2"]["result"] != records["pid 3"]["result"]
    assert records["fail"]["error"] == "ValueError: no such thing"
    assert records["crash"]["error"] == f"exit code {-signal.SIGABRT}"
    child, *stack = records["hang"]["log"]
    assert any("in hang" in line for line in stack)
    assert not psutil.pid_exists(int(child)) or psutil.Process(int(child)).status() == psutil.STATUS_ZOMBIE


def test_a_stage_ends_at_its_time_limit(stage):
    start = time.monotonic()
    passed, records = stage([case("hang"), case("pid")], seconds=1)
    assert time.monotonic() - start < 10
    assert not passed and records["pid"] == {"status": "not run"}


def test_a_required_case_ends_its_stage(stage):
    assert stage([case("fail", required=True), case("pid")])[1]["pid"] == {"status": "not run"}
    assert stage([case("pid", required=True)])[0]


def test_limits_are_inclusive():
    assert [check(value, at_least=1, at_most=2)["passed"] for value in (0, 1, 2, 3)] == [False, True, True, False]


def test_the_bundle_carries_what_its_packages_need():
    carried = bundle.packages_to_carry(["torch>=2", "Hydra_Core", "pytest; python_version < '3'"])
    assert carried == {"hydra-core", "omegaconf", "antlr4-python3-runtime"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["heads"], "folder before the stages"),
        (["out", "head"], "head is not a stage"),
        (["out", "--cases", "nothing"], "no case"),
        (["--bundle", "nowhere"], "holds no bundle"),
        (["--pack", "nowhere"], "nowhere is not a folder"),
    ],
)
def test_mistakes_are_named(arguments, message, tmp_path):
    done = script(*arguments, cwd=tmp_path)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr
    assert not any(tmp_path.iterdir())


def test_a_device_that_computes_otherwise_fails(monkeypatch):
    for flag in ("allow_tf32", "benchmark"):  # so that they are restored
        monkeypatch.setattr(torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
    run_once = parity.run_once
    outcomes = []

    def second_is_wrong(*arguments):
        outcomes.append(outcome := run_once(*arguments))
        if len(outcomes) != 2:
            return outcome
        moved = [rows + torch.tensor([0.1, 0, 0, 0, 0, 0]) for rows in outcome.detections]
        return parity.Outcome(1.01 * outcome.loss, 1.05 * outcome.update, moved, syncs=["planted", "step.py:1"])

    monkeypatch.setattr(parity, "run_once", second_is_wrong)
    names = ("loss error", "update error", "share of equal detections", "host syncs, with the planted one")
    assert failed(parity.compare_with_cpu(["head=ssd"], "cpu")) == {f"float32 {name}" for name in names}


@pytest.mark.slow
def test_a_resume_that_loses_the_optimizers_state_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(Step, "load_state_dict", lambda self, state: None)
    assert failed(commands.resume(["device=cpu"], str(tmp_path))) == {"weight error"}


@pytest.mark.slow
def test_the_rehearsal_of_fcos_ends(tmp_path):
    done = script(tmp_path, "--rehearse", "--cases", "*fcos*", env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stdout
    stages = {file.stem.removeprefix("rehearsal-") for file in tmp_path.iterdir()}
    assert stages == {"heads", "bench", "profile", "train"}
