"""What a parameter's schema says about how its value will be written in a request."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from edge_judge.judge.language.glossary import Gloss, spellings_of
from edge_judge.judge.language.lexicon import MEASURES, WORDS, is_chinese, opposites, stem
from edge_judge.judge.language.tokens import (
    Token,
    lower,
    name_as_words,
    normalise,
    terms,
    tokenise,
)
from edge_judge.judge.language.units import UNITS, Unit, unit_at
from edge_judge.judge.tools.schema import plain

Kind = Literal["number", "choice", "flag", "code", "date", "time", "text", "other"]

_DESCRIPTION_CHARACTERS, _OPTION_CHARACTERS, _MOST_SPELLINGS = 400, 60, 8
_SIDES = {
    **dict.fromkeys(("from", "source", "src", "origin", "min", "minimum", "start"), "from"),
    **dict.fromkeys(("to", "destination", "dest", "dst", "max", "maximum", "end"), "to"),
}
_CHANGES = frozenset({"step", "delta", "increment", "decrement", "change", "adjustment"})
_NAMES_A_THING = re.compile(r"\b(?:id|index|identifier|no|number(?! of))\b|[编序]?号(?!码)")
_COUNTS = re.compile(r"number of|how (?:many|much|far|long)|\b(?:count|num|value|max|most)\b|数")
_PROSE = re.compile(
    r"fault|reason|descri|note|message|text|comment|symptom|problem|issue|remark|summary|detail|"
    r"content|body|query|question|prompt|wrong|happen|描述|原因|内容|备注"
)
_UNIT_PLACES = re.compile(
    r"(?:\bin |\bas an? |单位[为是: ]*|[(\[]|\bof |, ?)|\b(?=[a-z]{5})|(?=[%°]|百分比|[小分][时钟])"
)
_UNIT_OF_MEASURE = {
    "temperature": ("degree", "celsius"),
    "position": ("percent",),
    "brightness": ("percent",),
}


@dataclass(frozen=True)
class Option:
    value: Any
    spellings: tuple[str, ...]  # in lower case
    meanings: frozenset[str]  # "@speed" for a concept, "!open" for an action
    stems: frozenset[str] = frozenset()


@dataclass
class Parameter:
    name: str
    kind: Kind
    required: bool
    many: bool  # an array of this kind
    schema: dict[str, Any]
    name_tokens: list[Token]
    names: frozenset[str]
    labels: frozenset[str]  # the name, and the words that open its description
    characters: frozenset[str]  # the Chinese ones among them, singly
    terms: frozenset[str]
    heads: list[str]
    side: str | None = None
    unit: Unit | None = None
    identifier: bool = False  # it picks out a thing, as a machine's number does
    change: bool = False  # an amount to move by, not a value to reach
    prose: bool = False  # a sentence, not a name
    subject: frozenset[str] = frozenset()  # the words in the name of its tool
    formatted: bool = False  # text that must be written in some way of its own
    options: list[Option] = field(default_factory=list)

    def add_chinese(self) -> None:
        gloss = Gloss(" ".join([name_as_words(self.name[:64]), *self.heads]))
        self.labels |= gloss.keys
        self.terms |= gloss.keys
        self.characters |= gloss.characters
        for place, option in enumerate(self.options):
            words = name_as_words(str(option.value)[:_OPTION_CHARACTERS])
            if more := spellings_of(words):
                self.options[place] = replace(option, spellings=(*option.spellings, *more))
                self.terms |= Gloss(words).keys

    def takes(self, unit: Unit) -> bool:
        """For a parameter that states no unit: whether this one is the obvious one."""
        if unit.dimension == "count":
            return not self.identifier
        if unit.dimension == "percent" and self.schema.get("maximum") == 100:
            return True
        return any(
            f"@{measure}" in self.labels and unit.dimension in dimensions
            for measure, dimensions in _UNIT_OF_MEASURE.items()
        )


def read_parameter(
    name: str, schema: dict[str, Any], required: bool, root: dict[str, Any], most_options: int
) -> Parameter:
    written = str(schema.get("description") or schema.get("title") or "")
    description = lower(normalise(written[:_DESCRIPTION_CHARACTERS]))
    if many := schema.get("type") == "array":
        schema = plain(schema.get("items"), root)
    words = name_as_words(name[:64])
    # What follows the first pause tells of units, defaults and other parameters.
    clauses = [re.split(r"[,:]", part)[0].strip() for part in re.split(r"\. |;", description)]
    heads = list({is_chinese(head): head for head in reversed(clauses) if head}.values())
    names = terms(words)
    parameter = Parameter(
        name=name,
        kind=_kind(schema, words, description),
        required=required,
        many=many,
        schema=schema,
        name_tokens=tokenise(words),
        names=names,
        labels=names | terms(", ".join(heads)),
        characters=frozenset(filter(is_chinese, "".join(heads))) - {*"编号的"},
        terms=terms(description),
        heads=heads,
        side=next((_SIDES[word] for word in words.split() if word in _SIDES), None),
    )
    if parameter.kind == "number":
        parameter.unit = _unit(words, description)
        parameter.change = not _CHANGES.isdisjoint(words.split())
        measured = any(f"@{measure}" in names for measure in MEASURES) or parameter.unit
        opening = " ".join([words, *heads])
        parameter.identifier = not measured and bool(
            _NAMES_A_THING.search(opening)
            or (schema.get("type") == "integer" and not _COUNTS.search(opening))
        )
    elif parameter.kind == "choice":
        listed = [value for value in schema["enum"][:most_options] if isinstance(value, str)]
        parameter.options = [_option(value, description) for value in listed]
        parameter.terms |= terms(", ".join(s for o in parameter.options for s in o.spellings))
    elif parameter.kind == "flag":
        parameter.options = _switch_options(parameter.name_tokens)
    parameter.identifier |= parameter.kind == "code"
    parameter.formatted = parameter.kind == "text" and bool(re.search("format|格式", description))
    parameter.prose = parameter.kind == "text" and bool(_PROSE.search(" ".join([words, *heads])))
    return parameter


def _kind(schema: dict[str, Any], words: str, description: str) -> Kind:
    kind, listed = schema.get("type"), schema.get("enum")
    if isinstance(listed, list) and any(isinstance(value, str) for value in listed):
        return "choice"
    if kind == "boolean":
        return "flag"
    if kind in ("integer", "number") or listed:
        return "number"
    if kind != "string":
        return "other"
    dated = schema.get("format") == "date" or "yyyy-mm-dd" in description
    if dated or ("date" in words.split() and not re.search("yyyy|dd", description)):
        return "other" if "hh:" in description or schema.get("format") == "date-time" else "date"
    if re.search("hh:mm(?!:)", description):
        return "time"
    return "code" if isinstance(schema.get("pattern"), str) else "text"


def _unit(words: str, description: str) -> Unit | None:
    for place in _UNIT_PLACES.finditer(description):
        found = unit_at(description, place.end())
        # After a comma, 分 or 个 is more likely the start of some other word.
        if found and not (place[0].startswith(",") and found[1] - place.end() < 2):
            return found[0]
    last = words.rpartition(" ")[2]
    return UNITS.get(last) if " " in words or len(last) > 2 else None


def _meanings(word: str) -> frozenset[str]:
    tokens = tokenise("turn on" if word == "on" else word)
    if len(tokens) != 1:
        return frozenset()
    actions = tokens[0].actions[:1] if word.isascii() else ()
    return frozenset([*(f"@{c}" for c in tokens[0].concepts), *(f"!{a}" for a in actions)])


def _option(value: str, description: str) -> Option:
    """Its other spellings are what the description puts beside it: `low (低)`, `低 (low)`."""
    literal = lower(normalise(value[:_OPTION_CHARACTERS]))
    spellings = [literal, name_as_words(value[:_OPTION_CHARACTERS])]
    for found in _places(literal, description)[:4]:
        before, after = description[:found], description[found + len(literal) :]
        if gloss := re.match(
            r"['\"]? ?(?:\(([^()]*)\)|(?:[=:-] ?|表示|为)?([\u4e00-\u9fff/]+))", after
        ):
            spellings += re.split(r" ?[,/、] ?| or |或", gloss[1] or gloss[2])
        elif after.startswith(")") and (gloss := re.search(r"([\u4e00-\u9fff]+) ?\($", before)):
            spellings.append(gloss[1])
    spellings = [spelling for spelling in dict.fromkeys(spellings) if spelling][:_MOST_SPELLINGS]
    meanings = frozenset(meaning for word in spellings for meaning in _meanings(word))
    stems = frozenset(stem(spelling) for spelling in spellings if len(spelling) > 2)
    return Option(value, tuple(spellings), meanings, stems)


def _places(word: str, text: str) -> list[int]:
    """Where the word stands whole."""
    found, at = [], text.find(word) if word else -1
    while at >= 0:
        edges = text[max(at - 1, 0) : at] + text[at + len(word) : at + len(word) + 1]
        if not any(edge.isascii() and (edge.isalnum() or edge == "_") for edge in edges):
            found.append(at)
        at = text.find(word, at + 1)
    return found


def _switch_options(name: list[Token]) -> list[Option]:
    """A flag named for a state, as `open` and `enabled` are, is set by the verb."""
    words = [token for token in name if "auxiliary" not in token.roles]
    if len(words) != 1:
        return []
    actions = WORDS["turn on"].actions if words[0].text in ("on", "power") else words[0].actions[:1]
    if not opposites(actions):
        return []
    return [
        Option(value, (), frozenset(f"!{action}" for action in meant))
        for value, meant in ((True, actions), (False, opposites(actions) - {"pause", "cancel"}))
    ]
