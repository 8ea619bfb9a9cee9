"""Append to the log from the loop that answers, which never waits for the disk."""

import asyncio
import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from edge_judge.decision_log.records import (
    Dropped,
    Record,
    without_text,
)
from edge_judge.decision_log.segments import Batch, Segments
from edge_judge.judge.tools.catalogue import Catalogue

log = logging.getLogger(__name__)

# Records gather for this long, so that flash sees few writes. Only feedback forces a sync.
_GATHER_S = 1.0
_BLOCK_BYTES, _MOST_WAITING_BYTES = 256 << 10, 16 << 20

_encode = msgspec.msgpack.Encoder().encode


class LogSettings(Struct, forbid_unknown_fields=True):
    enabled: bool = True
    max_mb: Annotated[int, Meta(ge=1)] = 256
    text: bool = True


class DecisionLog:
    def __init__(self, folder: Path, settings: LogSettings) -> None:
        self.settings = settings
        self._loop = asyncio.get_running_loop()
        self._segments, self._thread = Segments(folder), ThreadPoolExecutor(1, "log")
        self._batch = Batch()
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Task[None] | None = None
        self._synced: asyncio.Future[None] | None = None  # for whoever waits on `_batch`
        self._written = self._dropped = self._dropped_on_record = 0
        self._error: str | None = None

    def add(self, record: Record, catalogue: Catalogue | None = None, encoded: bytes = b"") -> bool:
        """False if it was dropped. `encoded` saves encoding the record again."""
        if not self.settings.enabled:
            return True
        batch = self._batch
        if batch.size > _MOST_WAITING_BYTES:
            self._dropped += 1
            return False
        encoded = (
            (encoded or _encode(record)) if self.settings.text else _encode(without_text(record))
        )
        batch.records.append(encoded)
        batch.size += len(encoded)
        if catalogue and catalogue.digest not in batch.tools:
            batch.tools[catalogue.digest] = catalogue.raw
            batch.size += catalogue.size
        if batch.size > _BLOCK_BYTES:
            self._write_soon()
        elif not self._timer:
            self._timer = self._loop.call_later(_GATHER_S, self._write_soon)
        return True

    async def sync(self) -> None:
        """Returns once all that was just added would survive a power cut. Raises `OSError`."""
        if self._batch.records:
            synced = self._synced = self._synced or self._loop.create_future()
            self._write_soon()
            await asyncio.shield(synced)

    def status(self) -> dict[str, Any]:
        return {"written": self._written, "dropped": self._dropped, "error": self._error}

    async def close(self) -> None:
        with contextlib.suppress(OSError):
            await self.sync()
        if self._writing:
            await self._writing
        self._thread.submit(self._segments.close)
        self._thread.shutdown()

    def _write_soon(self) -> None:
        self._writing = self._writing or self._loop.create_task(self._write())

    async def _write(self) -> None:
        while self._synced or self._batch.size > _BLOCK_BYTES or self._timer_is_due():
            if self._timer:
                self._timer.cancel()
            batch, synced, count = self._batch, self._synced, len(self._batch.records)
            self._batch, self._synced, self._timer = Batch(), None, None
            if untold := self._dropped - self._dropped_on_record:
                batch.records.append(_encode(Dropped(untold)))
            work = partial(self._segments.append, batch, self.settings.max_mb << 20, bool(synced))
            try:
                await self._loop.run_in_executor(self._thread, work)
            except OSError as error:
                if not self._error:
                    log.error("the decision log cannot be written: %s", error)
                self._error, self._dropped = error.strerror, self._dropped + count
                if synced:
                    synced.set_exception(error)
            else:
                self._error, self._written = None, self._written + count
                self._dropped_on_record += untold
                if synced:
                    synced.set_result(None)
        self._writing = None

    def _timer_is_due(self) -> bool:
        return bool(self._timer and self._timer.when() <= self._loop.time() + 0.01)
