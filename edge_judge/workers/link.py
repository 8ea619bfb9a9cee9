"""One life of a worker process, seen from the front: ask it, notice it stalling, kill it."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable

import msgspec

from edge_judge.errors import ModelError
from edge_judge.system.channel import start_child
from edge_judge.workers import messages

_decode = msgspec.msgpack.Decoder(messages.Reply).decode


class WorkerLostError(ModelError):
    def __init__(self, message: str, callers_mistake: bool = False) -> None:
        super().__init__(message)
        self.callers_mistake = callers_mistake


class Link:
    def __init__(self, on_stall: Callable[[], None]) -> None:
        self._process, self._socket = start_child("edge_judge.workers.process", own_group=True)
        self.pid = self._process.pid
        self.busy_until = 0.0
        self._on_stall = on_stall
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._cause = "the worker died"

    async def ask(self, job: messages.Job, expected_s: float) -> messages.Reply:
        reader, writer = self._streams = self._streams or await asyncio.open_connection(
            sock=self._socket
        )
        body = msgspec.msgpack.encode(job)
        writer.write(len(body).to_bytes(4, "big") + body)
        try:
            while True:
                self._expect(expected_s)
                size = int.from_bytes(await reader.readexactly(4), "big")
                reply = _decode(await reader.readexactly(size))
                if isinstance(reply, messages.Failed):
                    raise WorkerLostError(reply.message, reply.callers_mistake)
                if not isinstance(reply, messages.Working):
                    return reply
                expected_s = reply.expected_ms / 1000
        except (asyncio.IncompleteReadError, OSError):
            raise WorkerLostError(self._cause) from None
        finally:
            self._cancel_timer()

    def kill(self, cause: str) -> None:
        """The whole group, so that its lanes go too."""
        self._cause = cause
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        if self._streams:
            self._streams[1].transport.abort()

    async def close(self) -> None:
        self.kill(self._cause)
        if not self._streams:
            self._socket.close()
        # A process stuck in the driver may outlast this; `subprocess` then reaps it later.
        for _ in range(100):
            if self._process.poll() is not None:
                return
            await asyncio.sleep(0.01)

    def _expect(self, seconds: float) -> None:
        """Being late costs the queue its wait. Only a hang costs the worker its life."""
        self._cancel_timer()
        self.busy_until = self._loop.time() + seconds

        def stalled() -> None:
            self._timer = self._loop.call_later(1.5 + 2 * seconds, self.kill, "the worker hung")
            self._on_stall()

        self._timer = self._loop.call_later(0.2 + 2 * seconds, stalled)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
