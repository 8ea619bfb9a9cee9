"""Rows with the float model's answers, and how another build does on them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from edge_judge.bundle.manifest import Agreement, Pass
from edge_judge.errors import RequestError
from edge_judge.models.backends import Backend
from edge_judge.models.backends.cpu_graph import CpuGraph
from edge_judge.models.base import Model, Prepared
from edge_judge.models.tables import Array
from edge_judge_convert.calibration.examples import Example
from edge_judge_convert.gate import compare
from edge_judge_convert.progress import track


class Trial(msgspec.Struct):
    rows: list[Prepared]
    float_logits: list[list[float]]

    @property
    def reference(self) -> list[Array]:
        return [np.array(row) for row in self.float_logits]

    def __add__(self, other: "Trial") -> "Trial":
        return Trial(self.rows + other.rows, self.float_logits + other.float_logits)

    def first(self, count: int) -> "Trial":
        return Trial(self.rows[:count], self.float_logits[:count])

    def agreement(self, model: Model, vectors: Mapping[Pass, Array]) -> Agreement:
        return compare(self.reference, logits_of(model, self.rows, vectors))


def prepare(model: Model, examples: Iterable[Example]) -> list[Prepared]:
    """Leaves out questions that are too long for the bundle, as the daemon would refuse them."""
    rows = []
    for state, question in examples:
        try:
            rows += model.prepare(state, {"question": question})
        except RequestError as error:
            if error.code != "too_large":
                raise
    return rows


def passes_of(rows: Iterable[Prepared]) -> list[Pass]:
    return list(dict.fromkeys(given for row in rows for given in row.passes))


def logits_of(model: Model, rows: Iterable[Prepared], vectors: Mapping[Pass, Array]) -> list[Array]:
    return [model.logits(row, [vectors[given] for given in row.passes]) for row in rows]


def vectors_of(
    model: Model, backend: Backend | CpuGraph, passes: Sequence[Pass], title: str
) -> dict[Pass, Array]:
    groups = backend.groups(passes)
    vectors: dict[Pass, Array] = {}
    for group in track(groups, title) if title and len(groups) > 1 else groups:
        vectors |= zip(group, map(model.reduce, backend.run(group)), strict=True)
    return vectors


class CpuRun:
    """A CPU graph, run through the device's own code."""

    def __init__(self, model: Model, graph: Path) -> None:
        self._model, self._backend = model, CpuGraph(graph, model.tables)

    def vectors(self, passes: Sequence[Pass], title: str = "") -> dict[Pass, Array]:
        return vectors_of(self._model, self._backend, passes, title)

    def trial(self, examples: Iterable[Example], title: str) -> Trial:
        rows = prepare(self._model, examples)
        logits = logits_of(self._model, rows, self.vectors(passes_of(rows), title))
        return Trial(rows, [row.tolist() for row in logits])
