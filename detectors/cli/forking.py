"""How a job's processes start. A process that has threads is never forked: its child would wait for them for ever."""

import multiprocessing
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from multiprocessing import forkserver, resource_tracker
from typing import Any

import psutil

from detectors.cli.signals import stop_signals_blocked

PRELOADED = ["detectors.training.run", "detectors.reports.tensorboard", "torch._dynamo"]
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
        probe = context.Process(target=_fail_if_parent_has_threads)
        probe.start()
        probe.join()
        if probe.exitcode == 0:
            return context
    return multiprocessing.get_context("spawn")


def _fail_if_parent_has_threads() -> None:
    os._exit(psutil.Process(os.getppid()).num_threads() > 1)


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
