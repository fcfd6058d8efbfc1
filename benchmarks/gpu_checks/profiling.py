"""Where the time of `anchorlab bench`'s training step goes."""

import time
from typing import Any

from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from detectors.cli.bench import experiments, with_device_defaults
from detectors.cli.config import compose
from detectors.tools.bench.contenders import Contender, contenders
from detectors.tools.bench.timing import random_batch, time_in_turns
from detectors.training import devices
from gpu_checks.commands import release_memory
from gpu_checks.runner import check

PROFILED_STEPS = 3
LISTED = 80  # operators, and kernels


def profile_step(overrides: list[str]) -> dict[str, Any]:
    """The model and batch are `bench`'s for these overrides, so the two share the compiler's cache."""
    release_memory()
    config = compose(overrides, "bench")
    device = devices.pick_device(config["device"])
    config = with_device_defaults(config, device.type)
    (experiment,) = experiments(config)
    ours = contenders(experiment, config["classes"], device, gpu_path=False, compiled=config["compile"])["ours"]
    shape = (config[key] for key in ("batch_size", "height", "width", "objects", "classes"))
    batch = random_batch(*shape).to(device)

    step = ours.train(batch)
    timing = time_in_turns({"step": step}, config["repeats"], device)["step"]
    start = time.perf_counter()
    step()
    launch_seconds = time.perf_counter() - start  # near the step's time if the host is what limits it
    devices.synchronize(device)

    on_gpu = device.type == "cuda"
    with profile(activities=[ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if on_gpu else [])]) as profiler:
        for _ in range(PROFILED_STEPS):
            step()
        devices.synchronize(device)
    events = [event for event in profiler.key_averages() if not event.is_user_annotation]
    operators = _rows([event for event in events if event.device_type == DeviceType.CPU], on_gpu)
    kernels = _rows([event for event in events if event.device_type == DeviceType.CUDA], on_gpu)

    checks = {"profiled ms": check(sum(row["ms"] for row in (kernels if on_gpu else operators)), at_least=1e-3)}
    if ours.compiled:
        eager = Contender(ours.model, ours.recipe, ours.test_config)
        compiled_loss, eager_loss = (float(each.step(batch, lr=0)["loss/total"]) for each in (ours, eager))
        checks["loss error against eager"] = check(abs(compiled_loss / eager_loss - 1), at_most=0.05)
    return {
        "checks": checks,
        "overrides": overrides,
        "images_per_second": config["batch_size"] / timing.seconds,
        "step_ms": 1000 * timing.seconds,
        "launch_ms": 1000 * launch_seconds,
        "first_step_seconds": timing.first_seconds,
        "peak_bytes": timing.peak_bytes,
        "kernel_launches": sum(row["calls"] for row in kernels),
        "operators": operators[:LISTED],
        "kernels": kernels[:LISTED],
    }


def _rows(events: list[Any], on_gpu: bool) -> list[dict[str, Any]]:
    """Each event's calls and own time in one step, the slowest first."""
    rows = []
    for event in events:
        microseconds = event.self_device_time_total if on_gpu else event.self_cpu_time_total
        milliseconds = round(microseconds / 1000 / PROFILED_STEPS, 3)
        rows.append({"name": event.key[:200], "calls": round(event.count / PROFILED_STEPS, 1), "ms": milliseconds})
    return sorted(rows, key=lambda row: row["ms"], reverse=True)
