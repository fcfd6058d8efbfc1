"""Several processes that train one model. With a single process, everything here does nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")


@contextmanager
def joined(device: torch.device, meeting: str = "env://", rank: int = -1, count: int = -1) -> Iterator[None]:
    """Meet the others, by default as torchrun's environment says. Flags and objects always travel on the CPU."""
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, meeting, world_size=count, rank=rank)
    yield
    dist.destroy_process_group()  # not after an error: it could wait for ever for the others, who wait for this one


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def add_up(x: Tensor) -> Tensor:
    """The sum over all processes, in place."""
    if count() > 1:
        dist.all_reduce(x)
    return x


def add_up_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """Shapes are static, so every process has gradients for the same parameters, whatever its images hold."""
    if count() > 1:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        sums = add_up(torch.cat([g.flatten() for g in gradients])).split([g.numel() for g in gradients])
        torch._foreach_copy_(gradients, [x.view(g.shape) for x, g in zip(sums, gradients, strict=True)])


def anyone(flag: bool) -> bool:
    return bool(add_up(torch.tensor(int(flag))))


def gathered(value: T) -> list[T]:
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value)
    return values


def from_first(make: Callable[[], T]) -> T:
    """What `make` gives in the first process, which alone touches the run's folder."""
    values: list[Any] = [make() if rank() == 0 else None]
    if count() > 1:
        dist.broadcast_object_list(values)
    return values[0]
