"""What a remote judge is told, and what it may say back."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from edge_judge.judge.policy.rules import READ_CHARACTERS
from edge_judge.judge.policy.settings import Probability
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.definition import Tool
from edge_judge.protocol import Decision, JudgeRequest, Verdict
from edge_judge.questions import MAX_OPTIONS

_MOST_TURNS, _MOST_STEPS, _PIECE_CHARACTERS = 8, 32, 2000
_ALL_TOOLS_UP_TO = 20


class Brief(NamedTuple):
    case: dict[str, Any]
    tools: list[Tool]
    truncated: bool


class Opinion(Struct):
    decision: Decision
    confidence: Probability
    tool_name: str | None = None
    args: dict[str, Any] | None = None  # None from a judge that only chooses
    missing: list[str] | None = None
    thought: str | None = None


class BadAnswerError(Exception):
    """Its message goes to the log, so it never quotes the remote's own words."""


def brief_of(request: JudgeRequest, catalogue: Catalogue, local: Verdict) -> Brief:
    turns, steps = request.context or [], request.steps or []
    cut = (
        len(turns) > _MOST_TURNS or len(steps) > _MOST_STEPS or len(request.query) > READ_CHARACTERS
    )

    def bounded(value: Any) -> Any:
        nonlocal cut
        text = msgspec.json.encode(value, enc_hook=repr).decode()
        cut |= len(text) > _PIECE_CHARACTERS
        return text[:_PIECE_CHARACTERS] if len(text) > _PIECE_CHARACTERS else msgspec.Raw(text)

    case = {
        "query": request.query[:READ_CHARACTERS],
        "context": [bounded(turn) for turn in turns[-_MOST_TURNS:]],
        "steps": [bounded(step) for step in steps[-_MOST_STEPS:]],
        "state": bounded(request.state or {}),
    }
    if local.source != "fallback":
        shown = ("decision", "tool_name", "args", "missing", "result_check", "thought")
        case["local_proposal"] = {name: getattr(local, name) for name in shown}
    names = sorted(catalogue.tools)
    if len(names) > _ALL_TOOLS_UP_TO and local.candidates:
        names = sorted({*(c.name for c in local.candidates), *filter(None, [local.tool_name])})
    most = MAX_OPTIONS - 2
    return Brief(case, [catalogue.tools[name] for name in names[:most]], cut or len(names) > most)
