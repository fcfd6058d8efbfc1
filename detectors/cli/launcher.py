"""A sweep whose jobs Hydra's launcher starts elsewhere, such as on Slurm."""

import signal
import time
from collections.abc import Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from detectors.cli import terminal
from detectors.cli.config import Config, run_hydra
from detectors.cli.jobs import run_jobs
from detectors.cli.worker import Failure
from detectors.errors import Stopped, UserError, first_line
from detectors.runs.run_folder import RunFolder
from detectors.signals import StopRequest

WAIT_AFTER_SIGTERM = 600  # seconds; longer than Slurm waits before it kills


def run_with_launcher(arguments: list[str], configs: Sequence[Config]) -> dict[str, Failure]:
    """The failures, by folder. How the jobs fared is read from their folders."""
    terminal.say(f"Submitting {len(configs)} jobs. Their logs are in the sweep's .submitit folder.")
    cause = "It did not finish. See the launcher's log."
    try:
        run_hydra("train", lambda _: launched_job(configs[HydraConfig.get().job.num]), arguments)
    except UserError:
        raise
    except Exception as error:  # the launcher raises for the first job that it lost
        cause = f"It did not finish. The launcher said: {first_line(error)}"
    runs = [RunFolder(Path(config["output_dir"])) for config in configs]
    return {str(run.path): Failure(run.failure or cause, expected=True) for run in runs if not run.finished}


def launched_job(config: Config) -> None:
    """Submitit requeues a job from its own handler of SIGUSR2, and exits at once. So the job holds the signals back
    until it has saved, and then passes them on."""
    folder = RunFolder(Path(config["output_dir"]))
    with StopRequest() as request:
        failure = run_jobs([config], request, sweep=False).get(config["output_dir"])
    if request() and not folder.finished:
        for number in request.received:
            signal.raise_signal(number)
        if signal.SIGTERM in request.received:  # pre-emption sends SIGUSR2 after it, and `scancel` SIGKILL
            time.sleep(WAIT_AFTER_SIGTERM)
        raise Stopped("Stopped. The same command resumes.")
    if failure:
        failure.record(folder, make_folder=True)
        terminal.say(f"Failed: {failure.text}")
        if failure.refused:  # its folder may look finished, and must not be written to
            raise UserError(failure.text)
