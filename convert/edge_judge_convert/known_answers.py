"""Passes with known outputs, by which a board can tell whether a graph computes rightly on it."""

from collections.abc import Sequence

import numpy as np

from edge_judge.bundle.manifest import KnownAnswer, Pass, Precision
from edge_judge.models.known_answers import distance
from edge_judge.models.tables import Array

# A board rounds in its own way, so it may stray from the simulator further than that strays
# from onnxruntime. These bound the tolerance, relative to the size of the output.
_TOLERANCE: dict[Precision, tuple[float, float]] = {"fp16": (0.03, 0.08), "mixed": (0.12, 0.3)}


def known_passes(passes: Sequence[Pass], length: int) -> list[Pass]:
    """One that is mostly padding, so that the mask matters, and one that fills the graph."""
    by_length = sorted(passes, key=lambda given: (len(given.ids), given.ids))
    short, long = by_length[len(by_length) // 4], by_length[-1]
    return [_resized(short, min(len(short.ids), length // 2), 0), _resized(long, length, 2)]


def _resized(given: Pass, tokens: int, question_type: int) -> Pass:
    body = given.ids[1:-1] or given.ids
    ids = (given.ids[0], *(body * tokens)[: tokens - 2], given.ids[-1])
    if not given.markers:
        return Pass(ids)
    # Any position has a score. Ones spread over the text make every part of the graph count.
    spread = np.linspace(0, tokens - 1, 5).astype(int).tolist()
    markers = sorted({*spread, *[marker for marker in given.markers if marker < tokens][:3]})
    return Pass(ids, tuple(markers), question_type)


def known_answer(
    given: Pass, compiled: Array, reference: Array, precision: Precision
) -> KnownAnswer | None:
    """None if the compiled graph is itself too far from the same plan on onnxruntime."""
    least, most = _TOLERANCE[precision]
    error = distance(compiled, reference)
    if not error <= most:
        return None
    expected = [round(value, 5) for value in compiled.tolist()]
    return KnownAnswer(given, expected, round(min(most, max(least, 2.5 * error)), 3))
