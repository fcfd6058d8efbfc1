"""What a detector costs, measured in the same way for every head."""

import math
import statistics
import sys
from dataclasses import replace
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from detectors.model import Detector
from detectors.training.devices import clock, synchronize
from detectors.training.validation import Validator

TIMED_IMAGES = 5


@torch.no_grad()
def inference_costs(model: Detector, validator: Validator) -> dict[str, Any]:
    """For one image at a time, from the device's memory to its detections: the median over a few validation images."""
    batches, device = replace(validator.batches, batch_size=1), model.eval().device
    plans, rows = batches.in_order(), []
    for plan in plans[:: math.ceil(len(plans) / TIMED_IMAGES)]:
        batch = batches.batch(plan).to(device)
        with validator.autocast(device):
            with FlopCounterMode(display=False) as counter:  # this also warms up
                outputs = model(batch.images)
                model.head.detect(outputs, batch, validator.test_config)
            priors = model.head.priors(outputs, batch)
            prior_count = 0 if priors is None else int(priors.valid.sum())
            start = clock(device)
            model.head.detect(model(batch.images), batch, validator.test_config)
            synchronize(device)
            rows.append((counter.get_total_flops(), prior_count, clock(device) - start))
    flops, priors_per_image, latency = map(statistics.median, zip(*rows, strict=True))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return {"parameters": parameters, "flops": flops, "priors_per_image": priors_per_image, "latency": latency}


def peak_memory() -> int | None:
    """Bytes of tensors on the GPU, or of the whole process on a CPU."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
