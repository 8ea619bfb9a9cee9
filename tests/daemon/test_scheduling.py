"""The queue, the clock and the NPU's memory, without processes."""

import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_judge.bundle import Bundle
from edge_judge.bundle.allocation import allocate, memory_mb, schedule
from edge_judge.errors import DeclinedError
from edge_judge.models import load_model
from edge_judge.models.backends.sim import SimBackend
from edge_judge.models.runner import Runner
from edge_judge.models.tokenizer import Tokenizer
from edge_judge.workers.queue import FairQueue


@given(st.lists(st.sampled_from([b"a", b"a", b"a", b"b", b"c"]), max_size=40), st.integers(3, 9))
def test_the_queue_is_bounded_fair_and_loses_nothing(clients, limit):
    queue, items = FairQueue(limit), list(enumerate(clients))
    evicted = [out for item in items if (out := queue.push(item[1], item))]
    assert len(queue) <= limit
    served = [queue.pop() for _ in range(len(queue))]
    assert sorted(served + evicted) == items
    assert {client for _, client in served[: len(set(clients))]} == set(clients)


@pytest.fixture
def runner(encoder_bundle):
    bundle = Bundle.open(encoder_bundle)
    model = load_model(encoder_bundle, bundle.manifest.head, 64)
    backend = SimBackend(bundle, model)
    backend.ran, run = [], backend.run
    backend.run = lambda passes: backend.ran.extend(passes) or run(passes)
    return Runner(model, backend, lambda _: None)


def test_work_that_cannot_finish_is_never_started(runner):
    runner.backend.expected_ms = lambda tokens: 60_000.0
    with pytest.raises(DeclinedError, match="deadline"):
        runner.vectors([runner.model.sample_pass(16)], time.monotonic() + 30)
    assert not runner.backend.ran
    # The refusal makes it time itself again, and so find that it is really much faster.
    runner.use_idle_time()
    assert runner.vectors([runner.model.sample_pass(16)], time.monotonic() + 30)


def test_cards_that_do_not_fit_are_made_when_idle_and_only_once(runner):
    query, *cards = (runner.model.sample_pass(16, seed) for seed in range(31))
    with pytest.raises(DeclinedError):
        runner.vectors([query], time.monotonic(), cards)
    while runner.warming:
        runner.use_idle_time()
    runner.backend.ran.clear()
    assert len(runner.vectors([query], time.monotonic() + 60, cards)) == 31
    assert runner.backend.ran == [query]


def test_a_dropped_length_is_a_memory_fallback_and_not_a_cut(runner):
    runner.backend.limit_lengths(True)
    with pytest.raises(DeclinedError, match="memory"):
        runner.vectors([runner.model.sample_pass(64)], time.monotonic() + 60)


@given(st.text("stop 号线,", max_size=900), st.integers(1, 40), st.booleans())
def test_reading_part_of_a_text_gives_the_tokens_of_the_whole(laya_bundle, text, limit, keep_end):
    tokenizer = Tokenizer(laya_bundle / "tokenizer.json")
    whole = tokenizer.ids(text)
    expected = whole[-limit:] if keep_end else whole[:limit]
    assert tokenizer.read(text, limit, keep_end=keep_end) == (expected, len(whole) > limit)


def test_passes_take_a_core_each_only_when_that_is_sooner():
    together, apart = {32: 10, 64: 20, 128: 50}, {64: 35}
    assert schedule([60, 60, 20], together, apart) == (35, True)
    assert schedule([20, 20, 20], together, apart) == (30, False)
    assert schedule([60], together, apart) == (20, False)
    assert schedule([100, 60, 60], together, apart) == (90, False)


@given(st.integers(260, 3000))
def test_graphs_stay_within_their_budget(budget):
    cost = SimpleNamespace(weights_mb=100)
    graphs = {
        n: SimpleNamespace(cost=cost, memory_mb=105, estimated_ms=(1.6 * n, 0, n))
        for n in (32, 64, 128, 512)
    }
    chosen = allocate(graphs, budget, three_cores=True)
    assert memory_mb(chosen, graphs) <= budget
    assert (512 in chosen.lengths) is (budget >= 355)
    assert budget < 1300 or chosen == ((32, 64, 128, 512), (32, 64, 128))
