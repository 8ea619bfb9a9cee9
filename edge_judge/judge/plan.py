"""Work out what a query asks for: one ranking for each of its parts."""

from collections.abc import Callable

from edge_judge.judge import conversation
from edge_judge.judge.choice.ranking import Ranking
from edge_judge.judge.conversation import Ask
from edge_judge.judge.language.sentence import Sentence
from edge_judge.protocol import JudgeRequest

LIKELY = 0.5


def is_clear(ranking: Ranking) -> bool:
    return ranking.fits >= LIKELY and ranking.best.attempt.is_clear


def plan(query: Sentence, request: JudgeRequest, rank: Callable[[Ask], Ranking]) -> list[Ranking]:
    """A plain request is ranked once. Other readings are tried only where it has their marks."""
    turns = conversation.recent_turns(request)
    if ask := conversation.follow_up(query, turns):
        ranking = rank(ask)
        if ranking.fits >= LIKELY and ranking.best.attempt.amendments_fit:
            return [ranking]
    whole = rank(conversation.alone(query))
    tried = whole.best.attempt
    incomplete = tried.missing or whole.fits < LIKELY or not tried.values
    if incomplete and (ask := conversation.referring_back(query, turns)):
        ranking = rank(ask)
        if ranking.fits >= LIKELY and len(ranking.best.attempt.values) > len(tried.values):
            return [ranking]
    if len(tried.ask.chain) == 1 and query.roles & {"and", "then", "break"}:
        joined = query.roles & {"and", "then"}
        if tried.strays or tried.unclear or (joined and (tried.unknown or not is_clear(whole))):
            return _in_parts(query, rank) or [whole]
    return [whole]


def _in_parts(query: Sentence, rank: Callable[[Ask], Ranking]) -> list[Ranking]:
    """Nothing, unless every part is clear: the one that is not could be a condition."""
    parts, rankings = conversation.parts_of(query), list[Ranking]()
    for place, part in enumerate(parts):
        ranking = rank(Ask([part]))
        if place and ranking.best.attempt.missing:
            ranking = rank(Ask([part], [parts[place - 1]]))
        if not is_clear(ranking):
            return []
        rankings.append(ranking)
    return rankings
