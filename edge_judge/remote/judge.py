"""Consult the remote judge without ever waiting past the deadline."""

import asyncio
import logging
import statistics
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import msgspec
from cachetools import TTLCache

from edge_judge.digests import digest
from edge_judge.judge.language.sentence import load_libraries
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.protocol import NIL, JudgeRequest, Verdict
from edge_judge.remote import chat, jev
from edge_judge.remote.breaker import Breaker
from edge_judge.remote.brief import BadAnswerError, Brief, brief_of
from edge_judge.remote.settings import RemoteSettings
from edge_judge.remote.transport import CallFailedError, Transport
from edge_judge.remote.vetting import vetted

log = logging.getLogger(__name__)

_CACHED, _WAITING_PER_SLOT = 2048, 4


class RemoteJudge:
    def __init__(self, settings: RemoteSettings) -> None:
        load_libraries()
        self.settings = settings
        self._dialect = jev if settings.kind == "jev" else chat
        self._transport = Transport(settings, self._dialect.PATH)
        self._breaker = Breaker(settings.breaker_failures, settings.breaker_pause_s)
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._cache: TTLCache[str, Proposal] = TTLCache(_CACHED, settings.cache_s)
        self._calls: dict[object, asyncio.Task[Proposal | None]] = {}
        self._took_s: deque[float] = deque([0.0], maxlen=5)
        self._counters = Counter(calls=0, failures=0, cached=0, shared=0, late=0, skipped=0)
        self._error: str | None = None

    def is_wanted(self, proposal: Proposal, local: Verdict, catalogue: Catalogue) -> bool:
        if _is_critical(local.tool_name, catalogue):
            return local.tool_name in self.settings.critical_tools
        unsure = local.decision == "escalate" or (proposal.doubtful and not local.need_tool)
        return bool(catalogue.tools) and (unsure or local.source == "fallback")

    async def consult(
        self,
        request: JudgeRequest,
        catalogue: Catalogue,
        local: Verdict,
        deadline: float,
        on_late: Callable[[Proposal], None],
    ) -> Proposal | None:
        same = msgspec.structs.replace(request, tools=NIL, trace_id=None, deadline_ms=None)
        key = digest(msgspec.msgpack.encode(same), catalogue.digest)
        private = _is_critical(local.tool_name, catalogue)
        if not private and (cached := self._cache.get(key)):
            self._counters["cached"] += 1
            return cached
        if shared := None if private else self._calls.get(key):
            self._counters["shared"] += 1
        elif self._is_full() or not self._breaker.admits(time.monotonic()):
            self._counters["skipped"] += 1
            return None
        call = shared or self._start(object() if private else key, request, catalogue, local)
        # Where it usually takes longer than is left, waiting would only delay the local verdict.
        if (left := deadline - time.monotonic()) > statistics.median_low(self._took_s):
            await asyncio.wait([call], timeout=left)
        if not call.done():
            if not shared:
                call.add_done_callback(lambda _: self._hand_over(call, on_late))
            return None
        proposal = None if call.cancelled() else call.result()
        # An approval is for the one request that asked for it.
        return (
            None
            if proposal and shared and _is_critical(proposal.tool_name, catalogue)
            else proposal
        )

    def status(self) -> dict[str, Any]:
        state = {"breaker_open": self._breaker.is_open, "error": self._error}
        return state | {"in_progress": len(self._calls)} | self._counters

    async def close(self) -> None:
        for call in (calls := list(self._calls.values())):
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        await self._transport.close()

    def _is_full(self) -> bool:
        return len(self._calls) >= self.settings.concurrency * (1 + _WAITING_PER_SLOT)

    def _start(
        self, key: object, request: JudgeRequest, catalogue: Catalogue, local: Verdict
    ) -> "asyncio.Task[Proposal | None]":
        async def call() -> Proposal | None:
            try:
                proposal = await self._call(request, catalogue, local)
            finally:
                del self._calls[key]
            if (
                proposal
                and isinstance(key, str)
                and not _is_critical(proposal.tool_name, catalogue)
            ):
                self._cache[key] = proposal
            return proposal

        local = msgspec.structs.replace(local)  # the original goes on to be stamped and shadowed
        task = self._calls[key] = asyncio.create_task(call())
        return task

    async def _call(
        self, request: JudgeRequest, catalogue: Catalogue, local: Verdict
    ) -> Proposal | None:
        probing = self._breaker.is_open
        async with self._slots:
            if self._breaker.is_open and not probing:
                return None
            try:
                brief, body = await asyncio.to_thread(self._write, request, catalogue, local)
            except (TypeError, ValueError):  # msgpack has values that JSON has not
                return None
            self._counters["calls"] += 1
            started = time.monotonic()
            for tries_left in range(0 if probing else self.settings.retries, -1, -1):
                try:
                    proposal = await self._try(body, brief, request, catalogue, local)
                except CallFailedError as error:
                    pause, failure = error.retry_in_s, str(error)
                    if not tries_left or pause is None or not pause <= self.settings.timeout_s:
                        break
                    await asyncio.sleep(pause)
                else:
                    self._record(None, started)
                    return proposal
            self._record(failure, started)
            return None

    def _write(
        self, request: JudgeRequest, catalogue: Catalogue, local: Verdict
    ) -> tuple[Brief, bytes]:
        brief = brief_of(request, catalogue, local)
        return brief, msgspec.json.encode(self._dialect.body(brief, self.settings.model))

    async def _try(
        self, body: bytes, brief: Brief, request: JudgeRequest, catalogue: Catalogue, local: Verdict
    ) -> Proposal:
        def read(content: bytes) -> Proposal:
            opinion = self._dialect.opinion(content, brief)
            proposal = vetted(opinion, request, catalogue, local, self.settings.critical_tools)
            proposal.truncated = brief.truncated
            return proposal

        try:
            content = await asyncio.wait_for(self._transport.post(body), self.settings.timeout_s)
            return await asyncio.to_thread(read, content)
        except asyncio.TimeoutError:
            raise CallFailedError("it timed out") from None
        except BadAnswerError as error:
            raise CallFailedError(str(error)) from None
        except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError):
            raise CallFailedError("its answer has the wrong shape") from None

    def _record(self, failure: str | None, started: float) -> None:
        now = time.monotonic()
        self._took_s.append(now - started)
        self._breaker.record(failure is None, now)
        if failure:
            self._counters["failures"] += 1
            if failure != self._error:
                log.warning("the remote judge failed: %s", failure)
        self._error = failure

    def _hand_over(
        self, call: "asyncio.Task[Proposal | None]", on_late: Callable[[Proposal], None]
    ) -> None:
        if not call.cancelled() and (proposal := call.result()):
            self._counters["late"] += 1
            on_late(proposal)


def _is_critical(name: str | None, catalogue: Catalogue) -> bool:
    tool = catalogue.tools.get(name or "")
    return bool(tool and tool.risk == "critical")
