"""Share snapshots between boxes through Redis, on a thread that no request waits for."""

import logging
import os
import sqlite3
import threading
from pathlib import Path
from typing import Any

import msgspec
import redis

from edge_judge.errors import EdgeJudgeError
from edge_judge.snapshots.exchange import Parcel, merge, parcel_of
from edge_judge.snapshots.store import Store

log = logging.getLogger(__name__)

_EVERY_S, _TIMEOUT_S, _BATCH = 1.0, 2.0, 50
# Numbering and storing are one step, so that no reader passes a number that is yet to be stored.
_PUBLISH = """
redis.call('hset', KEYS[1], ARGV[1], ARGV[2])
redis.call('zadd', KEYS[2], redis.call('incr', KEYS[3]), ARGV[1])
"""


class Fleet:
    """Each box writes its own copy of a snapshot, so none overwrites another's news unread."""

    def __init__(self, state_dir: Path, url: str, password: str | None, name: str) -> None:
        self._redis: Any = redis.Redis.from_url(
            url, password=password, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S
        )
        self._state_dir = state_dir
        self._keys = [
            f"edge-judge:{{{name}}}:{part}" for part in ("parcels", "order", "count", "era")
        ]
        self._sent = self._received = 0
        self._error: str | None = "not yet reached"
        self._stop = threading.Event()
        threading.Thread(target=self._run, name="fleet", daemon=True).start()

    def status(self) -> dict[str, Any]:
        return {"sent": self._sent, "received": self._received, "error": self._error}

    def close(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        store, busy = None, True
        while not self._stop.wait(0.01 if busy else _EVERY_S):
            try:
                store = store or Store(self._state_dir, create=True)
                box = self._join(store)
                busy, self._error = self._pull(store, box) | self._push(store, box), None
            except (redis.RedisError, sqlite3.Error, OSError, EdgeJudgeError) as error:
                # Only its kind: a message could quote the address or the password.
                if (kind := type(error).__name__) != self._error:
                    log.warning("snapshots are not being shared: %s", kind)
                busy, self._error = False, kind
        self._redis.close()
        if store:
            store.close()

    def _join(self, store: Store) -> str:
        """A server that has lost its data, or some of it, is told everything again."""
        self._redis.set(self._keys[3], os.urandom(8).hex(), nx=True)
        count, era = self._redis.mget(self._keys[2:])
        if era != store.mark("era") or int(count or 0) < (store.mark("pulled") or 0):
            with store.writing():
                box = store.mark("box") or os.urandom(8).hex()
                for name, value in {"era": era, "pushed": 0, "pulled": 0, "box": box}.items():
                    store.set_mark(name, value)
        return str(store.mark("box"))

    def _push(self, store: Store, box: str) -> bool:
        if not (news := store.news(store.mark("pushed"), _BATCH)):
            return False
        with self._redis.pipeline(transaction=False) as pipeline:
            for _, snapshot in news:
                parcel = msgspec.msgpack.encode(parcel_of(store, snapshot))
                pipeline.eval(_PUBLISH, 3, *self._keys[:3], f"{box}:{snapshot.id}", parcel)
            pipeline.execute()
        with store.writing():
            store.set_mark("pushed", news[-1][0])
        self._sent += len(news)
        return True

    def _pull(self, store: Store, box: str) -> bool:
        after = f"({store.mark('pulled')}"
        listed = self._redis.zrangebyscore(self._keys[1], after, "+inf", 0, _BATCH, withscores=True)
        if not listed:
            return False
        theirs = [name for name, _ in listed if not name.startswith(box.encode())]
        for raw in self._redis.hmget(self._keys[0], theirs) if theirs else ():
            try:
                parcel = msgspec.msgpack.decode(raw or b"", type=Parcel)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                log.warning("a shared snapshot was skipped: %s", error)
                continue
            with store.writing():
                # A void is passed on, to replace this box's own copy and the words in it.
                self._received += merge(store, parcel, news=_ends_ours(store, parcel))
        with store.writing():
            store.set_mark("pulled", int(listed[-1][1]))
        return True


def _ends_ours(store: Store, parcel: Parcel) -> bool:
    ours = store.snapshot(parcel.snapshot.id)
    return bool(ours and ours.life < parcel.snapshot.life)
