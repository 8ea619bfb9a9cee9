"""The shapes that an order takes, in English and in Chinese. Only word order is judged here."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from edge_judge.judge.arguments.parameter import Parameter
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import IN_MOTION, PREAMBLE
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.tools.profile import Profile

Claimed = Mapping[Token, Parameter | None]  # None: matched by an operator's pattern
IsVerb = Callable[[Token], bool]

_CAUSATIVES = (["get"], ["need"], ["i", "need"], ["we", "need"], ["i", "want"])

_RELATIVE = frozenset({"by", "up", "down", "over", "-", "上", "下"})
_PARTICIPLE_ENDINGS = ("ing", "ed", "en", "stuck", "torn", "worn", "bent")


def without_preamble(clause: Sequence[Token]) -> list[Token]:
    return [token for token in clause if not token.roles & PREAMBLE]


def causative(clause: Sequence[Token], profile: Profile) -> list[Token]:
    """The words of "get the pump running" or "I need it stopped" that make it an order."""
    words = without_preamble(clause)
    texts = [token.text for token in words]
    if not (size := next((len(own) for own in _CAUSATIVES if texts[: len(own)] == own), 0)):
        return []
    starts = bool(profile.actions & {"start", "resume"})
    for before, token in pairwise(words[size:]):
        done = token.text.endswith("ed") and profile.is_own_verb(token)
        if (done or (starts and token.text in IN_MOTION)) and not before.roles - {"pronoun"}:
            return [*words[:size], token]
    return []


def is_order(clause: list[Token], profile: Profile, claimed: Claimed, is_verb: IsVerb) -> bool:
    if not (words := without_preamble(clause)):
        return False
    if any(is_chinese(token.text[-1]) for token in clause):
        return _is_chinese_order(words, is_verb, any(t.text == "给我" for t in clause))
    if words[0].roles & {"link", "and"}:  # "on line 2 start the fan"
        return any(
            verb.actions and is_verb(verb) and "article" not in before.roles
            and _takes_an_object(words[place + 2 :], claimed)
            for place, (before, verb) in enumerate(pairwise(words[:-1]))
        )  # fmt: skip
    if is_verb(words[0]) and words[0].text not in ("on", "off"):
        bare = len(words) == 1 and not words[0].clause  # not "valve 3: open"
        return bare or _takes_an_object(words[1:], claimed)
    if "set" in words[0].actions and not words[0].inflected:  # "put the batch on hold"
        return any(map(is_verb, words[1:]))
    polite = any("courtesy" in token.roles for token in clause)
    if words[-1].text in ("on", "off"):  # without "please" it could be news
        return is_verb(words[-1]) and polite
    bare_setting = len(words) > 2 and words[-2].text == "to" and words[-1] in claimed
    bare_setting |= polite and any(_is_quantity(token, claimed) for token in words)
    return bool(causative(clause, profile)) or (bare_setting and "set" in profile.actions)


def _is_quantity(token: Token, claimed: Claimed) -> bool:
    owner = claimed.get(token)
    return bool(token.number) and not (owner and owner.identifier)


def _takes_an_object(rest: list[Token], claimed: Claimed) -> bool:
    """Before a preposition the word is a noun or another verb: "start of", "stop by"."""
    rest = [token for token in rest if "softener" not in token.roles]
    if rest and "to" in rest[0].roles:
        owner = claimed.get(rest[1]) if rest[1:] else None
        return bool(owner and not owner.identifier)
    return bool(rest) and not rest[0].roles & {"link", "from"}


def _is_chinese_order(words: list[Token], is_verb: IsVerb, demanded: bool) -> bool:
    verbs = [token for token in words if is_verb(token)]
    if not (verbs := [verb for verb in verbs if verb.actions] or verbs) or words[-1].text == "的":
        return False
    for before, token in pairwise(words):
        # 在启动 is under way, 将启动 is to come, 启动的 describes, and a final 的启动 is a noun.
        if (before.text in ("在", "将", "该") and token in verbs) or (
            before is verbs[0] and token.text == "的"
        ):
            return False
        if before.text == "的" and token is words[-1] and verbs == [token]:
            return False
    for place, token in enumerate(words):
        if "completed" in token.roles:
            # 把泵停了 is an order. 泵停了, 停了泵 and 把泵调到50了 are news.
            ends = all("softener" in t.roles for t in words[place + 1 :])
            previous = [t for t in words[:place] if t.text != "掉"][-1:]
            fronted = demanded or any("object" in t.roles for t in words[:place])
            if not (ends and fronted and previous and previous[0] in verbs):
                return False
    return True


def relative_value(clause: list[Token], profile: Profile, claimed: Claimed) -> Token | None:
    """A word that makes a value a change or an origin, where the tool takes neither."""
    steps = bool(profile.actions & {"increase", "decrease", "add", "delete"})
    for place, (before, token) in enumerate(pairwise(clause)):
        quantity = _is_quantity(token, claimed)
        ends_a_range = before.text == "-" and place and clause[place - 1].number
        if (
            quantity
            and not (steps or ends_a_range)
            and (before.text in _RELATIVE or token.text[0] == "+")
        ):
            return token
        if before.text == "by" and not steps and "by" not in profile.name_words:
            return before
        if "from" in before.roles and before not in claimed:
            later = [t for t in clause[place + 1 :] if t in claimed]
            origin = claimed[later[0]] if later else None
            replaced = len(later) > 1 and token.number and claimed[later[1]] is origin
            ranged = before.text != "between" or token.number
            if not (replaced or (origin and origin.side == "from" and ranged)):
                return before
    return None


def states_trouble(clause: list[Token]) -> bool:
    """A fact, as "the hose is leaking" and 漏水了 are. "On a leak" and 遇到漏水 are conditions."""
    troubles = [token for token in clause if "trouble" in token.roles]
    if not troubles or clause[0].roles & {"link", "from", "to"}:
        return False
    if is_chinese(troubles[0].text):
        return "completed" in clause[-1].roles
    finite = any("auxiliary" in t.roles or t.text in ("it's", "there's") for t in clause)
    return finite or (len(clause) > 1 and troubles[-1].text.endswith(_PARTICIPLE_ENDINGS))
