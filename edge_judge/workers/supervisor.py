"""Keep one bundle's worker alive, and give every job a reply by its deadline whatever it does."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from edge_judge.bundle import Bundle
from edge_judge.protocol import Reason
from edge_judge.workers import messages
from edge_judge.workers.link import Link, WorkerLostError
from edge_judge.workers.queue import FairQueue

log = logging.getLogger(__name__)

_START_S = 120.0
_FIRST_BACK_OFF_S, _LONGEST_BACK_OFF_S = 0.1, 30.0
_HEALTHY_AFTER_S = 5.0
_TEND_EVERY_S = 0.5
_WARM_EVERY_S = 0.1


@dataclass
class _Ticket:
    job: messages.Judge | messages.SystemOne
    reply: "asyncio.Future[messages.Reply]"

    def settle(self, reply: messages.Reply) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


class Supervisor:
    def __init__(self, bundle: Bundle, start: messages.Start, queue_limit: int) -> None:
        self.bundle, self.start = bundle, start
        self.queue: FairQueue[_Ticket] = FairQueue(queue_limit)
        self.state: messages.State | None = None  # None unless the worker is up
        self.restarts = 0
        self._loop = asyncio.get_running_loop()
        # Resolves after the first attempt to start, with the failure if there was one.
        self.first_start: asyncio.Future[WorkerLostError | None] = self._loop.create_future()
        self._link: Link | None = None
        self._error: str | None = None
        self._absence: Reason = "model_unavailable"
        self._stalled = self._busy = False
        self._typical_s = 0.0
        self._chores = messages.Tend()
        self._chores_waiting = False
        self._tools: bytes | None = None
        self._wake, self._allowed = asyncio.Event(), asyncio.Event()
        self._allowed.set()
        self._task = asyncio.create_task(self._supervise())

    @property
    def ready(self) -> bool:
        return self.state is not None and not self._stalled

    @property
    def held(self) -> bool:
        return not self._allowed.is_set()

    @property
    def pids(self) -> list[int]:
        lanes = self.state.backend.get("pids", []) if self.state else []
        return [self._link.pid, *lanes] if self._link else []

    async def submit(
        self, job: messages.Judge | messages.SystemOne, client: bytes
    ) -> messages.Reply:
        if not self.ready:
            return messages.Declined(self._absence)
        assert self._link
        now = self._loop.time()
        if self._busy or self.queue:
            turns = self.queue.ahead_of(client) + 1
            if max(now, self._link.busy_until) + turns * self._typical_s * 1.1 > job.deadline:
                return messages.Declined("overloaded")
        ticket = _Ticket(job, self._loop.create_future())
        if evicted := self.queue.push(client, ticket):
            evicted.settle(messages.Declined("overloaded"))
        self._wake.set()
        timer = self._loop.call_at(job.deadline, ticket.settle, messages.Declined("deadline"))
        try:
            return await ticket.reply
        finally:
            timer.cancel()

    def warm(self, tools: bytes | None) -> None:
        """The catalogue to prepare now, and after every restart."""
        self._tools = self._chores.warm_tools = tools
        self._request_chores()

    def drop_caches(self) -> None:
        self._chores.drop_caches = True
        self._request_chores()

    def limit_lengths(self, limited: bool) -> None:
        self._chores.limit_lengths = limited
        self._request_chores()

    def hold(self) -> None:
        """Stop the worker for its memory, until `release`."""
        self._allowed.clear()
        self._absence = "memory"
        if self._link:
            self._link.kill("the worker was stopped to free memory")
        self._request_chores()

    def release(self) -> None:
        self._allowed.set()

    async def close(self, drain_s: float = 0.0) -> None:
        stop = self._loop.time() + drain_s
        while (self._busy or self.queue) and self._loop.time() < stop:
            await asyncio.sleep(0.01)
        self._task.cancel()
        await asyncio.wait([self._task])

    def status(self) -> dict[str, Any]:
        manifest, state = self.bundle.manifest, self.state
        fields = {
            "name": manifest.name,
            "kind": manifest.head.kind,
            "bundle": str(self.bundle.folder),
            "ready": self.ready,
            "error": self._error,
            "restarts": self.restarts,
            "queue": len(self.queue),
        }
        if state:
            timings = {str(length): ms for length, ms in state.expected_ms.items()}
            fields |= {"expected_ms": timings, "slowdown": state.slowdown, "warming": state.warming}
            fields |= {"busy_s": state.busy_s} | state.backend
        return fields

    def _request_chores(self) -> None:
        self._chores_waiting = True
        self._wake.set()

    async def _supervise(self) -> None:
        back_off = _FIRST_BACK_OFF_S
        while True:
            await self._allowed.wait()
            up_since = None
            try:
                self._link = Link(self._on_stall)
                await self._ask(self.start, _START_S)
                self._chores.warm_tools = None
                await self._tend(messages.Tend(warm_tools=self._tools), _START_S)
                up_since, self._error, self._absence = self._loop.time(), None, "model_unavailable"
                self._typical_s = 0.0
                log.info("%s is ready", self.bundle.manifest.name)
                if not self.first_start.done():
                    self.first_start.set_result(None)
                await self._serve()
            except (WorkerLostError, OSError) as error:  # OSError: no process could be started
                if str(error) != self._error:
                    log.warning("%s: %s", self.bundle.manifest.name, error)
                self._error = str(error)
                if not self.first_start.done():
                    lost = (
                        error if isinstance(error, WorkerLostError) else WorkerLostError(str(error))
                    )
                    self.first_start.set_result(lost)
            finally:
                self.state = None
                self._stalled = False
                link = self._link
                self._link = None
                self._decline_queue()
                if link:
                    await link.close()
            self.restarts += 1
            if up_since and self._loop.time() - up_since > _HEALTHY_AFTER_S:
                back_off = _FIRST_BACK_OFF_S
            await asyncio.sleep(back_off)
            back_off = min(back_off * 2, _LONGEST_BACK_OFF_S)

    async def _serve(self) -> None:
        tended = self._loop.time()
        while True:
            assert self.state
            waited = self._loop.time() - tended
            # Unseen tools must warm up even under a load that leaves no idle time.
            warming = self.state.warming and (not self.queue or waited > _WARM_EVERY_S)
            due = waited >= _TEND_EVERY_S * (4 if self.queue else 1)
            if self._chores_waiting or warming or due:
                chores, self._chores_waiting = self._chores, False
                self._chores = messages.Tend(limit_lengths=chores.limit_lengths)
                await self._tend(chores, 0.03)
                tended = self._loop.time()
            elif self.queue:
                await self._run(self.queue.pop())
            else:
                self._wake.clear()
                timer = self._loop.call_later(_TEND_EVERY_S - waited, self._wake.set)
                await self._wake.wait()
                timer.cancel()

    async def _tend(self, job: messages.Job, expected_s: float) -> None:
        state = await self._ask(job, expected_s)
        assert isinstance(state, messages.State)
        self.state = state

    async def _run(self, ticket: _Ticket) -> None:
        if ticket.reply.done():
            return
        started = self._loop.time()
        try:
            ticket.settle(reply := await self._ask(ticket.job, min(self._typical_s, 0.03)))
        finally:
            ticket.settle(messages.Declined(self._absence))
        if isinstance(reply, messages.Declined):
            self._chores_waiting |= not self.queue  # it may have tools to warm, or stale timings
        else:
            # Capped, so that one stall does not turn away the requests after it.
            took = min(self._loop.time() - started, 3 * self._typical_s + 0.02)
            self._typical_s += 0.15 * (took - self._typical_s)

    async def _ask(self, job: messages.Job, expected_s: float) -> messages.Reply:
        assert self._link
        self._busy = True
        try:
            return await self._link.ask(job, expected_s)
        finally:
            self._busy = self._stalled = False

    def _on_stall(self) -> None:
        self._stalled = True
        self._decline_queue()

    def _decline_queue(self) -> None:
        while self.queue:
            self.queue.pop().settle(messages.Declined(self._absence))
