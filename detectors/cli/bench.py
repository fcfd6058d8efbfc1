"""`anchorlab bench`."""

from typing import Any

from detectors.cli import terminal
from detectors.cli.config import Config, compose, launch
from detectors.errors import choose, require
from detectors.reports.tables import Table, number

NAMES = {"ours": "Anchorlab", "peer": "torchvision", "best_peer": "torchvision at its best"}


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    launch("bench", lambda config: bench(config, as_json), arguments)


def bench(config: Config, as_json: bool) -> None:
    import torch

    from detectors.tools.bench.contenders import contenders
    from detectors.tools.bench.peers import DEPTHS
    from detectors.tools.bench.rows import JOBS, measure
    from detectors.tools.bench.timing import random_batch
    from detectors.training import devices

    device = devices.pick_device(config["device"])
    config = with_device_defaults(config, device.type)
    for key in ("height", "width", "batch_size", "repeats", "objects", "classes"):
        require(type(config[key]) is int and config[key] > 0, f"{key}={config[key]} must be a positive whole number.")
    height, width, classes = config["height"], config["width"], config["classes"]
    require(height % 32 == width % 32 == 0, f"height={height} and width={width} must be multiples of 32.")
    choose("depth", config["depth"], dict.fromkeys(DEPTHS))
    jobs = {name: choose("jobs", name, JOBS) for name in _listed(config, "jobs")}
    gpu_path = choose("gpu_path", config["gpu_path"], {"auto": device.type == "cuda", True: True})
    compiled = devices.pick_compile(config["compile"], device, steps=10**9, pixels_per_step=0, canvases=1)
    models = experiments(config)
    batch = random_batch(config["batch_size"], height, width, config["objects"], classes).to(device)

    rows = []
    with terminal.progress_bar(len(models) * len(jobs), "job") as bar:
        for experiment in models:
            torch.compiler.reset()  # all heads share `Detector.forward`, and with it one limit on recompiling
            field = contenders(experiment, classes, device, gpu_path, compiled)
            for name, job in jobs.items():
                model = {group: experiment["choices"][group] for group in ("head", "neck")}
                rows.append(model | {"job": name} | measure(job, field, batch, config["repeats"]))
                bar.update()
    setting = f"{devices.describe(device)}, ResNet-{config['depth']}, {height}x{width}, batch {config['batch_size']}"
    result = {"setting": setting, "compiled": compiled, "rows": rows}
    terminal.report(result, as_json, _rates(rows, setting), _details(rows))


def with_device_defaults(config: Config, device_type: str) -> Config:
    return config | {key: usual for key, usual in config["usual"][device_type].items() if config[key] is None}


def _listed(config: Config, key: str) -> list[Any]:
    require(config[key] != [], f"{key}=[] leaves nothing to time.")
    return config[key] if isinstance(config[key], list) else [config[key]]


def experiments(config: Config) -> list[Config]:
    """The papers' settings for each head on each neck, whatever the images' size."""
    sides = config["height"], config["width"]
    shared = [f"backbone=resnet{config['depth']}", "recipe=1x", "recipe.clip=null"]
    shared += [f"recipe.image_size={max(sides)}", f"recipe.short_side={min(sides)}"]
    shared += ["recipe.for_heads.least_pixel_scale=1"]
    necks = [[] if neck is None else [f"neck={neck}"] for neck in _listed(config, "necks")]
    return [compose([f"head={head}", *neck, *shared]) for head in _listed(config, "heads") for neck in necks]


def _rates(rows: list[dict[str, Any]], setting: str) -> Table:
    columns = {"ours": NAMES["ours"], "peer": NAMES["peer"], "ratio": "ratio"}
    if any(row["best_peer"] for row in rows):
        columns |= {"best_peer": "at its best", "best_ratio": "ratio"}
    cells = [
        [*_label(row), *(number(row[key], 2) for key in columns), _in_units(row["flops_per_second"], 1e9)]
        for row in rows
    ]
    return Table(f"Images per second: {setting}", ["head", "neck", "job", *columns.values(), "GFLOP/s"], cells)


def _details(rows: list[dict[str, Any]]) -> Table:
    header = ["head", "neck", "job", "by", "median ms", "quartiles", "peak MiB", "compile s", "candidates"]
    cells = [
        [
            *_label(row),
            NAMES[name],
            _in_units(cost["seconds"], 1e-3),
            " to ".join(_in_units(seconds, 1e-3) for seconds in cost["quartiles"]),
            _in_units(cost["peak_bytes"], 2**20),
            number(cost["compile_seconds"], 1),
            number(cost["candidates"], 0),
        ]
        for row in rows
        for name, cost in row["details"].items()
    ]
    return Table("One call", header, cells)


def _label(row: dict[str, Any]) -> list[str]:
    return [row["head"], row["neck"], row["job"]]


def _in_units(value: float | None, unit: float) -> str:
    return number(None if value is None else value / unit, 1)
