"""Snapshots in SQLite. Each thread or process opens a `Store` of its own."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.errors import UsageError
from edge_judge.snapshots.shapes import FORMAT, Snapshot, Wording, key_in
from edge_judge.system.files import make_private_folder

FILE = "snapshots.sqlite"

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS snapshots (
    id TEXT PRIMARY KEY, scope TEXT, change INTEGER, news INTEGER, used_at REAL, body BLOB);
CREATE INDEX IF NOT EXISTS by_scope ON snapshots (scope, change);
CREATE INDEX IF NOT EXISTS by_news ON snapshots (news) WHERE news;
CREATE INDEX IF NOT EXISTS by_use ON snapshots (used_at);
CREATE TABLE IF NOT EXISTS wordings (key TEXT PRIMARY KEY, snapshot TEXT, body BLOB);
CREATE INDEX IF NOT EXISTS by_snapshot ON wordings (snapshot);
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT OR IGNORE INTO marks VALUES ('change', 0), ('doubt', 0);
PRAGMA user_version = {FORMAT};
"""

_encode = msgspec.msgpack.encode
_snapshot = msgspec.msgpack.Decoder(Snapshot).decode
_wording = msgspec.msgpack.Decoder(Wording).decode


class Store:
    """Three counters tell readers what moved. A row's `change` rises with every write, and its
    `news` with those that other boxes should hear of. The mark `doubt` rises whenever anything
    loses its standing, so that no cache outlives it."""

    def __init__(self, state_dir: Path, *, create: bool = False, wait_s: float = 10) -> None:
        path = state_dir.absolute() / FILE
        if create:
            make_private_folder(state_dir)
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        self._db = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", wait_s, isolation_level=None, uri=True
        )
        self._doubted = False
        try:
            if (found := self._one("PRAGMA user_version")) > FORMAT:
                raise UsageError(f"{path} has snapshot format {found}. Upgrade edge-judge.")
            if create and not found:
                self._db.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {_SCHEMA} COMMIT;")
            # A commit survives a kill without a sync. `writing` syncs those that take trust away.
            self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self._doubted = False
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield
        if self._doubted:
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def scrub(self) -> None:
        """Deleted text lingers in the write-ahead log until that is emptied."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def mark(self, name: str) -> Any:
        return self._one("SELECT value FROM marks WHERE name = ?", name)

    def set_mark(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO marks VALUES (?, ?)", (name, value))

    def doubt(self) -> None:
        self._doubted = True
        self._advance("doubt")

    def snapshot(self, id: str) -> Snapshot | None:
        body = self._one("SELECT body FROM snapshots WHERE id = ?", id)
        return _snapshot(body) if body else None

    def lookup(self, key: str) -> tuple[Snapshot, Wording] | None:
        rows = self._db.execute(
            "SELECT s.body, w.body FROM wordings w JOIN snapshots s ON s.id = w.snapshot "
            "WHERE w.key = ?",
            (key,),
        ).fetchall()
        return (_snapshot(rows[0][0]), _wording(rows[0][1])) if rows else None

    def has_scope(self, scope: str) -> bool:
        return bool(self._one("SELECT 1 FROM snapshots WHERE scope = ? LIMIT 1", scope))

    def wordings(self, id: str, most: int = -1) -> list[Wording]:
        """The newest first."""
        query = "SELECT body FROM wordings WHERE snapshot = ? ORDER BY rowid DESC LIMIT ?"
        return [_wording(body) for (body,) in self._db.execute(query, (id, most))]

    def changed(self, scope: str, since: int, most: int) -> list[tuple[int, str, Snapshot]]:
        """The latest changes, oldest first."""
        rows = self._db.execute(
            "SELECT change, id, body FROM snapshots WHERE scope = ? AND change > ? "
            "ORDER BY change DESC LIMIT ?",
            (scope, since, most),
        ).fetchall()
        return [(change, id, _snapshot(body)) for change, id, body in reversed(rows)]

    def news(self, since: int, most: int) -> list[tuple[int, Snapshot]]:
        query = "SELECT news, body FROM snapshots WHERE news AND news > ? ORDER BY news LIMIT ?"
        return [(news, _snapshot(body)) for news, body in self._db.execute(query, (since, most))]

    def by_use(
        self, after: tuple[float, int], most: int
    ) -> list[tuple[tuple[float, int], Snapshot]]:
        """The longest unused first, each with the place to go on from."""
        rows = self._db.execute(
            "SELECT used_at, rowid, body FROM snapshots WHERE (used_at, rowid) > (?, ?) "
            "ORDER BY used_at, rowid LIMIT ?",
            (*after, most),
        )
        return [((used_at, row), _snapshot(body)) for used_at, row, body in rows]

    def everything(self) -> Iterator[Snapshot]:
        """The most lately used first."""
        rows = self._db.execute("SELECT body FROM snapshots ORDER BY used_at DESC")
        return (_snapshot(body) for (body,) in rows)

    def ids_starting(self, prefix: str) -> list[str]:
        query = "SELECT id FROM snapshots WHERE id >= ? AND id < ? LIMIT 2"
        return [id for (id,) in self._db.execute(query, (prefix, f"{prefix}g"))]

    def put(self, snapshot: Snapshot, *, news: bool) -> None:
        change = self._advance("change")
        self._db.execute(
            "INSERT INTO snapshots VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE "
            "SET change = ?3, news = max(news, ?4), used_at = ?5, body = ?6",
            (
                snapshot.id,
                snapshot.scope,
                change,
                change * news,
                snapshot.used_at,
                _encode(snapshot),
            ),
        )

    def put_wording(self, snapshot: Snapshot, wording: Wording) -> None:
        row = key_in(snapshot, wording), snapshot.id, _encode(wording)
        self._db.execute("REPLACE INTO wordings VALUES (?, ?, ?)", row)

    def drop_wordings(self, id: str) -> None:
        self._db.execute("DELETE FROM wordings WHERE snapshot = ?", (id,))

    def delete(self, id: str) -> None:
        self.drop_wordings(id)
        self._db.execute("DELETE FROM snapshots WHERE id = ?", (id,))

    def size(self) -> int:
        """In bytes. SQLite reuses free pages, so the file is never much above its peak."""
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._one("PRAGMA page_size"))

    def _advance(self, name: str) -> int:
        self._db.execute("UPDATE marks SET value = value + 1 WHERE name = ?", (name,))
        return int(self.mark(name))

    def _one(self, query: str, *values: Any) -> Any:
        rows = self._db.execute(query, values).fetchall()
        return rows[0][0] if rows else None
