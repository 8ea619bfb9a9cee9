"""Fit one task's head, calibrate it on the rows held out, and set its thresholds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_judge.bundle.manifest import ACTION_TASK, INTENT_TASK, Task
from edge_judge.judge.learned.experience import CALL
from edge_judge.models.base import softmax
from edge_judge.models.learned import Features, LearnedHead, sureness_of
from edge_judge.models.tables import Array
from edge_judge_convert.learning import linear
from edge_judge_convert.learning.encoding import Vectors
from edge_judge_convert.learning.examples import Course, Example

Featuriser = Callable[[Example], Features]

# What an error costs, counted in escalations.
COSTS = {"read": 4.0, "write": 20.0, "no_tool": 4.0, "finish": 6.0, "escalate": 2.0}
# One request in twenty is taken to be out of scope, whatever their share of the rows.
_IN_SCOPE_ODDS = 19
_UNFAMILIAR_SHARE = {INTENT_TASK: 0.002, ACTION_TASK: 0.02}


class Calibration(NamedTuple):
    shares: Array
    thresholds: list[float]
    least_familiarity: float


@dataclass
class Fitter:
    course: Course
    features: Featuriser
    costs: Mapping[str, float]

    def calibrated(self, vectors: Vectors) -> tuple[LearnedHead, Calibration]:
        """A head that has not seen the rows held out."""
        dense, sparse = self._experts(self.course.training, vectors)
        held = [e for e in self.course.held_out if e.label is not None]
        logits = [
            np.stack([x.logits(vectors[e.text], self.features(e)) for e in held])
            for x in (dense, sparse)
        ]
        shares = linear.blend(logits, self._indices(held))
        head = self._joined(dense, sparse, Calibration(shares, [0.0] * len(dense.bias), -1.0))
        calibration = Calibration(shares, *self._limits(head, vectors))
        return self._joined(dense, sparse, calibration), calibration

    def final(self, vectors: Vectors, calibration: Calibration) -> LearnedHead:
        everything = self.course.training + self.course.held_out
        return self._joined(*self._experts(everything, vectors), calibration)

    def _indices(self, examples: Sequence[Example]) -> Array:
        places = {label: place for place, label in enumerate(self.course.labels)}
        return np.array([places[example.label] for example in examples])

    def _experts(
        self, examples: Sequence[Example], vectors: Vectors
    ) -> tuple[LearnedHead, LearnedHead]:
        """Apart, since an encoder trained on these rows would leave the words nothing to learn."""
        examples = [example for example in examples if example.label is not None]
        course, labels, count = self.course, self._indices(examples), len(self.course.labels)
        matrix = np.stack([vectors[example.text] for example in examples])
        task = Task(course.name, course.labels, [0.0] * count, -1.0, len(course.examples), 0, 0.0)
        # After a step, the text says what was wanted at first, and not what is to be done now.
        told = np.array([bool(e.text) and not (e.request and e.request.steps) for e in examples])
        dense = np.zeros((matrix.shape[1] + 1, count), np.float32)
        if len(known := np.unique(labels[told])) > 1:
            own = np.searchsorted(known, labels[told])
            dense[:-1, known], dense[-1, known] = linear.fit_dense(matrix[told], own, len(known))
        keys, sparse, sparse_bias = linear.fit_sparse(
            list(map(self.features, examples)), labels, count
        )
        centres = linear.centres_of(matrix, labels, count)
        return (
            LearnedHead(task, keys[:0], sparse[:0], dense, np.zeros_like(sparse_bias), centres),
            LearnedHead(task, keys, sparse, np.zeros_like(dense), sparse_bias, centres),
        )

    def _joined(
        self, dense: LearnedHead, sparse: LearnedHead, calibration: Calibration
    ) -> LearnedHead:
        (by_meaning, by_words), thresholds, familiarity = calibration
        task = Task(
            dense.task.name, dense.task.labels, thresholds, familiarity, dense.task.rows, 0, 0.0
        )
        return LearnedHead(
            task,
            sparse.features,
            (by_words * sparse.sparse).astype(np.float16),
            (by_meaning * dense.dense).astype(np.float32),
            (by_words * sparse.bias).astype(np.float32),
            dense.centres,
        )

    def _limits(self, head: LearnedHead, vectors: Vectors) -> tuple[list[float], float]:
        course, labels = self.course, self.course.labels
        if course.question:
            return [0.0] * len(labels), -1.0
        held = course.held_out
        shares = np.stack([softmax(head.logits(vectors[e.text], self.features(e))) for e in held])
        chosen = shares.argmax(axis=1)
        right = np.array([labels[c] == e.label for c, e in zip(chosen, held, strict=True)])
        familiar = np.array(
            [head.familiarity(vectors[e.text], c) for c, e in zip(chosen, held, strict=True)]
        )
        pairs = zip(shares.max(axis=1), familiar, strict=True)
        sureness = np.array([sureness_of(course.name, *pair) for pair in pairs])
        usual = familiar[right & (familiar < 1)]
        # Few rows say little about the least that is usual, so the floor then lies well below them.
        floor = (
            float(np.quantile(usual, _UNFAMILIAR_SHARE[course.name])) - 1 / len(usual) ** 0.5
            if len(usual)
            else -1.0
        )
        if course.name == ACTION_TASK:
            return [
                _by_cost(sureness[chosen == place], right[chosen == place], self._cost(label or ""))
                for place, label in enumerate(labels)
            ], floor
        strange = np.array([example.label is None for example in held])
        if not strange.any() or not right.any():
            return [0.0] * len(labels), floor
        return [_for_scope(sureness[right], sureness[strange])] * len(labels), floor

    def _cost(self, action: str) -> float:
        name = action.removeprefix(CALL)
        if action.startswith(CALL) and name not in self.costs:
            catalogues = {
                example.catalogue for example in self.course.examples if example.catalogue
            }
            risks = {own.tools[name].risk for own in catalogues if name in own.tools}
            name = "read" if risks == {"read"} else "write"
        return self.costs[name]


def _by_cost(sureness: Array, right: Array, cost: float) -> float:
    """Acting pays when an error's chance times its cost is under one escalation. Where the rows
    held out show the head too sure of this action, the threshold rises until it would have paid."""
    least = max(0.0, 1 - 1 / cost)
    candidates = [
        least,
        *(float(s) + 1e-6 for s in np.sort(sureness[~right & (sureness >= least)])),
    ]
    return min(
        candidates, key=lambda t: cost * (~right & (sureness >= t)).sum() + (sureness < t).sum()
    )


def _for_scope(rightly_labelled: Array, strange: Array) -> float:
    """The threshold that loses least. Each row counts softly, since few lie near it."""

    def above(sureness: Array, threshold: Array) -> Array:
        gaps = np.log((sureness[:, None] + 1e-9) / (1 - sureness[:, None] + 1e-6)) - np.log(
            threshold / (1 - threshold)
        )
        return (0.5 + 0.5 * np.tanh(gaps)).mean(axis=0)

    grid = np.linspace(0.01, 0.99, 99)
    losses = _IN_SCOPE_ODDS * (1 - above(rightly_labelled, grid)) + above(strange, grid)
    return float(grid[losses.argmin()])
