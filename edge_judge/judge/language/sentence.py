"""One request as tokens, with what can be told of it before any tool is considered."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from edge_judge.judge.language.lexicon import WORDS, is_chinese
from edge_judge.judge.language.tokens import Token, lower, normalise, tokenise

READ_CHARACTERS = 1000
_READ_TOKENS = 192
PREAMBLE = frozenset({"courtesy", "request", "opener", "now"})
LOOKING = frozenset({"read", "calculate"})
IN_MOTION = frozenset({"moving", "going", "running", "rolling"})
_PARTICLES = {"on": "turn on", "off": "turn off", "up": "turn up", "down": "turn down"}
# These take their meaning from a particle that may come much later: "turn the fan off".
_LIGHT_VERBS = frozenset({"turn", "switch", "power", "shut", "put", "fire", "spin", "take"})
_STATEFUL = frozenset({"start", "stop", "open", "close", "lock", "unlock", "pause"})
_BEFORE_A_VERB = PREAMBLE | {"break", "and", "then", "to", "person", "only", "musing", "filler"}


class Sentence:
    def __init__(self, text: str) -> None:
        normal = normalise(text[: READ_CHARACTERS + 1])
        tokens = tokenise(normal[:READ_CHARACTERS], _READ_TOKENS)
        self.text = normal[: tokens[-1].end if len(tokens) == _READ_TOKENS else READ_CHARACTERS]
        self.cut = len(text) > READ_CHARACTERS or len(self.text) < len(normal)
        self.lower, self.tokens = lower(self.text), tokens
        self.keys = frozenset(key for token in tokens for key in token.keys)
        self.roles = frozenset(role for token in self.tokens for role in token.roles)
        self.content = [token for token in self.tokens if token.is_content]
        self.values = [token for token in self.tokens if token.is_value]
        self.clauses: list[list[Token]] = []
        for token in self.tokens:
            self.clauses += [[] for _ in range(token.clause + 1 - len(self.clauses))]
            if "break" not in token.roles:
                self.clauses[token.clause].append(token)
        for clause in self.clauses:
            _join_particles(clause)
            _join_causative(clause)

    def between(self, first: Token, last: Token) -> str:
        return self.text[first.start : last.end]

    def before(self, token: Token) -> Iterator[Token]:
        """The rest of its clause, nearest first."""
        clause = self.clauses[token.clause]
        return reversed(clause[: token.index - clause[0].index] if clause else [])

    def after(self, token: Token) -> Iterator[Token]:
        clause = self.clauses[token.clause]
        return iter(clause[token.index - clause[0].index + 1 :] if clause else [])

    @cached_property
    def meanings(self) -> frozenset[str]:
        """Its words' keys, and "!stop" for each action that it names."""
        return self.keys | {f"!{action}" for token in self.tokens for action in token.actions}

    @cached_property
    def verbs(self) -> list[Token]:
        """Action words that stand where a verb would. In "the drain valve", none does."""
        return [
            token
            for token in self.tokens
            if token.actions
            and not token.inflected
            and (
                is_chinese(token.text)
                or token.index == 0
                or token.text in _PARTICLES
                or is_chinese(self.tokens[token.index - 1].text)
                or self.tokens[token.index - 1].roles & _BEFORE_A_VERB
            )
        ]

    @property
    def _plain_verbs(self) -> list[Token]:
        return [verb for verb in self.verbs if verb.text not in _PARTICLES]

    @cached_property
    def is_question(self) -> bool:
        if "request" in self.roles:
            return any("question" in t.roles and t.text not in "吗么" for t in self.tokens)
        opening = next((t for t in self.tokens if not t.roles & PREAMBLE), None)
        inverted = bool(opening and "auxiliary" in opening.roles and opening.text.isascii())
        return inverted or "question" in self.roles or self.text.endswith(("?", "没", "没有"))

    @cached_property
    def asks_for_a_state(self) -> bool:
        """As "is it open?" and 开着吗 do, with a verb's word for the state that it leaves."""
        stative = (
            token.text in ("on", "off", "着") or _STATEFUL.intersection(token.actions[:1])
            for token in self.tokens[1:]
        )
        return self.is_question and "musing" not in self.roles and any(stative)

    @cached_property
    def asks(self) -> bool:
        """It seeks information, by a question or by a verb such as "show"."""
        return self.is_question or any(verb.actions[0] in LOOKING for verb in self._plain_verbs[:1])


def load_libraries() -> None:
    """Numerals and dates import their libraries on first use. No request should wait for that."""
    Sentence("三, March 4")


def _join_causative(clause: list[Token]) -> None:
    """The "get" of "get the pump running" starts it, and fetches nothing."""
    words = [token for token in clause if not token.roles & PREAMBLE]
    if (
        words
        and words[0].text == "get"
        and any(
            token.text in IN_MOTION and not before.roles - {"pronoun"}
            for before, token in pairwise(words[1:])
        )
    ):
        words[0].actions, words[0].keys = ("start", "resume"), ()


def _join_particles(clause: list[Token]) -> None:
    for place, token in enumerate(clause):
        if token.text not in _PARTICLES:
            continue
        following = clause[place + 1] if place + 1 < len(clause) else None
        verb = next((t for t in clause[:place] if t.text in _LIGHT_VERBS), None)
        # Before a noun it is a preposition: "the fan on line 2".
        if following and not following.roles & (PREAMBLE | {"link", "to", "and", "likewise"}):
            continue
        token.actions = WORDS[_PARTICLES[token.text]].actions
        if verb and token.text in ("on", "off"):
            verb.actions = token.actions
        elif verb:
            verb.actions = WORDS.get(f"{verb.text} {token.text}", WORDS["set"]).actions
