"""Models that pool one text into one vector: sentence encoders and text classifiers."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge_judge.bundle.manifest import ClassifierHead, DenseActivation, Pass, PooledHead, Pooling
from edge_judge.errors import RequestError
from edge_judge.models.base import Model, Prepared
from edge_judge.models.tables import Array
from edge_judge.questions import Choice, Question, as_text

# Sentence encoders are trained on cosines multiplied by 20.
COSINE_SCALE = 20.0
_MOST_CARDS = 2048

POOLING: dict[Pooling, Callable[[Array], Array]] = {
    "cls": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
    "max": lambda rows: rows.max(axis=0),
    "mean": lambda rows: rows.mean(axis=0),
    "mean_sqrt_len": lambda rows: rows.sum(axis=0) / len(rows) ** 0.5,
    "weighted_mean": lambda rows: np.average(rows, axis=0, weights=np.arange(1, len(rows) + 1)),
}
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


def pool(
    rows: Array, modes: Sequence[Pooling], dense: Sequence[tuple[Array, Array, DenseActivation]]
) -> Array:
    vector = np.concatenate([POOLING[mode](rows) for mode in modes])
    for weight, bias, activation in dense:
        vector = _ACTIVATIONS[activation](weight @ vector + bias)
    return vector.astype(np.float32)


class Pooled(Model):
    def __init__(self, folder: Path, head: PooledHead, longest: int) -> None:
        super().__init__(folder, longest)
        self.head = head
        small = self.tables.small
        self._dense = [
            (small[f"dense{index}_weight"], small[f"dense{index}_bias"], activation)
            for index, activation in enumerate(head.dense)
        ]

    @property
    def width(self) -> int:
        """Of the vector that `reduce` gives."""
        pooled = self.tables.width * len(self.head.pooling)
        return len(self._dense[-1][1]) if self._dense else pooled

    def read(self, text: str, *, keep_end: bool = False) -> tuple[Pass, bool]:
        """The pass over a text, and whether the text was cut."""
        head = self.head
        text = head.prompt + text.strip()
        room = self.longest - len(head.prefix_ids) - len(head.suffix_ids)
        ids, cut = self.tokenizer.read(
            text.lower() if head.lower_case else text, room, keep_end=keep_end
        )
        return Pass((*head.prefix_ids, *ids, *head.suffix_ids)), cut

    def reduce(self, output: Array) -> Array:
        return pool(output, self.head.pooling, self._dense)

    def sample_pass(self, length: int, seed: int = 0) -> Pass:
        count = length - len(self.head.prefix_ids) - len(self.head.suffix_ids)
        words = np.random.default_rng(seed).integers(self.tables.word_count, size=count)
        return Pass((*self.head.prefix_ids, *words.tolist(), *self.head.suffix_ids))

    def read_state(self, state: Any) -> tuple[Pass, bool]:
        return self.read(as_text(state), keep_end=isinstance(state, list))

    def _choice(self, name: str, question: Question) -> Choice:
        if not isinstance(question, Choice):
            raise RequestError(
                f"`questions.{name}` is a {question.type} question, and this {self.head.kind} "
                "model answers only choice questions. Serve a Laya bundle as well.",
                "unsupported",
            )
        return question


class SentenceEncoder(Pooled):
    """Picks the option that is nearest in meaning to the state. It does not read instructions."""

    def prepare(self, state: Any, questions: Mapping[str, Question]) -> list[Prepared]:
        if (count := sum(len(question.options) for question in questions.values())) > _MOST_CARDS:
            raise RequestError(
                f"`questions` have {count:,} options in all; the limit is {_MOST_CARDS:,}",
                "too_large",
            )
        main, state_cut = self.read_state(state)
        prepared = []
        for name, asked in questions.items():
            question = self._choice(name, asked)
            cards = [
                self.read(option.replace("_", " ") + (f": {as_text(text)}" if text else ""))
                for option, text in zip(question.options, question.descriptions, strict=True)
            ]
            truncated = state_cut or any(cut for _, cut in cards)
            prepared.append(Prepared(question, main, tuple(card for card, _ in cards), truncated))
        return prepared

    def reduce(self, output: Array) -> Array:
        vector = super().reduce(output)
        return vector / np.linalg.norm(vector)

    def logits(self, prepared: Prepared, vectors: Sequence[Array]) -> Array:
        return (np.stack(vectors[1:]) @ vectors[0]).astype(np.float64) * COSINE_SCALE


class Classifier(Pooled):
    """Answers a choice among the labels that it was trained on."""

    def __init__(self, folder: Path, head: ClassifierHead, longest: int) -> None:
        super().__init__(folder, head, longest)
        self._classifier = head

    def prepare(self, state: Any, questions: Mapping[str, Question]) -> list[Prepared]:
        for name, question in questions.items():
            if self._classifier.label_indices(self._choice(name, question).options) is None:
                raise RequestError(
                    f"`questions.{name}.criteria` must be among this classifier's labels: "
                    f"{', '.join(self._classifier.labels)}",
                    "unsupported",
                )
        main, cut = self.read_state(state)
        return [Prepared(question, main, (), cut) for question in questions.values()]

    def logits(self, prepared: Prepared, vectors: Sequence[Array]) -> Array:
        indices = self._classifier.label_indices(prepared.question.options)
        return vectors[0][indices].astype(np.float64)
