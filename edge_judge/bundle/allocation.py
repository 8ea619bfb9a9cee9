"""Which NPU graphs to hold in a memory budget, and how to spread passes over them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from edge_judge.bundle.manifest import Graph
from edge_judge.protocol import DEFAULT_DEADLINE_MS

T = TypeVar("T")

LANE_MB = 45  # a lane's interpreter and libraries
_PATIENT_SHARE = 0.3  # a length past the default deadline serves only callers who can wait


class Allocation(NamedTuple):
    """Lane 0 holds `lengths`. The other two each hold a copy of `shared` as well."""

    lengths: tuple[int, ...]
    shared: tuple[int, ...] = ()


def fit(lengths: Sequence[int] | Mapping[int, float], tokens: int) -> int | None:
    return min((length for length in lengths if length >= tokens), default=None)


def in_groups(passes: Sequence[T], lanes: int) -> list[Sequence[T]]:
    return [passes[start : start + lanes] for start in range(0, len(passes), lanes)]


def schedule(
    tokens: Sequence[int], together_ms: Mapping[int, float], apart_ms: Mapping[int, float]
) -> tuple[float, bool]:
    """For up to three passes: the time, and whether each should take a core of its own.

    Only convolutions spread over cores, so side by side is usually sooner than in turn.
    """
    longest = max(together_ms)
    in_turn = sum(together_ms[fit(together_ms, count) or longest] for count in tokens)
    shared = fit(apart_ms, max(tokens)) if len(tokens) > 1 else None
    if shared is not None and apart_ms[shared] < in_turn:
        return apart_ms[shared], True
    return in_turn, False


def memory_mb(allocation: Allocation, graphs: Mapping[int, Graph]) -> float:
    held = [*allocation.lengths, *allocation.shared * 2]
    # While a graph loads, its file is in memory as well.
    loading = max(graphs[length].cost.weights_mb for length in held)
    lanes = 3 if allocation.shared else 1
    return sum(graphs[length].memory_mb for length in held) + loading + lanes * LANE_MB


def estimated_ms(
    allocation: Allocation, graphs: Mapping[int, Graph], tokens: Sequence[int]
) -> float:
    together = {length: graphs[length].estimated_ms[2] for length in allocation.lengths}
    apart = {length: graphs[length].estimated_ms[0] for length in allocation.shared}
    return schedule(tokens, together, apart)[0]


def allocate(graphs: Mapping[int, Graph], budget_mb: float, three_cores: bool) -> Allocation:
    """The longest graph that fits, so that every state can be read; then the best time per MB."""
    lengths = sorted(graphs)
    fitting = [
        n for n in lengths[1:] if memory_mb(Allocation((lengths[0], n)), graphs) <= budget_mb
    ]
    chosen = Allocation((lengths[0], *fitting[-1:]))
    usable = [n for n in lengths if graphs[n].estimated_ms[2] <= DEFAULT_DEADLINE_MS]
    weighted = [
        (size, 1 if size <= max(usable, default=lengths[0]) else _PATIENT_SHARE)
        for step in range(64)
        if (size := round(lengths[0] / 2 * 1.1**step)) <= lengths[-1]
    ]

    def slowness(allocation: Allocation) -> float:
        # In logarithms, so that a short request's delay counts as much as a long one's.
        return sum(
            weight * math.log(estimated_ms(allocation, graphs, [size] * questions))
            for size, weight in weighted
            for questions in (1, 3)
        )

    while True:
        options = [
            Allocation(tuple(sorted({*chosen.lengths, n})), tuple(sorted({*chosen.shared, *extra})))
            for n in lengths
            for extra in ([(), (n,)] if three_cores and n in usable else [()])
        ]
        options = [o for o in options if o != chosen and memory_mb(o, graphs) <= budget_mb]
        if not options:
            return chosen
        now, held = slowness(chosen), memory_mb(chosen, graphs)
        chosen = max(options, key=lambda o: (now - slowness(o)) / (memory_mb(o, graphs) - held))
