"""The client for asyncio. Any number of calls may be in progress at once."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

import zmq
import zmq.asyncio

from edge_judge.client import calls
from edge_judge.client.boxes import Boxes, Endpoints, Exchange, ServerKeys
from edge_judge.protocol import DEFAULT_ENDPOINT

P = ParamSpec("P")
T = TypeVar("T")

_CONNECT_POLL_MS = 4


def _method(
    make: Callable[P, calls.Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(make, assigned=("__name__", "__doc__"))
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = make(*args, **kwargs)
        return call.result(await self._exchange(call))

    return method


class AsyncClient:
    def __init__(
        self,
        endpoint: Endpoints = DEFAULT_ENDPOINT,
        *,
        server_key: ServerKeys = None,
        client_key: str | None = None,
    ) -> None:
        """Several endpoints are boxes to fail over between. The keys are for CURVE."""
        self.endpoint, self._boxes = endpoint, Boxes(endpoint, server_key, client_key)
        self._sockets = self._boxes.connect(zmq.asyncio.Context.instance())
        self._waiting: dict[bytes, tuple[Exchange, asyncio.Event]] = {}
        self._readers: list[asyncio.Task[None]] = []

    judge = _method(calls.judge)
    system_one = _method(calls.system_one)
    feedback = _method(calls.feedback)
    status = _method(calls.status)

    async def _exchange(self, call: calls.Call[Any]) -> bytes | None:
        if not self._readers or self._readers[0].done():
            self._readers = [asyncio.create_task(self._read(n)) for n in range(len(self._sockets))]
        exchange, news = self._waiting[call.id] = Exchange(self._boxes, call), asyncio.Event()
        try:
            while True:
                unconnected = await self._ask(exchange)
                if (wait_ms := exchange.wait_ms()) < 1:
                    return exchange.reply
                wait_s = min(wait_ms, _CONNECT_POLL_MS if unconnected else wait_ms) / 1000
                timer = asyncio.get_running_loop().call_later(wait_s, news.set)
                await news.wait()
                timer.cancel()
                news.clear()
        finally:
            del self._waiting[call.id]

    async def _ask(self, exchange: Exchange) -> bool:
        """Whether a box is due to be asked, and none is connected."""
        for box in (due := exchange.to_ask()):
            with contextlib.suppress(zmq.Again):
                await self._sockets[box].send(exchange.call.frame(), zmq.NOBLOCK)
                exchange.asked(box)
                return False
        return bool(due)

    async def _read(self, box: int) -> None:
        while True:
            reply = await self._sockets[box].recv()
            if waiting := self._waiting.get(calls.read_header(reply).id):
                waiting[0].heard(box, reply)
                waiting[1].set()

    async def close(self) -> None:
        for reader in self._readers:
            reader.cancel()
        for socket in self._sockets:
            socket.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
