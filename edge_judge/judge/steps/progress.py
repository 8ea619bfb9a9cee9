"""Compare the steps taken with what the query asks for: finish, go on, retry or give up."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from edge_judge.judge.arguments.binding import bind
from edge_judge.judge.choice.index import Index
from edge_judge.judge.choice.ranking import Ranking
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import lower, normalise
from edge_judge.judge.plan import is_clear
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.propose import calibrate, outline, propose_for
from edge_judge.judge.steps.results import check_result, unwrap
from edge_judge.protocol import Decision, ResultCheck, Step

_OPENING_CHARACTERS = 80


def grade(step: Step, index: Index) -> ResultCheck:
    """Beyond `check_result`: text that opens by naming another machine is about something else."""
    check, body = check_result(step), unwrap(step.result)
    profile = index.by_name.get(step.tool_name)
    if check != "ok" or not profile or not isinstance(body, str):
        return check
    told, asked = bind(Sentence(body[:_OPENING_CHARACTERS]), profile).values, step.args or {}
    for parameter in profile.parameters:
        named = told.get(parameter.name) if parameter.identifier else None
        if named and parameter.name in asked and asked[parameter.name] not in named:
            return "irrelevant"
    return "ok"


def next_move(
    rankings: list[Ranking], steps: Sequence[Step], checks: Sequence[ResultCheck], index: Index
) -> Proposal:
    """`checks` has the grade of each step."""
    last, check = steps[-1], checks[-1]
    profile = index.by_name.get(last.tool_name)
    if check != "ok" and not (profile and profile.tool.risk == "read"):
        why = f"The result of {last.tool_name} is {check}, and it may have acted all the same."
        return _conclude(rankings, "escalate", why, check)
    if not rankings:
        return _without_a_query(last, check)
    done = [step for step, own in zip(steps, checks, strict=True) if own == "ok"]
    if len(rankings) == 1 and not is_clear(rankings[0]):
        if check == "ok" and _answers_loosely(rankings[0], done):
            return _conclude(rankings, "finish", f"{last.tool_name} answered the query.", check)
        if check != "ok" or any(step.tool_name == rankings[0].best.name for step in done):
            return _conclude(rankings, "escalate", "What remains to be done is unclear.", check)
        proposal = propose_for(rankings[0], rankings[0].best.attempt.calls[0])
        proposal.result_check = check
        return proposal
    wanted = [(ranking, args) for ranking in rankings for args in ranking.best.attempt.calls]
    right_tool = check == "ok" and any(last.tool_name == r.best.name for r in rankings)
    if right_tool and not any(_is_call(last, ranking, args) for ranking, args in wanted):
        check = "irrelevant"  # it was asked about the wrong thing
        if profile and profile.tool.risk != "read":
            why = f"{last.tool_name} acted on other values than the query gives."
            return _conclude(rankings, "escalate", why, check)
    for ranking, args in wanted:
        if not any(_is_call(step, ranking, args) for step in done):
            return _go_on(ranking, args, steps, check)
    if check != "ok":
        return _conclude(rankings, "escalate", f"The last result is {check}.", check)
    return _conclude(rankings, "finish", "The steps answer every part of the query.", check)


def _go_on(
    ranking: Ranking, args: dict[str, Any], steps: Sequence[Step], check: ResultCheck
) -> Proposal:
    proposal = propose_for(ranking, args)
    tries = [step for step in steps if _is_call(step, ranking, args)]
    proposal.result_check = check
    if tries:
        proposal.thought += " It was tried and gave no good result."
    if len(tries) > (ranking.best.attempt.profile.tool.risk == "read"):
        proposal.decision = "escalate"
        proposal.thought += " Only a read is retried, and only once."
    return proposal


def _without_a_query(last: Step, check: ResultCheck) -> Proposal:
    if check == "ok":
        return _conclude([], "finish", "The last step worked, and nothing more is asked.", check)
    proposal = _conclude([], "call_tool", f"The last result is {check}, so read again.", check)
    proposal.tool_name, proposal.args = last.tool_name, last.args or {}
    return proposal


def _conclude(
    rankings: list[Ranking], decision: Decision, why: str, check: ResultCheck
) -> Proposal:
    proposal = (
        outline(rankings[0])
        if rankings
        else Proposal(decision=decision, source="model", thought="")
    )
    proposal.decision, proposal.thought, proposal.result_check = decision, why, check
    return calibrate(proposal, "steps", {"finish": float(decision == "finish")})


def _is_call(step: Step, ranking: Ranking, args: dict[str, Any]) -> bool:
    """The agent may have added defaults, and worded free text its own way."""
    if step.tool_name != ranking.best.name:
        return False
    made = step.args or {}
    for parameter in ranking.best.attempt.profile.parameters:
        if parameter.name in args and not parameter.prose:
            wanted, given = args[parameter.name], made.get(parameter.name)
            if wanted != given and not (parameter.kind == "text" and _overlap(wanted, given)):
                return False
    return True


def _overlap(one: Any, other: Any) -> bool:
    if not (isinstance(one, str) and isinstance(other, str) and one and other):
        return False
    one, other = lower(one), lower(normalise(other[:200]))
    return one in other or other in one


def _answers_loosely(ranking: Ranking, done: Sequence[Step]) -> bool:
    """Where the query's own words leave gaps, the steps may show how the agent filled them. They
    must use the tool that fits, and every value that the query names."""
    tried = ranking.best.attempt
    query = tried.ask.chain[0]
    used = [step for step in done if step.tool_name == ranking.best.name]
    more_to_do = "then" in query.roles or ("and" in query.roles and tried.unknown)
    if not used or more_to_do or ("condition" in query.roles and len(query.clauses) > 1):
        return False
    given = [value for step in done for value in islice((step.args or {}).values(), 32)]
    written = " ".join(lower(value[:200]) for value in given[:64] if isinstance(value, str))
    if any(
        token.text not in written and not (token.number and token.number.value in given)
        for token in tried.strays
    ):
        return False
    words = {p.name for p in tried.profile.parameters if p.kind == "text"}
    calls = [{name: v for name, v in call.items() if name not in words} for call in tried.calls]
    return not tried.unclear - words and all(
        any(_is_call(step, ranking, call) for step in used) for call in calls
    )
