"""The wire: one msgpack map asks, and one answers. docs/protocol.md describes each field."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from edge_judge.questions import Question

DEFAULT_ENDPOINT = "ipc:///run/edge-judge/judge.sock"
DEFAULT_DEADLINE_MS = 300
MAX_DEADLINE_MS = 600_000
MAX_REQUEST_BYTES = 1 << 20

Decision = Literal["call_tool", "clarify", "no_tool", "finish", "escalate"]
Source = Literal["rule", "snapshot", "model", "remote", "fallback"]
Reason = Literal["deadline", "overloaded", "memory", "model_unavailable", "daemon_unreachable"]
ResultCheck = Literal["ok", "empty", "error", "irrelevant"]
Fact = str | bool | int | float | None
Label = Annotated[str, Meta(max_length=256)]

NIL = Raw(b"\xc0")


class Turn(Struct):
    role: str = "user"
    content: Any = ""


class Step(Struct):
    tool_name: str
    args: dict[str, Any] | None = None
    result: Any = None
    status: Literal["ok", "error", "timeout"] = "ok"


class Timed(Struct, kw_only=True):
    deadline_ms: Annotated[float, Meta(gt=0, le=MAX_DEADLINE_MS)] | None = None
    trace_id: Label | None = None
    tenant: Label | None = None


class JudgeRequest(Timed):
    query: str
    context: Annotated[list[str | Turn], Meta(max_length=4096)] | None = None
    steps: Annotated[list[Step], Meta(max_length=1024)] | None = None
    # Left undecoded: agents send the same bytes each time, and those are the key to a cache.
    tools: Raw = NIL
    state: Annotated[dict[str, Fact], Meta(max_length=1024)] | None = None


class SystemOneRequest(Timed):
    state: Raw  # the front process has no need to decode it
    questions: Annotated[dict[str, Question], Meta(min_length=1, max_length=128)]
    model: str | None = None


class Feedback(Struct, omit_defaults=True):
    trace_id: Label
    success: bool
    tool_name: Label | None = None
    args: dict[str, Any] | None = None
    decision: Decision | None = None
    chain: Annotated[list[Step], Meta(max_length=1024)] | None = None
    tenant: Label | None = None


class Receipt(Struct):
    """The reply to feedback, which is on disk by then."""

    matched: bool  # with a judgement that the daemon still had in memory
    snapshot: str | None = None
    note: str = ""
    ok: bool = True


class PlannedCall(Struct):
    tool_name: str
    args: dict[str, Any]


class Candidate(Struct):
    name: str
    probability: float


class Verdict(Struct, kw_only=True):
    decision: Decision
    need_tool: bool = False
    tool_name: str | None = None
    args: dict[str, Any] = {}
    missing: list[str] = []
    remaining: list[PlannedCall] = []
    confidence: float = 0.0
    candidates: list[Candidate] = []
    intent: str | None = None
    result_check: ResultCheck | None = None
    thought: str
    source: Source
    reason: Reason | None = None
    truncated: bool = False
    shadowed: Decision | None = None  # in shadow mode, what `decision` would have been
    trace_id: str = ""
    elapsed_ms: float = 0.0


class Answers(Struct, kw_only=True):
    model: str
    answers: dict[str, dict[str, Any]] = {}
    usage: dict[str, int] = msgspec.field(
        default_factory=lambda: {"input_tokens": 0, "output_tokens": 0}
    )
    source: Source
    reason: Reason | None = None
    truncated: bool = False
    trace_id: str = ""
    elapsed_ms: float = 0.0
