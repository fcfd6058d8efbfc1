"""Jobs in processes of their own, so that one that raises, diverges or is killed fails alone."""

import os
import signal
import tempfile
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

from detectors.cli import terminal, worker
from detectors.cli.config import Config
from detectors.cli.forking import process_context
from detectors.cli.signals import StopRequest
from detectors.errors import Stopped
from detectors.training.run_folder import RunFolder


class Job:
    """One run's processes. They share the CPU's cores with the others of `side_by_side` jobs."""

    def __init__(self, config: Config, slot: int, side_by_side: int, slot_size: int) -> None:
        self.config, self.slot, count = config, slot, config["processes"]
        self.scratch = tempfile.TemporaryDirectory(prefix="anchorlab-")
        meeting = Path(self.scratch.name, "meeting").as_uri()
        context = process_context()
        self.processes, self.reports = [], list[Connection]()
        for rank in range(count):
            report, sender = context.Pipe(duplex=False)
            place = worker.Place(rank, count, meeting, gpu=slot * slot_size + rank, neighbours=side_by_side * count)
            self.processes.append(context.Process(target=worker.main, args=(config, place, sender, dict(os.environ))))
            self.processes[-1].start()
            self.reports.append(report)
            sender.close()

    @property
    def over(self) -> bool:
        """When all have ended well, or one badly: the others would wait for it for ever."""
        codes = [process.exitcode for process in self.processes]
        return None not in codes or any(codes)

    def signal(self, number: int) -> None:
        for process in self.processes:
            if process.is_alive() and process.pid:
                os.kill(process.pid, number)

    def end(self) -> worker.Failure | None:
        """Clean up, and find the first cause: when one process fails, the others complain of losing it."""
        codes = [process.exitcode for process in self.processes]
        for process in self.processes:
            process.kill()
            process.join()
        self.scratch.cleanup()
        failures = [failure for report in self.reports if (failure := worker.receive(report))]
        failures += [
            worker.Failure(_death(code), expected=True) for code in codes if code and (code < 0 or not failures)
        ]
        return min(failures, key=lambda failure: not failure.expected, default=None)


def run_jobs(configs: Sequence[Config], side_by_side: int = 1, sweep: bool = True) -> dict[str, worker.Failure]:
    """The failures, by folder. Each is also written there, and told at once. A request to stop is passed on."""
    failures, slot_size = {}, max(config["processes"] for config in configs)
    waiting, running, told = list(configs), list[Job](), False
    with StopRequest() as request:
        try:
            while running or (waiting and not request()):
                while waiting and len(running) < side_by_side and not request():
                    slot = min(set(range(side_by_side)) - {job.slot for job in running})
                    running.append(Job(waiting.pop(0), slot, side_by_side, slot_size))
                wait([p.sentinel for job in running for p in job.processes if p.exitcode is None], timeout=0.2)
                if request() and not told:
                    told = True
                    for job in running:
                        job.signal(signal.SIGTERM)
                for job in [job for job in running if job.over]:
                    running.remove(job)
                    if (failure := job.end()) and not request():
                        folder = job.config["output_dir"]
                        failures[folder] = failure
                        failure.record(RunFolder(Path(folder)), make_folder=sweep)
                        if sweep:
                            terminal.say(f"Failed: {folder}\n{failure.text}")
        finally:
            for job in running:
                job.end()
    if request():
        raise Stopped("Stopped. The same command resumes.")
    return failures


def _death(code: int) -> str:
    if code > 0:
        return f"Its process ended with exit code {code}."
    hint = " If memory ran out, raise recipe.accumulate." * (-code == 9)
    return f"Its process was killed by {signal.Signals(-code).name}.{hint}"
