"""Trade words in both languages. The encoder knows few: to it, 报警 is calling the police."""

import functools
import re
from itertools import pairwise

from edge_judge.judge.language.lexicon import entries, is_chinese, read_table, stem
from edge_judge.judge.language.tokens import lower, terms

_WORDS = re.compile("[a-z]+")
_LONGEST = 4


def _stems(text: str) -> tuple[str, ...]:
    return tuple(map(stem, _WORDS.findall(lower(text))))


_CHINESE: dict[tuple[str, ...], list[str]] = {}
_ENGLISH: dict[str, set[str]] = {}
for _listed in read_table("glossary.toml").values():
    for _entry in entries(_listed):
        _english = _stems(_entry)
        for _word in filter(is_chinese, _entry.split()):
            _CHINESE.setdefault(_english, []).append(_word)
            _ENGLISH.setdefault(_word, set()).update(_english)


class Gloss:
    """The Chinese for an English text's words. Nothing in it can match an English request."""

    def __init__(self, text: str) -> None:
        stems = _stems(text)
        found = dict.fromkeys([*pairwise(stems), *zip(stems)])
        known = [_CHINESE[key] for key in found if key in _CHINESE]
        words = {word for own in known for word in own}
        self.text = "".join(dict.fromkeys(own[0] for own in known))
        self.keys = frozenset(key for word in words for key in _keys(word))
        self.characters = frozenset(word for word in words if len(word) == 1)


def spellings_of(option: str) -> list[str]:
    """Only for the whole of it: 水 is no name for `cooling_water`."""
    return _CHINESE.get(_stems(option), [])


def false_short_forms(text: str) -> set[str]:
    """Characters of its compounds that alone name something else: 阀门 is a valve, 门 a door."""
    spans = (text[at : at + n] for at in range(len(text)) for n in range(2, _LONGEST + 1))
    meant: dict[str, set[str]] = {}
    for compound in _ENGLISH.keys() & {span for span in spans if len(span) > 1}:
        for character in compound:
            meant.setdefault(character, set()).update(_ENGLISH[compound])
    english = {*_stems(text), stem("machine")}
    return {
        character
        for character, senses in meant.items()
        if character in _ENGLISH and _ENGLISH[character].isdisjoint(senses | english)
    }


@functools.cache
def _keys(word: str) -> frozenset[str]:
    return frozenset(filter(is_chinese, terms(word)))
