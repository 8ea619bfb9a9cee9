"""Rank a catalogue's tools for one thing asked, and tell whether the best of them fits at all."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edge_judge.errors import DeclinedError
from edge_judge.judge.attempt import Attempt, attempt
from edge_judge.judge.choice.evidence import Evidence, shared_words, word_evidence
from edge_judge.judge.choice.index import Index
from edge_judge.judge.choice.meaning import Meaning, no_nearness
from edge_judge.judge.choice.weights import probability, score
from edge_judge.judge.conversation import Ask
from edge_judge.judge.tools.profile import Profile
from edge_judge.models.base import softmax

# Binding arguments is the costly evidence, so only this many tools get it.
SHORTLIST = 6
_WORD_IN_COSINES = 0.2
_BINDING_CPU_S = 0.06


@dataclass
class Ranked:
    attempt: Attempt
    evidence: Evidence
    share: float = 0.0  # the probability that it is the right one, if any is

    @property
    def name(self) -> str:
        return self.attempt.profile.tool.name


@dataclass
class Ranking:
    tools: list[Ranked]  # best first
    fits: float  # the probability that the request is for any of them
    offered: int  # how many tools
    cut: bool  # the model did not read all of the query
    truncated: bool = False  # or all of the rest
    judges: str = "meaning, words and arguments"

    @property
    def best(self) -> Ranked:
        return self.tools[0]

    def sort(self) -> None:
        self.tools.sort(key=lambda ranked: (-ranked.share, ranked.name))


class Allowance:
    """The time that one request may take. Binding is not announced as a model's pass is, so it
    must stay well short of the silence after which a worker counts as stalled."""

    def __init__(self, deadline: float) -> None:
        self.deadline, self._spent = deadline, [0.0]

    def attempt(self, ask: Ask, profile: Profile) -> Attempt:
        # The longest is left out, since it may only have met the garbage collector.
        spent = sum(self._spent) - max(self._spent)
        if spent > _BINDING_CPU_S or time.monotonic() > self.deadline:
            raise DeclinedError("deadline")
        started = time.thread_time()
        tried = attempt(ask, profile)
        self._spent.append(time.thread_time() - started)
        return tried


def rank(
    ask: Ask, index: Index, meaning: Meaning | None, allowance: Allowance, keep: Collection[str]
) -> Ranking:
    """Tools named in `keep` are on the shortlist whatever their words."""
    near = meaning.nearness(ask, index, allowance.deadline) if meaning else no_nearness(index)
    shared = shared_words(ask, index)
    promise = near.description + near.example + np.array(shared) * _WORD_IN_COSINES
    if keep:
        promise = promise + [100 * (profile.tool.name in keep) for profile in index.profiles]
    tools = []
    for place in np.argsort(-promise, kind="stable")[:SHORTLIST].tolist():
        tried = allowance.attempt(ask, index.profiles[place])
        evidence = word_evidence(tried) | {"shared_words": math.log1p(shared[place])}
        if meaning and near.query:
            echo, name_echo = meaning.echoes(near.query, index.cards[place])
            evidence |= {
                "description": float(near.description[place]),
                "name": float(near.name[place]),
                "example": float(near.example[place]),
                "echo": echo,
                "name_echo": name_echo,
            }
        tools.append(Ranked(tried, evidence))
    shares = softmax(np.array([score("rank", ranked.evidence) for ranked in tools]))
    for ranked, share in zip(tools, shares.tolist(), strict=True):
        ranked.share = share
    ranking = Ranking(tools, 0.0, len(index.profiles), near.cut)
    ranking.sort()
    ranking.fits = probability("fits", ranking.best.evidence)
    return ranking
