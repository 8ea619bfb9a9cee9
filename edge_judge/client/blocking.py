"""The client for ordinary code. One instance may be shared between threads."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import zmq

from edge_judge.client import calls
from edge_judge.client.boxes import Boxes, Endpoints, Exchange, ServerKeys
from edge_judge.protocol import DEFAULT_ENDPOINT

P = ParamSpec("P")
T = TypeVar("T")

_IN, _OUT, _AT_ONCE = int(zmq.POLLIN), int(zmq.POLLOUT), int(zmq.NOBLOCK)  # enums are slow


def _method(make: Callable[P, calls.Call[T]]) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(make, assigned=("__name__", "__doc__"))
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = make(*args, **kwargs)
        return call.result(self._exchange(call))

    return method


def _ask(exchange: Exchange, sockets: list[Any]) -> list[int]:
    """Returns the boxes that are due to be asked, if none of them is connected."""
    for box in (due := exchange.to_ask()):
        with contextlib.suppress(zmq.Again):
            sockets[box].send(exchange.call.frame(), _AT_ONCE)
            exchange.asked(box)
            return []
    return due


class Client:
    def __init__(
        self,
        endpoint: Endpoints = DEFAULT_ENDPOINT,
        *,
        server_key: ServerKeys = None,
        client_key: str | None = None,
    ) -> None:
        """Several endpoints are boxes to fail over between. The keys are for CURVE."""
        self.endpoint, self._boxes = endpoint, Boxes(endpoint, server_key, client_key)
        self._process = os.getpid()
        # A socket serves one thread at a time, so each call in progress takes its own.
        self._idle = [self._boxes.connect(zmq.Context.instance())]

    judge = _method(calls.judge)
    system_one = _method(calls.system_one)
    feedback = _method(calls.feedback)
    status = _method(calls.status)

    def _exchange(self, call: calls.Call[Any]) -> bytes | None:
        if self._process != os.getpid():  # sockets do not survive a fork
            self._process, self._idle = os.getpid(), []
        try:
            sockets = self._idle.pop()
        except IndexError:
            sockets = self._boxes.connect(zmq.Context.instance())
        exchange = Exchange(self._boxes, call)
        try:
            while True:
                unconnected = _ask(exchange, sockets)
                if (wait_ms := exchange.wait_ms()) < 1:
                    return exchange.reply
                watched = [(s, _IN | _OUT * (box in unconnected)) for box, s in enumerate(sockets)]
                for socket, events in zmq.zmq_poll(watched, int(wait_ms)):
                    if events & _IN:
                        exchange.heard(sockets.index(socket), socket.recv())
        finally:
            self._idle.append(sockets)

    def close(self) -> None:
        while self._idle:
            for socket in self._idle.pop():
                socket.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
