"""The one place where a proposal becomes a verdict, and so where the guarantees are kept."""

from edge_judge.judge.catalogue import Catalogue
from edge_judge.judge.policy import Thresholds
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.rules import READ_CHARACTERS
from edge_judge.protocol import Decision, JudgeRequest, Verdict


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
        last = request.steps[-1]
        empty = last.result in (None, "", [], {})
        verdict.result_check = "error" if last.status != "ok" else "empty" if empty else "ok"

    def overrule(decision: Decision, why: str) -> Verdict:
        verdict.decision, verdict.thought = decision, f"{verdict.thought} {why}"
        if decision == "finish":
            verdict.tool_name, verdict.args, verdict.missing = None, {}, []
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
    if proposal.decision == "escalate":
        return verdict
    if proposal.source == "model" and proposal.confidence < thresholds.of(tool):
        return overrule("escalate", f"That is below the threshold of {thresholds.of(tool):g}.")
    if tool.risk != "read":
        if proposal.query_cut or len(request.query) > READ_CHARACTERS:
            return overrule("escalate", "Part of the query went unread, so nothing may act on it.")
        if not proposal.commanded:
            return overrule("escalate", "The query is not clearly a direct command.")
    if faults or verdict.missing or proposal.decision == "clarify":
        if proposal.source == "fallback" or not verdict.missing:
            return overrule("escalate", "Its arguments do not fit the tool's schema.")
        return overrule("clarify", f"It needs {', '.join(verdict.missing)}.")
    if tool.risk == "critical" and proposal.source != "rule":
        return overrule("escalate", "Only an operator's rule may call a critical tool.")

    earlier = [
        s for s in request.steps or () if (s.tool_name, s.args or {}) == (tool.name, verdict.args)
    ]
    if earlier and earlier[-1].status == "ok" and verdict.result_check == "ok":
        return overrule(
            "escalate" if proposal.source == "fallback" else "finish", "That call was made."
        )
    if len(earlier) > (1 if tool.risk == "read" else 0):
        return overrule("escalate", "That call was already tried.")
    verdict.need_tool = True
    return verdict
