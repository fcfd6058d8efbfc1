"""Changes to a head's anchors that are worth trying, each as overrides that `train.py` takes."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.data.clustering import as_stored, fit_anchors

SCALE_STEPS = (2 ** (1 / 3), 2 ** (2 / 3), 2, 2 ** (3 / 2), 4)  # beyond the smallest or the largest scale
LONG_RATIOS = (2, 3, 4, 6, 8, 12)
LEVELS = range(2, 8)


class Change(NamedTuple):
    """One change to a head's config."""

    kind: str  # scale, ratio, densify, fitted or idle
    description: str  # fits before "brings that to"
    settings: dict[str, Any]  # by dotted key below `head`

    @property
    def overrides(self) -> list[str]:
        settings = self.settings
        chosen = []
        if "prior" in settings:
            chosen = ["head/prior=kmeans"]
            settings = {f"prior.{key}": settings["prior"][key] for key in ("k", "sizes")}
        return chosen + [f"head.{key}={json.dumps(value, separators=(',', ':'))}" for key, value in settings.items()]

    def applied(self, config: Mapping[str, Any]) -> dict[str, Any]:
        head = config["head"] | {"prior": dict(config["head"]["prior"])}
        for key, value in self.settings.items():
            (head["prior"] if key.startswith("prior.") else head)[key.removeprefix("prior.")] = value
        return {**config, "head": head}


def additions(head: Mapping[str, Any], anchors: NDArray, unmatched: NDArray) -> Iterator[Change]:
    """Ways to add anchors: each of the prior's keys that lists scales, ratios or sizes, a finer level, or `densify`.

    Args:
        anchors: [S, 2] the head's widths and heights in pixels.
        unmatched: [U, 2] those of the objects that match none.
    """
    prior = head["prior"]
    sides = np.sqrt(anchors.prod(1))
    if "scales" in prior:
        for step in SCALE_STEPS:
            for end, side, factor in ((min, sides.min(), 1 / step), (max, sides.max(), step)):
                scales = sorted([*prior["scales"], round(end(prior["scales"]) * factor, 3)])
                description = f"adding scale {round(end(prior['scales']) * factor, 3):g} ({side * factor:.0f} px)"
                yield Change("scale", description, {"prior.scales": scales})
        if (finer := head["levels"][0] - 1) in LEVELS:
            description = f"adding level P{finer} (from {sides.min() / 2:.0f} px)"
            yield Change("scale", description, {"levels": [finer, *head["levels"]]})
    if "first_scale" in prior:
        for step in SCALE_STEPS:
            scale = round((prior["first_scale"] or prior["min_scale"]) / step, 3)
            yield Change(
                "scale", f"starting at scale {scale:g} ({sides.min() / step:.0f} px)", {"prior.first_scale": scale}
            )
    if "ratios" in prior:
        for ratio in LONG_RATIOS:
            tall = (f"1:{ratio}", ratio)  # named as width:height
            wide = (f"{ratio}:1", round(1 / ratio, 4))
            for added in ([tall], [wide], [tall, wide]):
                if not any(np.isclose(prior["ratios"], value, rtol=0.01).any() for _, value in added):
                    description = f"adding ratio {' and '.join(name for name, _ in added)}"
                    yield Change(
                        "ratio", description, {"prior.ratios": [*prior["ratios"], *(value for _, value in added)]}
                    )
    if "sizes" in prior and len(unmatched):
        unit = 1 if "k" in prior else prior.get("pixel_scale", 1)  # fitted sizes are in pixels already
        for width, height in fit_anchors(unmatched, min(3, len(np.unique(unmatched, axis=0)))).tolist():
            kind = "ratio" if max(width, height) > 3 * min(width, height) else "scale"
            sizes = [*prior["sizes"], as_stored(np.array([width, height]) / unit).tolist()]
            yield Change(kind, f"adding an anchor of {width:.0f}x{height:.0f} px", {"prior.sizes": sizes})
    if not head.get("densify"):
        for factors in ([2], [2, 2], [3], [4, 2]):
            description = (
                f"repeating the smallest anchors {' and the next '.join(f'{n}x{n}' for n in factors)} in a cell"
            )
            yield Change("densify", description, {"densify": factors})


def removals(head: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each level, scale, ratio or size that could go, as (its name, the list that holds it, the entry)."""
    yield from ((f"level P{level}", "levels", level) for level in head["levels"][::-1])
    for key in ("scales", "ratios", "middle_ratios", "sizes"):
        for entry in head["prior"].get(key, ()):
            yield f"{key.removeprefix('middle_')[:-1]} {entry}", f"prior.{key}", entry
