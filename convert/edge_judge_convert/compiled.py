"""Compile a draft's graphs, and put them through the gate in the toolkit's simulator."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import psutil

from edge_judge.bundle.manifest import Graph, Pass, Precision
from edge_judge.errors import EdgeJudgeError
from edge_judge.models import load_model
from edge_judge.models.backends.fixed_length import shortest_fit
from edge_judge.models.tables import Array
from edge_judge_convert import gate, toolkit
from edge_judge_convert.cost.estimate import estimate_ms
from edge_judge_convert.cost.table import check_build, read_cost
from edge_judge_convert.draft import Draft, npu_graph_path
from edge_judge_convert.known_answers import known_answer
from edge_judge_convert.progress import say, track
from edge_judge_convert.trial import passes_of

# The twin rounds almost nothing, so a few rows show that it was compiled rightly.
_TWIN_ROWS = 60
# The toolkit's peak memory per weight, and how it grows with each token of length.
_BYTES_PER_WEIGHT, _BYTES_PER_WEIGHT_AND_TOKEN = 26, 0.018
_MOST_BYTES = 10e9


def compile_draft(draft: Draft, folder: Path) -> dict[str, Path] | None:
    """The compiled files, by their names in the bundle; None if the plan fails the gate here."""
    manifest = draft.manifest
    trials = {"fp16": draft.trial.first(_TWIN_ROWS), manifest.precision: draft.trial}
    builds: dict[tuple[Precision, int], toolkit.Build] = {}
    for precision, trial in trials.items():
        passes = passes_of(trial.rows)
        for length in manifest.lengths:
            own = [p for p in passes if shortest_fit(manifest.lengths, len(p.ids)) == length]
            own = draft.known[length] + own
            graph = npu_graph_path(folder, precision, length)
            builds[precision, length] = toolkit.Build(str(graph), str(folder), length, own)
    _run_all(list(builds.values()), sum(p.weights for p in manifest.projections))

    model = load_model(folder, manifest.head, manifest.lengths[-1])
    vectors: dict[str, dict[Pass, Array]] = {precision: {} for precision in trials}
    files, sound = {}, True
    for (precision, length), build in builds.items():
        outputs = [model.reduce(output) for output in toolkit.read_outputs(_folder(build))]
        known = len(draft.known[length])
        vectors[precision] |= zip(build.passes[known:], outputs[known:], strict=True)
        if graph_entry := _describe(draft, precision, build, outputs):
            manifest.graphs.append(graph_entry)
            files[graph_entry.file] = _folder(build) / toolkit.COMPILED
        elif precision == "fp16":
            raise EdgeJudgeError(
                f"the toolkit compiled length {length} wrongly: even in fp16 its simulator is far "
                "from the float model. Leave that length out with --lengths."
            )
        else:
            sound = False
    for precision, trial in trials.items():
        name = "toolkit" if precision == manifest.precision else "toolkit, fp16 twin"
        manifest.agreement[name] = agreement = trial.agreement(model, vectors[precision])
        say(f"In the toolkit's simulator ({precision}), {gate.describe(agreement)}")
        if not gate.passes_gate(agreement):
            if precision == "fp16":
                raise EdgeJudgeError(
                    f"compiled, this model fails the gate even in fp16: {gate.describe(agreement)}."
                )
            sound = False
    return files if sound else None


def _folder(build: toolkit.Build) -> Path:
    return Path(build.graph).with_suffix("")


def _run_all(builds: list[toolkit.Build], weights: int) -> None:
    """As many at once as the cores and the memory allow."""
    room = min(_MOST_BYTES, psutil.virtual_memory().available * 0.8)
    running: dict[str, float] = {}
    changed = threading.Condition()

    def run(build: toolkit.Build) -> None:
        need = weights * (_BYTES_PER_WEIGHT + _BYTES_PER_WEIGHT_AND_TOKEN * build.length)
        with changed:
            changed.wait_for(lambda: not running or sum(running.values()) + need <= room)
            running[build.graph] = need
        try:
            toolkit.run_build(build, _folder(build))
            check_build(toolkit.read_log(_folder(build)), f"the graph {_folder(build).name}")
        finally:
            with changed:
                del running[build.graph]
                changed.notify_all()

    # The longest first, so that the last to finish is a short one.
    builds = sorted(builds, key=lambda build: -build.length * len(build.passes))
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        futures = [pool.submit(run, build) for build in builds]
        for done in track(as_completed(futures), "Compiling and simulating", len(futures)):
            done.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _describe(
    draft: Draft, precision: Precision, build: toolkit.Build, outputs: list[Array]
) -> Graph | None:
    cost, answers = read_cost(toolkit.read_log(_folder(build))), []
    expected = draft.expected[precision][build.length]
    for given, reference, output in zip(build.passes, expected, outputs, strict=False):
        if not (answer := known_answer(given, output, np.array(reference), precision)):
            say(f"Length {build.length} in {precision} is too far from onnxruntime's result.")
            return None
        answers.append(answer)
    one, two, three = (round(estimate_ms(cost, cores), 1) for cores in (1, 2, 3))
    name = f"{precision}-{build.length}.rknn"
    return Graph(name, build.length, precision, cost, (one, two, three), answers)
