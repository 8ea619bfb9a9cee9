"""Match a request that asks in other words for what a snapshot decides. It runs in the worker.

Similarity only ranks. A match must also have the mood, the intent and the slots of confirmed
wordings, and its words must be theirs: an encoder sees little between a request and its near twin.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from cachetools import LRUCache

from edge_judge.judge.attempt import Attempt, attempt
from edge_judge.judge.choice.index import Index
from edge_judge.judge.conversation import alone
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.profile import Profile
from edge_judge.judge.tools.vocabulary import is_known
from edge_judge.models.tables import Array
from edge_judge.snapshots import phrasing
from edge_judge.snapshots.handing import Match, fits_offer
from edge_judge.snapshots.lessons import argument_tokens
from edge_judge.snapshots.shapes import CONFIRMATIONS, Snapshot, Wording
from edge_judge.snapshots.store import Store

_SCALE = 400  # a unit vector's parts seldom pass 0.3
_HOT_SNAPSHOTS, _HOT_IN_A_SCOPE = 8192, 2048
_HOT_WORDINGS, _HOT_IN_A_SNAPSHOT = 24_000, 400  # about 40 MB
_SHORTLIST, _NEIGHBOURS = 6, 3

NEAR, LEAD = 0.78, 0.14  # cosines: to its own wordings, and beyond any other decision's
NEAR_IN_THE_SAME_WORDS = 0.65  # other values alone move a short sentence far
WORD_ODDS = 10  # how much likelier the query's words must be here than under any other decision
SEASONED = 12  # wordings, before any word may be new
CORE, USUAL, MOST_NEW = 0.9, 0.25, 1 / 3


def packed(vector: Array) -> bytes:
    return np.clip(np.rint(vector * _SCALE), -127, 127).astype(np.int8).tobytes()


def _unpacked(rows: Sequence[bytes], width: int) -> Array:
    matrix = np.frombuffer(b"".join(rows), np.int8).reshape(-1, width).astype(np.float32)
    return matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + 1e-6)


class _Shelf:
    """The most lately changed snapshots of one scope."""

    def __init__(self, width: int) -> None:
        self.change = 0
        self.rows: list[tuple[int, str, Snapshot]] = []
        self.centres = np.zeros((0, width), np.float32)
        self._places: dict[str, int] = {}

    def update(self, changes: list[tuple[int, str, Snapshot]]) -> None:
        self.change, width = changes[-1][0], self.centres.shape[1]
        changes = [row for row in changes if row[2].position == 0 and not row[2].context]
        new = [row for row in changes if row[1] not in self._places]
        self._places |= {row[1]: len(self.rows) + place for place, row in enumerate(new)}
        if new:
            self.rows += new
            self.centres = np.pad(self.centres, ((0, len(new)), (0, 0)))
        places = [self._places[row[1]] for row in changes]
        centres = [s.centre if len(s.centre) == width else bytes(width) for _, _, s in changes]
        self.centres[places] = _unpacked(centres, width)
        for place, row in zip(places, changes, strict=True):
            self.rows[place] = row


class _Wordings:
    def __init__(self, change: int, wordings: list[Wording], width: int) -> None:
        self.change = change
        self.all = [wording for wording in wordings if len(wording.vector) == width]
        self._vectors = _unpacked([wording.vector for wording in self.all], width)
        for wording in self.all:
            wording.vector = b""
        self.uses = Counter(word for wording in self.all for word in wording.words)

    def nearest(self, vector: Array) -> tuple[list[int], list[float]]:
        cosines = self._vectors @ vector
        order = np.argsort(-cosines)[:16]
        return order.tolist(), cosines[order].tolist()

    def log_likelihood(self, words: Collection[str]) -> float:
        return sum(math.log((self.uses[word] + 0.1) / (len(self.all) + 5)) for word in words)

    def used_by(self, share: float) -> set[str]:
        return {word for word, count in self.uses.items() if count >= share * len(self.all)}


class Rewordings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._shelves: LRUCache[str, _Shelf] = LRUCache(_HOT_SNAPSHOTS, lambda s: len(s.rows) + 1)
        self._wordings: LRUCache[str, _Wordings] = LRUCache(_HOT_WORDINGS, lambda w: len(w.all) + 1)

    def match(
        self,
        query: Sentence,
        vector: Array,
        scope: str,
        catalogue: Catalogue,
        index: Index,
        intent: Callable[[Profile], str | None],
        max_age_days: float,
    ) -> Match | None:
        shelf, ranked = self._shelf(scope, len(vector)), []
        for place in np.argsort(-(shelf.centres @ vector))[:_SHORTLIST].tolist():
            change, id, snapshot = shelf.rows[place]
            own = self._wordings_of(change, id, len(vector))
            if own.all:
                order, cosines = own.nearest(vector)
                ranked.append((fmean(cosines[:_NEIGHBOURS]), id, snapshot, own, order, cosines))
        ranked.sort(key=lambda row: -row[0])
        if (
            not ranked
            or ranked[0][5][0] < NEAR_IN_THE_SAME_WORDS
            or not (tools := ranked[0][2].tools)
        ):
            return None
        rivals = [(row[0], row[3]) for row in ranked if row[2].tools != tools]
        least = LEAD + (rivals[0][0] if rivals else 0.0)
        if ranked[0][0] < least or not fits_offer(ranked[0][2], catalogue):
            return None
        ask = alone(query)
        tries = [attempt(ask, index.by_name[tool]) for tool in tools]
        if len(ask.chain) > 1 or any(len(tried.calls) > 1 for tried in tries):
            return None
        wanted, now = intent(tries[0].profile), time.time()
        values = argument_tokens(tries)
        mood, telling = phrasing.mood_of(query, values), phrasing.telling_tokens(query, values)
        words = {*map(phrasing.word_of, telling)}
        elsewhere = max((other.log_likelihood(words) for _, other in rivals), default=-math.inf)
        for nearness, id, snapshot, own, order, cosines in ranked:
            if (snapshot.tools, snapshot.intent) != (tools, wanted) or nearness < least:
                continue
            if own.log_likelihood(words) - elsewhere < math.log(WORD_ODDS):
                continue
            if snapshot.standing(None, max_age_days, now) != "active" or not fits_offer(
                snapshot, catalogue
            ):
                continue
            alike = [
                (cosine, wording)
                for place, cosine in zip(order, cosines, strict=True)
                if (wording := own.all[place]).mood == mood
                and not wording.is_particular
                and wording.confirmations >= (CONFIRMATIONS if wording.contests else 1)
            ][:_NEIGHBOURS]
            same_words = any({*wording.words} == words for _, wording in alike)
            if not alike or alike[0][0] < max(
                least, NEAR_IN_THE_SAME_WORDS if same_words else NEAR
            ):
                continue
            new = [t for t in telling if phrasing.word_of(t) not in own.uses]
            new = [t for t in new if not any(is_known(t, tried.profile) for tried in tries)]
            if not _may_act(tries, bool(new)):
                continue
            for cosine, wording in alike:
                calls = _calls(wording, tries)
                if calls is not None and _says_the_same(telling, new, wording, own, index):
                    return Match(
                        id, snapshot, wording, calls, f"has a wording as near as {cosine:.2f}"
                    )
        return None

    def _shelf(self, scope: str, width: int) -> _Shelf:
        shelf = self._shelves.get(scope)
        if shelf is None or len(shelf.rows) > 2 * _HOT_IN_A_SCOPE:
            shelf = _Shelf(width)
        if changes := self._store.changed(scope, shelf.change, _HOT_IN_A_SCOPE):
            if len(changes) == _HOT_IN_A_SCOPE:  # there may be more, which it would never see
                shelf = _Shelf(width)
            shelf.update(changes)
            self._shelves[scope] = shelf
        return shelf

    def _wordings_of(self, change: int, id: str, width: int) -> _Wordings:
        own = self._wordings.get(id)
        if own is None or own.change != change:
            stored = self._store.wordings(id, _HOT_IN_A_SNAPSHOT)
            own = self._wordings[id] = _Wordings(change, stored, width)
        return own


def _may_act(tries: Sequence[Attempt], has_new_words: bool) -> bool:
    """A tool that is known to act needs a plain command. One that merely declares no risk may also
    be asked for in words that were all confirmed before."""
    return not any(
        tried.profile.tool.risk != "read"
        and tried.objection()
        and (tried.profile.known_to_act or has_new_words or tried.outright_objection())
        for tried in tries
    )


def _calls(wording: Wording, tries: Sequence[Attempt]) -> list[dict[str, Any]] | None:
    """The query must fill the wording's slots and no others. Only a chain may start with one
    empty, and then asks for it."""
    calls = [tried.calls[0] for tried in tries]
    for recipe, tried, call in zip(wording.recipes, tries, calls, strict=True):
        slots = {name for name, origin in recipe.items() if origin.kind == "query"}
        if tried.unclear or call.keys() - slots or (len(tries) == 1 and call.keys() != slots):
            return None
    explained = argument_tokens(tries)
    takes_values = any(tried.profile.parameters for tried in tries)
    strays = [token for tried in tries for token in tried.strays if token not in explained]
    doubted = any(len(tried.doubts) > min(len(tried.strays), 2) for tried in tries)
    acts = any(tried.profile.tool.risk != "read" for tried in tries)
    # A tool without parameters may be asked for with values, if it has been before.
    return None if doubted or (strays and (takes_values or acts or not wording.literals)) else calls


def _says_the_same(
    telling: list[Token], new: list[Token], wording: Wording, own: _Wordings, index: Index
) -> bool:
    """New words may stand where rare ones stood, as one city for another, and nowhere else."""
    words = {*map(phrasing.word_of, telling)}
    seasoned = len(own.all) >= SEASONED
    if not new:
        return own.used_by(CORE) <= words if seasoned else {*wording.words} <= words
    if not seasoned or len(new) > MOST_NEW * len(telling):
        return False
    if any(token.actions or any(key in index.holders for key in token.keys) for token in new):
        return False
    return own.used_by(CORE) | (own.used_by(USUAL) & {*wording.words}) <= words
