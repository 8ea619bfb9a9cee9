"""Time each kind of request through each interface, at its usual size and at ten times that.

    python scripts/time_requests.py BUNDLE tests/plants/boardshop

Interfaces take turns on each query, so that drift falls on all alike. Needs the [http] extra.
"""

import asyncio
import contextlib
import http.client
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import msgpack
import zmq

from edge_judge import AsyncClient
from edge_judge.system.files import read_tool_file
from edge_judge.testing.simulated import SimulatedBox, simulated_box

Fields = dict[str, Any]
Interface = Callable[[str, Fields], object]
METHODS = {"judge": "judge", "systemone": "system_one", "feedback": "feedback"}
halls = itertools.count()


def timed_ms(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - started) * 1000


def read_plant(folder: Path) -> tuple[list[Any], list[str]]:
    rows = map(json.loads, (folder / "cases.jsonl").read_text("utf-8").splitlines())
    return read_tool_file(folder / "tools.json"), list({row["query"]: None for row in rows})


def unseen_copies(tools: list[Any], count: int) -> list[Any]:
    return [
        tool
        | {"name": f"{tool['name']}_{n}", "description": f"Hall {n}. {tool['description']}"}
        | {"examples": [f"{text}, hall {n}" for text in tool.get("examples", ())]}
        for n in itertools.islice(halls, count)
        for tool in tools
    ]


@contextlib.contextmanager
def interfaces(box: SimulatedBox) -> Iterator[dict[str, Interface]]:
    web, loop = http.client.HTTPConnection(box.status()["http"]), asyncio.new_event_loop()
    waiting, raw = AsyncClient(box.endpoint), zmq.Context.instance().socket(zmq.REQ)
    raw.connect(box.endpoint)

    def over_zeromq(op: str, fields: Fields) -> None:
        raw.send(msgpack.packb(fields | {"op": op}))
        assert "error" not in msgpack.unpackb(raw.recv())

    def over_http(op: str, fields: Fields) -> None:
        web.request("POST", f"/v1/{op}", json.dumps(fields), {"Content-Type": "application/json"})
        assert "error" not in json.loads(web.getresponse().read())

    yield {
        "Client": lambda op, fields: getattr(box, METHODS[op])(**fields),
        "AsyncClient": lambda op, fields: loop.run_until_complete(
            getattr(waiting, METHODS[op])(**fields)
        ),
        "ZeroMQ": over_zeromq,
        "HTTP": over_http,
    }
    loop.run_until_complete(waiting.close())
    raw.close()


def kinds(
    box: SimulatedBox, tools: list[Any], queries: list[str], scale: int
) -> dict[str, tuple[str, Callable[[str], Fields]]]:
    """By title: the operation, and its fields for a query."""
    many = unseen_copies(tools, scale)
    box.warm(many)
    turns = (queries * 2)[: 4 * scale]
    reads = next(tool["name"] for tool in tools if tool.get("risk") == "read")
    steps = [{"tool_name": reads, "result": {f"field {n}": n for n in range(20 * scale)}}]
    questions = {
        str(n): {"type": "choice", "criteria": [tool["name"] for tool in many[n : n + 4]]}
        for n in range(3 * scale)
    }

    def judging(**fields: Any) -> tuple[str, Callable[[str], Fields]]:
        return "judge", lambda query: {"query": query, "tools": tools} | fields

    def reporting(query: str) -> Fields:
        trace_id = box.judge(query, tools=many, tenant="taught").trace_id
        return {"trace_id": trace_id, "success": True, "decision": "no_tool"}

    return {
        f"judge, {len(tools)} tools": judging(tools=many),
        "judge, 4 turns of context": judging(context=turns),
        "judge, a result of 20 fields": judging(steps=steps),
        "systemone, 3 questions": ("systemone", lambda q: {"state": q, "questions": questions}),
        f"feedback, {len(tools)} tools": ("feedback", reporting),
    }


def through_each(
    ways: dict[str, Interface], op: str, fields_for: Callable[[str], Fields], queries: list[str]
) -> list[float]:
    times = [[timed_ms(way, op, fields_for(query)) for way in ways.values()] for query in queries]
    return list(map(median, zip(*times, strict=True)))


def show(title: str, *rows: list[float]) -> None:
    print(
        title,
        *(" / ".join(f"{ms:.2f}" for ms in cell) for cell in zip(*rows, strict=True)),
        sep=" | ",
    )


def time_model(box: SimulatedBox, tools: list[Any], queries: list[str]) -> None:
    def judge(query: str) -> None:
        assert box.judge(query, tools=tools, deadline_ms=10_000).source == "model"

    def from_clients(count: int) -> float:
        with ThreadPoolExecutor(count) as pool:
            return timed_ms(lambda: list(pool.map(judge, queries * 3))) / len(queries * 3)

    box.warm(tools)
    times = [timed_ms(judge, query) for query in queries]
    print(
        f"unseen queries: median {median(times):.1f} ms, p99 {quantiles(times, n=100)[-1]:.1f} ms, "
        f"{box.status()['rss_mb']:.0f} MB"
    )
    show("5 clients, for each request", [from_clients(5)], [from_clients(50)])
    show(
        f"{len(tools)} unseen tools",
        *([timed_ms(box.warm, unseen_copies(tools, n))] for n in (1, 10)),
    )
    with interfaces(box) as ways:
        print("usual / ten times", *ways, sep=" | ")
        usual, tenfold = (kinds(box, tools, queries, scale) for scale in (1, 10))
        for title in usual:
            show(title, *(through_each(ways, *own[title], queries) for own in (usual, tenfold)))


def main(bundle: str, plant: str) -> None:
    tools, queries = read_plant(Path(plant))
    config = {"http": {"listen": "127.0.0.1:0"}}
    started = time.monotonic()
    with simulated_box([Path(bundle)], config) as box:
        print(f"ready after {time.monotonic() - started:.1f} s")
        time_model(box, tools, queries)
    with simulated_box([], config) as box, interfaces(box) as ways:
        show(
            "no model",
            through_each(ways, "judge", lambda q: {"query": q, "tools": tools}, queries * 3),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
