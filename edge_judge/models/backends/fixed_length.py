"""Fit a pass to an NPU graph of fixed length. The board and the toolkit's simulator share this."""

from collections.abc import Callable, Sequence

import numpy as np

from edge_judge.bundle.manifest import Pass
from edge_judge.models.tables import Array, Tables

# Far enough to vanish in a softmax, and near enough for two of them to add up in fp16.
MASKED = -1e4


def marker_slots(length: int) -> int:
    """How many options one run scores. A question with more takes several runs."""
    return max(8, length // 32 * 8)


def shortest_fit(lengths: Sequence[int], tokens: int) -> int:
    return min(length for length in lengths if length >= tokens)


def run_padded(
    infer: Callable[[list[Array]], Array], tables: Tables, given: Pass, length: int
) -> Array:
    """Inputs are few, float and of rank 3: on a board, some 4-D inputs arrive as zeros."""
    tokens = len(given.ids)
    # Padding repeats the last token, because a row of zeros has no variance to normalise by.
    padded = np.pad(tables.embed(given), ((0, length - tokens), (0, 0)), mode="edge")
    mask = np.zeros((1, 1, length), np.float32)
    mask[..., tokens:] = MASKED
    inputs = [np.ascontiguousarray(padded.T[None]), mask]
    if not given.markers:
        return infer(inputs).reshape(-1, length).T[:tokens]

    slots, scores = marker_slots(length), []
    inputs.append(tables.question_type(given).reshape(1, -1, 1))
    for start in range(0, len(given.markers), slots):
        markers = given.markers[start : start + slots]
        selector = np.zeros((1, length, slots), np.float32)
        selector[0, [*markers, *[0] * (slots - len(markers))], np.arange(slots)] = 1
        scores.append(infer([*inputs, selector]).reshape(-1, 1)[: len(markers)])
    return np.concatenate(scores)
