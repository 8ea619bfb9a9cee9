"""Spend the error budget where it buys the most NPU time."""

from collections.abc import Callable, Mapping, Sequence

from edge_judge_convert.precision.candidates import Candidate

Selection = dict[str, Candidate]


def frontier(candidates: Mapping[str, Sequence[Candidate]]) -> list[Selection]:
    """From all fp16 to the fastest plan: each takes the step with the best saving per error."""
    steps = []
    for name, forms in candidates.items():
        error = saving = 0.0
        while better := [f for f in forms if f.saving > saving and f.error < float("inf")]:
            prices = [(form.error - error) / (form.saving - saving) for form in better]
            best = better[prices.index(min(prices))]
            steps.append((min(prices), name, best))
            error, saving = best.error, best.saving
    selections: list[Selection] = [{}]
    for _, name, form in sorted(steps, key=lambda step: step[0]):
        selections.append(selections[-1] | {name: form})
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
