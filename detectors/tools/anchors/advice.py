"""Advice on a head's anchors. Each suggestion's effect is counted, by running the head's own assigner with it.

An object is "matched" if it gets a positive without a forced (low-quality) match.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.errors import UserError
from detectors.heads import Head
from detectors.tools.anchors.anchor_fit import fit_of
from detectors.tools.anchors.changes import Change, additions, removals
from detectors.tools.assign.assignment import assigner_of, build_head, cell_shapes, without_forcing
from detectors.tools.assign.assignment_stats import count_assignments, count_forced_and_unforced, typical_priors
from detectors.tools.assign.coverage import SIZE_EDGES
from detectors.tools.assign.resized_labels import ResizedLabels, spread

KINDS = {"scale": "Other scales", "ratio": "Other ratios", "densify": "Denser anchors"}
MIN_GAIN = 0.01  # of all objects; and within this of the best, a cheaper change is preferred
EVIDENCE_SHARE = 0.7  # the share of it that the objects named as evidence must hold
SCREENING_OBJECTS = 150  # unmatched ones, on whose images all candidates are tried


class Advisor:
    """Tries changes to a head's anchors on a data set's labels, and says which are worthwhile."""

    def __init__(
        self, config: Mapping[str, Any], scenes: ResizedLabels, progress: Callable[[], object] = lambda: None
    ) -> None:
        self.config = config
        self.scenes = scenes
        self.progress = progress
        self.objects = scenes.objects
        head = build_head(config, len(scenes.dataset.classes))
        self.stats, self.unforced = count_forced_and_unforced(head, scenes)
        self.takes_best_anchor = assigner_of(head).takes_best_anchor
        self.unmatched = self.objects & ~self.unforced.has_positive
        self.changes: list[Change] = []  # those that `advice` has found worthwhile

    def advice(self, fitted: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The best change of each kind, the fitted anchors, and leaving out the anchors that never match.

        Args:
            fitted: the config of a prior that has the fitted anchors.
        """
        candidates = list(additions(self.config["head"], self.stats.shapes[:, 1:], self.scenes.shapes[self.unmatched]))
        found = []
        for kind, name in KINDS.items():
            changes = [change for change in candidates if change.kind == kind]
            best = self._best(changes) if self.unmatched.sum() >= MIN_GAIN * self.objects.sum() else None
            entry = best and self._entry(best)
            if entry and entry["worthwhile"]:
                found.append(entry)
            elif changes:
                text = f"{name}: none of the {len(changes)} considered matches {MIN_GAIN:.0%} more of the objects."
                found.append({"kind": kind, "worthwhile": False, "text": text})
        swap = Change("fitted", f"swapping in the {fitted['k']} fitted anchors", {"prior": fitted})
        found += [entry for change in (swap, self._without_idle()) if change and (entry := self._entry(change))]
        return sorted(found, key=lambda entry: not entry["worthwhile"])

    def _head_with(self, change: Change) -> Head:
        return build_head(change.applied(self.config), len(self.scenes.dataset.classes))

    def _best(self, changes: Iterable[Change]) -> Change | None:
        """The cheapest of those that match about the most objects, tried on some images with unmatched ones."""
        owners = self.scenes.dataset.image_of_objects()[self.unmatched]
        images = np.unique(owners)
        sample = replace(self.scenes, images=spread(images, -(-len(images) * SCREENING_OBJECTS // len(owners))))
        weight = len(images) / len(sample.images) / self.objects.sum()  # of one of its objects, as a share of all
        trials = []
        for change in changes:
            with suppress(UserError):  # such as a level that this neck cannot give
                (stats,) = count_assignments(without_forcing(self._head_with(change)), sample)
                trials.append((change, weight * stats.has_positive.sum(), stats.priors.sum()))
            self.progress()
        best = max((matched for _, matched, _ in trials), default=0)
        good = [(priors, -matched, change) for change, matched, priors in trials if matched > best - MIN_GAIN]
        return min(good, key=lambda trial: trial[:2])[2] if good else None

    def _without_idle(self) -> Change | None:
        """Leaves out each level, scale, ratio or size whose anchors never match, if the others stay as they are."""
        used = _counted(self.stats.shapes[self.stats.by_shape > 0])
        head = self.config["head"]
        change = Change("idle", "", {})
        names = list[str]()
        present = _counted(self.stats.shapes)
        for name, key, entry in removals(head):
            entries = change.settings.get(
                key, head["levels"] if key == "levels" else head["prior"][key.removeprefix("prior.")]
            )
            trial = change._replace(settings=change.settings | {key: [each for each in entries if each != entry]})
            with suppress(UserError):  # such as no level left
                left = _counted(cell_shapes(typical_priors(self._head_with(trial), self.scenes)))
                if used <= left < present:
                    change = trial
                    names = [*names, name]
                    present = left
        return change._replace(description=f"leaving out {', '.join(names)}") if names else None

    def _entry(self, change: Change) -> dict[str, Any] | None:
        try:
            stats, unforced = count_forced_and_unforced(self._head_with(change), self.scenes)
        except UserError:  # the head cannot have such anchors
            return None
        self.progress()
        objects = self.objects
        cost = float(stats.priors.sum() / self.stats.priors.sum())
        recalls = {
            name: {"before": float(old.has_positive[objects].mean()), "after": float(new.has_positive[objects].mean())}
            for name, old, new in (("recall", self.stats, stats), ("recall_unforced", self.unforced, unforced))
        }
        gain = recalls["recall_unforced"]["after"] - recalls["recall_unforced"]["before"]
        if change.kind == "idle":
            idle = np.count_nonzero(self.stats.by_shape == 0)
            text = f"{idle} of the {len(self.stats.shapes)} anchor shapes never match; {change.description} keeps"
            text += f" {cost:.1%} of the anchors."
        elif change.kind == "fitted" and self.takes_best_anchor:
            shapes = self.scenes.shapes[objects]
            before, after = (fit_of(shapes, each.shapes[:, 1:])["mean_iou"] for each in (self.stats, stats))
            text = "This rule gives each object its best anchor, however poor. Their mean IoU is "
            text = f"{text}{before:.2f}; {change.description} brings that to {after:.2f}."
            gain = after - before
        else:
            name, chosen = self._evidence(change.kind, self.unmatched & unforced.has_positive if gain > 0 else objects)
            before, after = (1 - each.has_positive[chosen].mean() for each in (self.unforced, unforced))
            text = f"{before:.0%} of {name} match no anchor; {change.description} brings that to {after:.0%},"
            text += f" at {cost:.1f} times the anchors."
        worthwhile = gain >= (0 if change.kind == "idle" else MIN_GAIN)
        entry = {"kind": change.kind, "worthwhile": worthwhile, "text": text, "overrides": change.overrides}
        if worthwhile and change.kind != "idle":
            self.changes.append(change)
        return entry | recalls | {"anchors_ratio": cost}

    def _evidence(self, kind: str, gained: NDArray[np.bool_]) -> tuple[str, NDArray[np.bool_]]:
        """The narrowest kind of object that holds most of those which the change newly matches."""
        kinds = [("all objects", self.objects), *((n, x & self.objects) for n, x in _kinds(kind, self.scenes.shapes))]
        holding = [(name, x) for name, x in kinds if x[gained].sum() >= EVIDENCE_SHARE * gained.sum()]
        return min(holding, key=lambda pair: pair[1].sum())


def _kinds(kind: str, shapes: NDArray) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    width, height = shapes.T
    if kind == "ratio":
        for edge in (1.5, 2, 3, 4, 6):
            yield f"objects longer than {edge}:1", np.maximum(width, height) > edge * np.minimum(width, height)
            yield f"objects wider than {edge}:1", width > edge * height
            yield f"objects taller than 1:{edge}", height > edge * width
    elif kind != "fitted":
        for edge in SIZE_EDGES:
            yield f"objects under {edge} px", width * height < edge**2
            yield f"objects over {edge} px", width * height >= edge**2


def _counted(shapes: NDArray) -> Counter:
    return Counter(map(tuple, shapes.round(2).tolist()))
