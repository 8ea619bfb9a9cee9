"""The latest judgements, kept so that feedback can find what it is about."""

from collections import OrderedDict
from dataclasses import dataclass

from cachetools import LRUCache

from edge_judge.errors import RequestError
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.snapshots.shapes import Edition

_MOST_BYTES, _MOST_TOOL_BYTES = 16 << 20, 8 << 20
_OVERHEAD_BYTES, _MOST_TENANTS = 450, 64


@dataclass(slots=True)
class Remembered:
    tenant: str | None
    record: bytes
    edition: Edition
    state: str | None
    vector: bytes
    hit: str | None
    counted: set[tuple[str, bool]] | None = None  # None until feedback comes

    @property
    def size(self) -> int:
        return len(self.record) + len(self.vector) + _OVERHEAD_BYTES


class Recent:
    def __init__(self) -> None:
        self._by_trace: OrderedDict[str, tuple[Remembered, ...]] = OrderedDict()
        self._size = 0
        self.tools: LRUCache[str, bytes] = LRUCache(_MOST_TOOL_BYTES, lambda raw: len(raw) + 256)
        self._last_tools = ""

    def add(self, trace_id: str, entry: Remembered, catalogue: Catalogue) -> None:
        """A trace's later step takes the place of its earlier one, within one tenant."""
        own: tuple[Remembered, ...] = (entry,)
        if earlier := self._by_trace.pop(trace_id, None):
            own += tuple(other for other in earlier if other.tenant != entry.tenant)[:_MOST_TENANTS]
            self._size += sum(other.size for other in own[1:]) - sum(
                other.size for other in earlier
            )
        self._by_trace[trace_id] = own
        self._size += entry.size
        while self._size > _MOST_BYTES:
            for old in self._by_trace.popitem(last=False)[1]:
                self._size -= old.size
        if catalogue.digest != self._last_tools:
            self._last_tools, self.tools[catalogue.digest] = catalogue.digest, catalogue.raw

    def find(self, trace_id: str, tenant: str | None) -> Remembered | None:
        found = [e for e in self._by_trace.get(trace_id, ()) if tenant in (None, e.tenant or "")]
        if len(found) > 1:
            raise RequestError("several tenants have used this `trace_id`; send `tenant` too")
        return found[0] if found else None
