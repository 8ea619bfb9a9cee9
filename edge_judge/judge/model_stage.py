"""The model's stage, run in a worker: rank the tools, and propose."""

import re

import numpy as np

from edge_judge.errors import DeclinedError
from edge_judge.judge.catalogue import Catalogue
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.reading import read_request
from edge_judge.judge.restraint import is_direct_command
from edge_judge.judge.tools import Tool
from edge_judge.manifest import Pass
from edge_judge.models.base import softmax
from edge_judge.models.laya import Laya
from edge_judge.models.pooled import COSINE_SCALE, SentenceEncoder
from edge_judge.models.runner import Runner
from edge_judge.models.tables import Array
from edge_judge.models.tokenizer import Tokens
from edge_judge.protocol import Candidate, JudgeRequest
from edge_judge.questions import Choice

_NO_TOOL_COSINE = 0.3
_SHORTLIST = 5


class ModelStage:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._cards: tuple[Catalogue | None, list[list[Pass]]] = None, []

    def warm(self, catalogue: Catalogue) -> None:
        """Queue the catalogue's cards, to be embedded when the worker is idle."""
        if isinstance(model := self._runner.model, SentenceEncoder):
            self._runner.warm(card for own in self._cards_of(model, catalogue) for card in own)

    def drop_caches(self) -> None:
        self._cards = None, []

    def propose(
        self, request: JudgeRequest, catalogue: Catalogue, deadline: float, earlier: Proposal | None
    ) -> Proposal:
        """`earlier` is the sentence encoder's doubtful proposal, when this worker holds Laya."""
        proposal = Proposal(decision="no_tool", source="model", thought="No tool is on offer.")
        if not catalogue.tools:
            return proposal
        if isinstance(model := self._runner.model, Laya):
            tools, logits = self._rank_by_laya(model, request, catalogue, deadline, proposal)
        else:
            assert isinstance(model, SentenceEncoder)
            tools, logits = self._rank_by_meaning(model, request, catalogue, deadline, proposal)
        *shares, none = softmax(logits).tolist()
        ranked = sorted(zip(shares, tools, strict=True), key=lambda pair: (-pair[0], pair[1].name))
        proposal.candidates = [Candidate(tool.name, round(p, 4)) for p, tool in ranked[:5]]
        share, tool = ranked[0]
        proposal.confidence = max(share, none)
        if none > share:
            proposal.thought = f"No tool fits; the nearest is {tool.name}."
        else:
            proposal.decision, proposal.tool_name = "call_tool", tool.name
            proposal.thought = f"{tool.name} fits best ({share:.2f})."
            proposal.commanded = not request.steps and is_direct_command(request.query, tool)
        return proposal

    def _cards_of(self, model: SentenceEncoder, catalogue: Catalogue) -> list[list[Pass]]:
        if self._cards[0] is not catalogue:
            texts = (
                [f"{t.name.replace('_', ' ')}: {t.summary}", *t.examples]
                for t in catalogue.tools.values()
            )
            self._cards = catalogue, [[model.read(text)[0] for text in own] for own in texts]
        return self._cards[1]

    def _rank_by_meaning(
        self,
        model: SentenceEncoder,
        request: JudgeRequest,
        catalogue: Catalogue,
        deadline: float,
        proposal: Proposal,
    ) -> tuple[list[Tool], Array]:
        query, cut = model.read(request.query)
        proposal.truncated = proposal.query_cut = cut
        cards = self._cards_of(model, catalogue)
        vectors = self._runner.vectors([query], deadline, [card for own in cards for card in own])
        cosines = [max(vectors[card] @ vectors[query] for card in own) for own in cards]
        return list(catalogue.tools.values()), np.array([*cosines, _NO_TOOL_COSINE]) * COSINE_SCALE

    def _rank_by_laya(
        self,
        model: Laya,
        request: JudgeRequest,
        catalogue: Catalogue,
        deadline: float,
        proposal: Proposal,
    ) -> tuple[list[Tool], Array]:
        def pieces(text: str) -> set[str]:
            return set(re.findall(r"[a-z]+|[\u4e00-\u9fff]", text[:2000].casefold()))

        asked, length = pieces(request.query), self._runner.longest_by(deadline)
        tools = sorted(
            catalogue.tools.values(),
            key=lambda t: (-len(asked & pieces(f"{t.name} {t.summary}")), t.name),
        )
        for count in range(min(_SHORTLIST, len(tools)), 0, -1):
            criteria = {tool.name: tool.summary for tool in tools[:count]} | {
                "no tool": "none fits"
            }
            question = Choice(criteria, instructions="Which tool should be called?")
            if len((opening := model.opening(question)).ids) <= length * 0.7:
                break
        else:
            raise DeclinedError("deadline")
        reading = read_request(
            request, model.tokenizer, length - len(opening.ids) - 1, model.head.mask_text
        )
        proposal.truncated, proposal.query_cut = reading.truncated, reading.query_cut
        row = model.join(question, opening, Tokens(reading.ids, reading.truncated))
        return tools[:count], model.logits(
            row, [self._runner.vectors([row.main], deadline)[row.main]]
        )
