"""Make a proposal of a remote judge's opinion, as far as the request bears it out."""

from collections.abc import Collection

import msgspec

from edge_judge.judge.arguments.equality import same_value
from edge_judge.judge.attempt import Attempt, attempt
from edge_judge.judge.conversation import alone, follow_up, recent_turns
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.steps.results import check_result
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.profile import profile_of
from edge_judge.protocol import JudgeRequest, Turn, Verdict
from edge_judge.remote.brief import BadAnswerError, Opinion

_THOUGHT_CHARACTERS = 200


def vetted(
    opinion: Opinion,
    request: JudgeRequest,
    catalogue: Catalogue,
    local: Verdict,
    listed: Collection[str],
) -> Proposal:
    said = " ".join((opinion.thought or "").split())[:_THOUGHT_CHARACTERS]
    proposal = Proposal(
        decision=opinion.decision,
        source="remote",
        thought=f"The remote judge chose {opinion.tool_name or opinion.decision}. {said}".strip(),
        confidence=opinion.confidence,
        candidates=local.candidates,
        intent=local.intent,
        result_check=local.result_check,
    )
    steps = request.steps or []
    if opinion.decision == "finish" and not (steps and check_result(steps[-1]) == "ok"):
        raise BadAnswerError("it would finish without a good result")
    if opinion.decision in ("no_tool", "finish") or (
        opinion.decision == "escalate" and not opinion.tool_name
    ):
        return proposal
    if not (tool := catalogue.tools.get(opinion.tool_name or "")):
        raise BadAnswerError("it named a tool that is not on offer")

    query = Sentence(request.query)
    tried = attempt(alone(query), profile_of(tool))
    if tried.missing and (ask := follow_up(query, recent_turns(request))):
        tried = attempt(ask, tried.profile)
    proposal.tool_name, proposal.approved = tool.name, tool.name in listed
    proposal.query_cut = query.cut
    if opinion.args is not None:
        proposal.args = opinion.args
        proposal.missing = [name[:128] for name in (opinion.missing or ())[:32]]
        msgspec.msgpack.encode(proposal)  # JSON has numbers and text that no reply could carry
    elif local.tool_name == tool.name:
        proposal.args, proposal.missing = local.args, local.missing
    else:
        proposal.args, proposal.missing = tried.calls[0], tried.missing
    why = tried.doubts[0] if opinion.args is None and tried.doubts else None
    if tool.risk != "read":
        why = why or tried.outright_objection() or _ungrounded(proposal, request, tried, local)
    proposal.commanded = not why
    if why:
        proposal.decision, proposal.thought = "escalate", f"{proposal.thought} But {why}."
    return proposal


def _ungrounded(
    proposal: Proposal, request: JudgeRequest, tried: Attempt, local: Verdict
) -> str | None:
    """Why a call that acts may be the remote's own idea, or an order that it read in a result."""
    query = tried.ask.chain[0]
    if not query.tokens:
        return "nothing is asked"
    turns = request.context or ()
    saw_results = request.steps or any(
        isinstance(turn, Turn) and turn.role not in ("user", "assistant", "system")
        for turn in turns
    )
    named = any(map(tried.profile.is_own_verb, query.verbs))
    if saw_results and not (named and local.tool_name == proposal.tool_name):
        return "only a result, and not the query, may have asked for that"
    spoken = [
        *tried.ask.chain,
        *(s for role, s in recent_turns(request) if role == "user" or not saw_results),
    ]
    numbers = {t.number.value for s in spoken for t in s.values if t.number}
    numbers |= {fact for fact in (request.state or {}).values() if type(fact) in (int, float)}  # type: ignore[misc]
    texts = [*(sentence.lower for sentence in spoken), *map(str, (request.state or {}).values())]
    for parameter in tried.profile.parameters:
        name = parameter.name
        if name not in proposal.args or parameter.prose:
            continue
        given = proposal.args[name]
        if name in tried.values and parameter.kind != "text" and name not in tried.unclear:
            if not any(same_value(given, call.get(name)) for call in tried.calls):
                return f"the query gives another `{name}`"
        elif name in local.args and same_value(given, local.args[name]):
            continue
        elif parameter.kind == "number" and (parameter.required or parameter.identifier):
            if not any(number is not None and float(number) == given for number in numbers):
                return f"nobody gave that `{name}`"
        elif parameter.identifier and not any(str(given).lower() in t.lower() for t in texts):
            return f"nobody gave that `{name}`"
    return None
