import pytest

from edge_judge.errors import EdgeJudgeError
from edge_judge_convert.cost.estimate import estimate_ms
from edge_judge_convert.cost.table import check_build, read_cost

ROWS = [
    "InputOperator FLOAT16 CPU \\ (1,64,32) 0/0/0 0 InputOperator:embeddings",
    "Conv INT8 NPU (1,64,1,32),(96,64,1,1),(96) (1,96,1,32) 500/192/500 9 Conv:up",
    "ConvExGelu FLOAT16 NPU (1,96,1,32),(1,96,1,1),... (1,96,1,32) 90/8/90 6 Conv:rescale",
    "exSDPAttention FLOAT16 NPU (2,32,1,8),(2,32,1,32),... (2,32,1,8) 0/0/0 12 exSDPAttention:a",
    "OutputOperator FLOAT16 CPU (1,64,32) \\ 0/0/0 4 OutputOperator:out",
]


def log(rows):
    table = "\n".join(f"D RKNN: [10:00:00.000] {index}  {row}" for index, row in enumerate(rows))
    sizes = "Total Internal Memory Size: 512KB\nTotal Weight Memory Size: 2048KB"
    return f"Network Layer Information Table\n{table}\nFeature Tensor Information Table\n{sizes}"


def test_the_table_is_summed_by_what_each_operator_does():
    cost = read_cost(log(ROWS))
    assert (cost.convolution_cycles, cost.projection_cycles) == (200, 500)
    assert (cost.attention_scores, cost.moved_kb, cost.other_kb, cost.copied_kb) == (512, 27, 6, 16)
    assert (cost.weights_mb, cost.scratch_mb) == (2, 0.5)
    assert estimate_ms(cost, 1) > estimate_ms(cost, 2) > estimate_ms(cost, 3)


def test_builds_that_a_board_would_fail_are_refused():
    check_build(log(ROWS), "it")
    with pytest.raises(EdgeJudgeError, match=r"Gather \(Gather:rows\) on the CPU"):
        check_build(log([*ROWS, "Gather FLOAT16 CPU (1,4) (1,2) 0/0/0 1 Gather:rows"]), "it")
    with pytest.raises(EdgeJudgeError, match="REGTASK"):
        check_build(f"E RKNN: REGTASK: a field is too narrow\n{log(ROWS)}", "it")
