"""The evidence for one tool, as named numbers. `weights.json` says what each is worth."""

import math

from edge_judge.judge.attempt import Attempt
from edge_judge.judge.choice.index import Index
from edge_judge.judge.conversation import Ask
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import LOOKING
from edge_judge.judge.language.tokens import Token

Evidence = dict[str, float]

# Evidence that speaks against a tool. All the rest speaks for it, and a fit may not say otherwise.
AGAINST = frozenset(
    {
        *("name_words_absent", "unknown_share", "measure_foreign", "opposite_verb", "verb_unsaid"),
        *("asks_of_an_actor", "orders_a_reader", "values_unexplained", "required_absent"),
        *(
            "lacking_and_strange",
            "guessed_text",
            "text_absent",
            "few_tools",
            "no_verb_for_an_actor",
        ),
    }
)
# People often leave these verbs out ("heating to 20"), but never "cancel" or "pause".
_IMPLIED = LOOKING | {"set", "start", "create"}


def _size(token: Token) -> float:
    """In words. A Chinese character is about half of one."""
    return 0.5 if len(token.text) == 1 and is_chinese(token.text) else 1.0


def shared_words(ask: Ask, index: Index) -> list[float]:
    """Per tool, the words that it shares with the request; rare ones count for more."""
    shared, seen = [0.0] * len(index.profiles), set()
    for token in ask.words:
        if token.keys in seen:
            continue
        seen.add(token.keys)
        worth: dict[int, float] = {}
        for key in filter(index.holders.__contains__, token.keys):
            worth |= dict.fromkeys(index.holders[key], index.rarity(key) * _size(token))
        for tool, amount in worth.items():
            shared[tool] += amount
    return shared


def word_evidence(tried: Attempt) -> Evidence:
    return _nouns(tried) | _verbs(tried) | _arguments(tried)


def _is_proper(token: Token, tried: Attempt) -> bool:
    """A capital inside a sentence marks a name, which is a value and not a topic."""
    first = tried.ask.chain[0]
    inside = 0 < token.index < len(first.tokens) and first.tokens[token.index] is token
    opens = inside and first.tokens[token.index - 1].text in ".?!"
    return inside and not opens and first.text[token.start].isupper()


def _nouns(tried: Attempt) -> Evidence:
    ask, profile = tried.ask, tried.profile
    said = ask.keys
    measures = {key for key in said if key.startswith("@")}
    named = [not said.isdisjoint(token.keys) for token in profile.subject]
    described = {t.keys: _size(t) for t in ask.words if not profile.lead_terms.isdisjoint(t.keys)}
    size = max(sum(map(_size, ask.words)), 1)
    # Words in a language that the tool was not described in cannot be expected to match.
    readable = [t for t in ask.words if is_chinese(t.text) in profile.languages]
    legible = sum(map(_size, readable)) / size
    unknown = sum(_size(t) for t in tried.unknown if t in readable and not _is_proper(t, tried))
    # What is asked for comes first in English: "the area of a cone" is not about its volume.
    focus = next((t for t in readable if not (t.roles or t.actions or is_chinese(t.text))), None)
    return {
        "other_language": 1 - legible,
        "name_share": sum(named) / len(named) if named else 0.0,
        "name_words_absent": math.log1p(named.count(False)) * legible,
        "description_words": math.log1p(sum(described.values())),
        "description_share": sum(described.values()) / size,
        "unknown_share": unknown / size,
        "focus_known": float(bool(focus and not profile.terms.isdisjoint(focus.keys))),
        "measure_known": float(bool(measures & profile.terms)),
        "measure_foreign": float(bool(measures - profile.terms)),
        "lacking_and_strange": math.log1p(unknown) * bool(_lacking(tried)),
    }


def _verbs(tried: Attempt) -> Evidence:
    first, profile = tried.ask.chain[0], tried.profile
    claimed = tried.bindings[0].claimed
    verbs = [
        verb
        for verb in first.verbs
        if not verb.roles - {"softener", "link"}
        and (profile.is_own_verb(verb) or profile.lead_terms.isdisjoint(verb.keys))
    ]
    own = any(profile.is_own_verb(v) or (v in claimed and claimed[v].options) for v in verbs)
    near = any(profile.neighbours & {*verb.actions} for verb in verbs)
    acting = any(not LOOKING & {*verb.actions} and not verb.roles for verb in verbs)
    opposed = any(profile.opposites & {*t.actions} for t in first.tokens if t not in claimed)
    ordered = not profile.reads and not first.is_question
    found = {
        "own_verb": own and ordered,
        "own_verb_reads": own and profile.reads,
        "near_verb": near and ordered and not own,
        "opposite_verb": opposed and not own,
        "verb_unsaid": bool(profile.actions - _IMPLIED) and not (own or near or profile.reads),
        "asks_a_reader": first.is_question and profile.reads,
        "asks_for_its_state": first.asks_for_a_state and "@state" in profile.lead_terms,
        "no_verb_for_an_actor": profile.known_to_act and not (verbs or "to" in first.roles),
        "asks_of_an_actor": first.asks and profile.known_to_act,
        "orders_a_reader": acting and not first.asks and profile.reads and not own,
    }
    return {name: float(bool(holds)) for name, holds in found.items()}


def _lacking(tried: Attempt) -> int:
    """Required values for which the request has not even a candidate."""
    absent = [p for p in tried.profile.parameters if p.name in tried.missing]
    typed = sum(p.kind not in ("text", "other") and p.name not in tried.unclear for p in absent)
    return max(typed - len(tried.strays), 0)


def _arguments(tried: Attempt) -> Evidence:
    guessed = {name for binding in tried.bindings for name in binding.unlabelled}
    bound = [p for p in tried.profile.parameters if p.name in tried.values.keys() - guessed]
    swallowed = [
        token
        for binding in tried.bindings
        for token, owner in binding.claimed.items()
        if owner.kind == "text" and owner.name in guessed
    ]
    absent = [p for p in tried.profile.parameters if p.name in tried.missing]
    # Free text can hold anything, so an id that lands in it alone is as good as unexplained.
    strays = len(tried.strays) + (len(swallowed) == 1 and swallowed[0].is_value)
    # Any words can fill free text. It means more when the tool's own nouns stand around them.
    nouns = {key for t in tried.ask.words if t not in swallowed and not t.actions for key in t.keys}
    framed = any(key[0] != "@" for key in nouns & tried.profile.lead_terms)
    names = any(_is_proper(token, tried) for token in tried.unknown) or bool(tried.strays)
    return {
        "values_bound": math.log1p(len(bound)),
        "id_bound": float(any(parameter.identifier for parameter in bound)),
        "values_unexplained": math.log1p(max(strays - len(absent), 0)),
        "values_for_the_taking": float(bool(absent) and names),
        "required_absent": math.log1p(_lacking(tried)),
        "text_absent": float(any(p.kind == "text" for p in absent) and not names),
        "code_bound": float(any(parameter.kind == "code" for parameter in bound)),
        "guessed_text": float(bool(swallowed)),
        "text_in_frame": float(bool(swallowed) and (framed or bool(bound))),
    }
