"""Each stretch of a request that could be a parameter's value, and how strong the evidence is."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Any

from edge_judge.judge.arguments.parameter import Option, Parameter
from edge_judge.judge.language.lexicon import is_chinese, stem
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.spelling import is_abbreviation, is_misspelling
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.language.units import convert
from edge_judge.judge.tools.catalogue import validator_for

Mention = tuple[Token, Token, Any, float]  # from, to, the value, the evidence

MOST_VALUES = 24
_MOST_IDS = _FEW_OPTIONS = 12
_CONTAINERS = "箱瓶袋包卷桶"
_CHUNK = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_./#@-]{0,38}[A-Za-z0-9])?")
_BEFORE_A_VALUE = frozenset({"number", "auxiliary", "mark"})
_BEFORE_A_QUANTITY = _BEFORE_A_VALUE | {"to", "link", "softener"}


@dataclass(slots=True)
class Offer:
    parameter: Parameter
    first: Token
    last: Token
    value: Any  # None where the request gives one that cannot be used
    evidence: float


def offers(sentence: Sentence, parameter: Parameter) -> Iterator[Offer]:
    if parameter.kind == "number":
        yield from _numbers(sentence, parameter)
        return
    for first, last, value, evidence in islice(_mentions(sentence, parameter), MOST_VALUES):
        evidence += _labelled(sentence, first, last, parameter) / 4
        if parameter.side and (cue := cue_of(sentence, first)):
            evidence += 1 if cue == parameter.side else -1
        yield Offer(parameter, first, last, value, evidence)


def cue_of(sentence: Sentence, token: Token, reach: int = 3) -> str | None:
    """Whether the value follows "from" or "to", or ends a range such as "between 1 and 5"."""
    earlier = list(islice(sentence.before(token), 3))
    texts = [other.text for other in earlier]
    if texts[::2] == ["and", "between"] or (texts[:1] in (["-"], ["~"]) and len(texts) > 1):
        return "to" if earlier[1].is_value else None
    for other in earlier[:reach]:
        if cues := other.roles & {"from", "to"}:
            return min(cues)
        if not (other.is_content or other.roles & {"article", "softener"}):
            break
    return None


def _numbers(sentence: Sentence, parameter: Parameter) -> Iterator[Offer]:
    for token in sentence.values[:MOST_VALUES]:
        if not (number := token.number):
            continue
        value, evidence = number.value, _labelled(sentence, token, token, parameter)
        if token.code is not None:  # as in "line3"
            if stem(token.code) in parameter.labels:
                yield Offer(parameter, token, token, _as_json(value), 3)
            continue
        if number.ordinal and not parameter.identifier:
            continue
        if number.unit:
            if parameter.identifier and number.unit.dimension != "count":
                continue
            if token.text[-1] in _CONTAINERS and token.text[-1] not in parameter.characters:
                value = None  # five bags are not five boxes
            elif parameter.unit and value is not None:
                value = convert(value, number.unit, parameter.unit)
                evidence += 0 if value is None else 3 if number.unit == parameter.unit else 2.5
            elif parameter.takes(number.unit):
                evidence += 1.5
            elif not parameter.identifier:
                value = None
        cue = cue_of(sentence, token, reach=1)
        if parameter.side:
            evidence += {parameter.side: 2.5, None: 0}.get(cue_of(sentence, token), -1)
        elif cue == "to" and not number.ordinal:
            evidence += -1.5 if parameter.identifier else 2 + parameter.required / 2
        if number.incidental and evidence < 2:
            continue
        yield Offer(parameter, token, token, _as_json(value), evidence)


def _as_json(value: Fraction | None) -> int | float | None:
    if value is None or abs(value) >= 2**63:
        return None
    if value.denominator == 1:
        return int(value)
    return float(value) if Fraction(repr(float(value))) == value else None


def _labelled(sentence: Sentence, first: Token, last: Token, parameter: Parameter) -> float:
    """English names a number before it ("line 3"), and Chinese after it (3号线)."""
    passed = _BEFORE_A_VALUE if parameter.identifier else _BEFORE_A_QUANTITY
    earlier = (
        token
        for token in islice(sentence.before(first), 4)
        if not (token.roles & passed or (is_chinese(token.text) and "set" in token.actions))
    )
    before = _label_strength(next(earlier, None), parameter)
    later = list(islice(sentence.after(last), 5))
    after, counts = 0.0, bool(last.number and last.number.ordinal)
    for distance, token in enumerate(later):
        if token.is_value or not (token.is_content or is_chinese(token.text)):
            break
        after = max(after, _label_strength(token, parameter) - distance * 0.2)
        if token.roles and not token.is_content:
            break
        if not (is_chinese(token.text) or counts or (not parameter.identifier and distance < 1)):
            break
    if counts and after:
        return after + 0.5
    chinese = bool(later and is_chinese(later[0].text) and parameter.identifier)
    return max(before * (0.6 if counts else 1), after * (1.05 if chinese else 0.55))


def _label_strength(token: Token | None, parameter: Parameter) -> float:
    if not token:
        return 0
    if not parameter.names.isdisjoint(token.keys):
        return 3
    measured = parameter.unit and parameter.unit.dimension != "count"
    if measured and not parameter.subject.isdisjoint(token.keys):
        return 0  # what the whole tool is about says nothing of which quantity this is
    if not parameter.labels.isdisjoint(token.keys):
        return 3 if is_chinese(token.text) else 2.4
    if is_chinese(token.text):
        return 2 if token.is_content and token.text in parameter.characters else 0
    alike = is_misspelling(token, parameter.labels) or is_abbreviation(token, parameter.names)
    return 2 if alike else 0


def _mentions(sentence: Sentence, parameter: Parameter) -> Iterator[Mention]:
    if parameter.kind in ("date", "time"):
        for token in sentence.values:
            if token.moment and token.moment.kind == parameter.kind:
                yield token, token, token.moment.text, 3
    elif parameter.kind == "code":
        yield from _codes(sentence, parameter)
    for option in parameter.options:
        yield from _named_option(sentence, parameter, option)


def _covering(sentence: Sentence, start: int, end: int) -> tuple[Token, Token] | None:
    tokens = [token for token in sentence.tokens if token.end > start and token.start < end]
    return (tokens[0], tokens[-1]) if tokens else None


@functools.lru_cache(256)
def _pattern(source: str) -> Any:
    """The gate's own engine, whose work is bounded whatever the pattern."""
    return validator_for({"pattern": source})


def _codes(sentence: Sentence, parameter: Parameter) -> Iterator[Mention]:
    chunks = list(islice(_CHUNK.finditer(sentence.text), 200))
    tried = 0
    for before, chunk in zip([None, *chunks], chunks, strict=False):
        spans = [(chunk.start(), chunk[0])]
        if before and chunk[0].isdigit() and sentence.text[before.end() : chunk.start()] == " ":
            spans += [(before.start(), before[0] + joint + chunk[0]) for joint in ("-", "")]
        # A word of letters alone is an id only if it is written like one.
        if chunk[0].isalpha() and not (chunk[0].isupper() and chunk[0] != "I"):
            continue
        if (tried := tried + 1) > _MOST_IDS:
            return
        pattern = _pattern(parameter.schema["pattern"])
        for start, text in spans:
            cases = dict.fromkeys((text, text.upper(), text.lower()))
            value = next(filter(pattern.is_valid, cases), None)
            if value and (span := _covering(sentence, start, chunk.end())):
                # Digits alone could be any number, so they need the parameter's name too.
                yield *span, value, 1 if value.isdigit() else 4
                break


def _named_option(sentence: Sentence, parameter: Parameter, option: Option) -> Iterator[Mention]:
    for spelling in option.spellings:
        yield from _spelled(sentence, parameter, option, spelling)
    may_be_misspelt = len(parameter.options) <= _FEW_OPTIONS
    if not (may_be_misspelt or sentence.meanings & (option.meanings | option.stems)):
        return
    for token in sentence.tokens:
        if any(f"!{action}" in option.meanings for action in token.actions):
            yield token, token, option.value, 3.5 if token in sentence.verbs else 3
        elif not token.keys:
            continue
        elif token.keys[-1] in option.stems:
            yield token, token, option.value, 3.8
        elif token.text.isascii() and token.keys[-1] in parameter.subject:
            continue  # the "cold" of a cold room does not ask for its temperature
        elif not option.meanings.isdisjoint(token.keys):
            yield token, token, option.value, 3
        elif may_be_misspelt and is_misspelling(token, option.stems):
            yield token, token, option.value, 2


def _spelled(
    sentence: Sentence, parameter: Parameter, option: Option, spelling: str
) -> Iterator[Mention]:
    chinese, at = is_chinese(spelling), sentence.lower.find(spelling)
    if at < 0:  # a Chinese name may lose its last character, if it is still unique
        short = spelling[:-1]
        if chinese and len(short) > 1 and (at := sentence.lower.find(short)) >= 0:
            rivals = sum(any(short in s for s in o.spellings) for o in parameter.options)
            if rivals == 1 and (span := _covering(sentence, at, at + len(short))):
                yield *span, option.value, 2.5
    elif len(spelling) == 1:
        for token in sentence.tokens:
            if token.text == spelling and _is_meant(sentence, token, parameter):
                yield token, token, option.value, 4
    elif span := _covering(sentence, at, at + len(spelling)):
        whole = (span[0].start, span[1].end) == (at, at + len(spelling))
        # A grammar word such as "on" counts only by its meaning.
        if chinese or (whole and any(token.is_content or token.is_value for token in span)):
            yield *span, option.value, 4 + len(spelling) / 100


def _is_meant(sentence: Sentence, token: Token, parameter: Parameter) -> bool:
    """A lone letter needs its label: "zone A", and not "a zone"."""
    if is_chinese(token.text):
        return True
    is_article = "article" in token.roles and not sentence.text[token.start].isupper()
    return not is_article and bool(_labelled(sentence, token, token, parameter))
