"""Answer a request within its deadline. It knows nothing of sockets."""

import asyncio
import logging
import os
from typing import Any

from edge_judge.daemon.case import Case
from edge_judge.daemon.decoding import decode
from edge_judge.daemon.meter import Meter
from edge_judge.daemon.models import Models, ask
from edge_judge.daemon.recorder import Recorder
from edge_judge.daemon.stages import Stages
from edge_judge.errors import DeclinedError, RequestError, UsageError
from edge_judge.judge.policy.fallback import fallback_answers
from edge_judge.judge.policy.shadow import cast_shadow
from edge_judge.judge.tools import catalogue
from edge_judge.protocol import (
    DEFAULT_DEADLINE_MS,
    Answers,
    Feedback,
    JudgeRequest,
    SystemOneRequest,
    Timed,
    Verdict,
)
from edge_judge.settings import Settings
from edge_judge.system.sensors import npu_readings
from edge_judge.workers import messages

log = logging.getLogger(__name__)

# Kept back from every deadline for the reply's way to the caller.
_RETURN_SHARE, _MOST_RETURN_MS = 0.1, 30.0
_FIXED_AT_START = ("endpoint", "state_dir", "http", "curve")


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.models = Models(settings, self._drop_caches)
        self.http_address: str | None = None
        self._meter = Meter()
        self._recorder = Recorder(settings, self._meter)
        self._stages = Stages(self.models, self._recorder, self._meter)
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()

    async def answer(self, op: Any, frame: bytes, client: bytes, arrived: float) -> object:
        if op is None or op == "judge":
            return await self._judge(decode(frame, JudgeRequest), frame, client, arrived)
        if op == "systemone":
            return await self._system_one(decode(frame, SystemOneRequest), frame, client, arrived)
        if op == "feedback":
            return await self._recorder.take(decode(frame, Feedback))
        if op == "status":
            return self.status()
        raise RequestError(
            f"`op` must be judge, systemone, feedback or status, not {repr(op)[:40]}"
        )

    def refusal(self, error: Exception) -> RequestError:
        """What to tell the caller of a request that failed."""
        self._meter.counters["errors"] += 1
        if isinstance(error, RequestError):
            return error
        log.error("a request failed", exc_info=error)
        return RequestError("see the daemon's log", "internal")

    async def adopt(self, settings: Settings) -> None:
        """Raises, and changes nothing, unless all of it can be used."""
        for name in _FIXED_AT_START:
            if getattr(settings.config, name) != getattr(self.models.settings.config, name):
                raise UsageError(f"`{name}` changes only with a restart.")
        await self.models.adopt(settings)
        self._recorder.adopt(settings)
        await self._stages.remote.adopt(settings.config.remote)

    def status(self) -> dict[str, Any]:
        own = {
            "pid": os.getpid(),
            "uptime_s": round(self._loop.time() - self._started, 1),
            "http": self.http_address,
            "npu": npu_readings(),
            "remote": self._stages.remote.status(),
        }
        return self.models.status() | own | self._recorder.status() | self._meter.status()

    async def stop_models(self) -> None:
        await asyncio.gather(self.models.close(), self._stages.close())

    async def close(self) -> None:
        await self._recorder.close()

    async def _judge(
        self, request: JudgeRequest, frame: bytes, client: bytes, arrived: float
    ) -> Verdict:
        settings = self.models.settings
        case = Case(
            request, frame, client, _deadline(request, arrived), _trace_id(request), settings
        )
        verdict = await self._stages.judge(case)
        verdict.trace_id = case.trace_id
        cast_shadow(verdict, settings.config.shadow)
        self._stamp(verdict, request, arrived)
        # After the reply has left, and still before any feedback on it can be read.
        self._loop.call_soon(self._recorder.note_judged, case, verdict)
        return verdict

    async def _system_one(
        self, request: SystemOneRequest, frame: bytes, client: bytes, arrived: float
    ) -> Answers:
        job = messages.SystemOne(frame, _deadline(request, arrived))
        try:
            reply = await ask(self.models.for_questions(request), job, client)
            assert isinstance(reply, messages.Answered)
            answers = reply.answers
        except DeclinedError as declined:
            policy = self.models.settings.config.fallback
            answers = fallback_answers(policy, request.questions, declined.reason)
        answers.trace_id = _trace_id(request)
        self._stamp(answers, request, arrived)
        self._loop.call_soon(self._recorder.note_answered, request, answers)
        return answers

    def _stamp(self, reply: Verdict | Answers, request: Timed, arrived: float) -> None:
        reply.elapsed_ms = round((self._loop.time() - arrived) * 1000, 3)
        self._meter.count_reply(reply, request.deadline_ms or DEFAULT_DEADLINE_MS)

    def _drop_caches(self) -> None:
        catalogue.drop_caches()
        self._recorder.keeper.drop_caches()


def _trace_id(request: Timed) -> str:
    return request.trace_id or os.urandom(8).hex()


def _deadline(request: Timed, arrived: float) -> float:
    allowed_ms = request.deadline_ms or DEFAULT_DEADLINE_MS
    return arrived + (allowed_ms - min(allowed_ms * _RETURN_SHARE, _MOST_RETURN_MS)) / 1000
