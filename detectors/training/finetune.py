"""Starting from another run's weights: `init_from=RUN`."""

from collections.abc import Mapping
from typing import Any

from detectors.errors import require
from detectors.model import Detector, build_detector
from detectors.runs.checkpoints import Checkpoint


def initialise_from(checkpoint: Checkpoint, model: Detector, config: Mapping[str, Any], classes: list[str]) -> str:
    """Copy what still means the same: the backbone, the layers that the necks share, and the head if it is the same
    one, less its class layers where the classes differ. Returns a sentence on what was taken."""
    own = model.state_dict()
    fits = {key for key, x in checkpoint.weights.items() if key in own and own[key].shape == x.shape}
    source = checkpoint.config
    alike = all(source["backbone"].get(key) == config["backbone"].get(key) for key in ("depth", "name"))
    require(
        alike and all(key in fits for key in own if key.startswith("backbone.")),
        f"init_from={config['init_from']} does not fit this backbone. It was trained with "
        f"backbone={source['choices']['backbone']} backbone.weights={source['backbone']['weights'] or 'null'} "
        f"neck={source['choices']['neck']}.",
    )
    layer_norm = source["neck"].get("layer_norm", False)
    require(
        layer_norm == model.layer_norm,
        f"init_from={config['init_from']} needs neck.layer_norm={str(layer_norm).lower()}, as it was trained with.",
    )
    if source["choices"]["head"] != config["choices"]["head"]:
        fits = {key for key in fits if not key.startswith("head.")}
    elif checkpoint.classes != classes:
        # Even at equal counts the classes' meanings differ. Their layers are those whose shape follows the count.
        backbone = config["backbone"] | {"weights": None}
        probe = build_detector(backbone, config["neck"], config["head"], len(classes) + 1).state_dict()
        fits = {key for key in fits if probe[key].shape == own[key].shape}
    model.load_state_dict({key: checkpoint.weights[key] for key in fits}, strict=False)
    fresh = sorted({key.rpartition(".")[0] for key in own if key not in fits})
    if not fresh:
        return f"Starting from {config['init_from']}."
    others = " and others" if len(fresh) > 4 else ""
    return f"Starting from {config['init_from']}, but for {', '.join(fresh[:4])}{others}."
