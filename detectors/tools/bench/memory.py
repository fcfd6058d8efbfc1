"""The most memory that a call's tensors take at once."""

import os
from collections.abc import Callable
from itertools import accumulate

import torch


def peak_bytes(call: Callable[[], object], device: torch.device) -> int:
    """Above what is allocated before the call."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    # The CPU's allocator keeps no count, but it tells the profiler of every allocation and release.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # silent
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate((event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())), initial=0))
