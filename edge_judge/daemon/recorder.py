"""Keep what was judged, and pass feedback on to the log, the snapshots and the shadow's score."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from edge_judge.daemon.case import Case
from edge_judge.daemon.meter import Meter
from edge_judge.daemon.recent import Recent, Remembered
from edge_judge.decision_log.outcome import is_right
from edge_judge.decision_log.records import Answered, Judged, Late, Reported
from edge_judge.decision_log.writer import DecisionLog
from edge_judge.errors import RequestError
from edge_judge.judge.tools.catalogue import read_catalogue
from edge_judge.protocol import NIL, Answers, Feedback, Receipt, SystemOneRequest, Verdict
from edge_judge.settings import Settings
from edge_judge.snapshots.feedback import Report
from edge_judge.snapshots.keeper import Keeper
from edge_judge.snapshots.lessons import Asked

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Judged).decode


class Recorder:
    def __init__(self, settings: Settings, meter: Meter) -> None:
        config, self._meter, self._settings = settings.config, meter, settings
        self._log = DecisionLog(Path(config.state_dir, "log"), config.log)
        self.keeper = Keeper(Path(config.state_dir), config.snapshots, settings.edition)
        self._recent = Recent()
        self._late: set[asyncio.Task[None]] = set()

    def adopt(self, settings: Settings) -> None:
        self._settings, self._log.settings = settings, settings.config.log
        self.keeper.adopt(settings.config.snapshots, settings.edition)

    def note_judged(self, case: Case, verdict: Verdict) -> None:
        encoded = _encode(record := _record(case, verdict))
        self._log.add(record, case.catalogue, encoded)
        self._recent.add(case.trace_id, _remembered(case, encoded), case.catalogue)

    def note_answered(self, request: SystemOneRequest, answers: Answers) -> None:
        self._log.add(Answered(time.time(), request, answers, request.deadline_ms))

    def note_late(self, case: Case, verdict: Verdict) -> None:
        verdict.trace_id = case.trace_id
        self._log.add(Late(time.time(), verdict, case.request.tenant))
        if verdict.need_tool and not case.hit:
            task = asyncio.create_task(self._learn_late(case, verdict))
            self._late.add(task)
            task.add_done_callback(self._late.discard)

    async def take(self, feedback: Feedback) -> Receipt:
        """Returns only once the feedback is stored."""
        entry = self._recent.find(feedback.trace_id, feedback.tenant)
        judged = _decode(entry.record) if entry else None
        right = is_right(judged, feedback) if judged else None
        named = replace(feedback, tenant=entry.tenant) if entry else feedback
        try:
            if not self._log.add(Reported(time.time(), named, right)):
                raise OSError(0, "the disk is too slow")
            await self._log.sync()
        except OSError as error:
            # A snapshot that fails must still lose its standing.
            if entry and judged and right is False:
                await self._learn(entry, judged, feedback)
            raise RequestError(
                f"the feedback was not stored: {error.strerror}", "storage"
            ) from None
        if not (entry and judged):
            return Receipt(
                False, note="No recent judgement has this trace id, so it is only logged."
            )
        if entry.counted is None:
            self._meter.count_feedback(judged.verdict, right)
        return Receipt(True, *await self._learn(entry, judged, feedback))

    def status(self) -> dict[str, Any]:
        return {"log": self._log.status(), "snapshots": self.keeper.status()}

    async def close(self) -> None:
        await asyncio.gather(*self._late)
        await self._log.close()
        await self.keeper.close()

    async def _learn_late(self, case: Case, verdict: Verdict) -> None:
        judged, feedback = _record(case, verdict), Feedback(case.trace_id, True)
        with contextlib.suppress(RequestError):
            await self._learn(_remembered(case, b""), judged, feedback, vouched=False)

    async def _learn(
        self, entry: Remembered, judged: Judged, feedback: Feedback, vouched: bool = True
    ) -> tuple[str | None, str]:
        counted = entry.counted = set() if entry.counted is None else entry.counted
        settings, tools = self._settings, self._recent.tools.get(judged.tools)
        if not settings.config.snapshots.enabled:
            return None, "Snapshots are off."
        if entry.state is None or tools is None or entry.edition != settings.edition:
            return (
                None,
                "Nothing was learned: a rule decided, or the request is too long or too old.",
            )
        if settings.knows_intents and not (entry.vector or entry.hit):
            return None, "Nothing was learned: the model did not give its intent."
        catalogue = await asyncio.to_thread(read_catalogue, tools)
        intent = (judged.verdict.intent,) if settings.knows_intents else None
        asked = Asked(judged.request, catalogue, entry.edition, entry.state, entry.vector, intent)
        return await self.keeper.absorb(
            Report(asked, judged, feedback, entry.hit, counted, vouched)
        )


def _record(case: Case, verdict: Verdict) -> Judged:
    request, model = replace(case.request, tools=NIL), case.settings.edition.model
    return Judged(time.time(), request, verdict, case.catalogue.digest, model)


def _remembered(case: Case, record: bytes) -> Remembered:
    tenant, edition = case.request.tenant, case.settings.edition
    return Remembered(tenant, record, edition, case.state, case.vector, case.hit)
