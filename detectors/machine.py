"""The cores and the memory that this process may use, which in a container or on a cluster are not the machine's."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
M_TRIM_THRESHOLD = -1  # from malloc.h
M_MMAP_THRESHOLD = -3


def cpu_count() -> int:
    """The least of the affinity mask, the cgroup's quota and Slurm's grant."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota:
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(*counts, _variable("SLURM_CPUS_PER_TASK") or counts[0])


def chosen_threads() -> int | None:
    """The threads a process that the user has asked for."""
    return _variable("OMP_NUM_THREADS")


def threads_each(processes: int) -> int:
    """For each of so many processes. A second thread on a physical core only slows convolutions down."""
    cores = min(cpu_count(), psutil.cpu_count(logical=False) or cpu_count())
    return chosen_threads() or max(1, cores // processes)


def available_memory() -> int:
    """In bytes."""
    limits = [psutil.virtual_memory().available]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder, "memory.max") or _numbers(folder, "memory.limit_in_bytes")
    if megabytes := _variable("SLURM_MEM_PER_NODE"):
        limits.append(megabytes * 2**20)
    return min(limits)


def keep_freed_memory() -> None:
    """glibc hands a step's tensors back to the system, and the next step faults every page in again. That was a
    fifth of a small Faster R-CNN's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that it allows
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def _variable(name: str) -> int | None:
    value = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a count for each level of nesting
    return (int(value) or None) if value.isdecimal() else None


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it. Version 2 lists no controllers, and has no folder for each."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Empty where there is no limit: the file is missing, or holds `max` or -1."""
    with suppress(OSError):
        words = [word for name in names for word in (folder / name).read_text().split()]
        if all(word.isdecimal() for word in words):
            return [int(word) for word in words]
    return []
