"""Match a request that differs from a confirmed one in its values at most. No model is needed."""

import time
from collections import OrderedDict
from collections.abc import Sequence

from edge_judge.judge.attempt import attempt
from edge_judge.judge.conversation import alone
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.profile import profile_of
from edge_judge.protocol import JudgeRequest
from edge_judge.snapshots import phrasing
from edge_judge.snapshots.handing import Match, fits_offer, next_step
from edge_judge.snapshots.lessons import needs_silence
from edge_judge.snapshots.recipes import bind_query
from edge_judge.snapshots.shapes import CONFIRMATIONS, Snapshot, Wording, wording_key
from edge_judge.snapshots.store import Store

_HOT = 4096  # matches: about 12 MB
_HOT_S = 60.0  # so that its figures stay fresh


class Repeats:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._hot: OrderedDict[tuple[object, ...], tuple[Match, float]] = OrderedDict()
        self._doubt = -1

    def drop_caches(self) -> None:
        self._hot.clear()

    def propose(
        self,
        request: JudgeRequest,
        catalogue: Catalogue,
        scopes: Sequence[str],
        max_age_days: float,
    ) -> tuple[Proposal | None, list[str]]:
        """Without a proposal: the scopes in which a rewording may still be looked for."""
        if (doubt := self._store.mark("doubt")) != self._doubt:
            self._doubt = doubt
            self._hot.clear()
        turns, made, now = phrasing.last_turns(request), len(request.steps or ()), time.time()
        hot_key = request.query, catalogue.digest, made, turns, *scopes
        match, found_at = self._hot.get(hot_key) or (None, 0.0)
        fresh = match and 0 <= now - found_at < _HOT_S
        if match and fresh and match.snapshot.standing(None, max_age_days, now) == "active":
            self._hot.move_to_end(hot_key)
            return next_step(match, request), []
        if not (scopes := [scope for scope in scopes if self._store.has_scope(scope)]):
            return None, []
        query = Sentence(request.query)
        template, context = phrasing.template_of(query), phrasing.context_summary(query, turns)
        for scope in scopes:
            known = False
            for position in dict.fromkeys((0, made)):
                if not (
                    found := self._store.lookup(wording_key(scope, context, position, template))
                ):
                    continue
                # A wording that is known and not trusted must not come back in as a rewording.
                known |= bool(found[1].contests) or found[0].confirmations < CONFIRMATIONS
                if found[0].standing(None, max_age_days, now) != "active":
                    continue
                match = _match(query, *found, catalogue, bool(turns))
                if match and (proposal := next_step(match, request)):
                    if not any(token.moment for token in query.values):  # "today" moves on
                        self._hot[hot_key] = match, now
                        if len(self._hot) > _HOT:
                            self._hot.popitem(last=False)
                    return proposal, []
            if known:
                return None, []
        return None, [] if context or query.cut else list(scopes)


def _match(
    query: Sentence, snapshot: Snapshot, wording: Wording, catalogue: Catalogue, talking: bool
) -> Match | None:
    if query.cut or not fits_offer(snapshot, catalogue):
        return None
    ask = alone(query)
    tries = [attempt(ask, profile_of(catalogue.tools[tool])) for tool in snapshot.tools]
    bound = bind_query(wording.recipes, tries, query)
    if not bound or bound.literals != wording.literals:
        return None
    if (talking and needs_silence(wording.recipes, tries)) or any(
        t.outright_objection() for t in tries
    ):
        return None
    # What only feedback speaks for, feedback must have said three times of these very words.
    unproven = any(t.profile.tool.risk != "read" and t.objection() for t in tries)
    doubtful = unproven or wording.contests or wording.is_particular
    if wording.confirmations < (CONFIRMATIONS if doubtful else 1):
        return None
    return Match(snapshot.id, snapshot, wording, bound.calls, "has this wording")
