"""A bounded queue that serves clients in turn, so that a greedy one delays only itself."""

from collections import OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._by_client: OrderedDict[bytes, deque[T]] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def ahead_of(self, client: bytes) -> int:
        """How many items would be served before this client's next one."""
        turns = len(self._by_client.get(client, ())) + 1
        if turns == 1:
            return len(self._by_client)
        return sum(min(len(items), turns) for items in self._by_client.values())

    def push(self, client: bytes, item: T) -> T | None:
        """When full, returns the newest item of the client that has most, which may be this one."""
        self._by_client.setdefault(client, deque()).append(item)
        self._size += 1
        if self._size <= self.limit:
            return None
        most = max(self._by_client, key=lambda c: (len(self._by_client[c]), c == client))
        return self._removed(most, self._by_client[most].pop())

    def pop(self) -> T:
        client = next(iter(self._by_client))
        self._by_client.move_to_end(client)
        return self._removed(client, self._by_client[client].popleft())

    def _removed(self, client: bytes, item: T) -> T:
        self._size -= 1
        if not self._by_client[client]:
            del self._by_client[client]
        return item
