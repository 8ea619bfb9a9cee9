"""Put each row to the daemon."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edge_judge.client.blocking import Client
from edge_judge.errors import DaemonUnreachableError, RequestError, UsageError
from edge_judge.evaluation.scoring import Score, score_answer, score_decision, score_intent
from edge_judge.judge.language.tokens import normalise
from edge_judge.judge.tools.catalogue import read_catalogue
from edge_judge.judge.tools.definition import read_tool
from edge_judge.protocol import Answers, Verdict
from edge_judge.questions import as_text
from edge_judge.rows import DecisionRow, IntentRow, Row, TypedRow
from edge_judge.system.files import read_tool_file

R = TypeVar("R", Verdict, Answers)

_MOST_WARMING_S = 120


@dataclass
class Outcome:
    file: str
    row: Row
    text: str
    score: Score
    source: str
    thought: str
    latency_ms: float

    @property
    def language(self) -> str:
        given = normalise(self.row.lang or "").casefold()
        return given or ("zh" if re.search("[\u4e00-\u9fff]", self.text) else "en")


def read_tools(path: Path) -> list[Any]:
    """Checked here, so that a fault is blamed on this file and not on the first row."""
    tools = read_tool_file(path)
    try:
        read_catalogue(msgspec.msgpack.encode(tools))
    except RequestError as error:
        raise UsageError(f"{path}: {error}") from None
    return tools


def check_labels(path: Path, rows: Sequence[Row]) -> None:
    for row in rows:
        if isinstance(row, DecisionRow) and not row.expect:
            raise UsageError(f"{path}, {row.place}: a decision row needs `expect` to be scored.")
        if isinstance(row, TypedRow) and (extra := {*(row.expected or ())} - {*row.questions}):
            raise UsageError(f"{path}, {row.place}: `expected` names no question: {min(extra)}.")
    if all(isinstance(row, TypedRow) and not row.expected for row in rows):
        raise UsageError(f"{path} has nothing to score: give its rows `expected`.")
    if all(isinstance(row, IntentRow) and row.label is None for row in rows):
        raise UsageError(f"{path} has nothing to score: give its rows a `label`.")


def unmeetable(path: Path, rows: Sequence[Row], tools: list[Any] | None) -> Iterator[str]:
    """Labels that no valid call could meet, such as "3" where the tool takes 3."""
    for row in rows:
        if not (isinstance(row, DecisionRow) and row.expect and (offered := row.tools or tools)):
            continue
        if row.expect.decisions != ["call_tool"]:
            continue
        name, args = row.expect.tool_name or "", row.expect.args or {}
        try:
            catalogue = read_catalogue(msgspec.msgpack.encode(offered))
        except RequestError as error:
            raise UsageError(f"{path}, {row.place}: {error}") from None
        if name not in catalogue.tools:
            yield f"{path}, {row.place}: `expect.tool_name` {name!r} is not on offer."
            continue
        for arg, values in args.items():
            if values and all(v != "" and arg in catalogue.faults(name, {arg: v}) for v in values):
                yield f"{path}, {row.place}: no value in `expect.args.{arg}` fits the schema."


class Evaluator:
    def __init__(self, client: Client, tools: list[Any] | None, deadline_ms: float) -> None:
        """`tools` is for rows that bring none."""
        self._client, self._tools, self._deadline_ms = client, tools, deadline_ms

    def outcomes(self, path: Path, row: Row) -> Iterator[Outcome]:
        try:
            yield from (
                self._typed(path, row) if isinstance(row, TypedRow) else self._judged(path, row)
            )
        except RequestError as error:
            raise UsageError(f"{path}, {row.place}: {error}") from None

    def judge(self, query: str, tools: Any, fields: dict[str, Any]) -> tuple[Verdict, float]:
        """The verdict as it would be without shadow mode, and the milliseconds that it took."""
        verdict, took = self._timed(
            lambda: self._client.judge(query, tools=tools, deadline_ms=self._deadline_ms, **fields)
        )
        verdict.decision = verdict.shadowed or verdict.decision
        return verdict, took

    def _judged(self, path: Path, row: IntentRow | DecisionRow) -> Iterator[Outcome]:
        text, fields, tools = _request_of(row, self._tools)
        verdict, took = self.judge(text, tools, fields)
        if isinstance(row, IntentRow):
            score = score_intent(row, verdict)
        else:
            assert row.expect
            risks = {tool.name: tool.risk for tool in map(read_tool, tools or ())}
            score = score_decision(row.expect, verdict, risks)
        yield Outcome(str(path), row, text, score, verdict.source, verdict.thought, took)

    def _typed(self, path: Path, row: TypedRow) -> Iterator[Outcome]:
        if not row.expected:
            return
        questions: Any = row.questions  # msgpack writes them as the maps that they were
        reply, took = self._timed(
            lambda: self._client.system_one(row.state, questions, deadline_ms=self._deadline_ms)
        )
        for name, expected in row.expected.items():
            score = score_answer(expected, reply.answers.get(name))
            text = f"{name}: {as_text(row.state)}"
            yield Outcome(str(path), row, text, score, reply.source, reply.reason or "", took)

    def _timed(self, call: Callable[[], R]) -> tuple[R, float]:
        """A row that meets a cold catalogue is asked again once that has warmed up."""
        for may_wait in (True, False):
            started = time.perf_counter()
            reply = call()
            took = (time.perf_counter() - started) * 1000
            if reply.reason == "daemon_unreachable":
                self._client.status()  # raises if it is gone, and not merely slow
            if not (may_wait and reply.reason == "deadline" and self._wait_while_warming()):
                break
        return reply, took

    def _wait_while_warming(self) -> bool:
        stop = time.monotonic() + _MOST_WARMING_S
        while time.monotonic() < stop:
            time.sleep(0.05)
            try:
                if not any(model.get("warming") for model in self._client.status()["models"]):
                    return True
            except DaemonUnreachableError:
                break
        return False


def _request_of(
    row: IntentRow | DecisionRow, tools: list[Any] | None
) -> tuple[str, dict[str, Any], list[Any] | None]:
    if isinstance(row, IntentRow):
        return row.text, {}, tools
    fields = {name: getattr(row, name) for name in ("context", "steps", "state", "tenant")}
    return row.query, fields, tools if row.tools is None else row.tools
