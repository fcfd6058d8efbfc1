"""Under `frozen` and `quick`, `init_from` brings its source's backbone and widths, so that the weights fit."""

from collections.abc import Collection
from pathlib import Path

from detectors.errors import UserError
from detectors.runs.run_folder import RunFolder
from detectors.runs.settings import flatten

RECIPES = ("frozen", "quick")
BACKBONE_KEYS = ("backbone.weights", "backbone.name")
WIDTH_KEYS = ("neck.channels", "neck.layer_norm", "recipe.for_heads.tower_depth", "recipe.for_heads.hidden")
FORMAT_1 = {"neck.layer_norm": False, "recipe.for_heads.tower_depth": 4}


def inherited_overrides(source: str, typed: Collection[str]) -> list[str]:
    """Those that were not typed. None if the source cannot be read, which the run will report."""
    try:
        stored = FORMAT_1 | flatten(_config_of(Path(source)))
    except UserError:
        return []
    values = {key: stored[key] for key in WIDTH_KEYS if key in stored}
    if "backbone" not in typed:
        values["backbone"] = stored["choices.backbone"]
        values |= {key: stored[key] for key in BACKBONE_KEYS if key in stored}
    return [f"{key}={'null' if value is None else value}" for key, value in values.items() if key not in typed]


def _config_of(source: Path) -> dict:
    if RunFolder(source).started:
        return RunFolder(source).read("config.yaml")
    from detectors.runs.checkpoints import Checkpoint  # it needs torch, which a sweep's own process otherwise does not

    return Checkpoint.load(source).config
