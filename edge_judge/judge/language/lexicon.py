"""The word lists beside this file, as look-up tables."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any, NamedTuple

import msgspec
import Stemmer


class Entry(NamedTuple):
    roles: frozenset[str] = frozenset()
    actions: tuple[str, ...] = ()  # the usual meaning first
    concepts: tuple[str, ...] = ()  # measures and qualities


def read_table(name: str) -> dict[str, Any]:
    return msgspec.toml.decode((resources.files(__package__) / name).read_bytes())


def entries(listed: str) -> list[str]:
    return [entry.strip() for entry in listed.split(",")]


def is_chinese(text: str) -> bool:
    return "\u4e00" <= text[:1] <= "\u9fff"


def alternatives(words: Iterable[str]) -> str:
    """A pattern for the longest of these that ends where a word ends."""
    return "|".join(
        re.escape(word) + ("(?![a-z])" if word[-1].isascii() and word[-1].isalpha() else "")
        for word in sorted(words, key=lambda word: (-len(word), word))
    )


_stemmer = Stemmer.Stemmer("english", 0)


@functools.lru_cache(8192)
def stem(word: str) -> str:
    return _stemmer.stemWord(word)


def _by_word(lists: Mapping[str, str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, listed in lists.items():
        for word in entries(listed):
            found[word].append(name)
    return found


_meanings = read_table("meanings.toml")
_roles = _by_word(read_table("grammar.toml"))
_actions = _by_word(_meanings["actions"])
_concepts = _by_word(_meanings["measures"] | _meanings["qualities"])

MEASURES = frozenset(_meanings["measures"])
WORDS = {
    word: Entry(
        frozenset(_roles.get(word, ())) - {"plain"},
        tuple(sorted(_actions.get(word, ()), key=lambda action: action != word)),
        tuple(_concepts.get(word, ())),
    )
    for word in {*_roles, *_actions, *_concepts}
}
# "leaking" and "stopped" mean what "leak" and "stop" mean. Grammar words do not inflect.
STEMS = {
    stem(word): entry._replace(roles=entry.roles & {"trouble"})
    for word, entry in sorted(WORDS.items(), key=lambda item: (-len(item[0]), item[0]))
    if word.isascii() and (entry.actions or entry.concepts or "trouble" in entry.roles)
}


def opposites(actions: Iterable[str]) -> frozenset[str]:
    return _paired_with(actions, _meanings["opposites"])


def neighbours(actions: Iterable[str]) -> frozenset[str]:
    return _paired_with(actions, _meanings["neighbours"])


def _paired_with(actions: Iterable[str], listed: list[list[str]]) -> frozenset[str]:
    given = set(actions)
    pairs = [*listed, *(pair[::-1] for pair in listed)]
    return frozenset(other for one, other in pairs if one in given) - given
