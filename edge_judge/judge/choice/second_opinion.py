"""Put a shortlist to Laya, as long a one as the time left allows."""

from itertools import product

from edge_judge.errors import DeclinedError
from edge_judge.judge.choice.ranking import Ranking
from edge_judge.judge.choice.reading import read_request
from edge_judge.judge.proposal import Proposal
from edge_judge.models.base import softmax
from edge_judge.models.laya import Laya
from edge_judge.models.runner import Runner
from edge_judge.models.tokenizer import Tokens
from edge_judge.protocol import JudgeRequest
from edge_judge.questions import Choice

_MOST_OPTIONS = 5
_MOST_SHARE_FOR_OPTIONS = 0.7
_NONE = "no tool"


def consult_laya(
    ranking: Ranking,
    request: JudgeRequest,
    earlier: Proposal | None,
    runner: Runner,
    deadline: float,
) -> None:
    """Average Laya's opinion into the ranking, so that neither model can overrule the other."""
    laya = runner.model
    assert isinstance(laya, Laya)
    if earlier and (total := sum(c.probability for c in earlier.candidates)):
        shares = {candidate.name: candidate.probability / total for candidate in earlier.candidates}
        for ranked in ranking.tools:
            ranked.share = shares.get(ranked.name, 0.0)
        ranking.sort()
    length = runner.longest_by(deadline)
    most = min(_MOST_OPTIONS, len(ranking.tools))
    # Fewer tools, down to two; then their names alone.
    for described, count in product((True, False), range(most, min(most, 2) - 1, -1)):
        # In order of name: Laya's answer depends on the order, and ours must not.
        shortlist = sorted(ranking.tools[:count], key=lambda ranked: ranked.name)
        # The space keeps a tool that is called "no tool" apart from that option.
        criteria = {f"{r.name} ": r.attempt.profile.tool.summary * described for r in shortlist}
        question = Choice(criteria | {_NONE: "none fits"}, instructions="Which tool fits?")
        if len((opening := laya.opening(question)).ids) <= length * _MOST_SHARE_FOR_OPTIONS:
            break
    else:
        raise DeclinedError("deadline")
    room = length - len(opening.ids) - 1
    reading = read_request(request, laya.tokenizer, room, laya.head.mask_text)
    row = laya.join(question, opening, Tokens(reading.ids, reading.truncated))
    vector = runner.vectors([row.main], deadline)[row.main]
    *opinions, none = softmax(laya.logits(row, [vector])).tolist()

    at_stake = sum(ranked.share for ranked in shortlist)
    for ranked, opinion in zip(shortlist, opinions, strict=True):
        ranked.share = (ranked.share + at_stake * opinion / max(1 - none, 1e-9)) / 2
    ranking.sort()
    ranking.fits = (earlier.fits + 1 - none) / 2 if earlier else 1 - none
    ranking.cut, ranking.truncated = reading.query_cut, reading.truncated
    ranking.judges = "both models" if earlier else "Laya, words and arguments"
