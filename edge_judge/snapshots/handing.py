"""Hand out a matched snapshot's next step."""

from typing import Any, NamedTuple

from edge_judge.judge.arguments.equality import same_value
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.steps.results import check_result
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.protocol import JudgeRequest, PlannedCall
from edge_judge.snapshots.recipes import bind_rest
from edge_judge.snapshots.shapes import Snapshot, Wording


class Match(NamedTuple):
    """A snapshot that a query asks for, with the arguments that this query gives to each link."""

    id: str
    snapshot: Snapshot
    wording: Wording
    calls: list[dict[str, Any]]
    how: str


def fits_offer(snapshot: Snapshot, catalogue: Catalogue) -> bool:
    tools = catalogue.tools
    return (not snapshot.offer or snapshot.offer == catalogue.signature) and all(
        link.tool in tools and tools[link.tool].signature == link.schema for link in snapshot.chain
    )


def next_step(match: Match, request: JudgeRequest) -> Proposal | None:
    """None once the steps have left the chain, or one of them has gone wrong."""
    snapshot, steps = match.snapshot, request.steps or []
    if len(steps) > len(snapshot.chain) - (snapshot.ending == "open"):
        return None
    planned = [
        PlannedCall(link.tool, given | bind_rest(recipe, request.state or {}, steps[:place]))
        for place, (link, given, recipe) in enumerate(
            zip(snapshot.chain, match.calls, match.wording.recipes, strict=True)
        )
    ]
    for step, call in zip(steps, planned, strict=False):
        made = step.args or {}
        if step.tool_name != call.tool_name or check_result(step) != "ok":
            return None
        if not all(same_value(made.get(name), value) for name, value in call.args.items()):
            return None
    proposal = Proposal(
        decision="no_tool" if snapshot.ending == "no_tool" else "finish",
        source="snapshot",
        thought=f"Snapshot {match.id[:8]}, confirmed {snapshot.confirmations} times, {match.how}.",
        confidence=snapshot.confidence,
        intent=snapshot.intent,
        result_check="ok" if steps else None,
        commanded=True,  # no match is made for a tool that acts unless it is
        snapshot=match.id,
        confirmed_at=snapshot.confirmed_at,
        overruled=match.wording.overruled,
    )
    if ahead := planned[len(steps) :]:
        proposal.tool_name = ahead[0].tool_name
        proposal.args = ahead[0].args
        proposal.remaining = ahead[1:]
        proposal.missing = [n for n in match.wording.recipes[len(steps)] if n not in proposal.args]
        proposal.decision = "clarify" if proposal.missing else "call_tool"
    return proposal
