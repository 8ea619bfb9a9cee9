"""The model's stage, run in a worker: choose a tool, bind its arguments, and propose."""

from collections.abc import Mapping

import msgspec
import numpy as np

from edge_judge.bundle.manifest import ACTION_TASK, INTENT_TASK
from edge_judge.judge.attempt import attempt
from edge_judge.judge.choice.index import Index
from edge_judge.judge.choice.indexes import Indexes
from edge_judge.judge.choice.meaning import Meaning
from edge_judge.judge.choice.ranking import Allowance, Ranking, rank
from edge_judge.judge.choice.second_opinion import consult_laya
from edge_judge.judge.conversation import Ask, alone
from edge_judge.judge.gate import MOST_STEPS
from edge_judge.judge.intent import intent_of
from edge_judge.judge.language.sentence import Sentence, load_libraries
from edge_judge.judge.learned.experience import site_intent, with_experience
from edge_judge.judge.plan import LIKELY, plan
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.propose import propose_chosen, propose_for
from edge_judge.judge.steps.progress import grade, next_move
from edge_judge.judge.steps.relevance import is_off_topic
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.profile import Profile
from edge_judge.models.learned import LearnedHead
from edge_judge.models.pooled import SentenceEncoder
from edge_judge.models.runner import Runner
from edge_judge.models.tables import Array
from edge_judge.protocol import JudgeRequest


class ModelStage:
    def __init__(self, runner: Runner, heads: Mapping[str, LearnedHead]) -> None:
        load_libraries()
        self._runner, self.heads = runner, heads
        model = runner.model
        self._encoder = model if isinstance(model, SentenceEncoder) else None
        self._meaning = Meaning(runner, self._encoder) if self._encoder else None
        self.indexes = Indexes(runner, self._encoder)

    def drop_caches(self) -> None:
        self.indexes.clear()
        if self._meaning:
            self._meaning.drop_caches()

    def begin(self, request: JudgeRequest) -> Sentence:
        if self._meaning:
            self._meaning.begin_request()
        return Sentence(request.query)

    def vector(self, query: Sentence, deadline: float) -> Array | None:
        """None unless the model is a sentence encoder. With no text, zeros."""
        if not (self._meaning and self._encoder):
            return None
        if not query.tokens:
            return np.zeros(self._encoder.width, np.float32)
        return self._meaning.read(query.text, deadline)[2]

    def intent(self, query: Sentence, chosen: Profile | None, deadline: float) -> str | None:
        if (head := self.heads.get(INTENT_TASK)) and (
            vector := self.vector(query, deadline)
        ) is not None:
            return site_intent(head, query, vector)
        return intent_of(query, chosen)

    def propose(
        self,
        request: JudgeRequest,
        catalogue: Catalogue,
        deadline: float,
        earlier: Proposal | None,
        query: Sentence | None = None,
    ) -> Proposal:
        """`earlier` is the sentence encoder's doubtful proposal, when this worker holds Laya.
        `query` is what `begin` gave, if it was called."""
        query = query or self.begin(request)
        index, rankings = self._read(query, request, catalogue, deadline, earlier)
        proposal = self._next_step(request, rankings, index, deadline)
        if ACTION_TASK in self.heads and (len(rankings) <= 1 or request.steps):
            vector = self.vector(query, deadline)
            assert vector is not None

            def propose_tool(name: str) -> Proposal:
                ask = rankings[0].best.attempt.ask if rankings else alone(query)
                return propose_chosen(attempt(ask, index.by_name[name]), request)

            proposal = with_experience(
                proposal, self.heads, request, query, catalogue, vector, propose_tool
            )
        chosen = next((r.best.attempt.profile for r in rankings if r.fits >= LIKELY), None)
        proposal.intent = self.intent(
            query, index.by_name.get(proposal.tool_name or "", chosen), deadline
        )
        proposal.query_cut = query.cut or any(ranking.cut for ranking in rankings)
        proposal.truncated = proposal.query_cut or any(r.truncated for r in rankings)
        # One more opinion cannot be shared out among several parts, and grades no result.
        proposal.doubtful &= len(rankings) == 1 and not request.steps
        if proposal.query_cut and proposal.decision == "finish":
            proposal.decision = "escalate"
            proposal.thought += " But part of the query went unread."
        return proposal

    def rank_parts(
        self, request: JudgeRequest, catalogue: Catalogue, deadline: float, earlier: Proposal | None
    ) -> list[Ranking]:
        """The evidence behind a proposal, for whatever fits constants to it."""
        return self._read(self.begin(request), request, catalogue, deadline, earlier)[1]

    def _read(
        self,
        query: Sentence,
        request: JudgeRequest,
        catalogue: Catalogue,
        deadline: float,
        earlier: Proposal | None,
    ) -> tuple[Index, list[Ranking]]:
        index, allowance = self.indexes.ready(catalogue), Allowance(deadline)
        shortlist = [candidate.name for candidate in earlier.candidates] if earlier else []

        def rank_tools(ask: Ask) -> Ranking:
            ranking = rank(ask, index, self._meaning, allowance, shortlist)
            if not self._meaning:
                part = msgspec.structs.replace(request, query=ask.text)
                consult_laya(ranking, part, earlier, self._runner, deadline)
            return ranking

        return index, plan(query, request, rank_tools) if query.tokens and index.profiles else []

    def _next_step(
        self, request: JudgeRequest, rankings: list[Ranking], index: Index, deadline: float
    ) -> Proposal:
        if steps := (request.steps or [])[-MOST_STEPS:]:
            checks = [grade(step, index) for step in steps]
            meaning = self._meaning if checks[-1] == "ok" else None
            if meaning and is_off_topic(steps[-1], request.query, index, meaning, deadline):
                checks[-1] = "irrelevant"
            return next_move(rankings, steps, checks, index)
        if rankings:
            return propose_for(rankings[0], rankings[0].best.attempt.calls[0])
        why = "Nothing is asked." if index.profiles else "No tool is on offer."
        return Proposal(decision="no_tool", source="model", thought=why)
