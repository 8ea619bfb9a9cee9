"""One question about one state, and the parts that examples are dealt into."""

import random
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from edge_judge.questions import Question

T = TypeVar("T")

# "scales" sets ranges, "search" chooses layers, and the gates only judge the result.
Part = Literal["scales", "search", "gate", "second gate"]
_DEAL: tuple[Part, ...] = (
    *("gate", "scales", "search", "gate", "second gate"),
    *("scales", "search", "gate", "second gate", "scales"),
)


class Example(NamedTuple):
    state: Any
    question: Question


def share_of(items: Sequence[T], part: Part) -> list[T]:
    shuffled = random.Random(0).sample(items, len(items))
    return [item for index, item in enumerate(shuffled) if _DEAL[index % len(_DEAL)] == part]
