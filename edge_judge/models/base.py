"""What every kind of model offers to the worker and to the converter's checks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_judge.bundle import TOKENIZER
from edge_judge.bundle.manifest import Pass
from edge_judge.models.tables import Array, Tables
from edge_judge.models.tokenizer import Tokenizer
from edge_judge.questions import Question


class Prepared(NamedTuple):
    """One question, tokenised. `cards` are passes over option texts, which are worth caching."""

    question: Question
    main: Pass
    cards: tuple[Pass, ...]
    truncated: bool

    @property
    def passes(self) -> tuple[Pass, ...]:
        return (self.main, *self.cards)


class Model(ABC):
    def __init__(self, folder: Path, longest: int) -> None:
        self.tokenizer = Tokenizer(folder / TOKENIZER)
        self.tables = Tables(folder)
        self.longest = longest

    @abstractmethod
    def prepare(self, state: Any, questions: Mapping[str, Question]) -> list[Prepared]:
        """Raises `RequestError`, naming the question, for one that this model cannot answer."""

    @abstractmethod
    def reduce(self, output: Array) -> Array:
        """The vector that matters in a backend's output for one pass."""

    @abstractmethod
    def logits(self, prepared: Prepared, vectors: Sequence[Array]) -> Array:
        """One logit per option, temperature applied, from the vector of each pass."""

    @abstractmethod
    def sample_pass(self, length: int, seed: int = 0) -> Pass:
        """A pass of exactly this length, for timing."""


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
