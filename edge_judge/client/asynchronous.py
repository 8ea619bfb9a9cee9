"""The client for asyncio. Any number of calls may be in progress on its one socket."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

import zmq
import zmq.asyncio

from edge_judge.client import calls
from edge_judge.protocol import DEFAULT_ENDPOINT

P = ParamSpec("P")
T = TypeVar("T")


def _method(
    make: Callable[P, calls.Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(make, assigned=("__name__", "__doc__"))
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = make(*args, **kwargs)
        try:
            reply = await asyncio.wait_for(self._exchange(call), call.left_ms() / 1000)
        except asyncio.TimeoutError:
            reply = None
        return call.result(reply)

    return method


class AsyncClient:
    def __init__(self, endpoint: str = DEFAULT_ENDPOINT) -> None:
        self.endpoint = endpoint
        self._socket = calls.connect(zmq.asyncio.Context.instance(), endpoint)
        self._waiting: dict[bytes, asyncio.Future[bytes]] = {}
        self._reader: asyncio.Task[None] | None = None

    judge = _method(calls.judge)
    system_one = _method(calls.system_one)
    status = _method(calls.status)

    async def _exchange(self, call: calls.Call[Any]) -> bytes:
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read())
        reply = self._waiting[call.id] = asyncio.get_running_loop().create_future()
        try:
            if not self._socket.events & zmq.POLLOUT:
                await self._socket.poll(flags=zmq.POLLOUT)
            await self._socket.send(call.frame())
            return await reply
        finally:
            del self._waiting[call.id]

    async def _read(self) -> None:
        while True:
            reply = await self._socket.recv()
            waiting = self._waiting.get(calls.reply_id(reply))
            if waiting and not waiting.done():
                waiting.set_result(reply)

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
        self._socket.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
