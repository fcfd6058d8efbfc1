"""Several processes that train one model. With a single process, everything here does nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")


@contextmanager
def process_group(
    device: torch.device, init_method: str = "env://", rank: int = -1, world_size: int = -1
) -> Iterator[None]:
    """Meet the others, by default as torchrun's environment says. Flags and objects always travel on the CPU."""
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, init_method, world_size=world_size, rank=rank)
    yield
    dist.destroy_process_group()  # not after an error: it could wait for ever for the others, who wait for this one


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def all_reduce(x: Tensor) -> Tensor:
    """The sum over all processes, in place."""
    if world_size() > 1:
        dist.all_reduce(x)
    return x


def all_reduce_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """Shapes are static, so every process has gradients for the same parameters, whatever its images hold."""
    if world_size() > 1:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        sums = all_reduce(torch.cat([g.flatten() for g in gradients])).split([g.numel() for g in gradients])
        torch._foreach_copy_(gradients, [x.view(g.shape) for x, g in zip(sums, gradients, strict=True)])


def anyone(flag: bool) -> bool:
    return bool(all_reduce(torch.tensor(int(flag))))


def all_gather(value: T) -> list[T]:
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def from_rank_zero(make: Callable[[], T]) -> T:
    """What `make` gives in the first process, which alone touches the run's folder."""
    values: list[Any] = [make() if rank() == 0 else None]
    if world_size() > 1:
        dist.broadcast_object_list(values)
    return values[0]
