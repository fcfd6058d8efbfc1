"""Each variant at its best value of a swept key, by leave-one-seed-out cross-validation."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from detectors.errors import require
from detectors.tools.compare.groups import Group
from detectors.tools.compare.runs import FinishedRun, text

# Each seed takes part in the others' choices, so their scores are correlated, and their sample variance understates
# the variance of their mean: by about this factor where all values are equally good, which is the worst case.
VARIANCE_FACTOR = 2


def tune(groups: Sequence[Group], key: str) -> tuple[list[Group], list[str]]:
    """One group for each variant, in which every seed has the value that did best on the other seeds; and notes."""
    by_variant = defaultdict(list)
    for group in groups:
        others = tuple((name, value) for name, value in group.values.items() if name != key)
        by_variant[others, group.runs[0].scoring].append(group)
    swept = sorted({name for group in groups for name in group.values})
    require(
        any(len(candidates) > 1 for candidates in by_variant.values()),
        f"tuned={key} needs a variant with several values of it. These runs differ in {', '.join(swept) or 'nothing'}.",
    )
    result = []
    notes = []
    for (others, _), candidates in by_variant.items():
        most = max(len(group.runs) for group in candidates)
        seeds = next(_seeds(group) for group in candidates if len(group.runs) == most)
        require(
            most > 1 or len(candidates) == 1,
            f"tuned={key} chooses on some seeds and scores on another, but {candidates[0].name} has one. "
            "Train seed=0,1,2.",
        )
        complete = [group for group in candidates if _seeds(group) == seeds]
        for group in candidates:
            if group not in complete:
                notes.append(f"{group.name} lacks seeds that its other values have, and is left out of the tuning.")
        runs = [_held_out(complete, place) for place in range(most)]
        values = dict(others) or {"head": text(runs[0].settings["head"])}
        result.append(Group(values, runs, tuned=key if len(complete) > 1 else None))
    return result, notes


def _seeds(group: Group) -> list[int]:
    return [run.seed for run in group.runs]


def _held_out(candidates: Sequence[Group], place: int) -> FinishedRun:
    """The run at `place` of the candidate whose other runs did best."""
    if len(candidates) == 1:
        return candidates[0].runs[place]

    def ap_on_the_others(group: Group) -> float:
        return statistics.fmean(run.ap for other, run in enumerate(group.runs) if other != place)

    return max(candidates, key=ap_on_the_others).runs[place]
