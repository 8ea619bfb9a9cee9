"""The one place where a proposal becomes a verdict, and so where the guarantees are kept."""

from typing import Any

from edge_judge.judge.policy.rules import READ_CHARACTERS
from edge_judge.judge.policy.settings import Thresholds
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.steps.results import check_result
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.protocol import Decision, JudgeRequest, Step, Verdict

MOST_STEPS = 32


def decide(
    proposal: Proposal, request: JudgeRequest, catalogue: Catalogue, thresholds: Thresholds
) -> Verdict:
    verdict = Verdict(
        decision=proposal.decision,
        confidence=round(proposal.confidence, 4),
        candidates=proposal.candidates[:5],
        intent=proposal.intent,
        result_check=proposal.result_check,
        thought=proposal.thought,
        source=proposal.source,
        reason=proposal.reason,
        truncated=proposal.truncated,
    )
    if request.steps and verdict.result_check is None:
        verdict.result_check = check_result(request.steps[-1])

    def overrule(decision: Decision, why: str) -> Verdict:
        verdict.decision, verdict.thought = decision, f"{verdict.thought} {why}"
        if decision == "finish":
            verdict.tool_name = None
            verdict.args = {}
            verdict.missing = []
            verdict.remaining = []
        return verdict

    if proposal.decision in ("no_tool", "finish"):
        return verdict
    if not (tool := catalogue.tools.get(proposal.tool_name or "")):
        wanted = proposal.decision != "escalate"
        return (
            overrule("escalate", f"But {proposal.tool_name} is not on offer.")
            if wanted
            else verdict
        )
    if proposal.source == "fallback" and tool.risk != "read":
        return overrule("escalate", "A fallback may call only a read tool.")

    faults = catalogue.faults(tool.name, proposal.args)
    verdict.tool_name = tool.name
    verdict.args = {name: value for name, value in proposal.args.items() if name not in faults}
    verdict.missing = [name for name in dict.fromkeys([*proposal.missing, *faults]) if name]
    verdict.remaining = proposal.remaining
    if proposal.decision == "escalate":
        return verdict
    least = thresholds.clarify if proposal.decision == "clarify" else thresholds.of(tool)
    if proposal.source not in ("rule", "fallback") and proposal.confidence < least:
        return overrule("escalate", f"Its confidence is below the threshold of {least:g}.")
    if tool.risk != "read":
        if proposal.query_cut or len(request.query) > READ_CHARACTERS:
            return overrule("escalate", "Part of the query went unread, so nothing may act on it.")
        if not proposal.commanded:
            return overrule("escalate", "The query is not clearly a direct command.")
    if faults or verdict.missing or proposal.decision == "clarify":
        if proposal.source == "fallback" or not verdict.missing:
            return overrule("escalate", "Its arguments do not fit the tool's schema.")
        return overrule("clarify", f"It needs {', '.join(verdict.missing)}.")
    if tool.risk == "critical" and not (proposal.source == "rule" or proposal.approved):
        return overrule("escalate", "Only an operator's rule may call a critical tool.")

    steps = request.steps or []
    if len(steps) >= MOST_STEPS:
        return overrule("escalate", f"{len(steps)} steps for one query look like a loop.")
    earlier = [step for step in steps if _repeats(step, tool.name, verdict.args)]
    if earlier and earlier[-1] is steps[-1] and verdict.result_check == "ok":
        return overrule(
            "escalate" if proposal.source == "fallback" else "finish", "That call was made."
        )
    if len(earlier) > (1 if tool.risk == "read" else 0):
        return overrule("escalate", "That call was already tried.")
    verdict.need_tool = True
    return verdict


def _repeats(step: Step, tool_name: str, args: dict[str, Any]) -> bool:
    """The agent may have added defaults to the call that it was given."""
    made = step.args or {}
    return step.tool_name == tool_name and all(made.get(k) == v for k, v in args.items())
