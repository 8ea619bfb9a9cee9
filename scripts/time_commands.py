"""Time each command from start to exit, at its usual size and at ten times that.

    python scripts/time_commands.py BUNDLE tests/plants/boardshop banking77/train.jsonl

The last file needs 10,000 intent rows. It takes about five minutes, and the [convert] extra.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from edge_judge.testing.simulated import simulated_box
from time_requests import read_plant, timed_ms, unseen_copies

Timings = Iterator[tuple[str, float]]


def python_ms(*arguments: object, runs: int = 1) -> float:
    command = [sys.executable, *map(str, arguments)]
    run = partial(subprocess.run, command, capture_output=True, check=True)
    return median(timed_ms(run) for _ in range(runs))


command_ms = partial(python_ms, "-m", "edge_judge")


def of_one_size(bundle: Path, work: Path) -> Timings:
    yield "--help", command_ms("--help", runs=9)
    bare = python_ms("-c", "", runs=9)
    yield "importing Client", python_ms("-c", "from edge_judge import Client", runs=9) - bare
    yield "keygen", command_ms("keygen", work / "key")
    yield "inspect", command_ms("inspect", bundle, runs=3)
    yield "doctor", command_ms("doctor", "--bundle", bundle, "--backend", "sim")
    yield "bench", command_ms("bench", "--bundle", bundle, "--backend", "sim")


def with_a_daemon(bundle: Path, plant: Path, work: Path, scale: int) -> Timings:
    tools, queries = read_plant(plant)
    (offered := work / "tools.json").write_text(json.dumps(many := unseen_copies(tools, scale)))
    (rows := work / "cases.jsonl").write_bytes((plant / "cases.jsonl").read_bytes() * scale)
    with simulated_box([bundle]) as box:
        box.warm(many)
        to_daemon = "--endpoint", box.endpoint
        yield "ask, 12 tools", command_ms("ask", *to_daemon, "--tools", offered, queries[0], runs=9)
        yield (
            "eval, 122 rows",
            command_ms("eval", rows, *to_daemon, "--tools", plant / "tools.json"),
        )
        yield "status", command_ms("status", *to_daemon, runs=9)
        yield "reload", command_ms("reload", *to_daemon, runs=3)


def with_a_state_folder(plant: Path, scale: int) -> Timings:
    """With no model, so that the log fills quickly."""
    tools, queries = read_plant(plant)
    with simulated_box() as box:
        for number in range(5000 * scale):
            query, tenant = queries[number % len(queries)], str(number // 10)
            verdict = box.judge(query, tools=tools, tenant=tenant)
            if number % 10 == 0:
                box.feedback(verdict.trace_id, True, decision="no_tool")
        state, saved = box.state_dir, box.state_dir / "saved.jsonl"
        yield "report, 5,000 judgements", command_ms("report", state, "-o", state / "report.html")
        for action in (
            ["list"],
            ["export", "-o", saved],
            ["import", saved, "--tenant", "new"],
            ["forget", "--all"],
        ):
            yield (
                f"snapshots {action[0]}, 500",
                command_ms("snapshots", *action, "--state-dir", state),
            )


def with_rows(bundle: Path, intents: Path, work: Path, scale: int) -> Timings:
    lines = random.Random(0).sample(intents.read_text("utf-8").splitlines(), 1000 * scale)
    (rows := work / "rows.jsonl").write_text("\n".join(lines), "utf-8")
    output = "-o", work / "bundle"
    yield "learn, 1,000 rows", command_ms("learn", rows, "--bundle", bundle, *output)
    yield (
        "convert, 1,000 calibration rows",
        command_ms("convert", "default", "--target", "sim", "--calibration", rows, *output),
    )


def main(bundle: Path, plant: Path, intents: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for title, ms in of_one_size(bundle, work):
            print(f"{title}: {ms:,.0f} ms")
        for timings in (
            partial(with_a_daemon, bundle, plant, work),
            partial(with_a_state_folder, plant),
            partial(with_rows, bundle, intents, work),
        ):
            usual, tenfold = dict(timings(1)), dict(timings(10))
            for title, ms in usual.items():
                print(f"{title}: {ms:,.0f} ms; at ten times that, {tenfold[title]:,.0f} ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
