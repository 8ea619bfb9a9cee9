"""The client for ordinary code. One instance may be shared between threads."""

import functools
import os
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import zmq

from edge_judge.client import calls
from edge_judge.protocol import DEFAULT_ENDPOINT

P = ParamSpec("P")
T = TypeVar("T")


def _method(make: Callable[P, calls.Call[T]]) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(make, assigned=("__name__", "__doc__"))
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = make(*args, **kwargs)
        return call.result(self._exchange(call))

    return method


class Client:
    def __init__(self, endpoint: str = DEFAULT_ENDPOINT) -> None:
        self.endpoint = endpoint
        self._process = os.getpid()
        # A socket serves one thread at a time, so each call in progress takes its own.
        self._idle = [calls.connect(zmq.Context.instance(), endpoint)]

    judge = _method(calls.judge)
    system_one = _method(calls.system_one)
    status = _method(calls.status)

    def _exchange(self, call: calls.Call[Any]) -> bytes | None:
        if self._process != os.getpid():  # sockets do not survive a fork
            self._process, self._idle = os.getpid(), []
        try:
            socket = self._idle.pop()
        except IndexError:
            socket = calls.connect(zmq.Context.instance(), self.endpoint)
        try:
            if not socket.poll(int(call.left_ms()), zmq.POLLOUT):
                return None
            socket.send(call.frame(), zmq.NOBLOCK)
            while socket.poll(int(call.left_ms())):
                # Anything else is a late reply to a call that was given up.
                if calls.reply_id(reply := socket.recv()) == call.id:
                    return reply
            return None
        except zmq.Again:
            return None
        finally:
            self._idle.append(socket)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
