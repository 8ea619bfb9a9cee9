"""A catalogue, prepared for ranking. A large one is prepared a slice at a time."""

import math
import time
from collections import defaultdict

from edge_judge.bundle.manifest import Pass
from edge_judge.judge.language.tokens import name_as_words
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.profile import Profile
from edge_judge.models.pooled import SentenceEncoder
from edge_judge.models.tables import Array

_MOST_KIN = 8
_CARD_CHARACTERS = 300


class Index:
    def __init__(self, catalogue: Catalogue, encoder: SentenceEncoder | None) -> None:
        # In order of name, so that no answer depends on the order of the offer.
        self._waiting = [catalogue.tools[name] for name in sorted(catalogue.tools, reverse=True)]
        self._encoder = encoder
        self.size = catalogue.size
        self.profiles: list[Profile] = []
        self.by_name: dict[str, Profile] = {}
        self.cards: list[list[Pass]] = []  # per tool: description, name, gloss, examples
        self.vectors: Array | None = None  # of all cards, once they are embedded
        self.holders: dict[str, list[int]] = defaultdict(list)  # the tools that use a term

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def prepare_until(self, stop: float) -> list[Pass]:
        """Returns the new cards."""
        done = len(self.cards)
        while self._waiting:
            profile = Profile(self._waiting.pop())
            for term in profile.terms:
                self.holders[term].append(len(self.profiles))
            self.profiles.append(profile)
            self.by_name[profile.tool.name] = profile
            self.cards.append(self._cards_of(profile))
            if not self._waiting:
                _introduce_kin(self.profiles)
            if time.monotonic() > stop:
                break
        return [card for own in self.cards[done:] for card in own]

    def rarity(self, term: str) -> float:
        """1 for a term that only one tool uses, falling towards 0 for one that all use."""
        tools = len(self.profiles)
        return math.log(1 + tools / len(self.holders[term])) / math.log(1 + tools)

    def _cards_of(self, profile: Profile) -> list[Pass]:
        if not self._encoder:
            return []
        name = name_as_words(profile.tool.name)
        described = f"{name}: {profile.description[:_CARD_CHARACTERS]}"
        texts = [described, name, profile.gloss.text or name]  # a filler, which never counts
        return [self._encoder.read(t)[0] for t in (*texts, *(e.text for e in profile.examples))]


def _introduce_kin(profiles: list[Profile]) -> None:
    """`start_pump` and `stop_pump` are about one thing, so each may use the other's nouns."""
    families = defaultdict(list)
    for profile in profiles:
        families[frozenset(token.keys for token in profile.subject)].append(profile)
    for subject, family in families.items():
        if subject and 1 < len(family) <= _MOST_KIN:
            terms = frozenset().union(*(profile.terms for profile in family))
            for profile in family:
                profile.kin_terms = terms
