"""`python train.py` and `anchorlab train`."""

import os
import re
import shlex
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from detectors import machine
from detectors.cli import terminal, worker
from detectors.cli.compare import report_study
from detectors.cli.config import Config, is_sweep, run_hydra
from detectors.cli.jobs import run_jobs
from detectors.cli.launcher import run_with_launcher
from detectors.cli.naming import Folders, job_count, swept_keys
from detectors.cli.overrides import key_of, typed_values
from detectors.cli.progress import short_names
from detectors.cli.resume import resumed_configs
from detectors.cli.study import Study, with_study
from detectors.errors import Stopped, UserError, require
from detectors.reports.tables import Table, number
from detectors.runs.run_folder import RunFolder
from detectors.signals import StopRequest

SHOWN = ("AP", "AP50", "AP75", "APs", "APm", "APl")  # in a sweep's table


def main(arguments: list[str]) -> None:
    sweep = is_sweep(arguments)
    launched = False
    if typed_values(arguments).get("resume", "null") not in ("null", ""):
        configs = resumed_configs(arguments)
        sweep = len(configs) > 1
    else:
        arguments = with_study(arguments)
        local = [argument for argument in arguments if not re.match(r"\+*hydra[./]launcher.*=", argument)]
        launched = local != arguments
        configs = _composed(arguments if "--cfg" in arguments else local)
    if not configs:  # Hydra has answered --help or --cfg
        return
    require(sweep or not launched, "A launcher starts only sweeps: add -m, even for one job.")
    folders = [config["output_dir"] for config in configs]
    require(len(set(folders)) == len(folders), "This sweep lists a value twice, so two jobs would share a folder.")
    for count in (config["processes"] for config in configs):
        require(type(count) is int and count > 0, f"processes={count} must be a positive whole number.")

    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        require(not sweep, "torchrun runs one job. For a sweep, leave it out and use processes=N.")
        rank, world_size, gpu = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        threads = machine.threads_each(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        _train_here(configs[0], worker.Placement(rank, world_size, gpu=gpu, threads=threads))
    elif not sweep and configs[0]["processes"] == 1:
        _train_here(configs[0], worker.Placement())
    elif sweep:
        _report(configs, run_with_launcher(arguments, configs) if launched else _run_locally(configs, sweep))
    elif failures := _run_locally(configs, sweep):
        raise UserError(failures[folders[0]].text)


def _composed(arguments: list[str]) -> list[Config]:
    """All jobs are composed first, so that a typo in the last does not wait for the others."""
    configs: list[Config] = []
    folders = Folders()
    swept = swept_keys(arguments) if is_sweep(arguments) else None
    if not swept:
        run_hydra("train", lambda config: configs.append(_placed(config, swept, folders)), arguments)
        return configs
    with terminal.progress_bar(job_count(arguments), "job", label="Checking the sweep's configs") as bar:

        def add(config: Config) -> None:
            configs.append(_placed(config, swept, folders))
            bar.update()

        # Hydra composes a whole batch in silence before it hands over the first job.
        run_hydra("train", add, [*arguments, "++hydra.sweeper.max_batch_size=1"])
    return configs


def _placed(config: Config, swept: list[str] | None, folders: Folders) -> Config:
    """With its folder, and a record of what was typed and swept, by which `compare` names it."""
    overrides = HydraConfig.get().overrides.task
    command = {"typed": [key_of(override) for override in overrides], "swept": swept or []}
    if "variant" in config:
        study = Study.of(config)
        swept = None if swept is None else ["variant", "seed", *swept]  # even where one of each was typed
        command["swept"] = ["variant", *command["swept"], *study.varied]
        as_written = cast(list[str], OmegaConf.to_container(overrides))  # a path may look like an interpolation
        config = study.experiment(config, study.typed_among(as_written))
        overrides = [
            f"variant={config['variant']}",
            *(x for x in study.typed_among(overrides) if key_of(x) != "variant"),
        ]
    config = config | {"command": command}
    return config | {"output_dir": str(folders.of(config, overrides, swept))}


def _train_here(config: Config, place: worker.Placement) -> None:
    try:
        worker.train(config, place)
    except Exception as error:
        if place.rank == 0:
            worker.Failure.of(error).record(RunFolder(Path(config["output_dir"])), make_folder=False)
        raise


def _run_locally(configs: list[Config], sweep: bool) -> dict[str, worker.Failure]:
    with StopRequest() as request:
        failures = run_jobs(configs, request, sweep)
    if request():
        raise Stopped("Stopped. The same command resumes.")
    return failures


def _report(configs: list[Config], failures: dict[str, worker.Failure]) -> None:
    folders = [config["output_dir"] for config in configs]
    rows = []
    for folder, name in short_names(folders).items():
        if folder not in failures and (metrics := RunFolder(Path(folder)).read_if_whole("metrics.json")):
            rows.append([name, *(number(metrics[metric]) for metric in SHOWN)])
    is_study = "study" in configs[0]
    if rows and is_study:
        report_study([str(folder) for folder in folders])
    elif rows:
        terminal.show(Table("", ["Job", *SHOWN], rows))
    listing = "".join(f"\n  {folder}: {failure.summary}" for folder, failure in failures.items())
    require(not failures, f"{len(failures)} of {len(configs)} jobs failed:{listing}")
    if not is_study:
        terminal.say(f"\nNext: anchorlab compare {shlex.quote(os.path.commonpath(folders))}")
