"""`anchorlab bench`."""

from detectors.cli import terminal
from detectors.cli.config import Config, compose, launch
from detectors.errors import require
from detectors.reports.tables import Table, number


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    launch("bench", lambda config: bench(config, as_json), arguments)


def bench(config: Config, as_json: bool) -> None:
    from detectors.bench.timing import bench_head, random_batch
    from detectors.training import devices

    device = devices.pick_device(config["device"])
    size = {key: usual if config[key] is None else config[key] for key, usual in config["usual"][device.type].items()}
    for key, value in (size | {"objects": config["objects"], "classes": config["classes"]}).items():
        require(type(value) is int and value > 0, f"{key}={value} must be a positive whole number.")
    height, width = size["height"], size["width"]
    require(height % 32 == width % 32 == 0, f"height={height} and width={width} must be multiples of 32.")
    shared = [
        f"backbone=resnet{config['depth']}",
        "recipe=1x",
        "recipe.clip=null",
        "recipe.for_heads.least_pixel_scale=1",
    ]
    shared += [f"recipe.image_size={max(height, width)}", f"recipe.short_side={min(height, width)}"]
    heads = [config["heads"]] if isinstance(config["heads"], str) else config["heads"]
    experiments = [compose([f"head={head}", *shared]) for head in heads]
    batch = random_batch(size["batch_size"], height, width, config["objects"], config["classes"]).to(device)
    compiled = devices.pick_compile(config["compile"], device, steps=10**9, pixels_per_step=0, canvases=1)

    rows = []
    with terminal.progress_bar(2 * len(heads), "job") as bar:
        for experiment in experiments:
            for row in bench_head(experiment, batch, config["classes"], compiled, size["repeats"]):
                rows.append(row)
                bar.update()
    setting = f"{devices.describe(device)}, ResNet-{config['depth']}, {height}x{width}, batch {size['batch_size']}"
    cells = [[row["head"], row["job"], *(number(row[key], 2) for key in ("ours", "peer", "ratio"))] for row in rows]
    table = Table(f"Images per second: {setting}", ["head", "job", "Anchorlab", "torchvision", "ratio"], cells)
    terminal.report({"setting": setting, "compiled": compiled, "rows": rows}, as_json, table)
