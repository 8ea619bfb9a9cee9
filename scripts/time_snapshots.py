"""Time snapshot hits through the socket, with a few stored and then with a million.

    python scripts/time_snapshots.py BUNDLE tests/plants/dairy/tools.json

The million are copies of the learned ones: most under 1,000 other tenants in 200 states, and 5,000
with other words and vectors in the very scope that is asked.
"""

import argparse
import random
import statistics
import time
from pathlib import Path
from typing import Any

import msgspec
import zmq

from edge_judge.snapshots.store import Store
from edge_judge.system.files import read_tool_file
from edge_judge.testing.simulated import SimulatedBox, simulated_box

PUMPS, IN_FLIGHT, IN_SCOPE = range(1, 5), 16, 5000
LESSONS = {"stop pump {}": "stop_pump", "start pump {}": "start_pump", "停止{}号泵": "stop_pump"}
REWORDED = ("stop the pump {}", "stop pump {} now", "ok stop pump {}", "start the pump {} now")


def median_ms(box: SimulatedBox, queries: list[str], source: str, **fields: Any) -> str:
    times = []
    for query in queries:
        started = time.perf_counter()
        verdict = box.judge(query, **fields)
        if verdict.source == source:
            times.append((time.perf_counter() - started) * 1000)
    return f"{statistics.median(times):.2f} ms ({len(times)} of {len(queries)})"


def hits_a_second(box: SimulatedBox, tools: list[Any], count: int = 30_000) -> float:
    frames = [
        msgspec.msgpack.encode({"query": q.format(n), "tools": tools})
        for q in LESSONS
        for n in PUMPS
    ]
    before = box.status()["counters"]["source.snapshot"]
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.connect(box.endpoint)
        started = time.perf_counter()
        for sent in range(count + IN_FLIGHT):
            if sent < count:
                socket.send(frames[sent % len(frames)])
            if sent >= IN_FLIGHT:
                socket.recv()
        seconds = time.perf_counter() - started
    return (box.status()["counters"]["source.snapshot"] - before) / seconds


def measure(box: SimulatedBox, tools: list[Any], title: str) -> None:
    repeated = [text.format(n) for text in LESSONS for n in PUMPS] * 200
    reworded = [text.format(n) for text in REWORDED for n in PUMPS] * 20
    print(
        f"{title}: repeated {median_ms(box, repeated, 'snapshot', tools=tools)}, reworded "
        f"{median_ms(box, reworded, 'snapshot', tools=tools)}, the same by the encoder "
        f"{median_ms(box, reworded, 'model', tools=tools, tenant='new')}, "
        f"{hits_a_second(box, tools):,.0f} hits a second, {box.status()['rss_mb']:.0f} MB"
    )


def fill(state_dir: Path, count: int) -> None:
    store, rng = Store(state_dir), random.Random(0)
    originals = [(snapshot, store.wordings(snapshot.id)) for snapshot in store.everything()]
    snapshot, (wording, *_) = originals[0]
    for start in range(0, count, 50_000):
        with store.writing():
            for number in range(start, min(start + 50_000, count)):
                copy = msgspec.structs.replace(
                    snapshot, intent=str(number), centre=rng.randbytes(384)
                )
                if number >= IN_SCOPE:
                    copy.tenant, copy.state = f"tenant {number % 1000}", str(number // 5000)
                store.put(copy, news=False)
                store.put_wording(
                    copy, msgspec.structs.replace(wording, template=str(number), vector=copy.centre)
                )
    with store.writing():  # those in use are the most lately changed
        for snapshot, _ in originals:
            store.put(snapshot, news=False)
    print(f"the store has {store.size() / 2**20:,.0f} MB")
    store.scrub()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--stored", type=int, default=1_000_000)
    options = parser.parse_args()
    tools = read_tool_file(options.tools)
    with simulated_box([options.bundle], {"snapshots": {"max_mb": 8192}}) as box:
        box.warm(tools)
        for text, name in LESSONS.items():
            for pump in PUMPS:
                verdict = box.judge(text.format(pump), tools=tools)
                box.feedback(verdict.trace_id, True, tool_name=name, args={"pump": pump})
        measure(box, tools, "a few stored")
        if options.stored:
            fill(box.state_dir, options.stored)
            measure(box, tools, f"{options.stored:,} stored")


if __name__ == "__main__":
    main()
