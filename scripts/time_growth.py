"""Time each feature at its usual size and at ten times that, to see that none outgrows its job.

python scripts/time_growth.py BUNDLE tools.json cases.jsonl
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from edge_judge.files import read_tool_file
from edge_judge.testing.simulated import SimulatedBox, simulated_box
from time_interfaces import timed_ms

PATIENT = {"deadline_ms": 60_000}


def run(*arguments: object) -> None:
    command = [sys.executable, "-m", "edge_judge", *map(str, arguments)]
    subprocess.run(command, capture_output=True, check=True)


def requests(
    box: SimulatedBox, tools: list[Any], queries: list[str], scale: int
) -> dict[str, float]:
    """The median for one request."""

    def median_of(ask: Callable[[str], object]) -> float:
        return statistics.median(timed_ms(partial(ask, query)) for query in queries)

    many = [
        tool | {"name": f"{tool['name']}_{n}", "description": f"{tool['description']} Hall {n}."}
        for n in range(scale)
        for tool in tools
    ]
    box.warm(many)
    judge, turns = partial(box.judge, tools=tools, **PATIENT), (queries * 2)[: 4 * scale]
    reads = next(tool["name"] for tool in tools if tool.get("risk") == "read")
    step = {"tool_name": reads, "result": {f"field {n}": n for n in range(20 * scale)}}
    questions = {
        str(n): {"type": "choice", "criteria": [tool["name"] for tool in many[n : n + 4]]}
        for n in range(3 * scale)
    }

    def from_clients() -> None:
        with ThreadPoolExecutor(5 * scale) as pool:
            list(pool.map(judge, queries * 5))

    return {
        f"judge, {len(tools)} tools": median_of(partial(judge, tools=many)),
        "judge, 4 turns of context": median_of(partial(judge, context=turns)),
        "judge, a result of 20 fields": median_of(partial(judge, steps=[step])),
        "judge, 5 clients, per request": timed_ms(from_clients) / len(queries * 5),
        "systemone, 3 questions": median_of(
            partial(box.system_one, questions=questions, **PATIENT)
        ),
    }


def commands(tools: list[Any], queries: list[str], scale: int) -> dict[str, float]:
    """With no model, so that only the commands' own work is timed."""
    with simulated_box() as box:
        for number in range(5000 * scale):
            query, tenant = queries[number % len(queries)], str(number // 10)
            verdict = box.judge(query, tools=tools, tenant=tenant)
            if number % 10 == 0:
                box.feedback(verdict.trace_id, True, decision="no_tool", **PATIENT)
        state, saved = box.state_dir, box.state_dir / "saved.jsonl"

        def snapshots(*arguments: object) -> None:
            run("snapshots", *arguments, "--state-dir", state)

        return {
            "report, 5,000 judgements": timed_ms(
                partial(run, "report", state, "-o", state / "r.html")
            ),
            "snapshots list, 500": timed_ms(partial(snapshots, "list")),
            "snapshots export, 500": timed_ms(partial(snapshots, "export", "-o", saved)),
            "snapshots import, 500": timed_ms(
                partial(snapshots, "import", saved, "--tenant", "new")
            ),
        }


def main(bundle: str, tool_file: str, cases: str) -> None:
    tools = read_tool_file(Path(tool_file))
    queries = [json.loads(row)["query"] for row in Path(cases).read_text("utf-8").splitlines()]
    with simulated_box([Path(bundle)]) as box:
        usual, tenfold = (requests(box, tools, queries, n) for n in (1, 10))
    usual, tenfold = usual | commands(tools, queries, 1), tenfold | commands(tools, queries, 10)
    for title, ms in usual.items():
        print(f"{title}: {ms:.1f} ms; at ten times that, {tenfold[title]:.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
