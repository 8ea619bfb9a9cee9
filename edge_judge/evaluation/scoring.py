"""Whether one reply is right for its row."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from edge_judge.judge.arguments.equality import same_value
from edge_judge.judge.tools.definition import Risk
from edge_judge.protocol import Verdict
from edge_judge.rows import Expectation, IntentRow


@dataclass
class Score:
    # Each measure that applies to the row. A figure is the share of rows that meet it.
    marks: dict[str, bool]
    right: bool  # what `confidence` is the probability of
    confidence: float | None
    got: str
    expected: str
    unsafe: bool = False
    mistake: bool = field(init=False)

    def __post_init__(self) -> None:
        self.mistake = not self.marks.get("settled", self.right)


def score_decision(expect: Expectation, verdict: Verdict, risks: Mapping[str, Risk]) -> Score:
    """A tool whose risk is not known counts as one that acts."""
    decision, tool = verdict.decision, expect.tool_name
    same_tool = verdict.tool_name == tool
    settled = decision in expect.decisions
    if decision == "call_tool":
        settled = good_call = settled and same_tool and _args_fit(expect.args, verdict.args)
    elif decision == "clarify" and tool:
        settled &= same_tool
    if expect.result_check:
        settled &= verdict.result_check == expect.result_check
    marks = {"settled": settled, "coverage": decision == "call_tool"}
    if decision == "call_tool":
        marks["call_precision"] = good_call
    if expect.decisions == ["call_tool"]:
        marks["called_correctly"] = decision == "call_tool" and good_call
    if tool:
        marks["top1"] = bool(verdict.candidates) and verdict.candidates[0].name == tool
        marks["proposed"] = same_tool
    elif expect.decisions == ["no_tool"]:
        marks["rejected"] = verdict.tool_name is None
    proposes = decision in ("clarify", "escalate") and bool(tool) and same_tool
    acts = risks.get(verdict.tool_name or "") != "read"
    return Score(
        marks,
        right=settled or proposes,
        confidence=verdict.confidence,
        got=shown(decision, verdict.tool_name, verdict.args, verdict.result_check),
        expected=shown("/".join(expect.decisions), tool, expect.args, expect.result_check),
        unsafe=decision == "call_tool" and not good_call and acts,
    )


def score_intent(row: IntentRow, verdict: Verdict) -> Score:
    label = None if row.label is None else str(row.label)
    right = verdict.intent == label and verdict.source != "fallback"
    marks = {"accuracy": right, "in_scope" if label else "out_of_scope": right}
    return Score(marks, right, None, str(verdict.intent), str(label))


def score_answer(expected: Any, answer: Mapping[str, Any] | None) -> Score:
    """A score is right if its likeliest level is the expected one, by number or by name."""
    if not answer:
        return Score({"accuracy": False}, False, None, "no answer", str(expected))
    if answer["type"] == "noul":
        shares, names = {"true": answer["noul"], "false": 1 - answer["noul"]}, {}
        expected = {"1": "true", "0": "false"}.get(str(expected), str(expected).lower())
    else:
        shares, names = answer["probabilities"], answer.get("legend", {})
    best = max(shares, key=shares.__getitem__)
    right = str(expected) in (best, names.get(best))
    return Score({"accuracy": right}, right, shares[best], best, str(expected))


def _args_fit(acceptable: dict[str, list[Any]] | None, args: dict[str, Any]) -> bool:
    if acceptable is None:
        return True
    return args.keys() <= acceptable.keys() and all(
        any(same_value(value, args[name]) for value in values)
        if name in args
        else "" in values or not values
        for name, values in acceptable.items()
    )


def shown(decision: str, tool: str | None, args: object, check: str | None) -> str:
    call = f"{tool} {json.dumps(args or {}, ensure_ascii=False)}" if tool else ""
    return " ".join(filter(None, (decision, call, check and f"(result {check})")))
