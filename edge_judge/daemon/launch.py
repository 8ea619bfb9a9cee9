"""Run a daemon as a child process, for the demo, benchmarks and tests."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_judge.client.blocking import Client
from edge_judge.errors import DaemonUnreachableError, EdgeJudgeError


@dataclass(frozen=True)
class Daemon:
    endpoint: str
    process: subprocess.Popen[bytes]
    log: Path


@contextlib.contextmanager
def running_daemon(
    folder: Path,
    options: Sequence[str],
    program: Sequence[str] = (sys.executable, "-m", "edge_judge"),
    env: Mapping[str, str] | None = None,
) -> Iterator[Daemon]:
    """Its socket, state and log go in `folder`."""
    endpoint, log = f"ipc://{folder}/judge.sock", folder / "daemon.log"
    command = [*program, "serve", "--endpoint", endpoint, "--state-dir", str(folder), *options]
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
    try:
        yield Daemon(endpoint, process, log)
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def wait_until_ready(daemon: Daemon, timeout_s: float = 120) -> dict[str, Any]:
    """Returns the status, once every model is up and the config's tools are warm."""
    stop, errors = time.monotonic() + timeout_s, []
    with Client(daemon.endpoint) as client:
        while time.monotonic() < stop and daemon.process.poll() is None:
            with contextlib.suppress(DaemonUnreachableError):
                status = client.status(deadline_ms=200)
                if all(model["ready"] and not model["warming"] for model in status["models"]):
                    return status
                errors = [model["error"] for model in status["models"] if model["error"]]
            time.sleep(0.02)
    last_words = daemon.log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise EdgeJudgeError(f"the daemon did not get ready: {'; '.join(errors) or last_words}")
