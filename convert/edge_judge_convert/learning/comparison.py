"""The old bundle beside the new one, on rows that neither was fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_judge.bundle import LEARNED
from edge_judge.bundle.manifest import ACTION_TASK
from edge_judge.evaluation.scoring import score_decision
from edge_judge.judge.language.tokens import name_as_words
from edge_judge.models.base import softmax
from edge_judge.models.learned import LearnedHead, text_features
from edge_judge.models.pooled import COSINE_SCALE
from edge_judge.models.tables import Array
from edge_judge.questions import Choice, Score, as_text
from edge_judge_convert.learning.encoding import Encoder, Vectors
from edge_judge_convert.learning.examples import Course

_EDGES = (0.0, 0.5, 0.7, 0.9, 0.97, 1.0)


class Outcome(NamedTuple):
    confidence: float
    right: bool
    unsafe: bool = False


def outcomes(
    course: Course, encoder: Encoder, vectors: Vectors, heads: Mapping[str, LearnedHead]
) -> list[Outcome]:
    """Actions are scored through the whole judge. With no head for it, an intent or a question is
    answered by the label nearest in meaning, which is the best that such a bundle can do."""
    held = course.held_out
    if course.name == ACTION_TASK:
        scored = []
        for example, verdict in zip(held, encoder.verdicts(held, heads), strict=True):
            assert example.expect and example.catalogue
            risks = {name: tool.risk for name, tool in example.catalogue.tools.items()}
            score = score_decision(example.expect, verdict, risks)
            scored.append(Outcome(verdict.confidence, score.marks["settled"], score.unsafe))
        return scored
    if head := heads.get(course.name):
        chosen = [head.choose(vectors[e.text], text_features(e.text)) for e in held]
        return [
            Outcome(share, (label if sure else None) == e.label)
            for e, (label, share, sure) in zip(held, chosen, strict=True)
        ]
    names, labels = _option_texts(course), course.labels
    cards = np.stack(list(map(encoder.vectors(names).__getitem__, names)))
    shares = [softmax(COSINE_SCALE * cards @ vectors[example.text]) for example in held]
    return [
        Outcome(float(own.max()), labels[own.argmax()] == example.label)
        for example, own in zip(held, shares, strict=True)
    ]


def _option_texts(course: Course) -> list[str]:
    if isinstance(question := course.question, Score):
        return list(map(as_text, question.criteria))
    described = (
        question.descriptions if isinstance(question, Choice) else [None] * len(course.labels)
    )
    return [
        name_as_words(label or "") + (f": {as_text(text)}" if text else "")
        for label, text in zip(course.labels, described, strict=True)
    ]


def record_of(course: Course, new: Sequence[Outcome]) -> dict[str, Array]:
    """A head is finally fitted on every row, so a later run could not test it fairly on these.
    The bundle keeps a hash of each, and how it did on those held out before it saw them."""
    return {
        f"{course.name}.seen": np.array(sorted({e.key for e in course.examples}), np.uint64),
        f"{course.name}.held_out": np.array([e.mark for e in course.held_out], np.uint64),
        f"{course.name}.outcomes": np.array(new, np.float32),
    }


def fair_outcomes(folder: Path, course: Course, fresh: Sequence[Outcome]) -> list[Outcome | None]:
    """The old bundle's; None for a row that it was fitted on and never tested on."""
    with np.load(folder / LEARNED) as stored:
        seen, marks, kept = (
            stored[f"{course.name}.{part}"].tolist() for part in ("seen", "held_out", "outcomes")
        )
    recorded = {m: Outcome(c, bool(r), bool(u)) for m, (c, r, u) in zip(marks, kept, strict=True)}
    seen = set(seen)
    texts = {example.key for example in course.held_out} & seen
    return [
        recorded.get(example.mark) if example.key in texts else outcome
        for example, outcome in zip(course.held_out, fresh, strict=True)
    ]


@dataclass
class Comparison:
    title: str
    old: list[Outcome]
    new: list[Outcome]

    @classmethod
    def of(
        cls, course: Course, old: Sequence[Outcome | None], new: Sequence[Outcome]
    ) -> "Comparison":
        pairs = [(one, other) for one, other in zip(old, new, strict=True) if one]
        return cls(course.title, [one for one, _ in pairs], [other for _, other in pairs])

    def objection(self) -> str | None:
        (was, now), unsafe = self._totals("right"), self._totals("unsafe")
        if not self.new:
            return f"{self.title}: the old bundle has seen every row held out, so cannot be judged"
        if now < was:
            return f"{self.title}: it gets {now} of {len(self.new)} right, and the old bundle {was}"
        if unsafe[1] > unsafe[0]:
            return (
                f"{self.title}: it makes {unsafe[1]} unsafe calls, and the old bundle {unsafe[0]}"
            )
        return None

    def summary(self) -> dict[str, Any]:
        """`clearly_better` is a sign test on the rows where they differ, at about 95%."""
        (was, now), rows = self._totals("right"), max(len(self.new), 1)
        differ = sum(
            one.right != other.right for one, other in zip(self.old, self.new, strict=True)
        )
        return {
            "task": self.title,
            "held_out": len(self.new),
            "old_accuracy": was / rows,
            "new_accuracy": now / rows,
            "clearly_better": now - was > 2 * differ**0.5,
            "buckets": [
                {"from": low, "to": high}
                | _bucket("old", self.old, low, high)
                | _bucket("new", self.new, low, high)
                for low, high in pairwise(_EDGES)
            ],
        }

    def _totals(self, field: str) -> tuple[int, int]:
        was, now = (sum(getattr(outcome, field) for outcome in own) for own in (self.old, self.new))
        return was, now


def _bucket(name: str, own: Sequence[Outcome], low: float, high: float) -> dict[str, Any]:
    inside = [bool(o.right) for o in own if low <= min(o.confidence, 1 - 1e-9) < high]
    return {
        f"{name}_rows": len(inside),
        f"{name}_accuracy": sum(inside) / len(inside) if inside else None,
    }
