"""Stream intent rows past an empty daemon, with feedback, and watch snapshots take them over.

    python scripts/replay_stream.py BUNDLE clinc150/train.jsonl massive_zh/train.jsonl

Each file is a tenant, and each of its labels a tool with no parameters. No sentence comes twice. A
hit is false unless it calls the row's own tool.
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from edge_judge.judge.language.tokens import name_as_words
from edge_judge.rows import IntentRow, read_rows
from edge_judge.testing.simulated import simulated_box

PATIENT_MS = 60_000


def stream_of(path: Path, risk: str) -> list[tuple[str, str, str | None, list[Any]]]:
    rows = {row.text.casefold(): row for row in read_rows(path) if isinstance(row, IntentRow)}
    labels = sorted({str(row.label) for row in rows.values() if row.label})
    tools = [{"name": name, "description": name_as_words(name), "risk": risk} for name in labels]
    return [
        (path.parent.name, row.text, row.label and str(row.label), tools) for row in rows.values()
    ]  # type: ignore[misc]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--risk", default="read", choices=["read", "write"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    stream = [row for path in options.files for row in stream_of(path, options.risk)]
    random.Random(options.seed).shuffle(stream)
    fifths: dict[str, list[list[int]]] = defaultdict(lambda: [[0, 0, 0] for _ in range(5)])
    times = defaultdict(list)
    with simulated_box([options.bundle]) as box:
        for place, (tenant, text, label, tools) in enumerate(stream):
            started = time.perf_counter()
            verdict = box.judge(text, tools=tools, tenant=tenant, deadline_ms=PATIENT_MS)
            if place > 0.8 * len(stream):
                times[verdict.source].append((time.perf_counter() - started) * 1000)
            hit = verdict.source == "snapshot"
            for name in (tenant, "all"):
                own = fifths[name][5 * place // len(stream)]
                own[:] = own[0] + 1, own[1] + hit, own[2] + (hit and verdict.tool_name != label)
            done: Any = {"tool_name": label, "args": {}} if label else {"decision": "no_tool"}
            box.feedback(verdict.trace_id, True, deadline_ms=PATIENT_MS, **done)
        memory = box.status()["rss_mb"]
        strangers = sum(
            box.judge(text, tools=tools, tenant="another", deadline_ms=PATIENT_MS).source
            == "snapshot"
            for _, text, _, tools in stream[-300:]
        )
    for name, own in sorted(fifths.items()):
        rates = ", ".join(f"{hits / rows:.1%}" for rows, hits, _ in own)
        rows, hits, false = map(sum, zip(*own, strict=True))
        print(
            f"{name}: {rows} rows; hits by fifth {rates}; false {false} of {hits} "
            f"({false / max(hits, 1):.2%}), in the last fifth {own[-1][2] / max(own[-1][1], 1):.2%}"
        )
    medians = ", ".join(f"{k} {statistics.median(v):.2f} ms" for k, v in times.items())
    print(f"medians in the last fifth: {medians}; {memory:.0f} MB")
    print(f"hits for another tenant: {strangers}")


if __name__ == "__main__":
    main()
