"""`python train.py` and `anchorlab train`."""

from hydra.core.hydra_config import HydraConfig

from detectors.cli import terminal
from detectors.cli.config import Config, is_sweep, launch
from detectors.cli.naming import run_folder, swept_keys
from detectors.reports.tables import metrics_table


def main(arguments: list[str]) -> None:
    def job(config: Config) -> None:
        swept = swept_keys(arguments) if is_sweep(arguments) else None
        run(config | {"output_dir": str(run_folder(config, HydraConfig.get().overrides.task, swept))})

    launch("train", job, arguments)


def run(config: Config) -> None:
    chosen = " ".join(f"{group}={config['choices'][group]}" for group in ("head", "neck", "backbone", "recipe", "data"))
    terminal.say(f"\n{chosen} seed={config['seed']} -> {config['output_dir']}")

    # Imported late, so that --help and a mistyped key need not wait for torch.
    from detectors.cli.progress import TerminalMonitor
    from detectors.reports.tensorboard import TensorBoard
    from detectors.training.run import train

    terminal.show(metrics_table(train(config, [TerminalMonitor(), TensorBoard()])))
