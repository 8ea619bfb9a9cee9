"""What a stage suggests. Only the gate makes it a verdict."""

from typing import Any

from msgspec import Struct

from edge_judge.protocol import Candidate, Decision, PlannedCall, Reason, ResultCheck, Source


class Proposal(Struct, kw_only=True, omit_defaults=True):
    decision: Decision
    source: Source
    thought: str
    tool_name: str | None = None
    args: dict[str, Any] = {}
    missing: list[str] = []
    remaining: list[PlannedCall] = []
    confidence: float = 1.0
    candidates: list[Candidate] = []
    intent: str | None = None
    result_check: ResultCheck | None = None
    reason: Reason | None = None
    truncated: bool = False
    query_cut: bool = False  # part of the query itself went unread
    commanded: bool = False  # the query is a direct command to use this tool
    approved: bool = False  # by a remote judge that the operator has listed for this critical tool
    snapshot: str | None = None  # the id of the one that proposes
    confirmed_at: float = 0.0  # when that one was last confirmed
    overruled: str | None = None  # the tool that the model is known to want instead, wrongly
    doubtful: bool = False  # worth a second model's opinion
    fits: float = 1.0  # the probability that the request is for any tool on offer
    calibration: tuple[str, dict[str, float]] | None = None  # what `confidence` was made from
