"""Take a request through the stages, within its deadline. It knows nothing of sockets."""

import asyncio
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from edge_judge.config import Settings
from edge_judge.daemon.decoding import decode
from edge_judge.daemon.models import Models
from edge_judge.errors import DeclinedError, RequestError
from edge_judge.judge import gate
from edge_judge.judge.catalogue import Catalogue, cached_catalogue, read_catalogue
from edge_judge.judge.fallback import fallback_answers, fallback_proposal
from edge_judge.judge.proposal import Proposal
from edge_judge.protocol import (
    DEFAULT_DEADLINE_MS,
    NIL,
    Answers,
    JudgeRequest,
    SystemOneRequest,
    Timed,
    Verdict,
)
from edge_judge.workers import messages
from edge_judge.workers.supervisor import Supervisor

R = TypeVar("R", Verdict, Answers)

# Kept back from every deadline for the reply's way to the caller.
_RETURN_SHARE, _MOST_RETURN_MS = 0.1, 30.0
# Larger unseen catalogues are checked beside the loop, so that no other deadline waits for them.
_INLINE_CATALOGUE_BYTES = 16 << 10
_MOST_CATALOGUES_WAITING = 8


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.models = Models(settings)
        self.counters: Counter[str] = Counter(requests=0, errors=0)
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()
        self._checker = ThreadPoolExecutor(1)
        self._checking: dict[bytes, asyncio.Future[Catalogue]] = {}

    async def answer(self, op: Any, frame: bytes, client: bytes, arrived: float) -> object:
        if op == "status":
            return self.status()
        if op in (None, "judge"):
            request = decode(frame, JudgeRequest)
            verdict = await self._judge(request, frame, client, _deadline(request, arrived))
            self.counters[f"decision.{verdict.decision}"] += 1
            return self._stamped(verdict, request, arrived)
        if op == "systemone":
            asked = decode(frame, SystemOneRequest)
            answers = await self._system_one(asked, frame, client, _deadline(asked, arrived))
            return self._stamped(answers, asked, arrived)
        raise RequestError(f"`op` must be judge, systemone or status, not {repr(op)[:40]}")

    def status(self) -> dict[str, Any]:
        uptime = round(self._loop.time() - self._started, 1)
        own = {"pid": os.getpid(), "uptime_s": uptime, "counters": dict(self.counters)}
        return self.models.status() | own

    async def close(self) -> None:
        await self.models.close()
        self._checker.shutdown(wait=False, cancel_futures=True)

    async def _judge(
        self, request: JudgeRequest, frame: bytes, client: bytes, deadline: float
    ) -> Verdict:
        settings = self.models.settings
        default_tools = settings.tools if request.tools == NIL else None
        catalogue, proposal = Catalogue({}, {}, 0), None
        try:
            catalogue = await self._catalogue(default_tools or bytes(request.tools), deadline)
        except DeclinedError as declined:
            proposal = fallback_proposal(settings.config.fallback, declined.reason)
        try:
            proposal = (
                settings.rules.propose(request, catalogue)
                or proposal
                or await self._ask_models(messages.Judge(frame, deadline, default_tools), client)
            )
        except DeclinedError as declined:
            proposal = fallback_proposal(settings.config.fallback, declined.reason)
        return gate.decide(proposal, request, catalogue, settings.config.thresholds)

    async def _ask_models(self, job: messages.Judge, client: bytes) -> Proposal:
        first, second = self.models.for_judging()
        reply = await _ask(first, job, client)
        assert isinstance(reply, messages.Proposed)
        if second and reply.proposal.doubtful:
            job.earlier = reply.proposal
            if isinstance(opinion := await second.submit(job, client), messages.Proposed):
                return opinion.proposal
        return reply.proposal

    async def _system_one(
        self, request: SystemOneRequest, frame: bytes, client: bytes, deadline: float
    ) -> Answers:
        try:
            worker = self.models.for_questions(request)
            reply = await _ask(worker, messages.SystemOne(frame, deadline), client)
        except DeclinedError as declined:
            policy = self.models.settings.config.fallback
            return fallback_answers(policy, request.questions, declined.reason)
        assert isinstance(reply, messages.Answered)
        return reply.answers

    async def _catalogue(self, raw: bytes, deadline: float) -> Catalogue:
        if len(raw) <= _INLINE_CATALOGUE_BYTES:
            return read_catalogue(raw)
        if found := cached_catalogue(raw):
            return found
        if raw not in self._checking:
            if len(self._checking) >= _MOST_CATALOGUES_WAITING:
                raise DeclinedError("overloaded")
            self._checking[raw] = self._loop.run_in_executor(self._checker, read_catalogue, raw)
            self._checking[raw].add_done_callback(lambda _: self._checking.pop(raw).exception())
        checking = self._checking[raw]
        await asyncio.wait([checking], timeout=deadline - self._loop.time())
        if not checking.done():
            raise DeclinedError("deadline")
        return checking.result()

    def _stamped(self, reply: R, request: Timed, arrived: float) -> R:
        self.counters["requests"] += 1
        self.counters[f"source.{reply.source}"] += 1
        if reply.reason:
            self.counters[f"fallback.{reply.reason}"] += 1
        reply.trace_id = request.trace_id or os.urandom(8).hex()
        reply.elapsed_ms = round((self._loop.time() - arrived) * 1000, 3)
        return reply


def _deadline(request: Timed, arrived: float) -> float:
    allowed_ms = request.deadline_ms or DEFAULT_DEADLINE_MS
    return arrived + (allowed_ms - min(allowed_ms * _RETURN_SHARE, _MOST_RETURN_MS)) / 1000


async def _ask(
    worker: Supervisor | None, job: messages.Judge | messages.SystemOne, client: bytes
) -> messages.Reply:
    reply = await worker.submit(job, client) if worker else messages.Declined("model_unavailable")
    if isinstance(reply, messages.Declined):
        raise DeclinedError(reply.reason)
    if isinstance(reply, messages.Refused):
        raise RequestError(reply.message, reply.code)
    return reply
