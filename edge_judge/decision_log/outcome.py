"""What feedback says was done, and whether that bears the judgement out."""

from typing import Any, NamedTuple

from edge_judge.decision_log.records import Judged
from edge_judge.judge.arguments.equality import same_value
from edge_judge.protocol import Decision, Feedback, Step, Verdict


class Deed(NamedTuple):
    """What the agent did at this judgement's step."""

    decision: Decision
    call: Step | None = None


def deed_of(judged: Judged, feedback: Feedback) -> Deed | None:
    """None if the feedback leaves it open. A bare success confirms only what the agent was told to
    do: never a fallback, and never a mere proposal."""
    verdict, made = judged.verdict, len(judged.request.steps or ())
    if feedback.chain:
        ahead = whole_chain(judged, feedback)[made:]
        return Deed("call_tool", ahead[0]) if ahead else Deed("finish")
    decision = feedback.decision or ("call_tool" if feedback.tool_name else None)
    if decision is None:
        if verdict.source == "fallback" or verdict.decision == "escalate":
            return None
        decision = verdict.decision
    if decision not in ("call_tool", "clarify"):
        return Deed(decision)
    if not (tool := feedback.tool_name or verdict.tool_name):
        return Deed(decision) if decision == "clarify" else None
    proposed = verdict.args if tool == verdict.tool_name else {}
    return Deed(decision, Step(tool, proposed if feedback.args is None else feedback.args))


def whole_chain(judged: Judged, feedback: Feedback) -> list[Step]:
    """`chain` may repeat the steps that the request already had, or go on from them."""
    made, chain = judged.request.steps or [], feedback.chain or []
    repeats = len(chain) >= len(made) and all(
        one.tool_name == other.tool_name and same_args(one.args, other.args)
        for one, other in zip(made, chain, strict=False)
    )
    return made + (chain[len(made) :] if repeats else chain)


def is_right(judged: Judged, feedback: Feedback) -> bool | None:
    """Whether the decision, or the proposal behind an escalation, was the one that worked."""
    verdict, deed = judged.verdict, deed_of(judged, feedback)
    decision = verdict.shadowed or verdict.decision
    if not deed or verdict.source == "fallback" or deed.decision == "escalate":
        return None
    # "Don't stop it" is rightly about the tool that stops, and rightly ends in no call.
    if decision == "escalate" and not (verdict.tool_name and deed.call):
        return None
    if agrees(verdict, deed):
        return feedback.success
    return False if feedback.success else None


def agrees(verdict: Verdict, deed: Deed) -> bool:
    decision = verdict.shadowed or verdict.decision
    if not deed.call:
        return decision == deed.decision
    if decision == "call_tool" and not (
        deed.decision == "call_tool" and same_args(verdict.args, deed.call.args)
    ):
        return False
    return verdict.tool_name == deed.call.tool_name


def same_args(one: dict[str, Any] | None, other: dict[str, Any] | None) -> bool:
    one, other = one or {}, other or {}
    return one.keys() == other.keys() and all(same_value(one[name], other[name]) for name in one)


def shadow_score(verdict: Verdict, right: bool | None) -> tuple[str, str] | None:
    """For a shadowed judgement that has feedback: its tool, and how going live would have gone."""
    if not verdict.shadowed:
        return None
    unsure = verdict.shadowed == "escalate" or right is None
    outcome = "unsure" if unsure else "agreed" if right else "disagreed"
    return verdict.tool_name or f"({verdict.shadowed})", outcome
