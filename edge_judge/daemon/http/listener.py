"""Run uvicorn on the daemon's own loop."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Iterator

import uvicorn

from edge_judge.config import Http
from edge_judge.daemon.endpoint import is_loopback
from edge_judge.daemon.engine import Engine
from edge_judge.daemon.http.routes import application
from edge_judge.errors import UsageError
from edge_judge.system.credentials import read_secret

_KEY, _LEAST_KEY = "EDGE_JUDGE_HTTP_KEY", 16
_MOST_CONNECTIONS = 2048


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the daemon's


@contextlib.asynccontextmanager
async def listening(settings: Http, engine: Engine) -> AsyncIterator[None]:
    (host, port), key = settings.host_and_port, read_secret(_KEY)
    if not is_loopback(host) and len(key or "") < _LEAST_KEY:
        raise UsageError(
            f"HTTP on {settings.listen} is open to the network, so it needs a key of {_LEAST_KEY} "
            f"characters or more. Set {_KEY}, or listen on 127.0.0.1."
        )
    config = uvicorn.Config(
        application(engine, key),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.private_key,
    )
    try:
        config.load()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, ssl.SSLError) as error:
        raise UsageError(f"cannot serve HTTP on {settings.listen}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    engine.http_address = f"{settings.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
