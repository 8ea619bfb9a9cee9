"""Fit a request into a number of tokens, keeping what matters most."""

from typing import NamedTuple

from edge_judge.models.tokenizer import Tokenizer
from edge_judge.protocol import JudgeRequest, Turn
from edge_judge.questions import as_text

_MOST_OTHERS = 256


class Reading(NamedTuple):
    ids: list[int]
    truncated: bool
    query_cut: bool


def read_request(request: JudgeRequest, tokenizer: Tokenizer, room: int, mask: str) -> Reading:
    """The query first; then the latest step, the last two turns and the first user turn, which
    share what is left; then the other steps and turns, newest first. All keep their own order."""
    turns, steps = request.context or [], request.steps or []
    query_place, end = len(turns), len(turns) + len(steps)

    def tokens(place: int, limit: int) -> tuple[list[int], bool]:
        if place < query_place:
            turn = _as_turn(turns[place])
            text = f"{turn.role}: {as_text(turn.content)}\n"
        elif place > query_place:
            step = steps[place - query_place - 1]
            outcome = f"{step.status} {as_text(step.result)}"
            text = f"\ncalled {step.tool_name}({as_text(step.args or {})}): {outcome}"
        else:
            text = request.query
        # A space inside a special token's text keeps it text.
        for special in (mask, "[SEP]", "[CLS]", "</s>", "<s>", "<eos>", "<bos>"):
            text = text[: 64 * (limit + 64)].replace(special, f"{special[0]} {special[1:]}")
        return tokenizer.read(text, limit)

    query, query_cut = tokens(query_place, room)
    kept, room, truncated = {query_place: query}, room - len(query), query_cut
    first_user = next((n for n, turn in enumerate(turns) if _as_turn(turn).role == "user"), -1)
    essential = {end, query_place - 1, query_place - 2, first_user} - {query_place}
    wanted = {place: tokens(place, room) for place in sorted(essential) if place >= 0}
    for done, place in enumerate(sorted(wanted, key=lambda place: len(wanted[place][0]))):
        ids, cut = wanted[place]
        kept[place] = ids[: room // (len(wanted) - done)]
        room -= len(kept[place])
        truncated |= cut or len(kept[place]) < len(ids)
    others = [place for place in range(end, -1, -1) if place not in kept]
    for place in others[:_MOST_OTHERS]:
        ids, cut = tokens(place, room)
        if cut:
            break
        kept[place], room = ids, room - len(ids)
    truncated |= any(place not in kept for place in others)
    return Reading([token for place in sorted(kept) for token in kept[place]], truncated, query_cut)


def _as_turn(turn: str | Turn) -> Turn:
    return Turn(content=turn) if isinstance(turn, str) else turn
