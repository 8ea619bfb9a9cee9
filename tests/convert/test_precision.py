"""Rescaling changes nothing in float, both graphs run one plan, and the gate has teeth."""

import json
import random

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest

from edge_judge.bundle import Bundle
from edge_judge.errors import UsageError
from edge_judge.models.backends.cpu_graph import CpuGraph
from edge_judge.models.backends.fixed_length import run_padded
from edge_judge.models.known_answers import distance
from edge_judge_convert import calibration, draft, gate
from edge_judge_convert.calibration.builtin import _material
from edge_judge_convert.calibration.examples import share_of
from edge_judge_convert.graph.cpu import write_cpu_graph
from edge_judge_convert.graph.npu import write_npu_graph
from edge_judge_convert.graph.writer import WeightFile
from edge_judge_convert.precision.candidates import int8_candidates
from edge_judge_convert.precision.equalise import equalise
from edge_judge_convert.precision.fp16 import check_fp16, fit_fp16
from edge_judge_convert.precision.mixing import mix_values
from edge_judge_convert.precision.observe import observe
from edge_judge_convert.precision.rounding import Rounder
from edge_judge_convert.precision.statistics import Statistics
from edge_judge_convert.precision.trace import trace
from edge_judge_convert.sources import read_source
from edge_judge_convert.sources.locate import locate
from support.harness import convert
from support.tiny_models import WORDS, write_encoder, write_laya


def outlier(weights):
    """Like ModernBERT's: one channel of the residual stream comes near fp16's limit."""
    weights["encoder.layers.1.mlp.Wo.weight"][7] *= 30_000


class Subject:
    def __init__(self, folder, source):
        self.folder, self.source = folder, read_source(locate(str(source)))
        self.network = self.source.network
        self.model = draft._write_host_files(self.source, folder, 512)
        self.passes = [self.model.sample_pass(20 + seed, seed) for seed in range(40)]

    def observe(self):
        return observe(self.network, self.source.head, self.model.tables, self.passes, "")

    def on_cpu(self, plan, given):
        write_cpu_graph(self.network, plan, 512, self.folder / "cpu.onnx")
        return CpuGraph(self.folder / "cpu.onnx", self.model.tables).run([given])[0]

    def in_npu_layout(self, plan, given, length):
        path = self.folder / "npu.onnx"
        write_npu_graph(self.network, plan, length, path, WeightFile(self.folder / "npu.weights"))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(str(path), options)
        names = [tensor.name for tensor in session.get_inputs()]

        def infer(inputs):
            return session.run(None, dict(zip(names, inputs, strict=True)))[0]

        return run_padded(infer, self.model.tables, given, length)

    def prepared(self):
        mix_values(self.network, self.observe())
        statistics = self.observe()
        level = equalise(self.network, statistics)
        fit_fp16(self.network, statistics)
        return statistics, level


@pytest.fixture(params=["laya", "bert"])
def subject(request, tmp_path):
    write = write_laya if request.param == "laya" else write_encoder
    return Subject(tmp_path, write(tmp_path / "source"))


def test_rescaling_leaves_the_float_model_as_it_was(subject):
    given = subject.model.sample_pass(50, seed=99)
    before = subject.on_cpu(None, given)
    subject.prepared()
    assert distance(subject.on_cpu(None, given), before) < 1e-4


def test_a_huge_residual_stream_is_brought_into_fp16(tmp_path):
    subject = Subject(tmp_path, write_laya(tmp_path / "source", edit=outlier))
    before, statistics = subject.on_cpu(None, subject.passes[0]), subject.observe()
    with pytest.raises(UsageError, match="cannot run safely in fp16"):
        check_fp16(subject.network, statistics)
    fit_fp16(subject.network, statistics)
    assert check_fp16(subject.network, statistics) < 8000
    assert distance(subject.on_cpu(None, subject.passes[0]), before) < 1e-4
    assert min(np.float16(norm.epsilon) for norm in statistics.norm_input_peaks) > 0


@pytest.mark.parametrize(("tokens", "length"), [(32, 32), (9, 96), (150, 200), (300, 400)])
def test_the_npu_layout_computes_what_the_cpu_layout_does(subject, tokens, length):
    given = subject.model.sample_pass(tokens)
    if given.markers:  # more options than one run scores
        given = type(given)(given.ids, tuple(range(min(tokens, 30))), 2)
    assert distance(subject.in_npu_layout({}, given, length), subject.on_cpu(None, given)) < 1e-4


def test_both_layouts_run_the_same_integers(subject):
    groups = int8_candidates(subject.network, *subject.prepared())
    plan = {name: int8 for forms in groups for name, int8 in forms[-1].plan.items()}
    given = subject.passes[3]
    exact, on_cpu = subject.on_cpu(None, given), subject.on_cpu(plan, given)
    kernels = [node.op_type for node in onnx.load(subject.folder / "cpu.onnx").graph.node]
    assert kernels.count("QLinearConv") == len(plan)
    assert 1e-4 < distance(on_cpu, exact) < 0.15
    # One value that rounds the other way sets the two apart, but never by much.
    assert distance(subject.in_npu_layout(plan, given, 48), on_cpu) < 0.1


@pytest.mark.parametrize("cores", [1, 2, 4])
def test_a_pass_gives_the_same_alone_and_in_any_pack(subject, cores, monkeypatch):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(cores))
    groups = int8_candidates(subject.network, *subject.prepared())
    plan = {name: int8 for forms in list(groups)[::2] for name, int8 in forms[-1].plan.items()}
    write_cpu_graph(subject.network, plan, 512, subject.folder / "cpu.onnx")
    graph, rng = CpuGraph(subject.folder / "cpu.onnx", subject.model.tables), random.Random(cores)
    sizes = [*rng.choices(range(6, 40), k=30), 127, 128, 128, 129, 300]
    passes = [subject.model.sample_pass(size, number) for number, size in enumerate(sizes)]
    if passes[0].markers:
        passes = [
            type(p)(p.ids, tuple(range(1, rng.randint(2, 5))), rng.randrange(3)) for p in passes
        ]
    for given, together in zip(passes, graph.run(passes), strict=True):
        assert distance(together, graph.run([given])[0]) < 1e-5


def test_the_traced_gradient_predicts_a_real_change(tmp_path):
    subject = Subject(tmp_path, write_laya(tmp_path / "source"))
    given, statistics, gradients = subject.passes[20], Statistics(), []
    linear, step = subject.network.blocks[1].key, 0.02
    seen = statistics.see_projection(linear.name, linear.name, linear.weight[:1], linear.bias[None])
    seen.output.see_gradient = gradients.append
    trace(subject.network, subject.model.tables, [given], statistics, np.ones_like)

    direction = np.sign(gradients[0].sum(axis=0))
    outputs = []
    for change in (step, -2 * step):
        linear.bias += change * direction
        outputs.append(subject.on_cpu(None, given).sum())
    measured = (outputs[0] - outputs[1]) / (2 * step)
    assert np.abs(gradients[0].sum(axis=0)).sum() == pytest.approx(measured, rel=0.05)


def test_compensated_rounding_beats_plain_rounding_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((4000, 20)) @ rng.standard_normal((20, 150))
    weight = rng.standard_normal((30, 150)).astype(np.float32)
    integers, steps = Rounder(np.cov(inputs.T)).round(weight)
    errors = [
        np.linalg.norm(inputs @ (weight - rounded * steps[:, None]).T)
        for rounded in (integers, np.rint(weight / steps[:, None]))
    ]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize(
    ("rows", "passes"),
    [
        ([(0.58, 0.49)] + [(0.7, 0.7)] * 99, True),
        ([(0.58, 0.49)] * 2 + [(0.7, 0.7)] * 98, False),
        ([(0.52, 0.49)] * 9 + [(0.7, 0.7)] * 91, True),  # too close to count
        ([(0.91, 0.49)] + [(0.7, 0.7)] * 999, False),
        ([(0.7, 0.725)] * 100, False),
        ([(0.7, np.nan)] + [(0.7, 0.7)] * 9, False),
    ],
)
def test_the_gate(rows, passes):
    before, after = ([np.log([p, 1 - p]) for p in column] for column in zip(*rows, strict=True))
    assert gate.passes_gate(gate.compare(before, after)) is passes


def test_the_parts_share_no_request():
    requests = _material().en + _material().zh
    shares = [share_of(requests, part) for part in calibration.SIZES]
    assert sorted(text for share in shares for text in share) == sorted(set(requests))


def test_a_plan_that_fails_the_gate_gives_way_to_a_safer_one(tmp_path, laya_source, monkeypatch):
    monkeypatch.setattr(draft, "ATTEMPTS", ((1e-6, "gate"), *draft.ATTEMPTS[1:]))
    monkeypatch.setattr(gate, "MOST_MEAN_SHIFT", 0.004)
    bundle = convert(laya_source, tmp_path / "b", precision="mixed", lengths=(96,))
    manifest = Bundle.open(bundle).manifest
    assert 0 < manifest.int8_share < 0.9
    assert manifest.agreement["onnxruntime"].mean_shift <= 0.004


def test_a_small_calibration_file_is_said_to_be_so(tmp_path, encoder_source):
    rng, words = random.Random(0), WORDS.split()
    rows = [
        {"text": " ".join(rng.sample(words, 5)), "label": rng.choice(words[:6])} for _ in range(40)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    bundle = convert(encoder_source, tmp_path / "b", calibration=tmp_path / "rows.jsonl")
    manifest = Bundle.open(bundle).manifest
    assert "too small (12 rows" in manifest.notes[0]
    assert manifest.agreement["onnxruntime"].rows > 200
