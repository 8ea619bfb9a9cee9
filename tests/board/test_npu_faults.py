"""Each way in which boards are reported to fail, through the real RKNNLite."""

import contextlib

import psutil
import pytest

from edge_judge.bundle import Bundle
from edge_judge.errors import ModelError
from edge_judge.models import load_model
from edge_judge.models.backends.npu.backend import NpuBackend
from edge_judge.models.runner import Runner

pytestmark = pytest.mark.usefixtures("emulated_lanes")
ONE_LANE_MB, THREE_LANES_MB = 100, 1000


@pytest.fixture
def model(board):
    return load_model(
        board.folder / "bundle", Bundle.open(board.folder / "bundle").manifest.head, 96
    )


@pytest.fixture
def start(board, model, npu, short_tmp):
    def start(budget_mb=ONE_LANE_MB):
        bundle = Bundle.open(board.folder / "bundle")
        backend = NpuBackend(bundle, model, lambda _: None, budget_mb, short_tmp, check_every_s=0)
        return stack.enter_context(contextlib.closing(backend))

    with contextlib.ExitStack() as stack:
        yield start


def slow_twin(name, cores):
    return 0.1 if name.startswith("fp16") else None


def test_the_faster_twin_is_used_for_each_length(npu, start):
    npu.fault = lambda name, cores: 0.1 if name in ("mixed-48", "fp16-96") else None
    assert start().describe()["graphs"] == ["fp16-48.rknn", "mixed-96.rknn"]


def test_three_questions_take_a_core_each(npu, model, start):
    npu.fault = lambda name, cores: 0.05
    backend, passes = start(THREE_LANES_MB), [model.sample_pass(40, seed) for seed in range(3)]
    alone = [backend.run([given])[0] for given in passes]
    together = backend.run(passes)
    assert sorted(cores for _, cores in npu.runs[-6:]) == [1, 2, 4, 7, 7, 7]
    assert all((one == other).all() for one, other in zip(alone, together, strict=True))

    backend.limit_lengths(True)
    assert (backend.lengths, len(backend.describe()["pids"])) == ([48], 1)


@pytest.mark.parametrize("fault", ["nan", "zeros", "no mask", "no type"])
def test_a_wrong_mixed_graph_gives_way_to_its_twin(npu, start, fault):
    npu.fault = lambda name, cores: fault if name.startswith("mixed") else None
    described = start().describe()
    assert described["mode"] == "fp16 on three cores"
    assert "mixed-48.rknn" in described["stepped_down"]["mixed on three cores"]


def test_a_hang_off_core_0_is_remembered(npu, start):
    npu.fault = lambda name, cores: slow_twin(name, cores) if cores in (1, None) else "hang"
    assert start().describe()["mode"] == "mixed on core 0"
    npu.runs.clear()
    assert start(THREE_LANES_MB).describe()["mode"] == "mixed on core 0"
    assert {cores for _, cores in npu.runs} == {1}


def test_a_board_that_runs_nothing_rightly_serves_the_fallback_only(npu, start):
    npu.fault = lambda name, cores: "wrong"
    for _ in range(2):
        npu.loads.clear()
        with pytest.raises(ModelError, match="fallback only"):
            start()
    assert not npu.loads


def test_faults_in_service_are_caught_and_three_of_them_step_down(npu, model, start):
    npu.fault = slow_twin
    backend = start()
    for seed, (fault, message) in enumerate(
        [("stale", "previous run"), ("fail", "run failed"), ("hang", "hung")]
    ):
        npu.fault = lambda name, cores, fault=fault: fault
        with pytest.raises(ModelError, match=message):
            backend.run([model.sample_pass(90, seed)])
    npu.fault = slow_twin
    assert start().describe()["mode"] == "fp16 on three cores"


def test_idle_time_follows_a_slow_down_and_finds_wrong_answers(npu, model, start, monkeypatch):
    monkeypatch.setattr("edge_judge.models.runner._QUIET_S", 0)
    npu.fault = slow_twin
    runner = Runner(model, start(), lambda _: None)
    npu.fault = lambda name, cores: 0.3
    for seed in range(3):
        runner.vectors([model.sample_pass(40, seed)], float("inf"))
    assert runner.expected_ms([40]) > 250

    npu.fault = lambda name, cores: "leak"
    lane = psutil.Process(runner.backend.describe()["pids"][0])
    before = lane.memory_info().rss
    runner.use_idle_time()
    assert lane.memory_info().rss > before + 30e6, "the memory guard must be able to see a leak"

    npu.fault = lambda name, cores: "wrong"
    with pytest.raises(ModelError, match="known answer came out wrong"):
        runner.use_idle_time()
