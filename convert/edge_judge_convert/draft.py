"""From a source to a precision plan that passes the gate on onnxruntime, and its graphs."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from edge_judge import bundle
from edge_judge.bundle.manifest import Manifest, Origin, Pass, Precision, Projection
from edge_judge.errors import EdgeJudgeError, UsageError
from edge_judge.models import load_model
from edge_judge.models.base import Model
from edge_judge.models.known_answers import distance
from edge_judge_convert import calibration, gate
from edge_judge_convert.calibration.selection import Rows, select_rows
from edge_judge_convert.graph.cpu import write_cpu_graph
from edge_judge_convert.graph.npu import write_npu_graph
from edge_judge_convert.graph.writer import WeightFile
from edge_judge_convert.known_answers import known_passes
from edge_judge_convert.network import Network
from edge_judge_convert.options import Options
from edge_judge_convert.plan import Plan
from edge_judge_convert.precision.planner import Planner
from edge_judge_convert.progress import say, track
from edge_judge_convert.sources import read_source
from edge_judge_convert.sources.base import Source
from edge_judge_convert.sources.locate import Location
from edge_judge_convert.sources.vocabulary import write_plain_tokenizer
from edge_judge_convert.trial import CpuRun, Trial, passes_of

# How many times its own errors a plan must survive on the search's rows. A plan that then fails
# the gate gives way to a more cautious one, judged on fresh rows, and that one to plain fp16.
ATTEMPTS: tuple[tuple[float | None, calibration.Part], ...] = (
    (1.25, "gate"),
    (2.0, "second gate"),
    (None, "gate"),
)


Expected = dict[int, list[list[float]]]


class Draft(msgspec.Struct):
    attempt: int
    manifest: Manifest
    trial: Trial
    known: dict[int, list[Pass]]  # by length
    expected: dict[Precision, Expected]  # what onnxruntime gives for them


def npu_graph_path(folder: Path, precision: Precision, length: int) -> Path:
    return folder / f"{precision}-{length}.onnx"


def make_draft(
    options: Options, location: Location, origin: Origin, folder: Path, first_attempt: int
) -> Draft:
    """Leaves every file but the compiled ones in `folder`."""
    say(f"Reading {location.name}")
    source = read_source(location)
    if options.trained:
        with np.load(options.trained) as trained:
            for name, array in source.network.arrays().items():
                array[...] = trained[name]
        source.originals = []
    network, lengths = source.network, options.lengths_for(source.head)
    examples = calibration.draw(options.calibration, source.head, lengths[-1])
    model = _write_host_files(source, folder, lengths[-1])

    # Written before any weight is rescaled, so that it is the source's own model.
    float_graph, sim_graph = folder / "float.onnx", folder / bundle.SIM_GRAPH
    write_cpu_graph(
        network, None, max([*lengths, *(len(p.ids) for p, _ in source.originals)]), float_graph
    )
    reference = CpuRun(model, float_graph)
    _check_against_original(source, reference)
    mixed = options.precision == "mixed"
    rows = select_rows(examples, model, reference, mixed)
    compiled_lengths = lengths if options.target == "rk3588" else []
    known = {length: known_passes(rows.scales, length) for length in compiled_lengths}
    expected: dict[Precision, Expected] = {"fp16": _expected(reference, known)}
    del reference

    planner = Planner(network, source.head, model, rows, sim_graph, mixed=mixed)
    for attempt, margin, trial in _attempts(rows, model, float_graph, first_attempt, mixed):
        if attempt and mixed:
            say("Trying again, with more layers in fp16")
        plan = planner.plan(margin) if margin else {}
        write_cpu_graph(network, plan, lengths[-1], sim_graph)
        vectors = CpuRun(model, sim_graph).vectors(passes_of(trial.rows), "Checking the gate")
        agreement = trial.agreement(model, vectors)
        say(f"On onnxruntime, {gate.describe(agreement)}")
        if gate.passes_gate(agreement):
            break
    else:
        raise EdgeJudgeError(
            f"this model fails the accuracy gate even in fp16: {gate.describe(agreement)}."
        )

    if options.target == "rk3588":
        expected["mixed"] = _expected(CpuRun(model, sim_graph), known)
        _write_npu_graphs(network, plan, lengths, folder)
    notes = source.notes + rows.notes
    if mixed and not plan:
        notes.append("No plan with int8 passed the gate, so every projection is in fp16.")
    manifest = Manifest(
        name=origin.name,
        source=origin,
        target=options.target,
        precision="mixed" if plan else "fp16",
        head=source.head,
        lengths=lengths,
        projections=[
            Projection(
                linear.name,
                linear.weight.size,
                "int8" if linear.name in plan else "fp16",
                planner.sensitivity(linear.name),
            )
            for linear in network.projections()
        ],
        agreement={"onnxruntime": agreement},
        search=planner.tried,
        notes=notes,
        fp16_peak=planner.fp16_peak,
        simulator_mb=_simulator_mb(network, plan),
    )
    return Draft(attempt, manifest, trial, known, expected)


def _expected(run: CpuRun, known: dict[int, list[Pass]]) -> Expected:
    return {n: [run.vectors([p])[p].tolist() for p in passes] for n, passes in known.items()}


def _attempts(
    rows: Rows, model: Model, float_graph: Path, first: int, mixed: bool
) -> Iterator[tuple[int, float | None, Trial]]:
    for attempt, (margin, part) in enumerate(ATTEMPTS):
        if attempt >= first and (mixed or margin is None):
            second = part == "second gate"
            yield (
                attempt,
                margin,
                rows.second_gate(CpuRun(model, float_graph)) if second else rows.gate,
            )


def _write_host_files(source: Source, folder: Path, longest: int) -> Model:
    if np.abs(source.words).max() > np.finfo(np.float16).max:
        raise UsageError("this model's embeddings do not fit in fp16, the NPU's widest type.")
    np.save(folder / bundle.EMBEDDINGS, source.words.astype(np.float16, order="C"))
    source.words = np.empty(0)  # up to 800 MB that the file now stands in for
    np.savez(folder / bundle.TABLES, **source.tables)  # type: ignore[arg-type]
    write_plain_tokenizer(source.tokenizer, folder / bundle.TOKENIZER)
    model = load_model(folder, source.head, longest)
    if model.tokenizer.size > model.tables.word_count:
        raise UsageError(
            f"{source.tokenizer} has {model.tokenizer.size:,} tokens, but the model has only "
            f"{model.tables.word_count:,} embeddings. Use the model's own tokenizer."
        )
    return model


def _check_against_original(source: Source, reference: CpuRun) -> None:
    vectors = reference.vectors([given for given, _ in source.originals])
    for given, expected in source.originals:
        if not (error := distance(vectors[given], expected)) <= 0.01:
            raise UsageError(
                f"this graph computes something other than the encoder that was found in it "
                f"(outputs differ by {error:.0%} at {len(given.ids)} tokens). The converter reads "
                "BERT, RoBERTa, DistilBERT, ModernBERT and Laya graphs."
            )


def _write_npu_graphs(network: Network, plan: Plan, lengths: list[int], folder: Path) -> None:
    weights = WeightFile(folder / "npu.weights")
    plans: dict[Precision, Plan] = {"fp16": {}} | ({"mixed": plan} if plan else {})  # type: ignore[assignment]
    for length in track(lengths, "Writing the NPU's graphs"):
        for precision, own in plans.items():
            write_npu_graph(
                network, own, length, npu_graph_path(folder, precision, length), weights
            )


def _simulator_mb(network: Network, plan: Plan) -> float:
    # onnxruntime widens fp16 weights to fp32 when it loads them.
    size = sum(p.weight.size * (1 if p.name in plan else 4) for p in network.projections())
    return round(size / 2**20, 1)
