"""Time edge-judge, `laya` and each `edgejev` build in turn, on the same weights and requests.

    edgejev build --model stand-in --out builds/int8 --precision int8      # and mixed, fp32
    python scripts/compare_with_peers.py stand-in BUNDLE builds clinc150/test.jsonl

Each has a process of its own. We are timed through the socket, and the peers by a call. Agreement
is with `laya` in float, on four-way questions made from the rows. Needs the [reference] extra, and
`pip install "edgejev[build]==0.3.2"`.
"""

import argparse
import contextlib
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from typing import Any

import psutil

Ask = Callable[[Any, Any], Any]
OURS, FLOAT, ROWS = "edge-judge", "laya", 300
COUNTS, LENGTHS = (1, 3, 10), (32, 128, 512, 1000)
LOG_LINES = {
    "en": "The spindle on line {} ran hot after the tool change, so the feed was lowered. ",
    "zh": "{}号线换刀后主轴温度偏高，操作员降低了进给速度。",
}
# Of unlike types and lengths, as a real request's are.
QUESTIONS = {
    "heat": {"type": "choice", "instructions": "About heat?", "criteria": ["yes", "no"]},
    "staff": {"type": "choice", "instructions": "Who acted?", "criteria": ["operator", "robot"]},
    "risk": {"type": "score", "instructions": "Risk?", "criteria": ["low", "high"]},
    "part": {"type": "choice", "instructions": "Which part?", "criteria": ["spindle", "pump"]},
    "stop": {"type": "choice", "instructions": "Must the line stop?", "criteria": ["yes", "no"]},
    "feed": {"type": "choice", "instructions": "Feed?", "criteria": ["up", "down", "same"]},
    "oil": {"type": "choice", "instructions": "Oil?", "criteria": ["yes", "no"]},
    "tool": {"type": "choice", "instructions": "Was a tool changed?", "criteria": ["yes", "no"]},
    "haste": {"type": "score", "instructions": "How urgent?", "criteria": ["later", "now"]},
    "shift": {"type": "choice", "instructions": "Which shift?", "criteria": ["day", "night"]},
}


def timed_cases(bundle: Path) -> dict[str, Any]:
    """The state is grown until the first question's pass has the length. Languages take turns."""
    import msgspec

    from edge_judge.bundle import Bundle
    from edge_judge.models import load_model
    from edge_judge.questions import Choice

    model, cases = load_model(bundle, Bundle.open(bundle).manifest.head, 1024), {}
    first = {"first": msgspec.convert(QUESTIONS["heat"], Choice)}
    for row, count in enumerate(COUNTS):
        for column, length in enumerate(LENGTHS):
            language = list(LOG_LINES)[(row + column) % 2]
            log, size = "".join(map(LOG_LINES[language].format, range(200))), 1
            while len(model.prepare(log[: size + 1], first)[0].main.ids) <= length:
                size += 1
            questions = dict(list(QUESTIONS.items())[:count])
            cases[f"{count} x {length} {language}"] = log[:size], questions
    return cases


def four_way_rows(path: Path) -> list[Any]:
    from edge_judge.rows import read_rows
    from edge_judge_convert.calibration.users import user_examples

    examples = user_examples(read_rows(path), "gate", ROWS, random.Random(0))
    return [
        (state, {"q": {"type": "choice", "instructions": q.instructions, "criteria": q.criteria}})
        for state, q in examples
    ]


@contextlib.contextmanager
def contender(name: str, folder: str) -> Iterator[Ask]:
    if name == OURS:
        from edge_judge.testing.simulated import simulated_box

        with simulated_box([Path(folder)]) as box:
            yield (
                lambda state, questions: (
                    box.system_one(state, questions, deadline_ms=60_000).answers
                )
            )
        return
    if name == FLOAT:
        import laya

        agent = laya.load(folder, device="cpu")
    else:
        import edgejev

        agent = edgejev.Agent(folder)
    yield lambda state, questions: agent.system_one(state, questions)["answers"]


def run_one(name: str, folder: str, work: str) -> None:
    def timed(state: Any, questions: Any) -> tuple[Any, float]:
        before = time.perf_counter()
        answers = ask(state, questions)
        assert answers.keys() == questions.keys()
        return answers, (time.perf_counter() - before) * 1000

    cases, rows = json.loads(Path(work, "requests.json").read_text())
    started, medians = time.monotonic(), {}
    with contender(name, folder) as ask:
        timed(*rows[0])
        start_s = time.monotonic() - started
        answers, row_ms = zip(*(timed(*row) for row in rows), strict=True)
        for title, case in cases.items():
            times: list[float] = []
            while len(times) < 2 or sum(times) < 1000:
                times.append(timed(*case)[1])
            medians[title] = median(times)
    logits = [
        [math.log(p + 1e-6) for _, p in sorted(a["q"]["probabilities"].items())] for a in answers
    ]
    result = {"start_s": start_s, "row_ms": row_ms, "medians": medians, "logits": logits}
    Path(work, "result.json").write_text(json.dumps(result))


def measured(name: str, folder: Path, work: Path) -> dict[str, Any]:
    """Memory is resident, sampled ten times a second. Our client's own process is left out."""
    child, sizes = psutil.Popen([sys.executable, __file__, "--only", name, folder, work]), []
    while child.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = child.children(recursive=True) + ([] if name == OURS else [child])
            sizes.append(sum(process.memory_info().rss for process in family) / 2**20)
        time.sleep(0.1)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, name)
    return json.loads((work / "result.json").read_text()) | {"mb": (median(sizes), max(sizes))}


def show_own_cost(bundle: Path, rows: list[Any]) -> None:
    """All that is not a pass of the network, tokenising included."""
    from edge_judge.testing.simulated import simulated_box

    def model_ms() -> float:
        time.sleep(0.6)  # the worker reports twice a second
        return box.status()["models"][0]["busy_s"] * 1000

    with simulated_box([bundle]) as box:
        before, started = model_ms(), time.perf_counter()
        inside = sum(box.system_one(*row).elapsed_ms for row in rows)
        whole = (time.perf_counter() - started) * 1000
        model = model_ms() - before
    print(
        f"our own cost for a row: {(inside - model) / len(rows):.2f} ms in the daemon, "
        f"{(whole - model) / len(rows):.2f} ms with the client and the socket"
    )


def show(results: dict[str, dict[str, Any]]) -> None:
    import numpy as np

    from edge_judge_convert import gate

    ours, reference = results[OURS]["medians"], list(map(np.array, results[FLOAT]["logits"]))
    print("questions x tokens", *results, sep=" | ")
    for title in ours:
        print(title, *(f"{own['medians'][title]:.0f}" for own in results.values()), sep=" | ")
    for name, own in results.items():
        agreement = gate.compare(reference, list(map(np.array, own["logits"])))
        ratio = geometric_mean(own["medians"][title] / ours[title] for title in ours)
        print(
            f"{name}: {ratio:.2f}x our time; on the rows, median {median(own['row_ms']):.1f} ms, "
            f"p99 {quantiles(own['row_ms'], n=100)[-1]:.1f}; {own['mb'][0]:.0f} MB, at most "
            f"{own['mb'][1]:.0f}; ready in {own['start_s']:.1f} s; {gate.describe(agreement)}: "
            f"{'passes' if gate.passes_gate(agreement) else 'fails'}"
        )


def main() -> None:
    if sys.argv[1:2] == ["--only"]:
        return run_one(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("checkpoint", "bundle", "builds", "rows"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    folders = {OURS: options.bundle, FLOAT: options.checkpoint}
    folders |= {f"edgejev {folder.name}": folder for folder in sorted(options.builds.iterdir())}
    with tempfile.TemporaryDirectory() as work:
        requests = timed_cases(options.bundle), four_way_rows(options.rows)
        Path(work, "requests.json").write_text(json.dumps(requests))
        show({name: measured(name, folder, Path(work)) for name, folder in folders.items()})
    show_own_cost(options.bundle, requests[1])


if __name__ == "__main__":
    main()
