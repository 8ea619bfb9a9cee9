"""Load a daemon of its own on the simulator while breaking it, and account for every request.

    python scripts/stress.py BUNDLE tools.json --clients 500 --requests 200000

It measures start-up, capacity, ten times that load, a run with faults, and a killed daemon. Every
loop is bounded. Run it on a quiet machine: the load and the daemon share its cores.
"""

import argparse
import contextlib
import gc
import itertools
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from pathlib import Path

import msgspec
import psutil
import zmq

from edge_judge import Client
from edge_judge.daemon.launch import Daemon, running_daemon, wait_until_ready
from edge_judge.system.files import read_tool_file

QUERIES = (
    "what is the temperature of unit {}",
    "stop machine {}",
    "查询{}号设备的状态",
    "启动{}号泵",
)
SQUEEZE = "import time; ballast = b'x' * (1500 << 20); time.sleep(3)"
FAULT_EVERY_S, GIVE_UP_S = 7.0, 5.0


class Load:
    """Clients with one request outstanding each, paced to a total rate."""

    def __init__(self, endpoint: str, clients: int, tools: msgspec.Raw) -> None:
        self.tools, self.numbers, self.poller = tools, itertools.count(), select.epoll()
        self.sockets = {}
        for _ in range(clients):
            socket = zmq.Context.instance().socket(zmq.DEALER)
            socket.linger = 0
            socket.connect(endpoint)
            self.sockets[socket.fileno()] = socket
            self.poller.register(socket.fileno(), select.EPOLLIN)
        time.sleep(1)

    def run(self, requests: int, rate: float, clients: int | None = None) -> None:
        idle, waiting = deque(list(self.sockets)[:clients]), {}
        self.outcomes = Counter()
        self.late = []
        self.strays = 0
        self.worst_ms = 0.0
        sent, started = 0, time.monotonic()
        heard = started
        while (sent < requests or waiting) and time.monotonic() - heard < GIVE_UP_S:
            touched = [descriptor for descriptor, _ in self.poller.poll(0.001)]
            while idle and sent < min(requests, (time.monotonic() - started) * rate):
                descriptor, number, sent = idle.popleft(), next(self.numbers), sent + 1
                request = {"id": number, "trace_id": str(number), "tools": self.tools}
                request["query"] = QUERIES[number % len(QUERIES)].format(number)
                waiting[descriptor] = number, time.monotonic()
                self.sockets[descriptor].send(msgspec.msgpack.encode(request))
                touched.append(descriptor)  # a send can swallow the descriptor's signal
            for descriptor in touched:
                while self.sockets[descriptor].getsockopt(zmq.EVENTS) & 1:
                    reply = msgspec.msgpack.decode(self.sockets[descriptor].recv())
                    heard, (number, asked) = time.monotonic(), waiting.get(descriptor, (None, 0))
                    if (reply["id"], reply.get("trace_id")) != (number, str(number)):
                        self.strays += 1
                        continue
                    del waiting[descriptor]
                    idle.append(descriptor)
                    self.outcomes[reply["reason"] or reply["source"]] += 1
                    self.worst_ms = max(self.worst_ms, took := (heard - asked) * 1000)
                    if took > 300:
                        self.late.append(f"#{number} {took:.0f} ms ({reply['reason']})")
        self.seconds = time.monotonic() - started
        self.unanswered = requests - self.outcomes.total()


def inflict(daemon: Daemon, faults: list[str], over: threading.Event, done: Counter) -> None:
    signals = {"stop": signal.SIGSTOP, "kill": signal.SIGKILL, "leak": signal.SIGUSR1}
    for fault in itertools.cycle(faults):
        if over.wait(FAULT_EVERY_S):
            return
        with contextlib.suppress(psutil.Error, IndexError):
            if fault == "squeeze":
                subprocess.run([sys.executable, "-c", SQUEEZE], check=False)
            elif fault == "reload":  # of a changed setting that calls for a new worker
                config = daemon.log.with_name("config.toml")
                lines = config.read_text().splitlines()[:2]
                config.write_text("\n".join([*lines, f"self_test_s = {61 + done[fault]}"]))
                daemon.process.send_signal(signal.SIGHUP)
            else:
                psutil.Process(daemon.process.pid).children()[0].send_signal(signals[fault])
            done[fault] += 1


def footprint(daemon: Daemon) -> str:
    total, front = wait_until_ready(daemon)["rss_mb"], psutil.Process(daemon.process.pid)
    own = front.memory_info().rss / 2**20
    return f"{total:.0f} MB in all, {own:.0f} MB and {front.num_fds()} files in the front process"


def stress(daemon: Daemon, tools: msgspec.Raw, options: argparse.Namespace) -> bool:
    load = Load(daemon.endpoint, options.clients, tools)
    load.run(300, 100)
    load.run(1500, 1e6, clients=4)
    capacity = load.outcomes["model"] / load.seconds
    load.run(int(capacity * 100), capacity * 10)
    offered, useful = load.outcomes.total() / load.seconds, load.outcomes["model"] / load.seconds
    print(
        f"capacity {capacity:.0f}/s; offered {offered:.0f}/s, the model answered {useful:.0f}/s "
        f"({useful / capacity:.0%})"
    )

    print("before:", footprint(daemon))
    over, done = threading.Event(), Counter()
    saboteur = threading.Thread(
        target=inflict, args=(daemon, options.faults.split(","), over, done)
    )
    saboteur.start()
    load.run(options.requests, options.rate)
    over.set()
    saboteur.join()
    print(
        f"{options.requests} requests from {options.clients} clients in {load.seconds:.0f} s, "
        f"with {dict(done)}"
    )
    print(
        f"  {dict(load.outcomes)}; unanswered {load.unanswered}; repeated or misdelivered "
        f"{load.strays}"
    )
    print(
        f"  slowest {load.worst_ms:.0f} ms; {len(load.late)} late: {', '.join(load.late) or 'none'}"
    )
    sound = not load.unanswered and not load.strays and len(load.late) <= options.requests / 10_000
    wait_until_ready(daemon)
    load.run(300, 50)
    print(f"after: {footprint(daemon)}; then {dict(load.outcomes)}")
    return sound and load.outcomes["model"] > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle")
    parser.add_argument("tools", type=Path)
    parser.add_argument("--clients", type=int, default=500)
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--rate", type=float, default=2000, help="requests a second")
    parser.add_argument("--faults", default="stop,kill,leak,reload,squeeze")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    gc.disable()  # its pauses would count against the daemon
    tools = msgspec.Raw(msgspec.msgpack.encode(read_tool_file(options.tools)))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).with_name("stress_hooks").absolute())}

    with tempfile.TemporaryDirectory() as name, Client(f"ipc://{name}/judge.sock") as client:
        # The reserve lies so near what is free that a small squeeze is a real one.
        reserve = max(0, psutil.virtual_memory().available // 2**20 - 1500)
        (config := Path(name, "config.toml")).write_text(f"memory_mb = 800\nreserve_mb = {reserve}")
        arguments = ["--backend", "sim", "--bundle", options.bundle, "--config", str(config)]
        started = time.monotonic()
        with running_daemon(Path(name), arguments, env=env) as daemon:
            client.judge("anything", deadline_ms=10_000)
            fallback_s = time.monotonic() - started
            wait_until_ready(daemon)
            print(
                f"the fallback answered after {fallback_s:.2f} s, the model after "
                f"{time.monotonic() - started:.2f} s"
            )
            sound = stress(daemon, tools, options) and daemon.process.poll() is None
            daemon.process.kill()
            asked = time.monotonic()
            reason = client.judge("anything").reason
            print(f"daemon killed: {reason} after {(time.monotonic() - asked) * 1000:.0f} ms")
        with running_daemon(Path(name), arguments, env=env) as daemon:
            wait_until_ready(daemon)
            print(
                f"daemon restarted: the same client is answered by the "
                f"{client.judge('hello').source}"
            )
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
