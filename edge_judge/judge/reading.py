"""Fit a request into a number of tokens, keeping what matters most."""

from typing import NamedTuple

from edge_judge.models.tokenizer import Tokenizer
from edge_judge.protocol import JudgeRequest, Turn
from edge_judge.questions import as_text

_MOST_TURNS = 256


class Reading(NamedTuple):
    ids: list[int]
    truncated: bool
    query_cut: bool


def read_request(request: JudgeRequest, tokenizer: Tokenizer, room: int, mask: str) -> Reading:
    """The query first; then the latest step, the last two turns and the first user turn, which
    share what is left; then the other turns, newest first. All appear in their own order."""

    def tokens(text: str, limit: int) -> tuple[list[int], bool]:
        # A space inside a special token's text keeps it text.
        for special in (mask, "[SEP]", "[CLS]", "</s>", "<s>", "<eos>", "<bos>"):
            text = text[: 64 * (limit + 64)].replace(special, f"{special[0]} {special[1:]}")
        return tokenizer.read(text, limit)

    turns = [Turn(content=t) if isinstance(t, str) else t for t in request.context or ()]
    last = len(turns) - 1
    first_user = next((index for index, turn in enumerate(turns) if turn.role == "user"), last)
    essential = [index for index in dict.fromkeys((last, last - 1, first_user)) if index >= 0]
    texts = {n: f"{turns[n].role}: {as_text(turns[n].content)}\n" for n in essential}
    if request.steps:
        step = request.steps[-1]
        outcome = f"{step.status} {as_text(step.result)}"
        texts[last + 2] = f"\ncalled {step.tool_name}({as_text(step.args or {})}): {outcome}"

    query, query_cut = tokens(request.query, room)
    kept, room, truncated = {last + 1: query}, room - len(query), query_cut
    wanted = {place: tokens(text, room) for place, text in texts.items()}
    for done, place in enumerate(sorted(wanted, key=lambda place: len(wanted[place][0]))):
        ids, cut = wanted[place]
        kept[place] = ids[: room // (len(wanted) - done)]
        room -= len(kept[place])
        truncated |= cut or len(kept[place]) < len(ids)
    others = [index for index in range(last, -1, -1) if index not in kept]
    for index in others[:_MOST_TURNS]:
        ids, cut = tokens(f"{turns[index].role}: {as_text(turns[index].content)}\n", room)
        if cut:
            break
        kept[index], room = ids, room - len(ids)
    truncated |= any(index not in kept for index in others)
    return Reading([token for place in sorted(kept) for token in kept[place]], truncated, query_cut)
