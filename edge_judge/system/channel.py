"""Typed messages between a process and a child that it started."""

import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

import msgspec

from edge_judge.system.lifetime import die_with_parent

T = TypeVar("T")


def start_child(module: str, *, own_group: bool) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """A fresh interpreter, never a fork: the NPU's runtime does not survive one."""
    ours, theirs = socket.socketpair()
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-m", module, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,
            cwd="/",  # `-m` would import from the working directory
            start_new_session=own_group,
        )
    return child, ours


class Channel(Generic[T]):
    """Blocking. A message is its length, as four bytes, and then msgpack."""

    def __init__(self, descriptor: int, incoming: Any) -> None:
        self.connection = Connection(descriptor)
        self._decoder = msgspec.msgpack.Decoder(incoming)

    @classmethod
    def to_parent(cls, incoming: Any) -> "Channel[Any]":
        die_with_parent()
        return cls(int(sys.argv[1]), incoming)

    def send(self, message: object) -> None:
        self.connection.send_bytes(msgspec.msgpack.encode(message))

    def receive(self) -> T:
        return self._decoder.decode(self.connection.recv_bytes())
