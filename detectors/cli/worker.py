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
from detectors.cli.signals import StopRequest
from detectors.errors import Stopped, UserError, require
from detectors.reports.tables import metrics_table
from detectors.training.run_folder import FolderRefused, RunFolder

LONGEST_REPORT = 4000  # characters; any pipe takes this many without waiting for a reader


class Place(NamedTuple):
    rank: int = 0
    processes: int = 1
    meeting: str = "env://"
    gpu: int = 0
    neighbours: int = 1  # processes that share this machine, this one included


class Failure(NamedTuple):
    text: str
    expected: bool  # a user's mistake or a kill, and not a traceback
    refused: bool = False  # the folder is another run's

    @staticmethod
    def of(error: BaseException) -> "Failure":
        expected = isinstance(error, UserError | OSError | Stopped)
        text = str(error) if expected else "".join(traceback.format_exception(error)).strip()
        return Failure(text[-LONGEST_REPORT:], expected, isinstance(error, FolderRefused))

    def record(self, folder: RunFolder, make_folder: bool) -> None:
        """A sweep makes a folder for every cause, but a lone job's typo leaves none behind."""
        if not self.refused and (make_folder or folder.started):
            folder.record_failure(self.text)

    @property
    def summary(self) -> str:
        return self.text.splitlines()[0 if self.expected else -1]


def train(config: Config, place: Place) -> None:
    if place.rank == 0:
        groups = ("head", "neck", "backbone", "recipe", "data")
        chosen = " ".join(f"{group}={config['choices'][group]}" for group in groups)
        terminal.say(f"\n{chosen} seed={config['seed']} -> {config['output_dir']}")

    # Imported late, so that --help, a mistyped key and a sweep's own process need not wait for torch.
    import torch

    from detectors.cli.progress import TerminalMonitor
    from detectors.reports.samples import SampleWriter
    from detectors.reports.tensorboard import TensorBoard
    from detectors.training import devices, processes
    from detectors.training.run import Run

    torch.set_num_threads(machine.threads_each(place.neighbours))
    device = devices.pick_device(config["device"], place.gpu)
    crowded = device.type == "cuda" and config["processes"] > (
        1 if ":" in config["device"] else torch.cuda.device_count()
    )
    require(not crowded, f"processes={config['processes']} needs as many GPUs. Lower it, and raise recipe.accumulate.")
    with ExitStack() as stack:
        if place.processes > 1:
            stack.enter_context(processes.joined(device, place.meeting, place.rank, place.processes))
        run = Run(config, device, [TerminalMonitor(), TensorBoard(), SampleWriter()])
        metrics = run.train(stack.enter_context(StopRequest()))
    if place.rank == 0:
        terminal.show(metrics_table(metrics))


def main(config: Config, place: Place, report: Connection, environment: dict[str, str]) -> None:
    """A sweep's job starts here."""
    set_environment(environment)  # the sweep's, in place of the fork server's
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if place.processes > 1 and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # all are on this machine, so nothing need listen outside
    try:
        train(config, place)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, Stopped) and place.rank == 0:
            terminal.say(str(error))
        report.send(Failure.of(error))
        sys.exit(1)


def receive(report: Connection) -> Failure | None:
    with report:
        try:
            return report.recv() if report.poll() else None
        except EOFError:
            return None


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
