"""Try one tool on one thing asked: its arguments, what is lacking, and what speaks against it."""

from dataclasses import dataclass, field
from typing import Any

from edge_judge.judge.arguments.binding import Binding, bind, bind_last_number
from edge_judge.judge.arguments.free_text import bind_free_text
from edge_judge.judge.arguments.offers import cue_of, offers
from edge_judge.judge.arguments.parameter import Parameter
from edge_judge.judge.conversation import Ask
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.restraint.commands import Scrutiny
from edge_judge.judge.restraint.enquiry import objection_to_reading
from edge_judge.judge.tools.profile import Profile
from edge_judge.judge.tools.vocabulary import is_part_of_a_name, unknown_words

_ANY_MACHINE = frozenset({"machine", "unit", "机", "机器", "设备", "台"})


@dataclass
class Attempt:
    ask: Ask
    profile: Profile
    bindings: list[Binding] = field(default_factory=list)  # one for each sentence of the chain
    values: dict[str, list[Any]] = field(default_factory=dict)
    unclear: set[str] = field(default_factory=set)
    unknown: list[Token] = field(default_factory=list)
    strays: list[Token] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def missing(self) -> list[str]:
        return [
            p.name
            for p in self.profile.parameters
            if p.name in self.unclear or (p.required and p.name not in self.values)
        ]

    @property
    def calls(self) -> list[dict[str, Any]]:
        """One call, or one for each item of a list such as "lines 2 and 3"."""
        calls: list[dict[str, Any]] = [{}]
        for parameter in self.profile.parameters:
            if (own := self.values.get(parameter.name)) and parameter.name not in self.unclear:
                each = [own] if parameter.many else own if len(calls) == 1 else own[:1]
                calls = [call | {parameter.name: value} for call in calls for value in each]
        return calls

    @property
    def is_clear(self) -> bool:
        return not (self.missing or self.doubts or self.objection())

    @property
    def amendments_fit(self) -> bool:
        return all(self._scrutiny(binding).is_fragment() for binding in self.bindings[1:])

    def objection(self) -> str | None:
        """Why the request does not ask for this tool to be used now, if it does not."""
        if not self.amendments_fit:
            return "what follows the request does more than change a value"
        if self.profile.tool.risk == "read":
            found = (objection_to_reading(binding, self.profile) for binding in self.bindings)
            return next(filter(None, found), None)
        first = self._scrutiny(self.bindings[0])
        if self.profile.reads and self.ask.chain[0].is_question and not self.unknown:
            return objection_to_reading(self.bindings[0], self.profile)
        if why := first.objection():
            return why
        if not self.ask.renewed:
            return "a follow-up does not repeat a command unless it says so"
        later = [self._scrutiny(binding) for binding in self.bindings[1:]]
        return next(filter(None, (s.hedge() or s.doubtful_text() for s in later)), None)

    def outright_objection(self) -> str | None:
        """The part of `objection` that nobody's word can overrule: a tool that acts is never called
        for a request that plainly negates, questions, delays or reports the action."""
        if self.profile.tool.risk == "read" or not self.objection():
            return None
        return next(
            filter(None, (self._scrutiny(b).outright_objection() for b in self.bindings)), None
        )

    def _scrutiny(self, binding: Binding) -> Scrutiny:
        return Scrutiny(binding.sentence, self.profile, binding.claimed)


def attempt(ask: Ask, profile: Profile) -> Attempt:
    tried = Attempt(ask, profile)
    for sentence in ask.chain:
        binding = bind(sentence, profile)
        lacking = [p for p in profile.parameters if p.required and p.name not in tried.values]
        if lacking or not tried.bindings:
            bind_free_text(binding, profile)
            bind_last_number(binding, lacking)
        else:
            _bind_replacement(binding, tried)
        tried.bindings.append(binding)
        tried.values |= binding.values
        tried.unclear = (tried.unclear - binding.values.keys()) | binding.unclear
        tried.unknown += unknown_words(sentence, profile, binding.claimed)
        tried.strays += [
            t for t in binding.stray_values if not is_part_of_a_name(t, sentence, profile)
        ]
        tried.doubts += binding.doubts
    if ask.background:
        _inherit(tried)
    _add_doubts(tried)
    return tried


def _bind_replacement(binding: Binding, tried: Attempt) -> None:
    """A bare value replaces the only earlier value that it could stand for."""
    given = [p for p in tried.profile.parameters if p.name in tried.values]
    fitting = [p for p in given if p.kind == "number" and _could_be(binding.sentence, p)]
    bind_last_number(binding, fitting)
    if not binding.claimed:
        bind_free_text(binding, tried.profile)


def _could_be(sentence: Sentence, parameter: Parameter) -> bool:
    low, high = (parameter.schema.get(bound) for bound in ("minimum", "maximum"))
    return any(
        offer.value is not None
        and (low is None or offer.value >= low)
        and (high is None or offer.value <= high)
        for offer in offers(sentence, parameter)
    )


def _inherit(tried: Attempt) -> None:
    """What "it" stands for: a thing that the last turns name, and name only one of."""
    profile = tried.profile
    earlier = [bind(sentence, profile) for sentence in tried.ask.background]
    if profile.tool.risk == "read":
        bind_free_text(earlier[0], profile)
    elif foreign := [
        t for t in unknown_words(earlier[0].sentence, profile, earlier[0].claimed) if not t.actions
    ]:
        tried.doubts.append(f"the last request was also about {foreign[0].text!r}")
    for parameter in profile.parameters:
        wanted = parameter.identifier or (parameter.required and profile.tool.risk == "read")
        if not wanted or parameter.name in tried.values or parameter.name in tried.unclear:
            continue
        named = [value for b in earlier for value in b.values.get(parameter.name, ())]
        if any(parameter.name in b.unclear for b in earlier) or named != named[:1] * len(named):
            tried.unclear.add(parameter.name)
        elif named:
            tried.values[parameter.name] = named[:1]


def _add_doubts(tried: Attempt) -> None:
    tried.doubts += [f"{token.text!r} is left unexplained" for token in tried.strays[:2]]
    parameters = tried.profile.parameters
    if sum(len(tried.values.get(p.name, ())) > 1 and not p.many for p in parameters) > 1:
        tried.doubts.append("it has several lists of values")
    for binding in tried.bindings:
        for token, owner in binding.claimed.items():
            guessed = owner.identifier and owner.name in binding.unlabelled
            if guessed and (noun := _foreign_label(token, binding.sentence, tried.unknown)):
                tried.doubts.append(f"{token.text!r} numbers {noun!r}, not {owner.name}")
            if owner.change and token.number and cue_of(binding.sentence, token, reach=1) == "to":
                tried.doubts.append(f"{token.text!r} is a target, and {owner.name} is a change")
    _doubt_what_is_ignored(tried)
    for parameter in parameters:
        left_out = not parameter.required and parameter.name not in tried.values
        if left_out and _is_named_without_value(parameter, tried):
            tried.unclear.add(parameter.name)


def _doubt_what_is_ignored(tried: Attempt) -> None:
    binding, profile = tried.bindings[0], tried.profile
    unused = [p for p in profile.parameters if p.name not in tried.values]
    if any(p.kind == "date" or (p.unit and p.unit.dimension == "time") for p in unused):
        for token in binding.sentence.tokens:
            described = any(token.text in head for p in unused for head in p.heads)
            timely = "schedule" in token.roles and len(token.text) > 1 and token.text != "shift"
            if timely and not described and token not in binding.claimed:
                tried.doubts.append(f"{token.text!r} names a time that the call leaves out")
    kinds = {owner.kind for owner in binding.claimed.values()}
    if (
        kinds
        and kinds <= {"date", "time"}
        and profile.terms.isdisjoint(key for key in binding.sentence.keys if key[0] != "@")
    ):
        tried.doubts.append("only a date ties the request to it")


def _foreign_label(token: Token, sentence: Sentence, unknown: list[Token]) -> str:
    side = sentence.after if is_chinese(token.text[-1]) else sentence.before
    label = next(side(token), None)
    return label.text if label and label in unknown and label.text not in _ANY_MACHINE else ""


def _is_named_without_value(parameter: Parameter, tried: Attempt) -> bool:
    """ "Start it at full speed" asks for a speed, so leaving that out would be a guess."""
    if tried.profile.tool.risk == "read" or parameter.kind == "flag":
        return False
    others = (p.labels for p in tried.profile.parameters if p is not parameter)
    names = parameter.names.difference(tried.profile.name_terms, *others)
    binding = tried.bindings[-1]
    return any({*t.keys} & names for t in binding.sentence.content if t not in binding.claimed)
