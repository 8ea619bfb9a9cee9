"""Set our plan beside the toolkit's own int8 and auto_hybrid, on rows that none of them saw.

    python scripts/export_baseline.py stand-in -o baseline --lengths 64      # [reference] extra
    python scripts/compare_with_toolkit.py stand-in baseline/64.onnx clinc150/test.jsonl work

All three run in the toolkit's simulator, at 64 tokens, on four-way questions made from intent rows.
The right label is left to chance in one row of three. Needs the [rknn] extra; resumes in `work`.
"""

import argparse
import os
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np

from edge_judge.models import load_model
from edge_judge.models.backends.fixed_length import run_padded
from edge_judge.rows import read_rows
from edge_judge_convert import calibration, gate, toolkit
from edge_judge_convert.calibration.users import user_examples
from edge_judge_convert.cost.table import read_operators
from edge_judge_convert.draft import Draft, make_draft, npu_graph_path
from edge_judge_convert.options import Options
from edge_judge_convert.sources.locate import locate
from edge_judge_convert.trial import CpuRun, Trial, passes_of, prepare

LENGTH, ROWS, SCALE_ROWS = 64, 400, 48
BUILDS = ("ours", "int8", "auto_hybrid")


def simulate(options: argparse.Namespace, model, trial: Trial) -> None:
    """One build, in a process of its own, with the log on its standard output."""
    from edge_judge_convert.toolkit.child import compile_graph

    graph, settings = npu_graph_path(options.work, "mixed", LENGTH), {}
    if options.only != "ours":
        lines = []

        def record(inputs):
            names = [f"{len(lines)}-{index}.npy" for index in range(len(inputs))]
            for name, values in zip(names, inputs, strict=True):
                np.save(name, values)
            lines.append(" ".join(names))
            return np.zeros(LENGTH)

        examples = calibration.draw(None, model.head, LENGTH)["scales"].builtin
        fitting = [p for p in passes_of(prepare(model, examples)) if len(p.ids) <= LENGTH]
        for given in fitting[:SCALE_ROWS]:
            run_padded(record, model.tables, given, LENGTH)
        Path("dataset.txt").write_text("\n".join(lines))
        graph = options.baseline
        settings = {"do_quantization": True, "dataset": "dataset.txt"}
        settings["auto_hybrid"] = options.only == "auto_hybrid"
    compiled = compile_graph(str(graph), Path(toolkit.COMPILED), **settings)
    compiled.init_runtime()
    outputs = [
        run_padded(lambda inputs: compiled.inference(inputs)[0], model.tables, given, LENGTH)
        for given in passes_of(trial.rows)
    ]
    np.savez(toolkit.OUTPUTS, *outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("checkpoint", "baseline", "rows", "work"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--only", choices=BUILDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    work = options.work
    if not (work / "draft.json").exists():
        work.mkdir(exist_ok=True)
        location = locate(str(options.checkpoint))
        made = make_draft(Options("", work), location, location.origin(), work, 0)
        (work / "draft.json").write_bytes(msgspec.json.encode(made))
    manifest = msgspec.json.decode((work / "draft.json").read_bytes(), type=Draft).manifest
    model = load_model(work, manifest.head, LENGTH)
    if not (work / "unseen.json").exists():
        examples = user_examples(read_rows(options.rows), "gate", ROWS, random.Random(0))
        made = CpuRun(model, work / "float.onnx").trial(examples, "Asking the float model")
        (work / "unseen.json").write_bytes(msgspec.json.encode(made))
    trial = msgspec.json.decode((work / "unseen.json").read_bytes(), type=Trial)
    if options.only:
        os.chdir(work / options.only)
        simulate(options, model, trial)
        return
    for name in BUILDS:
        (folder := work / name).mkdir(exist_ok=True)
        if not (folder / toolkit.OUTPUTS).exists():
            with (folder / toolkit.LOG).open("w") as log:
                command = [sys.executable, *sys.argv, "--only", name]
                if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
                    print(f"{name}: failed; see {log.name}", flush=True)
                    continue
        vectors = dict(
            zip(passes_of(trial.rows), map(model.reduce, toolkit.read_outputs(folder)), strict=True)
        )
        projections = [op for op in read_operators(toolkit.read_log(folder)) if op.is_projection]
        sizes = [(np.prod(op.inputs[1]), op.precision == "INT8") for op in projections]
        share = sum(size for size, int8 in sizes if int8) / sum(size for size, _ in sizes)
        print(
            f"{name}: {share:.0%} int8; {gate.describe(trial.agreement(model, vectors))}",
            flush=True,
        )


if __name__ == "__main__":
    main()
