"""Jobs in processes of their own, so that one that raises, diverges or is killed fails alone."""

import os
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from detectors.cli import terminal, worker
from detectors.cli.config import Config
from detectors.cli.forking import process_context
from detectors.cli.progress import Pace, SweepProgress
from detectors.cli.slots import slots_for
from detectors.runs.run_folder import RunFolder
from detectors.signals import StopRequest


class Job:
    """One run's processes, on the GPUs from `first_gpu` on. They write to the terminal unless there is a `progress`."""

    def __init__(self, config: Config, first_gpu: int, threads: int, progress: SweepProgress | None) -> None:
        self.folder = config["output_dir"]
        self.first_gpu = first_gpu
        self.progress = progress
        self.scratch = tempfile.TemporaryDirectory(prefix="anchorlab-")
        self.processes = []
        self.pipes: list[Connection] = []
        self.failures: list[worker.Failure] = []
        context = process_context()
        init_method = Path(self.scratch.name, "rendezvous").as_uri()
        for rank in range(config["processes"]):
            pipe, sender = context.Pipe(duplex=False)
            place = worker.Placement(rank, config["processes"], init_method, first_gpu + rank, threads)
            arguments = config, place, sender, progress is not None, dict(os.environ)
            self.processes.append(context.Process(target=worker.main, args=arguments))
            self.processes[-1].start()
            self.pipes.append(pipe)
            sender.close()
        self.completed = 0  # processes
        if progress:
            progress.started(self.folder)

    def listen(self) -> None:
        """Takes in what its processes have sent."""
        for pipe in list(self.pipes):
            try:
                while pipe.poll():
                    self._receive(pipe.recv())
            except (EOFError, OSError):
                self.pipes.remove(pipe)
                pipe.close()

    def _receive(self, message: worker.Failure | Pace | str | None) -> None:
        if message is None:
            self.completed += 1
        elif isinstance(message, worker.Failure):
            self.failures.append(message)
        elif self.progress and isinstance(message, Pace):
            self.progress.paced(self.folder, message)
        elif self.progress:
            self.progress.said(self.folder, str(message))

    @property
    def over(self) -> bool:
        """When all have ended well, or one badly: the others would wait for it for ever. A process's own word counts,
        since a thread that a user's module has started can keep it from exiting."""
        codes = [process.exitcode for process in self.processes]
        return bool(self.failures) or self.completed == len(codes) or None not in codes or any(codes)

    def ask_to_stop(self) -> None:
        for process in self.processes:
            if process.is_alive() and process.pid:
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGTERM)

    def end(self, patience: float = 0) -> worker.Failure | None:
        """Clean up, and find the first cause: when one process fails, the others complain of losing it."""
        self.listen()
        codes = [process.exitcode for process in self.processes]
        for process in self.processes:
            process.join(patience)
            process.kill()
            process.join()
        self.listen()
        self.scratch.cleanup()
        failures = self.failures + [
            worker.Failure(_death(code), expected=True)
            for code in codes
            if code and (code < 0 or not self.failures) and self.completed < len(codes)
        ]
        return min(failures, key=lambda failure: not failure.expected, default=None)


def run_jobs(configs: Sequence[Config], request: StopRequest, sweep: bool) -> dict[str, worker.Failure]:
    """The failures, by folder. Each is also written there, and told at once. A request to stop is passed on."""
    slots = slots_for(configs)
    gpus_per_job = max(config["processes"] for config in configs)
    # Finished jobs are only checked, so they go first and leave the last slots to those that train.
    waiting = sorted(configs, key=lambda config: not RunFolder(Path(config["output_dir"])).finished)
    progress = SweepProgress([config["output_dir"] for config in configs], slots.jobs) if sweep else None
    running: list[Job] = []
    failures = {}
    asked = False
    try:
        while running or (waiting and not request()):
            while waiting and slots.admit(len(running), len(waiting)) and not request():
                taken = {job.first_gpu for job in running}
                first_gpu = min({slot * gpus_per_job for slot in range(len(running) + 1)} - taken)
                running.append(Job(waiting.pop(0), first_gpu, slots.threads, progress))
            sentinels = [process.sentinel for job in running for process in job.processes if process.exitcode is None]
            wait([*sentinels, *(pipe for job in running for pipe in job.pipes)], timeout=0.2)
            if request() and not asked:
                asked = True
                for job in running:
                    job.ask_to_stop()
            for job in list(running):
                job.listen()
                if job.over:
                    running.remove(job)
                    if failure := _conclude(job, request()):
                        failures[job.folder] = failure
    finally:
        for job in running:
            job.end()
        if progress:
            progress.close()
    return failures


def _conclude(job: Job, stopping: bool) -> worker.Failure | None:
    failure = job.end(patience=1)
    if failure and (failure.stopped or not stopping):
        failure.record(RunFolder(Path(job.folder)), make_folder=job.progress is not None)
    if job.progress:
        if failure:
            job.progress.said(job.folder, failure.text if failure.stopped else f"Failed: {failure.text}")
        job.progress.ended(job.folder, finished=failure is None)
    elif failure and stopping:
        terminal.say(failure.text)
    return failure


def _death(code: int) -> str:
    if code > 0:
        return f"Its process ended with exit code {code}."
    hint = " If memory ran out, lower parallel or raise recipe.accumulate." if -code == signal.SIGKILL else ""
    return f"Its process was killed by {signal.Signals(-code).name}.{hint}"
