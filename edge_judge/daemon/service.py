"""Run the daemon as a service: signals, reloads, and systemd's readiness and watchdog."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable

from edge_judge.config import Settings
from edge_judge.daemon.endpoint import bound
from edge_judge.daemon.engine import Engine
from edge_judge.daemon.models import Models
from edge_judge.daemon.server import Server
from edge_judge.errors import EdgeJudgeError

log = logging.getLogger(__name__)

_HEARTBEAT_S = 0.2


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        with socket.socket(socket.AF_UNIX, kind) as sender, contextlib.suppress(OSError):
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


async def serve(load: Callable[[], Settings]) -> None:
    loop, stop, reload = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload)):
        loop.add_signal_handler(number, event.set)
    settings = load()
    sys.setswitchinterval(0.001)  # the thread that checks large catalogues must yield promptly
    with bound(settings.config.endpoint) as router:
        engine = Engine(settings)
        server = Server(router, engine)
        gc.freeze()
        log.info("listening on %s", settings.config.endpoint)
        notify("READY=1")  # rules and the fallback answer from here on, while models load
        duties = [
            stop.wait(),
            _heartbeat(engine.models),
            _reload_when_asked(engine.models, load, reload),
        ]
        tasks = [asyncio.create_task(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            notify("STOPPING=1")
            await server.close()
            for task in tasks:
                task.cancel()


async def _heartbeat(models: Models) -> None:
    """On the loop that answers, so that the watchdog fires exactly when replies would stop."""
    while True:
        await asyncio.sleep(_HEARTBEAT_S)
        notify("WATCHDOG=1")
        models.guard_memory()


async def _reload_when_asked(
    models: Models, load: Callable[[], Settings], asked: asyncio.Event
) -> None:
    await models.check_first_start()
    while await asked.wait():
        asked.clear()
        try:
            await models.adopt(await asyncio.to_thread(load))
        except (EdgeJudgeError, OSError) as error:
            models.reload_error = str(error)
            log.error("reload refused, and the old settings stay: %s", error)
        else:
            models.reload_error = None
            log.info("reloaded")
        models.reloads += 1
