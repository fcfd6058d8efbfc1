"""One row of the benchmark: one job, done by each contender."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from detectors.data.batch import Batch
from detectors.tools.bench.candidates import count_ours, limit_peer
from detectors.tools.bench.contenders import Contender
from detectors.tools.bench.peers import Peer
from detectors.tools.bench.timing import Call, time_in_turns


class Job(NamedTuple):
    prepare: Callable[[Contender, Batch], Call]
    images: int | None = None  # None for the whole batch

    @property
    def trains(self) -> bool:
        return self.prepare is Contender.train

    @property
    def runs_layers(self) -> bool:
        return self.prepare is not Contender.parts


JOBS = {
    "train": Job(Contender.train),
    "inference": Job(Contender.infer),
    "latency": Job(Contender.infer, images=1),
    "train_batch_2": Job(Contender.train, images=2),
    "parts": Job(Contender.parts),
}


def measure(job: Job, contenders: Mapping[str, Contender], batch: Batch, repeats: int) -> dict[str, Any]:
    """Rates in images per second, ours over each peer's, and under `details` what each contender did and cost."""
    images = job.images or len(batch.images)
    batch = tree_map_only(torch.Tensor, lambda x: x[[row % len(x) for row in range(images)]], batch)
    candidates = {} if job.trains or "peer" not in contenders else _equal_candidates(contenders, batch)
    calls = {name: job.prepare(contender, batch) for name, contender in contenders.items()}
    timings, details = time_in_turns(calls, repeats, batch.images.device), {}
    for name, (seconds, quartiles, first_seconds, peak_bytes) in timings.items():
        contender = contenders[name]
        details[name] = {
            "seconds": seconds,
            "quartiles": quartiles,
            "peak_bytes": peak_bytes + _resting_bytes(job, contender),
            "compile_seconds": max(0, first_seconds - seconds) if contender.compiled and job.runs_layers else None,
            "trainable_parameters": sum(p.numel() for p in contender.model.parameters() if p.requires_grad),
            "candidates": candidates.get(name),
        }
    seconds = timings["ours"].seconds
    row: dict[str, Any] = {"images": images, "ours": images / seconds}
    for peer, ratio in (("peer", "ratio"), ("best_peer", "best_ratio")):
        row[peer] = images / timings[peer].seconds if peer in timings else None
        row[ratio] = timings[peer].seconds / seconds if peer in timings else None
    counted = job.runs_layers and "peer" not in contenders
    row["flops_per_second"] = _flops(job, contenders["ours"], batch) / seconds if counted else None
    return row | {"details": details}


def _equal_candidates(contenders: Mapping[str, Contender], batch: Batch) -> dict[str, float]:
    counts: dict[str, float] = {}
    for name, contender in contenders.items():
        with contender.autocast():
            if isinstance(contender.model, Peer):
                counts[name] = limit_peer(contender.model, batch, contender.test_config, counts["ours"])
            else:
                counts[name] = count_ours(contender.model, batch, contender.test_config)
    return counts


def _resting_bytes(job: Job, contender: Contender) -> int:
    """What the job needs in memory between its calls: the weights, and in training their momenta."""
    tensors = [*contender.model.parameters(), *contender.model.buffers()] if job.runs_layers else []
    if job.trains:
        tensors += [x for state in contender.step.optimizer.state.values() for x in state.values()]
    return sum(x.nbytes for x in tensors)


def _flops(job: Job, contender: Contender, batch: Batch) -> int:
    """Of convolutions and matrix products, counted in an eager call."""
    call = job.prepare(Contender(contender.model, contender.recipe, contender.test_config), batch)
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()
