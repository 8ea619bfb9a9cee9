"""A call apart from its transport: the bytes to send, when to give up, and what to return."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from edge_judge.errors import DaemonUnreachableError, RequestError
from edge_judge.protocol import (
    DEFAULT_DEADLINE_MS,
    MAX_DEADLINE_MS,
    MAX_REQUEST_BYTES,
    Answers,
    Decision,
    Receipt,
    Verdict,
)

T = TypeVar("T")
Json = Mapping[str, Any]

# The client gives up this much before the deadline, since waking up takes time too.
_RESERVE_SHARE, _MOST_RESERVE_MS = 0.04, 12.0
_UNTIMED_WAIT_MS = 2000.0


class _Error(msgspec.Struct):
    code: str
    message: str


class _Header(msgspec.Struct):
    id: Any = None
    error: _Error | None = None
    source: str | None = None
    trace_id: str | None = None


read_header = msgspec.msgpack.Decoder(_Header).decode


class Call(Generic[T]):
    def __init__(
        self, fields: dict[str, Any], wait_ms: float, reply: type[T], silence: Callable[[], T]
    ) -> None:
        self._started = time.monotonic()
        if not 0 < wait_ms <= MAX_DEADLINE_MS:
            raise RequestError(f"`deadline_ms` must be above 0 and at most {MAX_DEADLINE_MS}")
        wait_ms -= min(wait_ms * _RESERVE_SHARE, _MOST_RESERVE_MS)
        self._give_up = self._started + wait_ms / 1000
        self._fields = {name: value for name, value in fields.items() if value is not None}
        self._reply, self._silence = reply, silence
        self.id = os.urandom(8)
        # The judgement that feedback is about. It goes to one box only, so as to count once.
        self.about: str | None = fields["trace_id"] if fields.get("op") == "feedback" else None

    def left_ms(self) -> float:
        return max(0.0, (self._give_up - time.monotonic()) * 1000)

    def frame(self) -> bytes:
        """Made just before sending, so that time spent connecting counts against the deadline."""
        timing = {"id": self.id, "deadline_ms": max(self.left_ms(), 0.01)}
        try:
            frame = msgspec.msgpack.encode(self._fields | timing)
        except (TypeError, OverflowError, RecursionError, UnicodeEncodeError) as error:
            raise RequestError(f"the request cannot be written as msgpack: {error}") from None
        if len(frame) > MAX_REQUEST_BYTES:
            raise RequestError(
                f"the request has {len(frame):,} bytes; the limit is 1 MiB", "too_large"
            )
        return frame

    def result(self, reply: bytes | None) -> T:
        if reply is None:
            result = self._silence()
            if isinstance(result, Verdict | Answers):
                result.trace_id = self._fields.get("trace_id") or self.id.hex()
                result.elapsed_ms = round((time.monotonic() - self._started) * 1000, 3)
            return result
        if error := read_header(reply).error:
            raise RequestError(error.message, error.code)
        result = msgspec.msgpack.decode(reply, type=self._reply)
        if isinstance(result, dict):
            result.pop("id", None)
        return result


def judge(
    query: str,
    *,
    tools: Sequence[Json] | None = None,
    context: Sequence[str | Json] | None = None,
    steps: Sequence[Json] | None = None,
    state: Json | None = None,
    tenant: str | None = None,
    trace_id: str | None = None,
    deadline_ms: float = DEFAULT_DEADLINE_MS,
) -> Call[Verdict]:
    """Decide the next step. If the daemon is down or silent, a fallback comes by the deadline."""
    fields = {"query": query, "tools": tools, "context": context, "steps": steps, "state": state}
    return Call(
        fields | {"tenant": tenant, "trace_id": trace_id},
        deadline_ms,
        Verdict,
        lambda: Verdict(
            decision="escalate",
            thought="The daemon did not answer in time.",
            source="fallback",
            reason="daemon_unreachable",
        ),
    )


def system_one(
    state: Any,
    questions: Mapping[str, Json],
    *,
    model: str | None = None,
    tenant: str | None = None,
    trace_id: str | None = None,
    deadline_ms: float = DEFAULT_DEADLINE_MS,
) -> Call[Answers]:
    """Answer typed questions. Check `source`: a fallback holds only the operator's defaults."""
    fields = {"op": "systemone", "state": state, "questions": questions, "model": model}
    return Call(
        fields | {"tenant": tenant, "trace_id": trace_id},
        deadline_ms,
        Answers,
        lambda: Answers(model="fallback", source="fallback", reason="daemon_unreachable"),
    )


def feedback(
    trace_id: str,
    success: bool,
    *,
    tool_name: str | None = None,
    args: Json | None = None,
    decision: Decision | None = None,
    chain: Sequence[Json] | None = None,
    tenant: str | None = None,
    deadline_ms: float = _UNTIMED_WAIT_MS,
) -> Call[Receipt]:
    """Say what was finally done for a judgement, and whether it worked. It is stored on return."""
    fields = {"op": "feedback", "trace_id": trace_id, "success": success, "tenant": tenant}
    done = {"tool_name": tool_name, "args": args, "decision": decision, "chain": chain}
    return Call(fields | done, deadline_ms, Receipt, _unreachable)


def status(*, deadline_ms: float = _UNTIMED_WAIT_MS) -> Call[dict[str, Any]]:
    """Health and counters."""
    return Call({"op": "status"}, deadline_ms, dict[str, Any], _unreachable)


def _unreachable() -> Any:
    raise DaemonUnreachableError("the daemon did not answer. Check that it is running.")
