"""Bind the socket. ZeroMQ alone would steal a live daemon's path, or replace a file there."""

import contextlib
import fcntl
import ipaddress
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zmq

from edge_judge.errors import UsageError
from edge_judge.protocol import MAX_REQUEST_BYTES


@contextlib.contextmanager
def bound(endpoint: str) -> Iterator["zmq.Socket[Any]"]:
    scheme, _, address = endpoint.partition("://")
    with contextlib.ExitStack() as stack:
        if scheme == "ipc" and address and address[0] not in "@*":
            stack.enter_context(_claimed(Path(address)))
        elif scheme == "tcp" and _is_loopback(host := address.rpartition(":")[0]):
            endpoint = endpoint.replace("localhost", "127.0.0.1")
        else:
            raise UsageError(
                f"cannot listen on {endpoint}: requests are not authenticated, so the endpoint "
                "must be ipc:///a/path or tcp://127.0.0.1:PORT."
            )
        router = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.ROUTER))
        router.linger = 200
        router.ipv6 = scheme == "tcp" and ":" in host
        router.backlog = 1024
        # A frame past this gets no reply at all, so it lies far above the limit that we explain.
        router.maxmsgsize = 32 * MAX_REQUEST_BYTES
        router.rcvhwm, router.sndhwm = 32, 50_000
        umask = os.umask(0o117)  # the socket's owner and group only
        try:
            router.bind(endpoint)
        except zmq.ZMQError as error:
            raise UsageError(f"cannot listen on {endpoint}: {error.strerror}.") from None
        finally:
            os.umask(umask)
        yield router


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@contextlib.contextmanager
def _claimed(path: Path) -> Iterator[None]:
    if os.path.lexists(path) and (path.is_symlink() or not path.is_socket()):
        raise UsageError(f"{path} exists and is not a socket. Choose another --endpoint.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f"{path.name}.lock").open("a")
    except OSError as error:
        raise UsageError(
            f"cannot make a socket at {path}: {error.strerror}. Choose another --endpoint."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = _answers(path)
        except BlockingIOError:
            taken = True
        if taken:
            raise UsageError(
                f"another daemon is already using {path}. Stop it, or choose another --endpoint."
            )
        try:
            yield
        finally:
            if path.is_socket():
                path.unlink()


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.settimeout(1)
        probe.connect(str(path))
        return True
    return False
