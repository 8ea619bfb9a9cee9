"""Bind the socket. ZeroMQ alone would steal a live daemon's path, or replace a file there."""

import contextlib
import fcntl
import ipaddress
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import zmq

from edge_judge.config import Curve
from edge_judge.errors import UsageError
from edge_judge.protocol import MAX_REQUEST_BYTES
from edge_judge.system.credentials import curve_key, read_secret

_CURVE_KEY = "EDGE_JUDGE_CURVE_KEY"


@contextlib.contextmanager
def bound(endpoint: str, curve: Curve | None) -> Iterator["zmq.Socket[Any]"]:
    with contextlib.ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        if curve:
            stack.callback(_admit_only(context, curve.clients).stop)
        router = stack.enter_context(context.socket(zmq.ROUTER))
        router.linger = 200
        router.backlog = 1024
        # A frame past this gets no reply at all, so it lies far above the limit that we explain.
        router.maxmsgsize = 32 * MAX_REQUEST_BYTES
        router.rcvhwm, router.sndhwm = 32, 50_000
        if not curve or curve.endpoint:
            _bind(router, endpoint, stack, secured=False)
        if curve:  # a socket's options hold for the endpoints that it binds after they are set
            if not (secret := read_secret(_CURVE_KEY)):
                raise UsageError(f"`[curve]` needs {_CURVE_KEY}. `edge-judge keygen` makes one.")
            router.curve_secretkey, router.curve_server = curve_key(secret, _CURVE_KEY), True
            _bind(router, curve.endpoint or endpoint, stack, secured=True)
        yield router


def _bind(
    router: "zmq.Socket[Any]", endpoint: str, stack: contextlib.ExitStack, secured: bool
) -> None:
    scheme, _, address = endpoint.partition("://")
    host = address.rpartition(":")[0]
    if scheme == "ipc" and address and address[0] not in "@*" and not secured:
        stack.enter_context(_claimed(Path(address)))
    elif scheme == "tcp" and (secured or is_loopback(host)):
        router.ipv6, endpoint = ":" in host, endpoint.replace("localhost", "127.0.0.1")
    elif secured:
        raise UsageError(f"`[curve]` is for tcp://, not {endpoint}. Set `curve.endpoint`.")
    else:
        raise UsageError(
            f"cannot listen on {endpoint}: beyond loopback, requests need CURVE keys. Set "
            "`[curve]`, or use ipc:///a/path or tcp://127.0.0.1:PORT."
        )
    umask = os.umask(0o117)  # the socket's owner and group only
    try:
        router.bind(endpoint)
    except zmq.ZMQError as error:
        raise UsageError(f"cannot listen on {endpoint}: {error.strerror}.") from None
    finally:
        os.umask(umask)


def _admit_only(context: "zmq.Context[Any]", clients: list[str]) -> Any:
    """Without this, CURVE would let in anyone who knows the daemon's public key."""
    from zmq.auth.thread import ThreadAuthenticator

    keys = {curve_key(key, "`curve.clients`") for key in clients}
    authenticator = ThreadAuthenticator(context)
    authenticator.start()
    authenticator.configure_curve_callback(
        "*", SimpleNamespace(callback=lambda _, key: key in keys)
    )
    return authenticator


def is_loopback(host: str) -> bool:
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
