"""Typed questions and their answers, in the shape that TypeSafe's Jev and Laya share."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from edge_judge.digests import digest
from edge_judge.errors import RequestError

MAX_OPTIONS = 255
_Options = Meta(min_length=1, max_length=MAX_OPTIONS)


class _Question(Struct, tag_field="type", kw_only=True, omit_defaults=True):
    instructions: str | int | float | dict[str, Any] | list[Any] | None = None
    option_order: Annotated[list[int], _Options] | None = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def options(self) -> list[str]:
        """The keys of the answer's probabilities."""
        raise NotImplementedError

    @property
    def task(self) -> str:
        """The name of a head that was learned for this question, whatever the options' order."""
        levels = self.criteria if isinstance(self, Score) else sorted(self.options)
        return f"question_{digest(self.type, as_text(self.instructions), as_text(levels))}"

    def __post_init__(self) -> None:
        count = len(self.options)
        if len(set(self.options)) < count:
            raise ValueError("`criteria` names an option twice")
        if self.option_order is not None and sorted(self.option_order) != list(range(count)):
            raise ValueError(f"`option_order` must hold each of 0 to {count - 1} once")


class Choice(_Question, tag="choice"):
    criteria: Annotated[dict[str, Any], _Options] | Annotated[list[str | int | float], _Options]

    @property
    def options(self) -> list[str]:
        return [str(name) for name in self.criteria]

    @property
    def descriptions(self) -> list[Any]:
        if isinstance(self.criteria, dict):
            return list(self.criteria.values())
        return [None] * len(self.criteria)


class Score(_Question, tag="score"):
    criteria: Annotated[list[str | int | float | dict[str, Any] | list[Any]], _Options]

    @property
    def options(self) -> list[str]:
        return [str(level) for level in range(len(self.criteria))]


class Noul(_Question, tag="noul"):
    criteria: dict[Any, Any] | None = None
    labels: dict[str, str] | None = None

    @property
    def options(self) -> list[str]:
        return ["false", "true"]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.criteria = {str(key).lower(): text for key, text in (self.criteria or {}).items()}
        if not self.criteria.keys() <= {"true", "false"}:
            raise ValueError("`criteria` of a noul question takes only the keys true and false")
        if self.labels is not None:
            self.labels = {key: label.strip() for key, label in self.labels.items()}
            if sorted(self.labels) != self.options or len({*self.labels.values()} - {""}) != 2:
                raise ValueError("`labels` must give true and false two different words")


Question = Choice | Score | Noul


def as_text(value: Any) -> str:
    """Text as it is, and anything else as the JSON that a model reads."""
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError as error:
        raise RequestError(f"only JSON values can be read: {error}") from None


def answer(question: Question, probabilities: Sequence[float]) -> dict[str, Any]:
    """The answer that these probabilities give, with Jev's confidence."""
    if isinstance(question, Noul):
        return {"type": "noul", "noul": round(probabilities[1], 6)}
    count = len(probabilities)
    best = max(range(count), key=probabilities.__getitem__)
    by_option = {k: round(p, 6) for k, p in zip(question.options, probabilities, strict=True)}
    if isinstance(question, Choice):
        confidence = (count * probabilities[best] - 1) / (count - 1) if count > 1 else 1.0
        fields: dict[str, Any] = {"choice": question.options[best]}
    else:
        spread = sum(p * abs(level - best) for level, p in enumerate(probabilities))
        spread_if_uniform = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
        confidence = 1 - spread / spread_if_uniform if count > 1 else 1.0
        fields = {
            "score": round(sum(level * p for level, p in enumerate(probabilities)), 6),
            "legend": dict(zip(question.options, map(as_text, question.criteria), strict=True)),
        }
    confidence = round(max(0.0, confidence), 6)
    return {"type": question.type, **fields, "confidence": confidence, "probabilities": by_option}
