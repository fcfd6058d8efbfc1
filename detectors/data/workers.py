"""Makes batches in worker processes. They are spawned, since a training process has threads and must not be forked."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from detectors.errors import UserError
from detectors.signals import STOP_SIGNALS, stop_signals_blocked

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_workers(make: Callable[[Job], Result], jobs: Iterable[Job], workers: int, pin_memory: bool) -> Iterator[Result]:
    """`make` of each job, in order. With no workers, it runs in this process."""
    options: dict[str, Any] = {"sampler": jobs, "batch_size": None, "pin_memory": pin_memory, "collate_fn": _unchanged}
    if workers:
        options |= {"num_workers": workers, "multiprocessing_context": "spawn", "worker_init_fn": _outlast_signals}
    loader = DataLoader(_Task(make, in_worker=workers > 0), **options)
    for result in _started(loader):
        if isinstance(result, UserError):
            raise result
        yield tree_map_only(_Piped, _Piped.tensor, result)


def _started(loader: DataLoader) -> Iterator:
    """A worker takes seconds to start, and must outlast signals during those too."""
    if not (loader.num_workers and hasattr(signal, "pthread_sigmask")):
        return iter(loader)
    with stop_signals_blocked():
        resource_tracker.ensure_running()  # apart, since starting it unblocks signals
    with stop_signals_blocked():
        return iter(loader)


@dataclass
class _Task(Dataset):
    """Makes a result, and readies it for the way back."""

    make: Callable
    in_worker: bool
    shared_memory_is_full: bool = False

    def __getitem__(self, job: Any) -> Any:
        try:
            result = self.make(job)
        except UserError as error:
            return error  # raised inside a worker, it would reach the user wrapped in a traceback
        return tree_map_only(Tensor, self.shared_or_piped, result) if self.in_worker else result

    def shared_or_piped(self, tensor: Tensor) -> "Tensor | _Piped":
        """A container's /dev/shm may hold only 64 MB. PyTorch would meet that in a thread whose error nobody sees."""
        if not self.shared_memory_is_full:
            try:
                return tensor.share_memory_()
            except RuntimeError:
                self.shared_memory_is_full = True
        return _Piped(tensor)


class _Piped:
    """A tensor that travels through the worker's pipe, which is slower than shared memory but never full."""

    def __init__(self, tensor: Tensor) -> None:
        self.order = tensor.dim_order()  # so that images stay channels-last
        self.array = tensor.permute(self.order).numpy()

    def tensor(self) -> Tensor:
        return torch.from_numpy(self.array).movedim(tuple(range(len(self.order))), self.order)


def _unchanged(result: Result) -> Result:
    return result


def _outlast_signals(worker: int) -> None:
    """Ctrl-C and a scheduler's signals reach the workers too, but a run needs them until it has saved."""
    for number in set(STOP_SIGNALS) - {signal.SIGTERM}:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        threading.Thread(target=_end_when_the_parent_asks, daemon=True).start()
    elif hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _end_when_the_parent_asks() -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(0)
