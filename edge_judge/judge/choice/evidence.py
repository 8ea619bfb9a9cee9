"""The evidence for one tool, as named numbers. `weights.json` says what each is worth."""

import math

from edge_judge.judge.attempt import Attempt
from edge_judge.judge.choice.index import Index
from edge_judge.judge.conversation import Ask
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import LOOKING
from edge_judge.judge.language.tokens import Token

Evidence = dict[str, float]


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
    ask, profile = tried.ask, tried.profile
    first = ask.chain[0]
    said = {key for token in ask.words for key in token.keys}
    named = [not said.isdisjoint(token.keys) for token in profile.subject]
    described = {t.keys: _size(t) for t in ask.words if not profile.lead_terms.isdisjoint(t.keys)}
    claimed = {token for binding in tried.bindings for token in binding.claimed}
    verbs = [verb for verb in first.verbs if not verb.roles - {"softener", "link"}]
    options = {t for b in tried.bindings for t, owner in b.claimed.items() if owner.options}
    own = any(profile.is_own_verb(verb) or verb in options for verb in verbs)
    acting = [verb for verb in verbs if not LOOKING & {*verb.actions} and len(verb.roles) == 0]
    opposed = any(profile.opposites & {*t.actions} for t in first.tokens if t not in claimed)
    required = [p for p in profile.parameters if p.required and p.kind not in ("text", "other")]
    guessed = {name for binding in tried.bindings for name in binding.unlabelled}
    unknown = sum(map(_size, tried.unknown))
    measures = {key for key in said if key.startswith("@")}
    return {
        "name_share": sum(named) / len(named) if named else 0.0,
        "name_words_absent": math.log1p(named.count(False)),
        "description_words": math.log1p(sum(described.values())),
        "unknown_share": unknown / max(sum(map(_size, ask.words)), 1),
        "measure_known": float(bool(measures & profile.terms)),
        "measure_foreign": float(bool(measures - profile.terms)),
        "own_verb": float(own and not profile.reads and not first.is_question),
        "own_verb_reads": float(own and profile.reads),
        "opposite_verb": float(opposed and not own),
        "asks_of_an_actor": float(first.asks and profile.known_to_act),
        "orders_a_reader": float(bool(acting) and not first.asks and profile.reads and not own),
        "values_bound": math.log1p(len(tried.values.keys() - guessed)),
        "values_unexplained": math.log1p(len(tried.strays)),
        "required_absent": math.log1p(
            sum(p.name not in tried.values and p.name not in tried.unclear for p in required)
        ),
    }
