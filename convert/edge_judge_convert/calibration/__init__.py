"""Calibration examples, in parts that share no request."""

import random
from dataclasses import dataclass
from pathlib import Path

from edge_judge.bundle.manifest import ClassifierHead, EncoderHead, Head
from edge_judge.questions import Choice
from edge_judge.rows import read_rows
from edge_judge_convert.calibration.builtin import builtin_choice, builtin_examples
from edge_judge_convert.calibration.examples import Example, Part
from edge_judge_convert.calibration.users import user_examples

__all__ = ["SIZES", "Examples", "Part", "draw"]

SIZES: dict[Part, int] = {"scales": 256, "search": 320, "gate": 500, "second gate": 500}


@dataclass(frozen=True)
class Examples:
    users: list[Example]
    builtin: list[Example]

    def first(self, count: int) -> "Examples":
        return Examples(self.users[:count], self.builtin[:count])


def draw(path: Path | None, head: Head, longest: int) -> dict[Part, Examples]:
    rows = read_rows(path) if path else []
    drawn = {}
    for part, size in SIZES.items():
        rng = random.Random(part)
        users = user_examples(rows, part, size, rng)
        builtin = builtin_examples(part, size, longest, rng)
        drawn[part] = Examples(*([_fit(e, head, rng) for e in own] for own in (users, builtin)))
    return drawn


def _fit(example: Example, head: Head, rng: random.Random) -> Example:
    """The same state, with a question that this kind of model can answer."""
    if isinstance(head, ClassifierHead):
        return example._replace(question=Choice(list(head.labels)))
    if isinstance(head, EncoderHead) and not isinstance(example.question, Choice):
        return example._replace(question=builtin_choice(rng))
    return example
