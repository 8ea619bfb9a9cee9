"""A short shift in a small plant, against a real daemon, with its model stalled in the middle."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from edge_judge.bundle import Bundle
from edge_judge.cli.common import describe
from edge_judge.client.blocking import Client
from edge_judge.daemon.launch import running_daemon, wait_until_ready
from edge_judge.errors import BundleError, EdgeJudgeError

_MORNING = (
    "Which alarms are active right now?",
    "3号线主轴温度多少",
    "How many pallets are in the warehouse?",
    "Stop line 2",
    "Don't stop line 2",
    "请打开排风机",
    "Bypass the guard door on line 1",
    "3号线已经停了",
    "Stop line 3, no wait, 4",
    "Stop the line",
    "今天中午吃什么好呢",
)
_STALLED = ("现在有哪些报警", "Start the extraction fan", "emergency stop")
_AFTERNOON = ("现在有哪些报警", "Start the extraction fan")


def _default_bundle() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "edge-judge" / "default"
    try:
        Bundle.open(folder).verify()
    except BundleError:
        click.echo(f"Converting the default model, once, into {folder}")
        command = ["convert", "default", "--target", "sim", "-o", str(folder)]
        if subprocess.run([sys.executable, "-m", "edge_judge", *command], check=False).returncode:
            raise EdgeJudgeError("the default model could not be converted; see above.") from None
    return folder


def play_shift() -> None:
    config = Path(__file__).with_name("plant.toml")
    options = ["--bundle", str(_default_bundle()), "--backend", "sim", "--config", str(config)]
    with (
        tempfile.TemporaryDirectory() as folder,
        running_daemon(Path(folder), options) as daemon,
        Client(daemon.endpoint) as client,
    ):

        def play(title: str, queries: tuple[str, ...]) -> None:
            click.secho(f"\n{title}", bold=True)
            for query in queries:
                started = time.perf_counter()
                verdict = client.judge(query)
                verdict.elapsed_ms = (time.perf_counter() - started) * 1000
                click.echo(f"  {query}\n    -> {describe(verdict)}")

        status = wait_until_ready(daemon)
        play("The shift begins. The model runs on the CPU simulator.", _MORNING)
        for pid in status["worker_pids"]:
            os.kill(pid, signal.SIGSTOP)
        play("The model stalls. Replies still come in time, and rules still work.", _STALLED)
        wait_until_ready(daemon)
        play("The daemon has replaced the stalled worker.", _AFTERNOON)
