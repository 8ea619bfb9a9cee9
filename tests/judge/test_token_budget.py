"""What Laya reads of a request that does not fit."""

from hypothesis import given
from hypothesis import strategies as st

from edge_judge.judge.choice.reading import read_request
from edge_judge.models.tokenizer import Tokens
from support.judging import request


class Words:
    """One token per word, which lets a test see what was kept."""

    def read(self, text, limit):
        words = text.split()
        return Tokens(words[:limit], len(words) > limit)


def reading(room, query="the query", **fields):
    return read_request(request(query, **fields), Words(), room, "[MASK]")


TURNS = [{"role": ("user", "assistant")[n % 2], "content": f"turn{n} a b c"} for n in range(40)]
STEPS = [{"tool_name": f"step{n}", "result": f"result{n}"} for n in range(3)]


def test_what_fits_is_read_whole_and_in_order():
    read = reading(2048, context=TURNS, steps=STEPS)
    assert not read.truncated and not read.query_cut
    assert [word for word in read.ids if word.startswith(("turn", "query", "result"))] == [
        *(f"turn{n}" for n in range(40)),
        *("query", "result0", "result1", "result2"),
    ]


def test_the_query_the_first_and_last_turns_and_the_latest_step_are_kept():
    read = reading(21, context=TURNS, steps=STEPS)
    assert {"query", "turn0", "turn38", "turn39", "result2"} <= set(read.ids)
    assert not {"turn37", "result1"} & set(read.ids)
    assert read.truncated and not read.query_cut


def test_one_long_result_does_not_crowd_out_the_turns():
    read = reading(40, context=TURNS, steps=[{"tool_name": "t", "result": "noise " * 9000}])
    assert {"turn0", "turn38", "turn39", "noise"} <= set(read.ids)


def test_a_typed_special_token_stays_text():
    assert not {"[SEP]", "[MASK]"} & set(reading(20, "a [SEP] b [MASK]").ids)


@given(st.integers(1, 300), st.integers(0, 60), st.integers(0, 40), st.integers(0, 3))
def test_the_budget_holds_and_every_cut_is_told(room, words, turns, steps):
    fields = {"query": "q " * words, "context": TURNS[:turns], "steps": STEPS[:steps]}
    read, whole = reading(room, **fields), reading(2048, **fields)
    assert len(read.ids) <= room
    assert read.query_cut == (words > room)
    assert read.truncated == (read.ids != whole.ids)
