"""Time one judgement through each interface, and the daemon's own cost apart from any model.

python scripts/time_interfaces.py BUNDLE tools.json cases.jsonl
"""

import asyncio
import http.client
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgpack
import zmq

from edge_judge import AsyncClient
from edge_judge.files import read_tool_file
from edge_judge.testing.simulated import SimulatedBox, simulated_box

ROUNDS = 3


def timed_ms(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000


def compare(box: SimulatedBox, tools: list[Any], queries: list[str], title: str) -> None:
    """Interfaces take turns on each query, so that drift falls on all alike."""
    web, loop = http.client.HTTPConnection(box.status()["http"]), asyncio.new_event_loop()
    waiting, raw = AsyncClient(box.endpoint), zmq.Context.instance().socket(zmq.REQ)
    raw.connect(box.endpoint)

    def over_zeromq(query: str) -> object:
        raw.send(msgpack.packb({"query": query, "tools": tools}))
        return msgpack.unpackb(raw.recv())

    def over_http(query: str) -> object:
        body = json.dumps({"query": query, "tools": tools}).encode()
        web.request("POST", "/v1/judge", body, {"Content-Type": "application/json"})
        return json.loads(web.getresponse().read())["decision"]

    interfaces: dict[str, Callable[[str], object]] = {
        "Client": lambda query: box.judge(query, tools=tools),
        "AsyncClient": lambda query: loop.run_until_complete(waiting.judge(query, tools=tools)),
        "ZeroMQ": over_zeromq,
        "HTTP": over_http,
    }
    times: dict[str, list[float]] = {name: [] for name in interfaces}
    for query in queries * ROUNDS:
        for name, call in interfaces.items():
            times[name].append(timed_ms(partial(call, query)))
    print(f"{title}: " + ", ".join(f"{k} {statistics.median(v):.2f} ms" for k, v in times.items()))
    loop.run_until_complete(waiting.close())
    raw.close()


def main(bundle: str, tool_file: str, cases: str) -> None:
    tools = read_tool_file(Path(tool_file))
    queries = [json.loads(row)["query"] for row in Path(cases).read_text("utf-8").splitlines()]
    for bundles, title in (([], "no model"), ([Path(bundle)], "the model")):
        started = time.monotonic()
        with simulated_box(bundles, {"http": {"listen": "127.0.0.1:0"}}) as box:
            print(f"{title}: ready after {time.monotonic() - started:.1f} s")
            box.warm(tools)
            compare(box, tools, queries, title)
            if bundles:
                program = [sys.executable, "-m", "edge_judge"]
                commands = {
                    "--help": [*program, "--help"],
                    "ask": [
                        *program,
                        "ask",
                        "--endpoint",
                        box.endpoint,
                        "--tools",
                        tool_file,
                        queries[0],
                    ],
                    "python with the client": [
                        sys.executable,
                        "-c",
                        "from edge_judge import Client",
                    ],
                    "python alone": [sys.executable, "-c", ""],
                }
                for name, command in commands.items():
                    run = partial(subprocess.run, command, capture_output=True, check=True)
                    print(f"{name}: {statistics.median(timed_ms(run) for _ in range(7)):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
