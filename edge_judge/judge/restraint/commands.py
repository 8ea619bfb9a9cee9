"""Tell a direct command from a mention of one.

A command is recognised, never assumed: it has the tool's verb where a command has its verb, and
every other word in it is accounted for. So a way of hedging that no list here foresaw still fails.
"""

from dataclasses import dataclass

from edge_judge.judge.language.sentence import PREAMBLE, Sentence
from edge_judge.judge.language.spelling import is_abbreviation
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.restraint.command_form import (
    Claimed,
    causative,
    is_order,
    relative_value,
    states_trouble,
)
from edge_judge.judge.tools.profile import Profile
from edge_judge.judge.tools.vocabulary import is_known, is_part_of_a_name

HEDGES = {
    "refusal": "calls the action off",
    "condition": "makes it conditional",
    "report": "reports it",
    "schedule": "puts it at another time",
    "musing": "asks about it",
    "negation": "negates it",
    "question": "asks about it",
}
_IN_A_COMMAND = PREAMBLE | {
    *("article", "link", "to", "from", "object", "softener", "number", "and", "pronoun"),
    *("likewise", "completed"),
}
_IN_A_FRAGMENT = _IN_A_COMMAND | {"auxiliary", "break", "what_about"}
_BEFORE_A_VALUE = frozenset({"link", "to", "from", "article", "number", "object"})
_HARMLESS_MARKS = frozenset("-/#°%+")


@dataclass
class Scrutiny:
    sentence: Sentence
    profile: Profile
    claimed: Claimed

    def objection(self) -> str | None:
        """Why this is not a direct command to use the tool, or None if it is one."""
        if why := self.hedge():
            return why
        if "?" in self.sentence.text and "request" not in self.sentence.roles:
            return "it is put as a question"
        clauses = [clause for clause in self.sentence.clauses if clause]
        orders = [c for c in clauses if is_order(c, self.profile, self.claimed, self._is_verb)]
        if not orders:
            return "it has no verb that orders this"
        for clause in clauses:
            stray = self._stray(clause, _IN_A_COMMAND, clause in orders)
            if stray and (clause in orders or not self._tells_of_trouble(clause)):
                return f"{stray.text!r} is not accounted for"
        return self.doubtful_text()

    def doubtful_text(self) -> str | None:
        return next(filter(None, map(self._doubtful_text, self.sentence.clauses)), None)

    def outright_objection(self) -> str | None:
        """What speaks against acting even where feedback or a remote judge vouches for it."""
        sentence, profile = self.sentence, self.profile
        # A tool that only fails to declare its risk may well be one that answers questions.
        if why := self.hedge(may_ask=not profile.known_to_act):
            return why
        if not profile.known_to_act:
            return None
        if sentence.is_question or ("?" in sentence.text and "request" not in sentence.roles):
            return "it is put as a question"
        free = [t for t in sentence.tokens if t.actions and t not in self.claimed]
        verbs = [token for token in free if profile.is_own_verb(token)]
        for verb in verbs:
            ended = any("completed" in t.roles for t in sentence.after(verb))
            if verb.inflected or ended:
                return f"{verb.text!r} reports it"
        opposite = next((t for t in free if profile.opposites & {*t.actions[:1]}), None)
        return f"{opposite.text!r} asks for the opposite" if opposite and not verbs else None

    def hedge(self, may_ask: bool = False) -> str | None:
        """The plainest sign that the action is only being talked about."""
        for role, effect in HEDGES.items():
            for token in self.sentence.tokens:
                asks = may_ask and role == "question"
                if role in token.roles and not asks and self._hedges(token, role):
                    return f"{token.text!r} {effect}"
        for token in self.sentence.values:
            unit = token.number and token.number.unit
            before = next(self.sentence.before(token), None)
            if unit and unit.dimension == "time" and before and before.text in ("in", "within"):
                return f"'{before.text} {token.text}' puts it at another time"
        if any("quote" in t.roles and t not in self.claimed for t in self.sentence.tokens):
            return "it quotes someone"
        return None

    def is_fragment(self) -> bool:
        """Whether it only supplies values, as "and line 2?" does."""
        tokens = self.sentence.tokens
        return bool(self.claimed) and not self._stray(tokens, _IN_A_FRAGMENT, True)

    def _hedges(self, token: Token, role: str) -> bool:
        owner = self.claimed.get(token)
        # A fault is often a negation ("won't turn"), and quoted text is only text.
        if owner and (owner.kind != "text" or role == "negation" or "quote" in self.sentence.roles):
            return False
        if role == "question" and token.text in "吗么" and "request" in self.sentence.roles:
            return False
        return not is_part_of_a_name(token, self.sentence, self.profile)

    def _is_verb(self, token: Token) -> bool:
        if token.inflected:
            return False
        if (owner := self.claimed.get(token)) and owner.options:  # "open" for `state: open`
            meant = {meaning for option in owner.options for meaning in option.meanings}
            named = self.profile.name.meanings
            chosen = any(f"!{action}" in meant | named for action in token.actions)
            return chosen and not self.profile.opposites & {*token.actions[:1]}
        if "set" in self.profile.actions and {"increase", "decrease"} & {*token.actions}:
            # "Raise it to 90" sets a value. "Raise it 90" and "by 90" do not.
            return any("to" in later.roles for later in self.sentence.after(token))
        return self.profile.is_own_verb(token) and not (owner and owner.kind == "text")

    def _stray(self, words: list[Token], allowed: frozenset[str], verbal: bool) -> Token | None:
        """The first word that a command for this tool has no use for."""
        idiom = causative(words, self.profile) if verbal else []
        for token in words:
            if token in self.claimed or token in idiom:
                continue
            if not self._fits(token, allowed if verbal else allowed - {"completed"}, verbal):
                return token
        return relative_value(words, self.profile, self.claimed)

    def _fits(self, token: Token, allowed: frozenset[str], verbal: bool) -> bool:
        profile = self.profile
        if token.is_value:
            return bool(token.number and token.number.incidental) or (
                is_part_of_a_name(token, self.sentence, profile)
            )
        if token.actions and not token.roles & allowed - {"softener"}:
            if verbal and (
                self._is_verb(token) or ("set" in token.actions and not token.inflected)
            ):
                return True
            # As a noun it must be one of the tool's: the "drain" of a drain valve.
            noun = not profile.own_terms.isdisjoint(token.keys) and not profile.is_own_verb(token)
            return (noun and not profile.opposites & {*token.actions}) or "softener" in token.roles
        if token.roles - {"trouble"}:
            return bool(
                token.roles & allowed
                or token.text in _HARMLESS_MARKS
                or (token.text == "吗" and "request" in self.sentence.roles)
                or is_part_of_a_name(token, self.sentence, profile)
            )
        return is_known(token, profile) or self._abbreviates_a_label(token)

    def _abbreviates_a_label(self, token: Token) -> bool:
        following = next(self.sentence.after(token), None)
        owner = self.claimed.get(following) if following else None
        return bool(owner and is_abbreviation(token, owner.names))

    def _tells_of_trouble(self, clause: list[Token]) -> bool:
        """A reason may stand beside a command, if it is plainly one and names no other action."""
        about_acting = any(
            {*token.actions} & (self.profile.actions | self.profile.opposites)
            or (
                token.roles & {"person", "correction", "then"}
                and token.text[:2] not in ("it", "th")
            )
            or (token.is_value and token not in self.claimed)
            for token in clause
        )
        introduces = self.sentence.text[clause[-1].end :].lstrip().startswith(":")
        # Where the tool takes a description, the remark may be more of that.
        describes = any(parameter.prose for parameter in self.profile.parameters)
        return not (about_acting or introduces or describes) and states_trouble(clause)

    def _doubtful_text(self, clause: list[Token]) -> str | None:
        """Unmarked free text could be anything, a change of mind included."""
        text = [t for t in clause if (owner := self.claimed.get(t)) and owner.kind == "text"]
        if not text or "quote" in text[0].roles:
            return None
        marks = self.sentence.tokens[max(text[0].index - 1, 0)]
        if any(token.roles & {"correction", "then"} for token in text):
            return f"{self.sentence.between(text[0], text[-1])!r} may be more than a description"
        if marks.text in (":", "=") or "label" in marks.roles | text[0].roles:
            return None
        owner = self.claimed[text[0]]
        if owner and owner.prose:
            denied = any("negation" in t.roles for t in text[1:-1]) and not any(
                token.roles & {"person", "pronoun"} for token in text
            )
            troubled = any("trouble" in token.roles for token in text)
            # Both at once is "no leak", and so no fault at all.
            if (denied or troubled) and not (troubled and any("negation" in t.roles for t in text)):
                return None
        elif not any(token.text.endswith("ly") for token in text):
            # A name is the verb's object, or follows a preposition or a count.
            leads_in = marks.roles & _BEFORE_A_VALUE or marks.actions or marks in self.claimed
            whole = (
                len(text) == len(self.sentence.clauses[text[0].clause]) == len(self.sentence.tokens)
            )
            if whole or (text[0].index and leads_in and not self._follows_an_identifier(marks)):
                return None
        return f"{self.sentence.between(text[0], text[-1])!r} is not clearly {owner and owner.name}"

    def _follows_an_identifier(self, before: Token) -> bool:
        owner = self.claimed.get(before)
        return bool(owner and owner.identifier)
