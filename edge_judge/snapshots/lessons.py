"""Turn a decision that worked into a snapshot and a wording, if it is safe to repeat."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from edge_judge.judge.attempt import Attempt, attempt
from edge_judge.judge.conversation import alone
from edge_judge.judge.intent import intent_of
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.steps.results import check_result
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.profile import profile_of
from edge_judge.protocol import JudgeRequest, Step
from edge_judge.snapshots import phrasing
from edge_judge.snapshots.recipes import NotLearnableError, bind_query, derive
from edge_judge.snapshots.shapes import MOST_LINKS, Edition, Link, Recipe, Snapshot, Wording

Ending = Literal["open", "finish", "no_tool"]


class Asked(NamedTuple):
    """A request, and what the daemon knew about it when it came."""

    request: JudgeRequest
    catalogue: Catalogue
    edition: Edition
    state: str
    vector: bytes = b""
    site_intent: tuple[str | None] | None = None  # where the bundle has learned intents


class Lesson(NamedTuple):
    snapshot: Snapshot
    wording: Wording


def link_to(name: str, catalogue: Catalogue) -> Link:
    return Link(name, catalogue.tools[name].signature)


def argument_tokens(tries: Sequence[Attempt]) -> set[Token]:
    """Options that are verbs are left among the words, so that open and close stay apart."""
    return {
        token
        for tried in tries
        for token, owner in tried.bindings[0].claimed.items()
        if not (owner.options and token.actions)
    }


def lesson_of(asked: Asked, chain: Sequence[Step], ending: Ending, position: int) -> Lesson:
    """Raises `NotLearnableError`."""
    request, catalogue = asked.request, asked.catalogue
    if len(request.query) > phrasing.MOST_CHARACTERS or len(chain) > MOST_LINKS:
        raise NotLearnableError("the query or the chain is too long")
    if not (query := Sentence(request.query)).tokens or query.cut:
        raise NotLearnableError("the query is empty or too long")
    tries = [_checked(step, query, catalogue) for step in chain]
    recipes = [
        derive(step, tried, request.state or {}, chain[:place])
        for place, (step, tried) in enumerate(zip(chain, tries, strict=True))
    ]
    turns = phrasing.last_turns(request)
    if turns and needs_silence(recipes, tries):
        raise NotLearnableError("an argument may have come from the conversation")
    bound, values = bind_query(recipes, tries, query), argument_tokens(tries)
    assert bound
    usual_intent = intent_of(query, tries[0].profile if tries else None)
    snapshot = Snapshot(
        tenant=request.tenant or "",
        intent=asked.site_intent[0] if asked.site_intent else usual_intent,
        state=asked.state,
        context=phrasing.context_summary(query, turns),
        chain=[link_to(step.tool_name, catalogue) for step in chain],
        ending=ending,
        position=position,
        offer=catalogue.signature if ending == "no_tool" else "",
        edition=asked.edition,
        example=query.text,
    )
    wording = Wording(
        template=phrasing.template_of(query),
        recipes=recipes,
        literals=bound.literals,
        words=sorted({*map(phrasing.word_of, phrasing.telling_tokens(query, values))}),
        mood=phrasing.mood_of(query, values),
        vector=asked.vector,
    )
    return Lesson(snapshot, wording)


def needs_silence(recipes: Sequence[Recipe], tries: Sequence[Attempt]) -> bool:
    """Whether a value is fixed that, in a conversation, an earlier turn might give otherwise."""
    return any(
        parameter.required and parameter.name in recipe and recipe[parameter.name].kind == "fixed"
        for recipe, tried in zip(recipes, tries, strict=True)
        for parameter in tried.profile.parameters
    )


def _checked(step: Step, query: Sentence, catalogue: Catalogue) -> Attempt:
    if not (tool := catalogue.tools.get(step.tool_name)):
        raise NotLearnableError(f"{step.tool_name} was not on offer")
    if tool.risk == "critical":
        raise NotLearnableError(f"{tool.name} is critical")
    if faults := catalogue.faults(tool.name, step.args or {}):
        raise NotLearnableError(f"the arguments do not fit {tool.name}: {', '.join(faults)}")
    if step.status != "ok" or (step.result is not None and check_result(step) != "ok"):
        raise NotLearnableError(f"the step {tool.name} gave no good result")
    tried = attempt(alone(query), profile_of(tool))
    if why := tried.outright_objection():
        raise NotLearnableError(f"{tool.name} acts, and {why}")
    return tried
