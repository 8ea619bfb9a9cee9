"""Turn a ranking into a proposal, with its reason and its confidence."""

from typing import Any

from edge_judge.judge.attempt import Attempt
from edge_judge.judge.choice.evidence import word_evidence
from edge_judge.judge.choice.ranking import Ranked, Ranking
from edge_judge.judge.choice.weights import log_odds, probability
from edge_judge.judge.plan import LIKELY
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.restraint.commands import HEDGES
from edge_judge.protocol import Candidate, JudgeRequest

_SURE, _NEGLIGIBLE = 0.8, 0.01
_FEW_TOOLS = 8


def outline(ranking: Ranking) -> Proposal:
    """What holds whatever the decision."""
    shares = [Candidate(r.name, round(r.share * ranking.fits, 4)) for r in ranking.tools[:5]]
    return Proposal(
        decision="escalate",
        source="model",
        thought="",
        candidates=shares,
        fits=ranking.fits,
        truncated=ranking.cut,
        query_cut=ranking.cut,
    )


def calibrate(proposal: Proposal, kind: str, evidence: dict[str, float]) -> Proposal:
    proposal.calibration = kind, evidence
    proposal.confidence = probability(kind, evidence)
    return proposal


def propose_for(ranking: Ranking, args: dict[str, Any]) -> Proposal:
    proposal, best = outline(ranking), ranking.best
    tried = best.attempt
    objection = tried.objection()
    evidence = {"chosen": log_odds(ranking.fits * best.share)}
    if ranking.fits < LIKELY:
        proposal.decision, proposal.doubtful = "no_tool", ranking.fits > 1 - _SURE
        proposal.thought = f"No tool fits; the nearest is {best.name}."
        return calibrate(proposal, "no_tool", {"unfit": log_odds(1 - ranking.fits)})

    proposal.tool_name, proposal.args, proposal.missing = best.name, args, tried.missing
    proposal.commanded = not objection
    proposal.doubtful = min(ranking.fits, best.share) < _SURE
    proposal.thought = f"{best.name} fits best by {ranking.judges} ({best.share:.2f})."
    if objection:
        proposal.thought += f" But this is no direct request for it: {objection}."
    elif tried.doubts and not tried.missing:
        proposal.thought += f" But {tried.doubts[0]}."
    elif tried.missing:
        proposal.decision = "clarify"
    else:
        proposal.decision = "call_tool"
        evidence |= {name: best.evidence[name] for name in ("guessed_text", "text_in_frame")}
        calibrate(proposal, "call", evidence)
        # Two tools that could both be called are too rare for a fit to learn from.
        rivals = sum(
            r.share for r in ranking.tools[1:] if r.share > _NEGLIGIBLE and r.attempt.is_clear
        )
        proposal.confidence = min(proposal.confidence, best.share / (best.share + rivals))
        return proposal
    hedged = bool(objection and objection.endswith(tuple(HEDGES.values())))
    # The fewer tools are on offer, the likelier it is that the right one is not among them.
    evidence |= {"hedged": float(hedged), "few_tools": float(ranking.offered < _FEW_TOOLS)}
    return calibrate(proposal, "proposal", evidence)


def propose_chosen(tried: Attempt, request: JudgeRequest) -> Proposal:
    """For a tool that a learned head chose. With no text, the state and the last try of that tool
    give the arguments; nothing is commanded then, so only a read can follow."""
    ranked = Ranked(tried, word_evidence(tried), 1.0)
    proposal = propose_for(Ranking([ranked], 1.0, 1, False), tried.calls[0])
    if not tried.ask.chain[0].tokens:
        name, names = ranked.name, [parameter.name for parameter in tried.profile.parameters]
        again = next((s.args for s in reversed(request.steps or []) if s.tool_name == name), None)
        facts = {k: v for k, v in (request.state or {}).items() if k in names and v is not None}
        proposal.decision, proposal.args, proposal.missing = "call_tool", facts | (again or {}), []
        proposal.commanded, proposal.thought = False, ""
    return proposal
