"""Spend the error budget where it buys the most NPU time."""

from collections.abc import Callable, Sequence

from edge_judge_convert.precision.candidates import Candidate

Selection = list[Candidate]


def frontier(groups: Sequence[Sequence[Candidate]]) -> list[Selection]:
    """From all fp16 to all int8: each takes the next step with the least error for its worth."""
    steps = []
    for index, forms in enumerate(groups):
        error = worth = 0.0
        while better := [f for f in forms if f.worth > worth and f.error < float("inf")]:
            prices = [(form.error - error) / (form.worth - worth) for form in better]
            best = better[prices.index(min(prices))]
            steps.append((min(prices), index, best))
            error, worth = best.error, best.worth
    chosen: dict[int, Candidate] = {}
    selections: list[Selection] = [[]]
    for _, index, form in sorted(steps, key=lambda step: step[0]):
        chosen[index] = form
        selections.append(list(chosen.values()))
    return selections


def fastest_acceptable(
    selections: Sequence[Selection], acceptable: Callable[[Selection], bool]
) -> int:
    """By bisection, to within a fiftieth of the frontier. The first selection is taken on trust."""
    good, bad = 0, len(selections)
    while bad - good > max(1, len(selections) // 50):
        middle = (good + bad) // 2
        good, bad = (middle, bad) if acceptable(selections[middle]) else (good, middle)
    last = len(selections) - 1
    return last if bad > last > good and acceptable(selections[last]) else good
