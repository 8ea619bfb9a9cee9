"""What the sentence encoder says about a request and each tool."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from edge_judge.bundle.manifest import Pass
from edge_judge.judge.choice.index import Index
from edge_judge.judge.conversation import Ask
from edge_judge.models.pooled import SentenceEncoder
from edge_judge.models.runner import Runner
from edge_judge.models.tables import Array


class Nearness(NamedTuple):
    """Cosines, one per tool."""

    description: Array
    name: Array
    example: Array  # the nearest of all its cards
    query: Pass | None
    cut: bool


def no_nearness(index: Index) -> Nearness:
    zeros = np.zeros(len(index.profiles))
    return Nearness(zeros, zeros, zeros, None, False)


class Meaning:
    def __init__(self, runner: Runner, encoder: SentenceEncoder) -> None:
        self._runner, self._encoder = runner, encoder
        self._pieces: LRUCache[Pass, Array] = LRUCache(4096, len)  # in tokens: 6 MB
        self._read: dict[str, tuple[Pass, bool, Array]] = {}

    def drop_caches(self) -> None:
        self._pieces.clear()

    def begin_request(self) -> None:
        self._read.clear()

    def read(self, text: str, deadline: float) -> tuple[Pass, bool, Array]:
        """A text's pass, whether it was cut, and its vector. Each is run once in a request."""
        if text not in self._read:
            given, cut = self._encoder.read(text)
            self._read[text] = given, cut, self._runner.vectors([given], deadline)[given]
        return self._read[text]

    def nearness(self, ask: Ask, index: Index, deadline: float) -> Nearness:
        if index.vectors is None:
            cards = [card for own in index.cards for card in own]
            found = self._runner.vectors([], deadline, cards)
            index.vectors = np.stack([found[card] for card in cards])
        query, cut, vector = self.read(ask.text, deadline)
        cosines = index.vectors @ vector
        starts = np.cumsum([0, *map(len, index.cards[:-1])])
        # Any two Chinese texts are somewhat near, so a gloss counts only beside a shared word.
        foreign = [ask.keys.isdisjoint(profile.gloss.keys) for profile in index.profiles]
        cosines[starts[foreign] + 2] = -1
        described = np.maximum(cosines[starts], cosines[starts + 2])
        nearest = np.maximum.reduceat(cosines, starts)
        return Nearness(described, cosines[starts + 1], nearest, query, cut)

    def similarity(self, one: str, other: str, deadline: float) -> float:
        passes = [self._encoder.read(text)[0] for text in (one, other)]
        found = self._runner.vectors(passes, deadline)
        return float(found[passes[0]] @ found[passes[1]])

    def echoes(self, query: Pass, cards: list[Pass]) -> tuple[float, float]:
        """Word by word, from the embedding table and so without a pass: how well the description
        echoes the query, and the query the name. It links words across the two languages."""
        asked = self._words(query)
        described, named = (self._words(card) @ asked.T for card in cards[:2])
        if not (described.size and named.size):
            return 0.0, 0.0
        strongest = np.sort(described.max(axis=0))[-3:]
        return float(strongest.mean()), float(named.max(axis=1).mean())

    def _words(self, given: Pass) -> Array:
        if (rows := self._pieces.get(given)) is None:
            head = self._encoder.head
            ids = given.ids[len(head.prefix_ids) : len(given.ids) - len(head.suffix_ids)]
            rows = self._encoder.tables.words(ids[:128])
            rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
            self._pieces[given] = rows
        return rows
