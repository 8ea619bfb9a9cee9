"""The catalogues that a worker has prepared, and those that it is still preparing."""

import time

from cachetools import LRUCache

from edge_judge.errors import DeclinedError
from edge_judge.judge.choice.index import Index
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.models.pooled import SentenceEncoder
from edge_judge.models.runner import Runner

# Both are well inside the silence after which a worker counts as stalled.
_REQUEST_SLICE_S, _IDLE_SLICE_S = 0.1, 0.02
_INDEXED_BYTES = 1 << 20  # of msgpack: the largest catalogue, or a hundred usual ones


class Indexes:
    def __init__(self, runner: Runner, encoder: SentenceEncoder | None) -> None:
        self._runner, self._encoder = runner, encoder
        self._known: LRUCache[Catalogue, Index] = LRUCache(
            _INDEXED_BYTES, lambda index: min(index.size + 4096, _INDEXED_BYTES)
        )
        self._unfinished: list[Index] = []

    @property
    def preparing(self) -> int:
        """How many tools still wait for `use_idle_time`."""
        return sum(index.waiting for index in self._unfinished)

    def ready(self, catalogue: Catalogue) -> Index:
        """Raises `DeclinedError` while a large unseen catalogue is still being prepared."""
        if (index := self.warm(catalogue)).waiting:
            raise DeclinedError("deadline")
        return index

    def warm(self, catalogue: Catalogue) -> Index:
        """Start on the catalogue. Its cards are embedded when the worker is idle."""
        if (index := self._known.get(catalogue)) is None:
            index = self._known[catalogue] = Index(catalogue, self._encoder)
        if index.waiting:
            self._prepare(index, _REQUEST_SLICE_S)
        return index

    def use_idle_time(self) -> None:
        if self._unfinished:
            self._prepare(self._unfinished[-1], _IDLE_SLICE_S)

    def clear(self) -> None:
        self._known.clear()
        self._unfinished.clear()

    def _prepare(self, index: Index, seconds: float) -> None:
        self._runner.warm(index.prepare_until(time.monotonic() + seconds))
        others = [other for other in self._unfinished[-3:] if other is not index]
        self._unfinished = [*others, index] if index.waiting else others
