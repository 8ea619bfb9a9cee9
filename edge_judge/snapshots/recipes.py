"""Work out where each argument of a confirmed call came from, and fetch it again from there."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from edge_judge.judge.arguments.equality import same_value
from edge_judge.judge.arguments.parameter import Parameter
from edge_judge.judge.attempt import Attempt
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.steps.results import fields
from edge_judge.protocol import Fact, Step
from edge_judge.snapshots.shapes import Origin, Recipe

_BY_PLACE = ("number", "text", "capitals", "date")
_MOST_CHARACTERS = 64
_ABSENT = object()


class NotLearnableError(Exception):
    """The message says why this decision cannot safely be made again."""


class FromQuery(NamedTuple):
    calls: list[dict[str, Any]]  # for each link, the arguments that the query gives
    literals: list[str]  # its values that none of them explains


def derive(call: Step, tried: Attempt, facts: dict[str, Fact], before: Sequence[Step]) -> Recipe:
    """`tried` is the call's tool tried on the query, and `before` the chain's earlier steps."""
    parameters, recipe = {p.name: p for p in tried.profile.parameters}, {}
    for name, value in (call.args or {}).items():
        parameter = parameters.get(name)
        origin = _in_query(name, value, tried) or _in_facts(name, value, facts)
        if not origin and _is_guessed(parameter, tried):
            origin = _in_results(value, before)
        if origin:
            recipe[name] = origin
        elif name in tried.values or name in tried.unclear:
            raise NotLearnableError(f"`{name}` is not what the query says")
        elif origin := _in_results(value, before):
            recipe[name] = origin
        elif parameter and _is_default(parameter, value):
            continue
        elif parameter and _may_be_fixed(parameter, value, tried):
            recipe[name] = Origin("fixed", value)
        elif before and not any(step.result is not None for step in before):
            recipe[name] = Origin("result", name)  # the agent left the results out
        else:
            raise NotLearnableError(f"`{name}` is in neither the query, the state nor a result")
    return recipe


def bind_query(
    recipes: Sequence[Recipe], tries: Sequence[Attempt], query: Sentence
) -> FromQuery | None:
    """None if the query lacks a value that the recipes take from it."""
    calls, explained = [], set[Token]()
    for recipe, tried in zip(recipes, tries, strict=True):
        args = {}
        for name, origin in recipe.items():
            if origin.kind == "query":
                args[name] = _bound(name, tried)
                claims = (claim for b in tried.bindings for claim in b.claimed.items())
                explained |= {token for token, owner in claims if owner.name == name}
            elif origin.kind in _BY_PLACE:
                if origin.detail not in range(len(query.values)):
                    return None
                explained.add(token := query.values[origin.detail])
                args[name] = _reading(query, token, origin.kind)
            elif origin.kind == "fixed":
                args[name] = origin.detail
        if any(value is _ABSENT for value in args.values()):
            return None
        calls.append(args)
    left = [
        t for t in query.values if t not in explained and not (t.number and t.number.incidental)
    ]
    return FromQuery(calls, [f"{query.values.index(token)}:{token.text}" for token in left])


def bind_rest(recipe: Recipe, facts: dict[str, Fact], steps: Sequence[Step]) -> dict[str, Any]:
    """The arguments that the state and earlier results give, as far as they do."""
    args: dict[str, Any] = {}
    for name, origin in recipe.items():
        if origin.kind == "fact" and facts.get(name) is not None:
            args[name] = facts[name]
        elif origin.kind == "result":
            found = {value for key, value in _scalars(steps) if key == origin.detail}
            if len(found) == 1:
                args[name] = found.pop()
    return args


def _bound(name: str, tried: Attempt) -> Any:
    calls = tried.calls
    return calls[0].get(name, _ABSENT) if len(calls) == 1 else _ABSENT


def _reading(query: Sentence, token: Token, kind: str) -> Any:
    if kind == "date":
        return (token.moment and token.moment.text) or _ABSENT
    if kind == "number":
        if not token.number or (value := token.number.value) is None:
            return _ABSENT
        return int(value) if value.denominator == 1 and abs(value) < 1 << 63 else float(value)
    written = query.between(token, token)
    return written.upper() if kind == "capitals" else written


def _in_query(name: str, value: Any, tried: Attempt) -> Origin | None:
    if same_value(_bound(name, tried), value):
        return Origin("query")
    query, places = tried.ask.chain[0], dict[int, Origin]()
    for place, token in enumerate(query.values):
        for kind in _BY_PLACE:
            if not isinstance(value, bool) and _reading(query, token, kind) == value:
                places.setdefault(place, Origin(kind, place))  # type: ignore[arg-type]
    if len(places) > 1:
        raise NotLearnableError(f"`{name}` could be either of two equal values in the query")
    return next(iter(places.values()), None)


def _in_facts(name: str, value: Any, facts: dict[str, Fact]) -> Origin | None:
    """By name as well, since shift 3 is not line 3."""
    return Origin("fact") if name in facts and same_value(facts[name], value) else None


def _in_results(value: Any, steps: Sequence[Step]) -> Origin | None:
    keys = {key for key, found in _scalars(steps) if same_value(found, value)}
    return Origin("result", keys.pop()) if len(keys) == 1 else None


def _scalars(steps: Sequence[Step]) -> Iterator[tuple[str, Any]]:
    """Only numbers and single words pass from a result into a call. Its prose stays data."""
    for step in steps:
        for key, value in fields(step.result):
            word = (
                isinstance(value, str)
                and len(value) <= _MOST_CHARACTERS
                and value.split() == [value]
            )
            if word or (type(value) in (int, float) and math.isfinite(value)):
                yield key, value


def _is_guessed(parameter: Parameter | None, tried: Attempt) -> bool:
    """Free text takes whatever words its tool cannot explain, and in a chain those are many."""
    if not parameter or parameter.kind != "text":
        return False
    return parameter.name in tried.unclear | tried.bindings[0].unlabelled


def _is_default(parameter: Parameter, value: Any) -> bool:
    return not parameter.required and same_value(parameter.schema.get("default", _ABSENT), value)


def _may_be_fixed(parameter: Parameter, value: Any, tried: Attempt) -> bool:
    """Never what picks out a thing or a time: three like guesses make no rule. A required option
    must have a word in the query that could stand for it, as "frugal" may for the mode eco."""
    if parameter.identifier or not isinstance(value, str | int | float):
        return False
    if isinstance(value, str) and not parameter.options and any(map(str.isdigit, value)):
        return False
    if parameter.kind in ("choice", "flag"):
        return not parameter.required or bool(tried.unknown)
    return parameter.prose or (parameter.kind == "number" and not parameter.required)
