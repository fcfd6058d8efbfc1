"""A comparison in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from detectors.tools.compare.comparison import Comparison, Ranking
from detectors.tools.compare.groups import Group
from detectors.tools.compare.verdicts import Pair

_RELATIONS = {
    "better": "it is better than {others}",
    "worse": "it is worse than {others}",
    "equivalent": "it is equivalent to {others} within {margin:g} AP",
    "not resolved": "its lead over {others} is not resolved",
    "withheld": "the verdict against {others} is withheld",
}
VERDICTS = tuple(_RELATIONS)
MOST_NAMED = 4  # variants with one verdict; more are only counted


def answers(comparison: Comparison) -> list[str]:
    """One for each ranking."""
    return [f"{_answer(own, comparison.margin)} {_weights(own.groups)}" for own in comparison.rankings] or [
        "No run has finished, so there is nothing to compare."
    ]


def explanation(pair: Pair) -> str:
    """Why a verdict is withheld, or which noise limits its interval and what would resolve it."""
    if pair.reason:
        return pair.reason
    if pair.difference.seeds is None:
        return "seed noise is unknown until each side has two seeds"
    limit = f"limited by {pair.difference.limited_by}"
    if pair.verdict != "not resolved":
        return limit
    counts = {"seeds": pair.seeds_needed, "validation images": pair.images_needed}
    needs = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"{limit}; about {needs} in all would resolve it" if needs else f"{limit}; too close to resolve"


def change(pair: Pair) -> str:
    """What a step of study=between changes."""
    earlier = pair.b.study["changes"]
    return " ".join(each.removeprefix("head/") for each in pair.a.study["changes"] if each not in earlier)


def walks(ranking: Ranking) -> list[tuple[list[Pair], Pair]]:
    """Of study=between: its steps in order, and the pair of its two ends. One for each value of any other swept key."""
    pairs = [pair for pair in ranking.pairs if pair.a.study]
    step_to: dict[Group, Pair] = {}
    for pair in pairs:
        step_to.setdefault(pair.a, pair)
    last = max(pair.a.study["position"] for pair in pairs)
    found = []
    for end, whole in {pair.a: pair for pair in pairs if pair.a.study["position"] == last}.items():
        steps = [step_to[end]]
        while steps[0].b in step_to:
            steps.insert(0, step_to[steps[0].b])
        found.append((steps, whole))
    return found


def warnings(comparison: Comparison) -> list[str]:
    """What a reader must know before believing the verdicts."""
    lines = list(comparison.notes)
    if confounds := [each["key"] for each in comparison.differences if each["confound"]]:
        lines.insert(0, f"Confounds: the groups also differ in {', '.join(confounds)}.")
    if any(len(group.runs) == 1 and not group.is_file for group in comparison.groups):
        lines.append("With one seed, seed noise is unknown, and intervals allow for the validation images alone.")
    if any(group.is_file for group in comparison.groups):
        lines.append("A results file is one detector: its verdicts do not say how it would fare if trained again.")
    return lines


def _answer(ranking: Ranking, margin: float) -> str:
    pairs = ranking.featured
    best = ranking.groups[0]
    if not pairs:
        return f"{best.label} scores AP {best.ap:.3f}, and is compared with nothing."
    if len(pairs) == 1:
        return _sentence(pairs[0], margin)
    if all(pair.verdict == "withheld" for pair in pairs):
        return f"Every verdict is withheld: {pairs[0].reason}."
    if ranking.design == "all pairs":
        named = _by_verdict([(pair.verdict, pair.b.label, pair.delta) for pair in pairs])
        clauses = [_RELATIONS[verdict].format(others=who, margin=margin) for verdict, who, _ in named]
        return f"{best.label} has the highest AP ({best.ap:.3f}): {'; '.join(clauses)}."
    if ranking.design == "steps" and len(found := walks(ranking)) == 1:
        steps, whole = found[0]
        outcomes = [(step.verdict, change(step), step.delta) for step in steps]
        return f"{_sentence(whole, margin)} Step by step, {_clauses(outcomes, margin)}."
    outcomes = [(pair.verdict, pair.a.label, pair.delta) for pair in pairs]
    if all(pair.b is pairs[0].b for pair in pairs):
        return f"Against {pairs[0].b.label} (AP {pairs[0].b.ap:.3f}), {_clauses(outcomes, margin)}."
    counts = Counter(pair.verdict for pair in pairs)
    tally = [f"{counts[verdict]} {_is(counts[verdict])} {verdict}" for verdict in VERDICTS if counts[verdict]]
    return f"Of {len(pairs)} comparisons, {_listed(tally)}."


def _sentence(pair: Pair, margin: float) -> str:
    low, high = pair.interval
    numbers = f"{pair.delta:+z.3f} AP, from {low:+z.3f} to {high:+z.3f}"
    if pair.verdict == "withheld":
        return f"The verdict on {pair.a.label} against {pair.b.label} is withheld: {pair.reason}."
    if pair.verdict == "not resolved":
        return f"{pair.a.label} against {pair.b.label} is not resolved ({numbers}): {explanation(pair)}."
    if pair.verdict == "equivalent":
        return f"{pair.a.label} is equivalent to {pair.b.label}, within {margin:g} AP ({numbers})."
    return f"{pair.a.label} is {pair.verdict} than {pair.b.label} ({numbers})."


def _clauses(outcomes: Sequence[tuple[str, str, float]], margin: float) -> str:
    """From (verdict, subject, delta): "a (-0.160) is worse; b and c are not resolved"."""
    clauses = []
    for verdict, who, count in _by_verdict(outcomes):
        how = f"equivalent within {margin:g} AP" if verdict == "equivalent" else verdict
        clauses.append(f"{who} {_is(count)} {how}")
    return "; ".join(clauses)


def _by_verdict(outcomes: Sequence[tuple[str, str, float]]) -> Iterator[tuple[str, str, int]]:
    """Each verdict that occurs, with its subjects in words, and their number."""
    for verdict in VERDICTS:
        subjects = [
            f"{subject} ({delta:+z.3f})" if verdict in ("better", "worse") else subject
            for own, subject, delta in outcomes
            if own == verdict
        ]
        if subjects:
            yield (
                verdict,
                _listed(subjects) if len(subjects) <= MOST_NAMED else f"{len(subjects)} variants",
                len(subjects),
            )


def _weights(groups: Sequence[Group]) -> str:
    return f"Backbone weights: {_listed(list(dict.fromkeys(group.weights for group in groups)))}."


def _is(count: int) -> str:
    return "is" if count == 1 else "are"


def _listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]
