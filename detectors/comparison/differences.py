"""Everything that differs between groups, and whether it was meant to."""

from collections.abc import Sequence
from typing import Any

from detectors.comparison.runs import UNSET, Group, text


def differences(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """A `confound` is any difference beyond the swept keys and what belongs to them, such as a swept head's parts."""
    values = {group.name: _described(group) for group in groups}
    keys = dict.fromkeys(key for each in values.values() for key in each if not key.endswith("._partial_"))
    rows = [{name: each.get(key, UNSET) for name, each in values.items()} for key in keys]
    differing = {key: row for key, row in zip(keys, rows, strict=True) if len(set(row.values())) > 1}
    meant = _meant(groups, list(differing))

    def is_meant(key: str) -> bool:
        dotted = key.replace("/", ".") + "."
        return any(dotted.startswith(parent.replace("/", ".") + ".") for parent in meant)

    found = [{"key": key, "values": row, "confound": not is_meant(key)} for key, row in differing.items()]
    return sorted(found, key=lambda each: (not each["confound"], "." in each["key"], each["key"]))


def _described(group: Group) -> dict[str, str]:
    """Its settings, and what it ran on. The latter may vary between its seeds."""
    facts = [{key: r.record[key] for key in ("code", "device")} | r.record["versions"] | r.pace for r in group.runs]
    described = {key: " and ".join(sorted({text(each.get(key, UNSET)) for each in facts})) for key in facts[0]}
    parts = {key.replace("/", ".") for key in group.settings if "/" in key}  # a part that is null shows as its choice
    return {key: text(value) for key, value in group.settings.items() if key not in parts} | described


def _meant(groups: Sequence[Group], differing: list[str]) -> set[str]:
    """The swept keys. Runs that were started one by one have none: then it is the head, or else the only typed key
    that differs."""
    commands = [run.command for group in groups for run in group.runs]
    meant = {key for command in commands for key in command["swept"]} - {"seed"}
    if not meant:
        typed = {key for command in commands for key in command["typed"]} & set(differing)
        meant = {"head"} if "head" in differing else typed if len(typed) == 1 else set()
    if any(key.partition(".")[0] == "data" for key in meant):
        meant |= {"training data", "validation data"}
    return meant
