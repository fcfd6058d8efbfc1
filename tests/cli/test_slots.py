"""How a sweep shares a machine, and how long it expects to take."""

import os

import psutil
import pytest

from detectors import machine
from detectors.cli.progress import Pace, SweepProgress, short_names
from detectors.cli.slots import Slots, slots_for

GB = 2**30


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine of 16 cores, whose limits are these files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 16)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 16),
        ({"own": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ({"own": "3:cpu,cpuacct:/x", "cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 4),
        ({"own": "1:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_cores_follow_the_cgroup_and_slurm(cgroups, monkeypatch, files, count):
    cgroups(files)
    assert machine.cpu_count() == machine.threads_each(1) == count
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert machine.cpu_count() == 2


def test_memory_follows_the_cgroup_and_slurm(cgroups, monkeypatch):
    cgroups({"own": "0::/a", "a/memory.max": "max", "memory.max": str(3 * 2**20)})
    assert machine.available_memory() == 3 * 2**20
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2")
    assert machine.available_memory() == 2 * 2**20


def configs(count, size=128, **keys):
    recipe = {"batch_size": 8, "accumulate": 1, "image_size": size, "short_side": size}
    return [{"parallel": "auto", "processes": 1, "device": "cpu", "recipe": recipe} | keys] * count


@pytest.mark.parametrize(
    ("jobs", "gigabytes", "threads", "slots"),
    [
        (configs(40), 64, None, (16, 31, 1)),
        (configs(3), 64, None, (3, 3, 5)),
        (configs(40), 5, None, (4, 4, 4)),
        (configs(40, size=1333), 32, None, (1, 1, 16)),
        (configs(40), 64, "4", (4, 4, 4)),
        (configs(40, processes=2), 64, None, (8, 8, 1)),
        (configs(40, parallel=2), 64, None, (2, 2, 8)),
    ],
)
def test_a_sweep_fills_the_cores_as_far_as_memory_allows(cgroups, monkeypatch, jobs, gigabytes, threads, slots):
    monkeypatch.setattr(machine, "available_memory", lambda: gigabytes * GB)
    if threads:
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert slots_for(jobs) == slots


def test_the_last_job_does_not_wait_for_a_round_of_its_own():
    slots = Slots(jobs=2, at_the_end=3, threads=1)
    assert [slots.admit(running=2, waiting=count) for count in (3, 2, 1)] == [False, False, True]


def test_jobs_are_shown_by_what_tells_them_apart():
    folders = ["runs/head=ssd,head.levels=[3,4],seed=0", "runs/head=ssd,head.levels=[3,5],seed=0"]
    assert list(short_names(folders).values()) == ["head.levels=[3,4]", "head.levels=[3,5]"]
    assert short_names(["runs/head=ssd"]) == {"runs/head=ssd": "head=ssd"}


def test_the_sweeps_time_counts_the_jobs_that_wait(capsys):
    progress = SweepProgress(list("abcdef"), side_by_side=2)
    progress.started("a")
    progress.started("b")
    progress.paced("a", Pace(step=10, total_steps=100, seconds_per_step=4))
    progress.paced("b", Pace(step=50, total_steps=100, seconds_per_step=2))
    progress.close()
    assert progress.seconds_left() == (360 + 100 + 4 * 300) / 2
    assert "Expected time for the sweep: about 14 min." in capsys.readouterr().err
