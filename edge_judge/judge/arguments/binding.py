"""Give each value in one sentence to the parameter with the best claim on it."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from edge_judge.judge.arguments.offers import Offer, cue_of, offers
from edge_judge.judge.arguments.parameter import Parameter
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import Token, character_pairs
from edge_judge.judge.tools.profile import Profile

_ENOUGH_EVIDENCE = 1.1
_NAMED = 3.8  # the evidence for an option that is spelled out
_TIE = 0.05


@dataclass
class Binding:
    sentence: Sentence
    # Several values for one parameter, as in "lines 2 and 3", are several calls.
    values: dict[str, list[Any]] = field(default_factory=dict)
    unclear: set[str] = field(default_factory=set)
    claimed: dict[Token, Parameter] = field(default_factory=dict)
    unlabelled: set[str] = field(default_factory=set)  # bound only because nothing else could be
    doubts: list[str] = field(default_factory=list)

    def take(self, offer: Offer) -> None:
        self.claim(offer)
        if offer.value is None:
            self.unclear.add(offer.parameter.name)
        elif offer.value not in (own := self.values.setdefault(offer.parameter.name, [])):
            own.append(offer.value)

    def claim(self, offer: Offer) -> None:
        self.claimed |= dict.fromkeys(self.span(offer), offer.parameter)

    def span(self, offer: Offer) -> list[Token]:
        return self.sentence.tokens[offer.first.index : offer.last.index + 1]

    def is_free(self, offer: Offer) -> bool:
        return not any(token in self.claimed for token in self.span(offer))

    def has(self, parameter: Parameter) -> bool:
        return parameter.name in self.values or parameter.name in self.unclear

    @property
    def stray_values(self) -> list[Token]:
        return [
            token
            for token in self.sentence.values
            if token not in self.claimed
            and not (token.number and token.number.incidental)
            and "filler" not in token.roles
        ]


def bind(sentence: Sentence, profile: Profile) -> Binding:
    """Everything but free text, which is whatever this leaves over."""
    binding = Binding(sentence)
    found = [offer for parameter in profile.parameters for offer in offers(sentence, parameter)]
    _drop_old_values(binding, found)
    _share_along_lists(sentence, found)
    strong = sorted(
        (offer for offer in found if offer.evidence >= _ENOUGH_EVIDENCE),
        key=lambda offer: (-offer.evidence, offer.first.index),
    )
    for last_round in (False, True):
        contested: set[Token] = set()  # a tie may break once other values have their places
        for offer in strong:
            if binding.is_free(offer) and offer.first not in contested:
                _settle(binding, offer, strong, last_round)
                if not binding.has(offer.parameter):
                    contested.add(offer.first)
    for name, own in binding.values.items():  # in the order of the request
        places = {repr(o.value): o.first.index for o in strong[::-1] if o.parameter.name == name}
        own.sort(key=lambda value: places[repr(value)])
    for parameter in profile.parameters:
        if parameter.kind == "flag" and not parameter.options:
            _bind_flag(binding, parameter)
    return binding


def bind_last_number(binding: Binding, wanted: list[Parameter]) -> None:
    """One number left and one parameter that lacks one can only belong together."""
    lacking = [p for p in wanted if p.kind == "number" and not binding.has(p)]
    if len(lacking) == 1:
        left = [offer for offer in offers(binding.sentence, lacking[0]) if binding.is_free(offer)]
        if len(left) == 1 and left[0].evidence >= 0 and left[0].first in binding.stray_values:
            binding.take(left[0])
            binding.unlabelled.add(lacking[0].name)


def _settle(binding: Binding, offer: Offer, strong: list[Offer], last_round: bool) -> None:
    parameter = offer.parameter
    rivals = [
        other
        for other in strong
        if other.first is offer.first
        and (other.parameter is not parameter or other.value != offer.value)
        and abs(other.evidence - offer.evidence) < _TIE / 10 + _TIE * (parameter.kind == "number")
        and not binding.has(other.parameter)
    ]
    if rivals and binding.has(parameter):
        return
    if rivals:
        if last_round:
            binding.claim(offer)
            binding.unclear |= {parameter.name, *(other.parameter.name for other in rivals)}
        return
    if offer.value not in binding.values.get(parameter.name, [offer.value]):
        mine = [token for token, owner in binding.claimed.items() if owner is parameter]
        if not any(_listed(binding.sentence, token, offer.first, parameter) for token in mine):
            named = any(o.evidence >= _NAMED for o in strong if o.parameter is parameter)
            if parameter.options and named and offer.evidence < _NAMED:
                return  # a word that only suggests an option yields to one that names another
            binding.unclear.add(parameter.name)
    binding.take(offer)


def _listed(sentence: Sentence, one: Token, other: Token, parameter: Parameter) -> bool:
    """Whether only "and" and the parameter's own name stand between two values."""
    start, end = sorted((one.index, other.index))
    between = sentence.tokens[start + 1 : end]
    joints = [token for token in between if "and" in token.roles or token.text == ","]
    names = [
        token
        for token in between
        if "article" in token.roles
        or token.text in parameter.characters
        or not parameter.labels.isdisjoint(token.keys)
    ]
    return bool(joints) and "and" in sentence.roles and len({*joints, *names}) == len(between)


def _share_along_lists(sentence: Sentence, found: list[Offer]) -> None:
    """In "lines 2 and 3" and 2号和3号线, one label serves both numbers."""
    best: dict[Token, float] = {}
    by_parameter: dict[str, list[Offer]] = {}
    for offer in found:
        if offer.parameter.kind == "number":
            best[offer.first] = max(best.get(offer.first, 0), offer.evidence)
            by_parameter.setdefault(offer.parameter.name, []).append(offer)
    for own in by_parameter.values():
        for one, other in (*pairwise(own), *pairwise(own[::-1])):
            alone = best[other.first] < _ENOUGH_EVIDENCE
            if alone and _listed(sentence, one.first, other.first, one.parameter):
                other.evidence = max(other.evidence, one.evidence - 2 * _TIE)


def _drop_old_values(binding: Binding, found: list[Offer]) -> None:
    """In "from 160 to 175", only a tool that takes a range has a use for 160."""
    sentence = binding.sentence
    if "from" not in sentence.roles or any(offer.parameter.side for offer in found):
        return
    for old, new in pairwise(token for token in sentence.values if token.number):
        cues = cue_of(sentence, old, 1), cue_of(sentence, new, 1)
        if cues == ("from", "to") and next(sentence.before(old)).text != "between":
            claims = [o for o in found if o.first is new and not o.parameter.identifier]
            if claims and any(token.actions for token in sentence.tokens if not token.inflected):
                binding.claimed[old] = max(claims, key=lambda offer: offer.evidence).parameter


def _bind_flag(binding: Binding, parameter: Parameter) -> None:
    """It is set by the words of its name, or of its Chinese description. Half of them is doubt."""
    sentence = binding.sentence
    words = [t for t in parameter.name_tokens if t.is_content and t.text not in ("include", "use")]
    named = [t for t in sentence.content if any({*t.keys} & {*word.keys} for word in words)]
    complete = all(any({*t.keys} & {*word.keys} for t in named) for word in words)
    if not named:
        head = "".join(filter(is_chinese, parameter.heads)).removeprefix("是否")
        described = {*character_pairs(head, 0, len(head))}
        pairs = {t: {*character_pairs(sentence.lower, t.start, t.end)} for t in sentence.tokens}
        named = [t for t in sentence.tokens if pairs[t] & described and not t.actions]
        complete = 2 * len(described.intersection(set().union(*pairs.values()))) >= len(described)
    exclusive = any("only" in token.roles for token in parameter.name_tokens)
    named = [t for t in named if t not in binding.claimed and "only" not in t.roles]
    if not named:
        if exclusive and "only" in sentence.roles:
            binding.doubts.append(f"it is unclear whether {parameter.name} is meant")
        return
    if exclusive:
        complete = "only" in sentence.roles
    earlier = [t for t in list(sentence.before(named[0]))[:3] if t.roles & {"without", "negation"}]
    if not complete or (earlier and exclusive):
        binding.doubts.append(f"it is unclear whether {parameter.name} is meant")
        return
    binding.values[parameter.name] = [not earlier]
    only = [token for token in sentence.tokens if "only" in token.roles and exclusive]
    binding.claimed |= dict.fromkeys([*named, *earlier, *only], parameter)
