"""How a job's processes start. A process that has threads is never forked: its child would wait for them for ever."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from multiprocessing import forkserver, resource_tracker
from typing import Any

import psutil

from detectors.signals import stop_signals_blocked

PRELOADED = ["detectors.training.run", "detectors.reports.tensorboard", "torch._dynamo"]
FIRST_COUNT = 10  # the exit code that stands for a count of 0; an exception gives 1
NO_THREAD_POOLS = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


@cache
def process_context() -> Any:
    """On Linux, a server imports torch once for all jobs, which saves each some seconds. It imports no module of the
    user's and touches no GPU. If it has started a thread all the same, each job gets a new interpreter."""
    if sys.platform == "linux":
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        with _variables(NO_THREAD_POOLS):
            for helper in (resource_tracker, forkserver):
                with stop_signals_blocked():  # a signal to the whole group must not end them before the jobs have saved
                    helper.ensure_running()
        if _in_a_child(context, _parents_threads) == 1:
            return context
    return multiprocessing.get_context("spawn")


def gpu_count() -> int:
    """Asked of a child, which has torch imported already."""
    return max(0, _in_a_child(process_context(), _usable_gpus))


def _in_a_child(context: Any, count: Callable[[], int]) -> int:
    """Negative if the child fails."""
    child = context.Process(target=_exit_with, args=(count,))
    child.start()
    child.join()
    return child.exitcode - FIRST_COUNT


def _exit_with(count: Callable[[], int]) -> None:
    os._exit(FIRST_COUNT + min(count(), 200))


def _parents_threads() -> int:
    return psutil.Process(os.getppid()).num_threads()


def _usable_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        set_environment(before)


def set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
