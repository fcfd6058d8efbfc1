"""Times calls in turns, on one batch that is already on the device."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from detectors.data.batch import PADDING, Batch, Targets, object_slots
from detectors.tools.bench.memory import peak_bytes
from detectors.training.devices import synchronize

Call = Callable[[], object]


class Timing(NamedTuple):
    seconds: float  # the median
    quartiles: tuple[float, float]
    first_seconds: float  # of the first call, which compiles and tunes
    peak_bytes: int  # above what was allocated before the call


def time_in_turns(calls: Mapping[str, Call], repeats: int, device: torch.device) -> dict[str, Timing]:
    """After two calls each to warm up, the calls take turns, so that a busy spell of the machine slows them alike."""

    def timed(call: Call) -> float:
        synchronize(device)
        start = time.perf_counter()
        call()
        synchronize(device)
        return time.perf_counter() - start

    first = [timed(call) for call in calls.values()]
    peaks = [peak_bytes(call, device) for call in calls.values()]
    turns = [[timed(call) for call in calls.values()] for _ in range(repeats)]
    low, median, high = np.percentile(turns, [25, 50, 75], axis=0).tolist()
    return {name: Timing(median[i], (low[i], high[i]), first[i], peaks[i]) for i, name in enumerate(calls)}


def random_batch(images: int, height: int, width: int, objects: int, classes: int) -> Batch:
    """Noise, with boxes whose sides range from a thirtieth to a half of the image's."""
    random, size, slots = torch.Generator().manual_seed(0), torch.tensor([width, height]), object_slots(objects)
    extent = size / 2 * 15 ** -torch.rand(images, slots, 2, generator=random)
    corner = (size - extent) * torch.rand(images, slots, 2, generator=random)
    labels = torch.randint(classes, (images, slots), generator=random)
    labels[:, objects:] = PADDING
    boxes = torch.cat([corner, corner + extent], dim=2)
    pixels = torch.randint(256, (images, height, width, 3), dtype=torch.uint8, generator=random).permute(0, 3, 1, 2)
    targets = Targets(boxes, labels, torch.zeros_like(labels, dtype=torch.bool), torch.arange(images))
    return Batch(pixels, size.repeat(images, 1).float(), targets)
