"""Check a request's tools. A large unseen catalogue is checked beside the loop, so that no other
deadline waits for it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from edge_judge.errors import DeclinedError
from edge_judge.judge.tools.catalogue import Catalogue, cached_catalogue, read_catalogue

_INLINE_BYTES = 16 << 10
_MOST_WAITING = 8


class Catalogues:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._checker = ThreadPoolExecutor(1)
        self._checking: dict[bytes, asyncio.Future[Catalogue]] = {}

    async def read(self, raw: bytes, deadline: float) -> Catalogue:
        if len(raw) <= _INLINE_BYTES:
            return read_catalogue(raw)
        if found := cached_catalogue(raw):
            return found
        if raw not in self._checking:
            if len(self._checking) >= _MOST_WAITING:
                raise DeclinedError("overloaded")
            self._checking[raw] = self._loop.run_in_executor(self._checker, read_catalogue, raw)
            self._checking[raw].add_done_callback(lambda _: self._checking.pop(raw).exception())
        checking = self._checking[raw]
        await asyncio.wait([checking], timeout=deadline - self._loop.time())
        if not checking.done():
            raise DeclinedError("deadline")
        return checking.result()

    def close(self) -> None:
        self._checker.shutdown(wait=False, cancel_futures=True)
