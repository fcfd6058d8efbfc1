"""Everything that differs between groups, and whether it was meant to."""

from collections.abc import Sequence
from typing import Any

from detectors.tools.compare.groups import Group
from detectors.tools.compare.runs import DATA_KEYS, UNSET, FinishedRun, is_within, text


def differences(groups: Sequence[Group], tuned: str | None = None) -> list[dict[str, Any]]:
    """A `confound` is any difference beyond the swept keys and what belongs to them, such as a swept head's parts."""
    values = {group.name: _described(group) for group in groups}
    keys = dict.fromkeys(key for each in values.values() for key in each if not key.endswith("._partial_"))
    rows = {key: {name: each.get(key, UNSET) for name, each in values.items()} for key in keys}
    differing = {key: row for key, row in rows.items() if len(set(row.values())) > 1}
    meant = _meant(groups, list(differing))
    if tuned:
        meant.add(tuned)
    found = [
        {"key": key, "values": row, "confound": not any(is_within(key, parent) for parent in meant)}
        for key, row in differing.items()
    ]
    return sorted(found, key=lambda each: (not each["confound"], "." in each["key"], each["key"]))


def _described(group: Group) -> dict[str, str]:
    """Its settings, and what it ran on. The latter, and a tuned key, may vary between its seeds."""
    facts = [_facts(run) for run in group.runs]
    return {key: " and ".join(sorted({text(each.get(key, UNSET)) for each in facts})) for key in facts[0]}


def _facts(run: FinishedRun) -> dict[str, Any]:
    parts = {key.replace("/", ".") for key in run.settings if "/" in key}  # a part that is null shows as its choice
    facts = {key: value for key, value in run.settings.items() if key not in parts}
    facts |= {key: run.record[key] for key in ("code", "device")} | run.record["versions"]
    # These change its costs, but not its result.
    facts["processes"] = run.metrics["processes"]
    facts["compile"] = run.config["compile"]
    facts["recipe.accumulate"] = run.config["recipe"]["accumulate"]
    return facts


def _meant(groups: Sequence[Group], differing: list[str]) -> set[str]:
    """The swept keys. Runs that were started one by one have none: then it is the head, or else the only typed key
    that differs."""
    runs = [run for group in groups for run in group.runs]
    meant = {key for run in runs for key in run.keys("swept")} - {"seed"}
    typed = {key for run in runs for key in run.keys("typed")} & set(differing)
    if not meant and "head" in differing:
        meant = {"head"}
    elif not meant and len(typed) == 1:
        meant = typed
    if any(is_within(key, "data") for key in meant):
        meant |= set(DATA_KEYS.values())
    return meant
