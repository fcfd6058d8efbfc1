"""One process of a run: this one, one that a sweep has started, or one of torchrun's."""

import multiprocessing
import os
import sys
import threading
import traceback
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import NamedTuple

from detectors import machine
from detectors.cli import terminal
from detectors.cli.config import Config
from detectors.cli.forking import set_environment
from detectors.errors import Stopped, UserError, require
from detectors.reports.tables import metrics_table
from detectors.runs.run_folder import FolderRefused, RunFolder
from detectors.signals import StopRequest

LONGEST_REPORT = 4000  # characters


class Placement(NamedTuple):
    """A process's place among its run's, and its share of the machine."""

    rank: int = 0
    world_size: int = 1
    init_method: str = "env://"
    gpu: int = 0
    threads: int | None = None  # None takes all the cores


class Failure(NamedTuple):
    """Why a job did not finish."""

    text: str
    expected: bool  # a user's mistake or a kill, and not a traceback
    refused: bool = False  # the folder is another run's
    stopped: bool = False  # on request, after saving

    @staticmethod
    def of(error: BaseException) -> "Failure":
        expected = isinstance(error, UserError | OSError | Stopped)
        text = str(error) if expected else "".join(traceback.format_exception(error)).strip()
        return Failure(text[-LONGEST_REPORT:], expected, isinstance(error, FolderRefused), isinstance(error, Stopped))

    def record(self, folder: RunFolder, make_folder: bool) -> None:
        """A sweep makes a folder for every cause, but a lone job's typo leaves none behind."""
        if not (self.refused or self.stopped) and (make_folder or folder.started):
            folder.record_failure(self.text)

    @property
    def summary(self) -> str:
        return self.text.splitlines()[0 if self.expected else -1]


def train(config: Config, place: Placement, sweep: Connection | None = None) -> None:
    """What the run has to say goes to the `sweep`, if there is one, and to the terminal otherwise."""
    say = sweep.send if sweep else terminal.say
    if place.rank == 0:
        groups = ("head", "neck", "backbone", "recipe", "data")
        chosen = " ".join(f"{group}={config['choices'][group]}" for group in groups)
        say(f"{chosen} seed={config['seed']} -> {config['output_dir']}")

    # Imported late, so that --help, a mistyped key and a sweep's own process need not wait for torch.
    import torch

    from detectors.cli.monitors import SweepMonitor, TerminalMonitor
    from detectors.reports.samples import SampleWriter
    from detectors.reports.tensorboard import TensorBoard
    from detectors.training import devices, processes
    from detectors.training.run import Run

    torch.set_num_threads(place.threads or machine.threads_each(1))
    machine.keep_freed_memory()
    device = devices.pick_device(config["device"], place.gpu)
    if device.type == "cuda":
        gpus = 1 if ":" in config["device"] else torch.cuda.device_count()
        count = config["processes"]
        require(count <= gpus, f"processes={count} needs as many GPUs. Lower it, and raise recipe.accumulate.")
    with ExitStack() as stack:
        if place.world_size > 1:
            stack.enter_context(processes.process_group(device, place.init_method, place.rank, place.world_size))
        monitors = [SweepMonitor(sweep) if sweep else TerminalMonitor(), TensorBoard(say), SampleWriter()]
        run = Run(config, device, monitors)
        metrics = run.train(stack.enter_context(StopRequest()))
    if place.rank == 0 and not sweep:
        terminal.show(metrics_table(metrics))


def main(config: Config, place: Placement, parent: Connection, in_sweep: bool, environment: dict[str, str]) -> None:
    """A job's process starts here. Its last message to the parent is a Failure, or None."""
    set_environment(environment)  # the parent's, in place of the fork server's
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if place.world_size > 1 and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # all are on this machine, so nothing need listen outside
    try:
        train(config, place, parent if in_sweep else None)
        sys.stdout.flush()
        parent.send(None)
    except (Exception, KeyboardInterrupt) as error:
        parent.send(Failure.of(error))
        sys.exit(1)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
