"""Split text into words, numbers, dates and marks, each with what the lexicon knows of it."""

import re
import string
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from edge_judge.judge.language.dates import Moment, moment_at
from edge_judge.judge.language.lexicon import STEMS, WORDS, Entry, is_chinese, stem
from edge_judge.judge.language.numerals import Number, number_at

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_PLAIN_MARKS = str.maketrans("’‘“”「」『』–—。", '\'\'""""""-;;')
_CODE = re.compile(r"([a-z]+)[-_]?(\d+)(?![a-z0-9]|[-_.][a-z0-9])|[a-z]+(?:[-_.]?\d[a-z0-9]*)+")
_WORD = re.compile(r"[^\W\d_\u4e00-\u9fff]+(?:'(?!s\b)[a-z]+)?")
_BREAKS = frozenset(",;.!?:\n()")
_VALUE_STARTS = frozenset("0123456789-−+.零〇一二两三四五六七八九十幺半第每负正百今明昨前后周星礼")
_TIME_ROLES = frozenset({"schedule"})
_NOTHING = Entry()

_BY_START: dict[str, list[str]] = defaultdict(list)
for _phrase in sorted(WORDS, key=len, reverse=True):
    _opening = _WORD.match(_phrase)
    _BY_START[_opening[0] if _opening else _phrase[0]].append(_phrase)


@dataclass(slots=True, eq=False)
class Token:
    text: str  # in lower case
    start: int
    end: int
    roles: frozenset[str] = frozenset()
    actions: tuple[str, ...] = ()
    concepts: tuple[str, ...] = ()
    inflected: bool = False  # "stopped" and "stopping" are not how a command is put
    number: Number | None = None
    moment: Moment | None = None
    code: str | None = None  # the letters of an id such as R12, or "" for a longer one
    keys: tuple[str, ...] = ()  # by which it matches the same word elsewhere
    index: int = 0
    clause: int = 0

    @property
    def is_value(self) -> bool:
        return bool(self.number or self.moment) or self.code is not None

    @property
    def is_content(self) -> bool:
        """A word that names something, as against grammar, marks and values."""
        return bool(self.keys)


def normalise(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    return re.sub(r"[^\S\n]+", " ", text).strip()


def lower(text: str) -> str:
    """Unlike `str.lower`, it never moves a character."""
    return text.translate(_LOWER)


def name_as_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def tokenise(normal: str, limit: int = 400) -> list[Token]:
    text = lower(normal)
    tokens = list[Token]()
    position = 0
    clause = 0
    while position < len(text) and len(tokens) < limit:
        if text[position] == " ":
            position += 1
        elif tokens and text.startswith("'s", position) and tokens[-1].end == position:
            position += 2
        else:
            token = _token_at(text, position)
            token.index, token.clause, position = len(tokens), clause, token.end
            clause += "break" in token.roles
            tokens.append(token)
    return tokens


def terms(text: str) -> frozenset[str]:
    return frozenset(key for token in tokenise(normalise(text)) for key in token.keys)


def character_pairs(text: str, start: int, end: int) -> list[str]:
    """Chinese has no spaces, so neighbouring characters stand in for words."""
    pairs = (text[at : at + 2] for at in range(max(start - 1, 0), end))
    return [pair for pair in pairs if is_chinese(pair) and is_chinese(pair[1:])]


def _token_at(text: str, at: int) -> Token:
    word = _WORD.match(text, at)
    if word and (code := _CODE.match(text, at)):
        number = number_at(code[2], 0) if code[2] else None
        prefix, value = code[1] or "", number[0]._replace(unit=None) if number else None
        return Token(code[0], at, code.end(), code=prefix, number=value, keys=())
    phrase = _phrase_at(text, at, word[0] if word else text[at])
    found = _value_at(text, at) if word or text[at] in _VALUE_STARTS else None
    if found and (len(found.text) > len(phrase) or (found.moment and found.text == phrase)):
        return found
    if phrase:
        return _word(text, at, phrase, WORDS[phrase])
    if word:
        entry = STEMS.get(stem(word[0]), _NOTHING)
        token = _word(text, at, word[0], entry)
        token.inflected = bool(entry.actions)
        return token
    if is_chinese(text[at]):
        return _word(text, at, text[at], _NOTHING)
    role = "break" if text[at] in _BREAKS else "quote" if text[at] in "\"'`" else "mark"
    return Token(text[at], at, at + 1, frozenset({role}))


def _phrase_at(text: str, at: int, opening: str) -> str:
    for phrase in _BY_START.get(opening, ()):
        after = text[at + len(phrase) : at + len(phrase) + 1]
        splits_a_word = phrase[-1].isascii() and phrase[-1].isalpha() and "a" <= after <= "z"
        if text.startswith(phrase, at) and not splits_a_word:
            return phrase
    return ""


def _value_at(text: str, at: int) -> Token | None:
    if moment := moment_at(text, at):
        written = text[at : moment[1]]
        roles = WORDS[written].roles if written in WORDS else _TIME_ROLES
        return Token(written, at, moment[1], roles, moment=moment[0])
    if number := number_at(text, at):
        return Token(text[at : number[1]], at, number[1], number=number[0])
    return None


def _word(text: str, at: int, word: str, entry: Entry) -> Token:
    token = Token(word, at, at + len(word), entry.roles, entry.actions, entry.concepts)
    keys = [f"@{concept}" for concept in entry.concepts]
    if entry.actions or not entry.roles - {"trouble"}:
        if not is_chinese(word):
            keys.append(stem(word))
        elif len(word) > 1:
            keys += [word, *character_pairs(word, 0, len(word))]
        else:
            keys += character_pairs(text, at, at + 1) or [word]
    token.keys = tuple(keys)
    return token
