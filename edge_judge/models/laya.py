"""Laya: one pass per question over `[CLS] question [SEP] options [SEP] state [SEP]`.

The tokens and temperatures must equal those of the `laya` package, its quirks included.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_judge.bundle.manifest import MAX_TOKENS, LayaHead, Pass
from edge_judge.errors import RequestError
from edge_judge.models.base import Model, Prepared
from edge_judge.models.tables import Array
from edge_judge.models.tokenizer import Tokens
from edge_judge.questions import Choice, Question, Score, as_text

QUESTION_TYPES = ("choice", "score", "noul")
_OPTION_TOKENS = 48
_UNDESCRIBED = {"false": "no, the statement does not hold", "true": "yes, the statement holds"}


class Opening(NamedTuple):
    """Everything before the state."""

    ids: list[int]
    markers: tuple[int, ...]
    cut: bool


def _option_texts(question: Question) -> list[str]:
    if isinstance(question, Choice):
        return [
            name if text in (None, "") else f"{name}: {as_text(text)}"
            for name, text in zip(question.options, question.descriptions, strict=True)
        ]
    if isinstance(question, Score):
        return [f"level {level}: {as_text(text)}" for level, text in enumerate(question.criteria)]
    texts = []
    for key, default in _UNDESCRIBED.items():
        text = (question.criteria or {}).get(key)
        label = (question.labels or {}).get(key, key)
        texts.append(f"{label}: {default if text in (None, '') else as_text(text)}")
    return texts


class Laya(Model):
    def __init__(self, folder: Path, head: LayaHead, longest: int) -> None:
        super().__init__(folder, longest)
        self.head = head

    def prepare(self, state: Any, questions: Mapping[str, Question]) -> list[Prepared]:
        openings, allowance = {}, MAX_TOKENS
        for name, question in questions.items():
            openings[name] = self.opening(question)
            allowance -= len(openings[name].ids)
            if len(openings[name].ids) + 2 > self.longest:
                raise RequestError(
                    f"`questions.{name}` takes {len(openings[name].ids)} tokens, which leaves "
                    f"none of this bundle's {self.longest} for the state. Use fewer options.",
                    "too_large",
                )
            if allowance <= 0:
                raise RequestError(
                    f"`questions` alone pass the cap of {MAX_TOKENS} tokens. Ask fewer at once.",
                    "too_large",
                )
        # A list is a conversation, whose end matters most.
        keep_end = isinstance(state, list)
        read = self._read(as_text(state), min(self.longest, allowance), keep_end)
        prepared = []
        for name, question in questions.items():
            room = self.longest - len(openings[name].ids) - 1
            kept = Tokens(
                read.ids[-room:] if keep_end else read.ids[:room], read.cut or len(read.ids) > room
            )
            prepared.append(self.join(question, openings[name], kept))
        return prepared

    def opening(self, question: Question) -> Opening:
        budget = self.head.question_length
        texts = _option_texts(question)
        order = question.option_order or range(len(texts))
        options = [self._read(" " + texts[index], _OPTION_TOKENS) for index in order]
        keep = _OPTION_TOKENS
        if budget - sum(len(option.ids) + 1 for option in options) < 16:
            keep = max(4, (budget - 16) // len(options)) - 1
        left = budget - sum(len(option.ids[:keep]) + 1 for option in options)
        instructions = "" if question.instructions is None else as_text(question.instructions)
        asked = self._read(f"{question.type} question: {instructions}", max(8, left))

        ids, markers = [self.head.cls_id, *asked.ids, self.head.sep_id], []
        for option in options:
            markers.append(len(ids))
            ids += [self.head.mask_id, *option.ids[:keep]]
        cut = asked.cut or any(option.cut or len(option.ids) > keep for option in options)
        return Opening([*ids, self.head.sep_id], tuple(markers), cut)

    def join(self, question: Question, opening: Opening, state: Tokens) -> Prepared:
        ids = (*opening.ids, *state.ids, self.head.sep_id)
        given = Pass(ids, opening.markers, QUESTION_TYPES.index(question.type))
        return Prepared(question, given, (), opening.cut or state.cut)

    def reduce(self, output: Array) -> Array:
        return output.reshape(-1)

    def logits(self, prepared: Prepared, vectors: Sequence[Array]) -> Array:
        question, by_slot = prepared.question, vectors[0].astype(np.float64)
        count = len(by_slot)
        size = "2" if count <= 2 else "3-5" if count <= 5 else "6-10" if count <= 10 else "11+"
        temperature = self.head.temperatures_by_options.get(
            f"{question.type}:{size}", self.head.temperatures[prepared.main.question_type]
        )
        if question.option_order:
            by_slot = by_slot[np.argsort(question.option_order)]
        return by_slot / temperature

    def sample_pass(self, length: int, seed: int = 0) -> Pass:
        words = np.random.default_rng(seed).integers(self.tables.word_count, size=length - 4)
        head = self.head
        return Pass((head.cls_id, head.mask_id, head.mask_id, *words.tolist(), head.sep_id), (1, 2))

    def _read(self, text: str, limit: int, keep_end: bool = False) -> Tokens:
        return self.tokenizer.read(text.replace(self.head.mask_text, " "), limit, keep_end=keep_end)
