"""What an operator does to the stored snapshots, whether or not the daemon is running."""

import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edge_judge.errors import UsageError
from edge_judge.snapshots import exchange, keeping
from edge_judge.snapshots.shapes import Edition, Snapshot, SnapshotSettings
from edge_judge.snapshots.store import FILE, Store
from edge_judge.system.files import private_output

T = TypeVar("T")

_BATCH = 500  # to a transaction, so that a running daemon's feedback never waits long


class Console:
    def __init__(self, state_dir: Path, settings: SnapshotSettings, create: bool) -> None:
        try:
            if not create:
                os.close(os.open(state_dir / FILE, os.O_RDWR))
            self._store = Store(state_dir, create=create)
        except (OSError, sqlite3.Error) as error:
            remedy = "Use sudo." if isinstance(error, PermissionError) else "Check --state-dir."
            cause = getattr(error, "strerror", error)
            raise UsageError(f"{state_dir / FILE} cannot be opened: {cause}. {remedy}") from None
        edition = self._store.mark("edition")  # of the daemon that last ran here
        self._edition = msgspec.msgpack.decode(edition, type=Edition) if edition else None
        self._max_age_days = settings.max_age_days

    def select(
        self, ids: Sequence[str], tenant: str | None, tool: str | None
    ) -> Iterator[Snapshot]:
        found = [self._find(prefix) for prefix in ids] if ids else self._store.everything()
        return (s for s in found if tenant in (None, s.tenant) and (not tool or tool in s.tools))

    def describe(self, snapshot: Snapshot) -> dict[str, Any]:
        fields = msgspec.structs.asdict(snapshot)
        for internal in ("centre", "offer", "life", "voided", "archived", "edition"):
            del fields[internal]
        return (
            {"id": snapshot.id, "standing": self._standing(snapshot)}
            | fields
            | {
                "chain": list(snapshot.tools),
                "confidence": round(snapshot.confidence, 4),
                "model": snapshot.edition.model,
                "version": snapshot.edition.version,
            }
        )

    def export(self, snapshots: Iterable[Snapshot], path: Path) -> int:
        with private_output(path) as file:
            return sum(
                bool(file.write(line)) for line in exchange.export_lines(self._store, snapshots)
            )

    def merge(self, path: Path, tenant: str | None) -> Counter[str]:
        """Nothing is merged unless the whole file is sound."""
        for _ in exchange.read_export(path):
            pass
        standings: Counter[str] = Counter()

        def take(parcel: exchange.Parcel) -> None:
            theirs = parcel.snapshot
            theirs.tenant = theirs.tenant if tenant is None else tenant
            # The operator's word brings back what was forgotten, but not what has failed since.
            ours = self._store.snapshot(theirs.id)
            if ours and ours.voided == "forgotten" and not theirs.voided:
                theirs.life = max(theirs.life, ours.life)
            theirs.used_at = theirs.used_at if theirs.archived else time.time()
            merged = exchange.merge(self._store, parcel, news=True)
            standings[self._standing(theirs) if merged else "voided here since"] += 1

        self._in_batches(exchange.read_export(path), take)
        return standings

    def forget(self, snapshots: Iterable[Snapshot]) -> int:
        ids = [snapshot.id for snapshot in snapshots if not snapshot.voided]
        self._change(ids, lambda snapshot: keeping.void(self._store, snapshot, "forgotten"))
        self._store.scrub()
        return len(ids)

    def restore(self, snapshots: Iterable[Snapshot]) -> int:
        ids = [snapshot.id for snapshot in snapshots if snapshot.archived]
        self._change(ids, lambda snapshot: keeping.restore(self._store, snapshot, time.time()))
        return len(ids)

    def _standing(self, snapshot: Snapshot) -> str:
        return snapshot.standing(self._edition, self._max_age_days, time.time())

    def _find(self, prefix: str) -> Snapshot:
        ids = self._store.ids_starting(prefix)
        if len(ids) != 1 or not (snapshot := self._store.snapshot(ids[0])):
            raise UsageError(
                f"{'several snapshots have' if ids else 'no snapshot has'} the id {prefix}."
            )
        return snapshot

    def _change(self, ids: list[str], change: Callable[[Snapshot], object]) -> None:
        self._in_batches(ids, lambda id: (found := self._store.snapshot(id)) and change(found))

    def _in_batches(self, items: Iterable[T], work: Callable[[T], object]) -> None:
        rest = iter(items)
        while batch := list(islice(rest, _BATCH)):
            with self._store.writing():
                for item in batch:
                    work(item)
