"""Time `judge` through the socket on the simulator. Every query is new to the daemon.

python scripts/time_judge.py BUNDLE tools.json cases.jsonl
"""

import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from edge_judge import Client
from edge_judge.files import read_tool_file
from edge_judge.launch import running_daemon, wait_until_ready


def main(bundle: str, tool_file: str, cases: str) -> None:
    tools, rows = read_tool_file(Path(tool_file)), Path(cases).read_text("utf-8").splitlines()
    requests = {row["query"]: row for row in map(json.loads, rows)}.values()
    times, sources = [], Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_daemon(Path(folder), ["--backend", "sim", "--bundle", bundle]) as daemon,
        Client(daemon.endpoint) as client,
    ):
        wait_until_ready(daemon)
        client.judge("warm the tools", tools=tools, deadline_ms=10_000)
        for row in requests:
            started = time.perf_counter()
            verdict = client.judge(
                row["query"], tools=tools, context=row.get("context"), steps=row.get("steps")
            )
            times.append((time.perf_counter() - started) * 1000)
            sources[verdict.source] += 1
        memory = client.status()["rss_mb"]
    p99 = statistics.quantiles(times, n=100)[-1]
    print(
        f"{len(tools)} tools, {dict(sources)}: median {statistics.median(times):.1f} ms, p99 "
        f"{p99:.1f} ms, {memory:.0f} MB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
