"""Which groups are compared with which."""

import itertools
from collections.abc import Sequence

from detectors.errors import require
from detectors.tools.compare.groups import Group

Matchups = list[tuple[Group, Group]]


def named(groups: Sequence[Group], name: str) -> Group:
    """By its name, by its label, or by the values in its name: `fcos` for `head=fcos`."""
    found = [group for group in groups if name in (group.name, group.label, ",".join(group.values.values()))]
    require(len(found) == 1, f"baseline={name} is not a group. Choose from {'; '.join(g.name for g in groups)}.")
    return found[0]


def all_pairs(groups: Sequence[Group]) -> Matchups:
    return list(itertools.combinations(groups, 2))


def against(groups: Sequence[Group], baselines: Sequence[Group]) -> Matchups:
    """Each other group, with the baseline most like it: a study may have been run at several learning rates."""
    return [(group, _most_alike(baselines, group)) for group in groups if baselines and group not in baselines]


def of_study(groups: Sequence[Group]) -> Matchups:
    """What the groups' study asks for. Empty unless they hold one study, with its baseline."""
    variants = [group for group in groups if group.study]
    if len({group.study["question"] for group in variants}) != 1:
        return []
    if "changes" in variants[0].study:
        return _steps(variants) + against([group for group in groups if not group.study], _at(variants, 0))
    # A run that names no baseline is compared with its study's first variant.
    baseline = max(group.study.get("baseline", 0) for group in variants)
    return against(groups, _at(variants, baseline))


def _steps(variants: Sequence[Group]) -> Matchups:
    """For study=between: each variant against the one before it, then the last against the first."""
    positions = sorted({group.study["position"] for group in variants})
    steps = list(itertools.pairwise(positions))
    if len(steps) > 1:
        steps.append((positions[0], positions[-1]))
    return [pair for earlier, later in steps for pair in against(_at(variants, later), _at(variants, earlier))]


def _at(variants: Sequence[Group], position: int) -> list[Group]:
    return [group for group in variants if group.study["position"] == position]


def _most_alike(candidates: Sequence[Group], group: Group) -> Group:
    return max(candidates, key=lambda other: len(other.values.items() & group.values.items()))
