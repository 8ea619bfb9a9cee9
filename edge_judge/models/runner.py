"""Run a model against the clock: decline at once what cannot finish, and cache option vectors."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
from cachetools import LRUCache

from edge_judge.bundle.manifest import Pass
from edge_judge.errors import DeclinedError, ModelError
from edge_judge.models.backends import Backend
from edge_judge.models.base import Model
from edge_judge.models.tables import Array

_MOST_CARDS = 40_000  # the largest catalogue, examples and all: about 80 MB at width 384
_WARMING_SLICE_MS, _MOST_IN_A_SLICE = 25, 64
_TIMINGS_LAST_S = 5.0
# A long graph's check holds up requests, so it waits for a pause in them.
_QUIET_S = 2.0


def _sizes(passes: Iterable[Pass]) -> list[int]:
    return [len(given.ids) for given in passes]


class Runner:
    def __init__(self, model: Model, backend: Backend, announce: Callable[[float], None]) -> None:
        """`announce` hears, before each piece of work, how many milliseconds it should take."""
        self.model, self.backend, self._announce = model, backend, announce
        self._cards: LRUCache[Pass, Array] = LRUCache(_MOST_CARDS)
        self._backlog: dict[Pass, None] = {}
        self.busy_s = 0.0
        self._slowdowns = deque([1.0], maxlen=5)
        self._timed_at = self._asked_at = time.monotonic()

    @property
    def slowdown(self) -> float:
        """Against start-up. It follows heat and load, and one stray run does not move it."""
        return statistics.median_low(self._slowdowns)

    @property
    def warming(self) -> int:
        return len(self._backlog)

    def expected_ms(self, tokens: Sequence[int]) -> float:
        return self.backend.expected_ms(tokens) * self.slowdown

    def longest_by(self, deadline: float) -> int:
        """The longest length that one pass could finish in time with room to spare, or 0."""
        left_ms = (deadline - time.monotonic()) * 1000
        fitting = [n for n in self.backend.lengths if self.expected_ms([n]) * 1.2 <= left_ms]
        return max(fitting, default=0)

    def vectors(
        self, passes: Sequence[Pass], deadline: float, cards: Sequence[Pass] = ()
    ) -> dict[Pass, Array]:
        """Cards are cached. Those that do not fit in the time left are made later, when idle."""
        self._asked_at = time.monotonic()
        found = {card: vector for card in cards if (vector := self._cards.get(card)) is not None}
        unseen = dict.fromkeys(card for card in cards if card not in found)
        work = list(unseen | dict.fromkeys(given for given in passes if given not in found))
        sizes = _sizes(work)
        if max(sizes, default=0) > self.backend.lengths[-1]:
            raise DeclinedError("memory")
        self.warm(unseen)
        expected = self.expected_ms(sizes)
        if time.monotonic() + expected / 1000 > deadline:
            self._timed_at = 0  # so that a slow spell that has passed is soon noticed
            raise DeclinedError("deadline")
        self._announce(expected)
        for group in self.backend.groups(work):
            if time.monotonic() > deadline:
                raise DeclinedError("deadline")
            found |= self._run(group)
        return found

    def warm(self, cards: Iterable[Pass]) -> None:
        for card in cards:
            if card not in self._cards and len(self._backlog) < _MOST_CARDS:
                self._backlog[card] = None

    def use_idle_time(self) -> None:
        """A short slice of work, so that a request that arrives meanwhile hardly waits."""
        cards: list[Pass] = []
        for card in list(islice(self._backlog, _MOST_IN_A_SLICE)):
            if len(card.ids) > self.backend.lengths[-1]:
                del self._backlog[card]
            elif cards and self.expected_ms(_sizes([*cards, card])) > _WARMING_SLICE_MS:
                break
            else:
                cards.append(card)
        self._announce(self.expected_ms(_sizes(cards)))
        for group in self.backend.groups(cards):
            self._run(group)
        if time.monotonic() - self._timed_at > _TIMINGS_LAST_S:
            probe = self.model.sample_pass(self.backend.lengths[0])
            self._announce(2 * self.expected_ms([len(probe.ids)]))
            for _ in range(2):
                self._run([probe])
            # Caches are cold after a pause, so the better run stands for both.
            self._slowdowns[-1] = self._slowdowns[-2] = min(
                self._slowdowns[-1], self._slowdowns[-2]
            )
        elif not self._backlog and time.monotonic() - self._asked_at > _QUIET_S:
            self.backend.check()

    def drop_caches(self) -> None:
        self._cards.clear()
        self._backlog.clear()

    def _run(self, passes: Sequence[Pass]) -> dict[Pass, Array]:
        expected = self.backend.expected_ms(_sizes(passes))
        started = time.monotonic()
        outputs = self.backend.run(passes)
        self._timed_at = time.monotonic()
        self.busy_s += self._timed_at - started
        self._slowdowns.append((self._timed_at - started) * 1000 / expected)
        vectors = dict(zip(passes, map(self.model.reduce, outputs), strict=True))
        for given, vector in vectors.items():
            if not np.isfinite(vector).all():
                raise ModelError("the model gave NaN or infinity")
            if given in self._backlog:
                del self._backlog[given]
                self._cards[given] = vector
        return vectors
