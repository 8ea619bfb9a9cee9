"""Gather statistics over the calibration passes."""

from collections.abc import Callable, Sequence

import numpy as np

from edge_judge.bundle.manifest import Head, LayaHead, Pass
from edge_judge.models.base import softmax
from edge_judge.models.tables import Array, Tables
from edge_judge_convert.network import Network
from edge_judge_convert.precision.statistics import Statistics
from edge_judge_convert.precision.trace import trace
from edge_judge_convert.progress import track

# Enough rows for efficient products; the trace keeps every activation of a batch.
_BATCH_TOKENS = 768
# Even a sure answer counts this much, since the gate forbids flipping it.
_LEAST_DOUBT = 0.1


def _batches(passes: Sequence[Pass]) -> list[list[Pass]]:
    grouped: list[list[Pass]] = []
    tokens = _BATCH_TOKENS
    for given in passes:
        if (tokens := tokens + len(given.ids)) > _BATCH_TOKENS:
            grouped.append([])
            tokens = len(given.ids)
        grouped[-1].append(given)
    return grouped


def observe(
    network: Network,
    head: Head,
    tables: Tables,
    passes: Sequence[Pass],
    title: str,
    *,
    sensitivity: bool = True,
) -> Statistics:
    statistics = Statistics()
    direction = _direction(head) if sensitivity else None
    for batch in track(_batches(passes), title):
        trace(network, tables, batch, statistics, direction)
    return statistics


def _direction(head: Head) -> Callable[[Array], Array]:
    """Which change in a pass's output matters, as a gradient."""
    rng = np.random.default_rng(0)

    def top_two_gap(logits: Array) -> Array:
        gradient = np.zeros_like(logits)
        if len(logits) > 1:
            probabilities = softmax(logits[:, 0])
            pair = np.argsort(probabilities)[-2:]
            gradient[pair, 0] = max(_LEAST_DOUBT, probabilities[pair].prod() ** 0.5)
            gradient[pair[0]] *= -1
        return gradient

    def pooled_vector(hidden: Array) -> Array:
        # Any direction may be an option's, so a random one measures the error on average.
        assert not isinstance(head, LayaHead)
        rows = {"cls": slice(1), "last": slice(-1, None)}.get(head.pooling[0], slice(None))
        gradient = np.zeros_like(hidden)
        gradient[rows] = rng.standard_normal(hidden.shape[1]) / np.linalg.norm(hidden[rows].sum(0))
        return gradient

    return top_two_gap if isinstance(head, LayaHead) else pooled_vector
