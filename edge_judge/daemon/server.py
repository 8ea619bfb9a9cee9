"""Read frames off the ROUTER socket, and send exactly one reply to each."""

import asyncio
from typing import Any

import msgspec
import zmq

from edge_judge.daemon.decoding import Header, check_limits, read_header, with_id
from edge_judge.daemon.engine import Engine

# Between batches the loop runs its timers, which are what keep the deadlines.
_BATCH, _BATCH_BYTES = 32, 1 << 20


class Server:
    def __init__(self, router: "zmq.Socket[Any]", engine: Engine) -> None:
        self._router, self._engine = router, engine
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._read_due = self._closed = False
        self._loop.add_reader(router.fileno(), self._read)
        self._read_soon()

    async def close(self) -> None:
        """Takes no more requests, and answers those that it has taken."""
        self._closed = True
        self._loop.remove_reader(self._router.fileno())
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.5)
        await self._engine.stop_models()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.5)

    def _read_soon(self) -> None:
        # The socket's descriptor signals only changes, and a send can swallow that signal.
        if not self._read_due:
            self._read_due = True
            self._loop.call_soon(self._read)

    def _read(self) -> None:
        self._read_due, size = False, 0
        for _ in range(_BATCH):
            if self._closed or not self._router.getsockopt(zmq.EVENTS) & 1:  # type: ignore[operator]
                return
            *envelope, frame = self._router.recv_multipart(zmq.NOBLOCK)
            task = self._loop.create_task(self._answer(envelope, frame, self._loop.time()))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            if (size := size + len(frame)) > _BATCH_BYTES:
                break
        self._read_soon()

    async def _answer(self, envelope: list[bytes], frame: bytes, arrived: float) -> None:
        header: Header | None = None
        reply: object
        try:
            header = read_header(frame)
            check_limits(frame)
            reply = await self._engine.answer(header.op, frame, envelope[0], arrived)
        except Exception as failure:
            error = self._engine.refusal(failure)
            reply = {"error": {"code": error.code, "message": str(error)}}
        self._router.send_multipart([*envelope, with_id(msgspec.msgpack.encode(reply), header)])
        self._read_soon()
