"""How many jobs of a sweep run at once, and with how many threads."""

from collections.abc import Sequence
from typing import NamedTuple

from detectors import machine
from detectors.cli import forking
from detectors.cli.config import Config
from detectors.errors import require

# Generous bounds on a process's memory: torch with a model, and a training step's maps for each pixel of its batch.
BYTES_PER_PROCESS = 2**30
BYTES_PER_PIXEL = 1500


class Slots(NamedTuple):
    """All of a sweep's jobs get the same threads, so that no result depends on its place in the sweep."""

    jobs: int  # at once
    at_the_end: int  # at once, when that starts all that are left; they then share the cores, and none stands idle
    threads: int  # of each process

    def admit(self, running: int, waiting: int) -> bool:
        return running < self.jobs or running + waiting <= self.at_the_end


def slots_for(configs: Sequence[Config]) -> Slots:
    """`parallel=auto` fills the GPUs, or else the CPU's cores as far as memory allows."""
    setting = configs[0]["parallel"]
    valid = setting == "auto" or (type(setting) is int and setting > 0)
    require(valid, f"parallel={setting} must be auto, or 1 or more.")
    processes = max(config["processes"] for config in configs)
    devices = {str(config["device"]) for config in configs}
    shares_cores = False
    if setting != "auto":
        jobs = setting
    elif len(configs) == 1 or not devices <= {"auto", "cpu", "cuda"}:  # such as cuda:1, which all would share
        jobs = 1
    elif devices != {"cpu"} and (gpus := forking.gpu_count()):
        jobs = gpus // processes
    else:
        in_memory = machine.available_memory() // (processes * max(map(_memory_of_process, configs)))
        jobs = min(in_memory, machine.cpu_count() // (processes * (machine.chosen_threads() or 1)))
        shares_cores = processes == 1
    jobs = max(1, min(jobs, len(configs)))
    threads = machine.threads_each(jobs * processes)
    # A job's threads wait for one another by spinning, so only single-threaded jobs share a core well.
    at_the_end = min(2 * jobs - 1, in_memory) if shares_cores and threads == 1 else jobs
    return Slots(jobs, at_the_end, threads)


def _memory_of_process(config: Config) -> int:
    recipe = config["recipe"]
    try:
        images = recipe["batch_size"] / recipe["accumulate"] / config["processes"]
        return BYTES_PER_PROCESS + max(0, int(BYTES_PER_PIXEL * images * recipe["image_size"] * recipe["short_side"]))
    except (TypeError, ZeroDivisionError):  # the job will name the key
        return BYTES_PER_PROCESS
