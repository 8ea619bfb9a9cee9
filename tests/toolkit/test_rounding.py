"""The toolkit must run the plan's own integers, and round nothing again."""

import numpy as np

from edge_judge_convert.graph.npu import _NpuOperations
from edge_judge_convert.graph.writer import WeightFile
from edge_judge_convert.network import Linear
from edge_judge_convert.plan import NOT_ZERO, Grid, Int8Linear
from edge_judge_convert.toolkit.child import compile_graph


def test_an_int8_projection_gives_the_planned_integers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, width, length = np.random.default_rng(0), 64, 64
    weight = rng.integers(-127, 128, (width, width)).astype(np.int8)
    steps, bias = np.full(width, 0.002, np.float32), np.zeros(width, np.int32)
    grid = Grid(0.01, NOT_ZERO)
    plan = {"only": Int8Linear(None, grid, weight, steps, bias, grid, None)}
    ops = _NpuOperations(plan, WeightFile(tmp_path / "weights"), width, length)
    result = ops.add(ops.project(ops.embeddings, Linear("only", weight, bias)), ops._padding)
    shape = (1, width, length)
    ops.graph.save(tmp_path / "graph.onnx", ops.graph.reshape(result, *shape), shape)

    toolkit = compile_graph("graph.onnx", tmp_path / "model.rknn")
    toolkit.init_runtime()
    integers = rng.integers(-40, 41, shape)
    inputs = [np.float32(integers * grid.step), np.zeros((1, 1, length), np.float32)]
    expected = np.rint(weight @ integers[0] * 0.002).clip(-127, 128)
    assert (np.abs(toolkit.inference(inputs)[0][0] / grid.step - expected) < 0.1).mean() > 0.995
