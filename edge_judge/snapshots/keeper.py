"""The daemon's snapshots: read on the loop that answers, and written on a thread beside it."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from edge_judge.errors import EdgeJudgeError, RequestError
from edge_judge.judge.language.sentence import load_libraries
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.protocol import JudgeRequest
from edge_judge.snapshots import keeping
from edge_judge.snapshots.feedback import Report, absorb
from edge_judge.snapshots.repeats import Repeats
from edge_judge.snapshots.shapes import REDIS_PASSWORD, Edition, SnapshotSettings
from edge_judge.snapshots.store import FILE, Store
from edge_judge.system.credentials import read_secret

if TYPE_CHECKING:
    from edge_judge.snapshots.fleet import Fleet

log = logging.getLogger(__name__)
T = TypeVar("T")

_FAULTS = sqlite3.Error, OSError, msgspec.DecodeError, EdgeJudgeError
_MOST_WAITING = 1024
_NOTE_HITS_S, _TIDY_S = 30.0, 600.0


class Keeper:
    """A store that cannot be read or written costs the hits, and never a reply."""

    def __init__(self, state_dir: Path, settings: SnapshotSettings, edition: Edition) -> None:
        self._state_dir, self._thread = state_dir, ThreadPoolExecutor(1, "snapshots")
        self._loop = asyncio.get_running_loop()
        self._writer: Store | None = None  # the thread's own
        self._repeats: Repeats | None = None
        self._fleet: Fleet | None = None
        self._hits: Counter[str] = Counter()
        self._waiting = 0
        self._error: str | None = None
        self._settings, self._edition = SnapshotSettings(enabled=False), edition
        self._chores: asyncio.Task[None] | None = None
        self.adopt(settings, edition)

    def adopt(self, settings: SnapshotSettings, edition: Edition) -> None:
        self._settings, self._edition = settings, edition
        self._stop()
        if not settings.enabled:
            return
        if (self._state_dir / FILE).exists():  # so that the very first request can hit
            self._open_reader()
        self._chores = self._loop.create_task(self._do_chores())
        if settings.redis:
            from edge_judge.snapshots.fleet import Fleet

            password = read_secret(REDIS_PASSWORD)
            self._fleet = Fleet(self._state_dir, settings.redis, password, settings.fleet)

    def propose(
        self, request: JudgeRequest, catalogue: Catalogue, scopes: list[str]
    ) -> tuple[Proposal | None, list[str]]:
        if not self._repeats:
            return None, []
        try:
            return self._repeats.propose(request, catalogue, scopes, self._settings.max_age_days)
        except _FAULTS as error:
            self._note(error)
            return None, []

    def count_hit(self, id: str) -> None:
        self._hits[id] += 1

    async def absorb(self, report: Report) -> tuple[str | None, str]:
        age = self._settings.max_age_days
        return await self._write(lambda store: absorb(store, report, age, time.time()))

    async def count_failure(self, id: str) -> None:
        await self._write(lambda store: keeping.fail(store, id))

    def drop_caches(self) -> None:
        if self._repeats:
            self._repeats.drop_caches()

    def status(self) -> dict[str, Any]:
        fleet = self._fleet and self._fleet.status()
        return {"enabled": self._settings.enabled, "error": self._error, "fleet": fleet}

    async def close(self) -> None:
        self._stop()
        await self._note_hits()
        if self._writer:
            self._thread.submit(self._writer.close)
        self._thread.shutdown()

    def _stop(self) -> None:
        if self._chores:
            self._chores.cancel()
        if self._fleet:
            self._fleet.close()
        self._repeats = self._fleet = None

    def _open_reader(self) -> None:
        try:
            self._repeats = Repeats(Store(self._state_dir, wait_s=0.005))
        except _FAULTS as error:
            self._note(error)

    async def _write(self, work: Callable[[Store], T]) -> T:
        """Raises `RequestError`."""
        if self._waiting >= _MOST_WAITING:
            raise RequestError("too much feedback is waiting; send it again later", "overloaded")

        def transact() -> T:
            self._writer = self._writer or Store(self._state_dir, create=True)
            with self._writer.writing():
                return work(self._writer)

        self._waiting += 1
        try:
            result = await self._loop.run_in_executor(self._thread, transact)
        except _FAULTS as error:
            self._note(error)
            raise RequestError(f"snapshots cannot be stored: {error}", "storage") from None
        finally:
            self._waiting -= 1
        self._error = None
        if not self._repeats and self._settings.enabled:
            self._open_reader()
        return result

    async def _note_hits(self) -> None:
        hits, self._hits = self._hits, Counter()
        if hits:
            await self._quietly(lambda store: keeping.note_hits(store, hits, time.time()))

    async def _quietly(self, work: Callable[[Store], T]) -> T | None:
        try:
            return await self._write(work)
        except RequestError:
            return None

    async def _do_chores(self) -> None:
        edition = msgspec.msgpack.encode(self._edition)  # for the `snapshots` command
        await self._quietly(lambda store: store.set_mark("edition", edition))
        await self._loop.run_in_executor(self._thread, load_libraries)
        while True:
            place: keeping.Place | None = keeping.START
            while place:
                place = await self._quietly(
                    lambda store, at=place: keeping.tidy(store, self._settings, time.time(), at)  # type: ignore[misc]
                )
                await asyncio.sleep(0.05)
            for _ in range(int(_TIDY_S / _NOTE_HITS_S)):
                await asyncio.sleep(_NOTE_HITS_S)
                await self._note_hits()

    def _note(self, error: Exception) -> None:
        if str(error) != self._error:
            log.error("snapshots in %s: %s", self._state_dir / FILE, error)
        self._error = str(error)
