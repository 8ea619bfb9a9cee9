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
from dataclasses import replace

from edge_judge.daemon.endpoint import bound
from edge_judge.daemon.engine import Engine
from edge_judge.daemon.models import Models
from edge_judge.daemon.server import Server
from edge_judge.errors import BundleError
from edge_judge.settings import Settings

log = logging.getLogger(__name__)

_HEARTBEAT_S = 0.2

Load = Callable[[bool], Settings]  # with the bundles, or without


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        with socket.socket(socket.AF_UNIX, kind) as sender, contextlib.suppress(OSError):
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


async def serve(load: Load, survive: bool) -> None:
    loop, stop, reload = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload)):
        loop.add_signal_handler(number, event.set)
    try:
        settings, refusal = load(True), None
    except BundleError as error:
        if not survive:
            raise
        settings, refusal = load(False), error
    sys.setswitchinterval(0.001)  # the thread that checks large catalogues must yield promptly
    config = settings.config
    async with contextlib.AsyncExitStack() as stack:
        router = stack.enter_context(bound(config.endpoint, config.curve))
        engine = Engine(settings)
        stack.push_async_callback(engine.close)
        stack.push_async_callback(Server(router, engine).close)
        if config.http:
            from edge_judge.daemon.http.listener import listening

            await stack.enter_async_context(listening(config.http, engine))
        if refusal:
            _record_refusal(engine.models, refusal)
        gc.freeze()
        log.info("listening on %s", config.endpoint)
        notify("READY=1")  # rules and the fallback answer from here on, while models load
        stack.callback(notify, "STOPPING=1")
        duties = [
            stop.wait(),
            _heartbeat(engine.models),
            _reload_when_asked(engine, load, reload, survive),
        ]
        tasks = [asyncio.create_task(duty) for duty in duties]
        for task in tasks:
            stack.callback(task.cancel)
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()


async def _heartbeat(models: Models) -> None:
    """On the loop that answers, so that the watchdog fires exactly when replies would stop."""
    while True:
        await asyncio.sleep(_HEARTBEAT_S)
        notify("WATCHDOG=1")
        models.guard_memory()


async def _reload_when_asked(
    engine: Engine, load: Load, asked: asyncio.Event, survive: bool
) -> None:
    models = engine.models
    try:
        await models.check_first_start()
    except BundleError as error:
        if not survive:
            raise
        await engine.adopt(replace(models.settings, bundles=[], device_budgets=[]))
        _record_refusal(models, error)
    while await asked.wait():
        asked.clear()
        try:
            await engine.adopt(await asyncio.to_thread(load, True))
        except Exception as error:  # whatever is wrong with the new settings, the old ones serve
            _record_refusal(models, error)
        else:
            models.reload_error = None
            log.info("reloaded")
        models.reloads += 1


def _record_refusal(models: Models, error: Exception) -> None:
    models.reload_error = str(error)
    log.error("refused, and serving on without it: %s", error)
