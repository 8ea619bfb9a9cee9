"""A daemon that a test can break in each of the ways that a box breaks."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.client.blocking import Client
from edge_judge.config import Config, read_config
from edge_judge.daemon.launch import Daemon, running_daemon, wait_until_ready
from edge_judge.errors import EdgeJudgeError, UsageError
from edge_judge.system.files import write_durably

_PATIENCE_S = 60.0
_MORE_THAN_ANY_BOX_MB = 1 << 30


class SimulatedBox:
    """Each fault is a context manager. It holds from entry, and the model is back on exit."""

    def __init__(self, daemon: Daemon, client: Client, config: Config) -> None:
        self.client, self.endpoint, self.state_dir = client, daemon.endpoint, daemon.log.parent
        self.judge, self.system_one = client.judge, client.system_one
        self.feedback, self.status = client.feedback, client.status
        self._daemon, self._config = daemon, config

    def warm(self, tools: Sequence[Mapping[str, Any]]) -> None:
        """Have a large catalogue embedded now, so that no request falls back while it is."""
        # Asked again, since `status` may not yet tell of the work that a fallback has left.
        self._wait_for(
            lambda status: (
                self.judge("warm", tools=tools, deadline_ms=_PATIENCE_S * 1000).reason != "deadline"
                and _is_well(status)
            )
        )

    def slow(self, ms: float = 400) -> contextlib.AbstractContextManager[None]:
        """Each run of the model takes this much longer."""
        return self._suffering({"slow_ms": ms})

    def hung(self) -> contextlib.AbstractContextManager[None]:
        return self._suffering({"hung": True})

    @contextlib.contextmanager
    def dead(self) -> Iterator[None]:
        with self._suffering({"dead": True}):
            self._kill_workers()
            yield

    @contextlib.contextmanager
    def out_of_memory(self) -> Iterator[None]:
        """The daemon's own guard acts, as if the rest of the box had taken it all."""
        self._require_a_model()
        self._reload(msgspec.structs.replace(self._config, reserve_mb=_MORE_THAN_ANY_BOX_MB))
        try:
            self._wait_for(lambda status: not status["worker_pids"])
            yield
        finally:
            self._reload(self._config)
            self._wait_for(_is_well)

    @contextlib.contextmanager
    def unreachable(self) -> Iterator[None]:
        """The whole daemon is silent, so the client gives its own fallback."""
        self._daemon.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._daemon.process.send_signal(signal.SIGCONT)
            self._wait_for(_is_well)

    @contextlib.contextmanager
    def _suffering(self, faults: dict[str, Any]) -> Iterator[None]:
        self._require_a_model()
        write_durably(
            path := Path(self._config.simulator.faults or ""), msgspec.json.encode(faults)
        )
        try:
            yield
        finally:
            path.unlink()
            # A fresh worker, since the timings that a fault has stretched would linger.
            self._kill_workers()
            self._wait_for(_is_well)

    def _kill_workers(self) -> None:
        for pid in (pids := self.status()["worker_pids"]):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._wait_for(lambda status: not {*status["worker_pids"]} & {*pids})

    def _require_a_model(self) -> None:
        if not self._config.bundles:
            raise UsageError(
                "this fault is the model's, and no bundle is served. Use `unreachable`."
            )

    def _reload(self, config: Config) -> None:
        before = self.status()["reloads"]
        _write(config, self.state_dir)
        self._daemon.process.send_signal(signal.SIGHUP)
        self._wait_for(lambda status: status["reloads"] > before)

    def _wait_for(self, holds: Callable[[dict[str, Any]], bool]) -> None:
        stop = time.monotonic() + _PATIENCE_S
        while not holds(status := self.status(deadline_ms=_PATIENCE_S * 1000)):
            if time.monotonic() > stop:
                raise EdgeJudgeError(f"the daemon did not follow: {status['models']}")
            time.sleep(0.02)


def _is_well(status: dict[str, Any]) -> bool:
    return all(model["ready"] and not model["warming"] for model in status["models"])


def _write(config: Config, folder: Path) -> None:
    def without_nulls(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nulls(own) for key, own in value.items() if own is not None}
        return list(map(without_nulls, value)) if isinstance(value, list | tuple) else value

    write_durably(
        folder / "config.toml", msgspec.toml.encode(without_nulls(msgspec.to_builtins(config)))
    )


@contextlib.contextmanager
def simulated_box(
    bundles: Sequence[Path] = (),
    config: Path | Mapping[str, Any] | None = None,
    npu_latency: bool = False,
) -> Iterator[SimulatedBox]:
    """`config` is a file, such as the site's own, or its keys. Whatever in a file would reach
    beyond this machine, or another daemon, is left out."""
    if isinstance(config, Mapping):
        try:
            settings = msgspec.convert(config, Config)
        except msgspec.ValidationError as error:
            raise UsageError(f"`config`: {error}") from None
        settings.tools = settings.tools and str(Path(settings.tools).absolute())
    else:
        settings = read_config(config, {"remote": None, "http": None, "curve": None})
        settings.snapshots.redis = None
    with tempfile.TemporaryDirectory(prefix="edge-judge-") as name:
        settings.bundles, settings.backend = [str(Path(b).absolute()) for b in bundles], "sim"
        settings.simulator.npu_latency |= npu_latency
        settings.simulator.faults = f"{name}/faults.json"
        _write(settings, Path(name))
        with (
            running_daemon(Path(name), ["--config", f"{name}/config.toml"]) as daemon,
            Client(daemon.endpoint) as client,
        ):
            wait_until_ready(daemon)
            yield SimulatedBox(daemon, client, settings)
