"""The parts of a request by which a snapshot knows it again."""

from collections.abc import Collection

from edge_judge.digests import digest
from edge_judge.judge.conversation import spoken_turns
from edge_judge.judge.language.lexicon import is_chinese, opposites
from edge_judge.judge.language.sentence import LOOKING, Sentence
from edge_judge.judge.language.tokens import Token
from edge_judge.protocol import JudgeRequest

# Reflexes are short, and the front process has no time for long ones.
MOST_CHARACTERS = 200
_TURN_CHARACTERS = 1000
_LEANING = frozenset({"pronoun", "what_about", "likewise"})
_MOODS = frozenset({"refusal", "negation", "condition", "correction"})


def state_signature(request: JudgeRequest, keys: list[str] | None) -> str:
    facts = {
        key: value
        for key, value in (request.state or {}).items()
        if value is not None and (keys is None or key in keys)
    }
    return digest(facts) if facts else ""


def last_turns(request: JudgeRequest) -> tuple[tuple[str, str], ...]:
    return tuple((role, text[-_TURN_CHARACTERS:]) for role, text in spoken_turns(request)[-2:])


def context_summary(query: Sentence, turns: tuple[tuple[str, str], ...]) -> str:
    """Empty if the query stands alone. "Yes" and "stop it" mean the same only after the same."""
    if not turns:
        return ""
    role, text = turns[-1]
    answers = role == "assistant" and text.rstrip().endswith(("?", "？", "吗", "呢"))
    leans = answers or query.roles & _LEANING or len(query.content) < 2
    return digest(turns) if leans else ""


def template_of(query: Sentence) -> str:
    kept = [token for token in query.tokens if not token.roles & {"courtesy"}]
    while kept and kept[-1].text in ",.;!":
        kept.pop()
    while kept and kept[0].text == ",":
        kept.pop(0)
    return " ".join(map(_blanked, kept or query.tokens))


def _blanked(token: Token) -> str:
    """A value gives way to its kind. A typed "<" is a token of its own, so cannot pose as one."""
    if token.moment:
        return f"<{token.moment.kind}>"
    if token.code is not None:
        return f"<{token.code}#>"
    if not (number := token.number) or number.incidental:
        return token.text
    sign = token.text[0] if token.text[0] in "+-" else ""
    unit = f" {':'.join(map(str, number.unit))}" if number.unit else ""
    return f"<{sign}{'nth' if number.ordinal else 'n'}{unit}>"


def word_of(token: Token) -> str:
    """Synonyms that the lexicon knows are one word."""
    if token.actions:
        return f"!{token.actions[0]}"
    return token.text if is_chinese(token.text) and not token.concepts else token.keys[0]


def telling_tokens(query: Sentence, values: Collection[Token]) -> list[Token]:
    """Those that say what is wanted: not grammar, arguments, or "show" and its kin."""
    return [
        token
        for token in query.content
        if token not in values and not (token.actions and token.actions[0] in LOOKING)
    ]


def mood_of(query: Sentence, values: Collection[Token]) -> str:
    """What tells near twins apart, though an encoder hardly sees it."""
    marks = {role for token in query.tokens if token not in values for role in token.roles} & _MOODS
    turning = {
        token.actions[0]
        for token in query.tokens
        if token.actions and token not in values and opposites(token.actions[:1])
    }
    return " ".join(sorted(marks | turning))
