"""The daemon's config: a TOML file, with the command line's options on top."""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edge_judge.decision_log.writer import LogSettings
from edge_judge.errors import UsageError
from edge_judge.judge.policy.settings import Fallback, Rule, Shadow, Thresholds
from edge_judge.protocol import DEFAULT_ENDPOINT
from edge_judge.remote.settings import RemoteSettings
from edge_judge.snapshots.shapes import SnapshotSettings
from edge_judge.system.files import read_text
from edge_judge.workers.messages import BackendName


def _default_state_dir() -> str:
    if os.environ.get("EDGE_JUDGE_BUNDLES"):  # set by a board's launcher
        return os.environ.get("STATE_DIRECTORY") or "/var/lib/edge-judge"
    home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    return os.environ.get("STATE_DIRECTORY") or f"{home}/edge-judge"


class Http(msgspec.Struct, forbid_unknown_fields=True):
    listen: str
    certificate: str | None = None
    private_key: str | None = None

    @property
    def host_and_port(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isascii() and port.isdigit() and int(port) < 65_536):
            raise UsageError(f"cannot serve HTTP on {self.listen!r}. Write it as 127.0.0.1:8080.")
        return host.strip("[]"), int(port)


class Curve(msgspec.Struct, forbid_unknown_fields=True):
    clients: Annotated[list[Annotated[str, Meta(min_length=40, max_length=40)]], Meta(min_length=1)]
    endpoint: str | None = None  # beside the daemon's own, which then stays plain


class Simulator(msgspec.Struct, forbid_unknown_fields=True):
    npu_latency: bool = False
    faults: str | None = None


class Config(msgspec.Struct, forbid_unknown_fields=True):
    bundles: list[str] = []
    backend: BackendName = "npu"
    endpoint: str = DEFAULT_ENDPOINT
    state_dir: str = msgspec.field(default_factory=_default_state_dir)
    tools: str | None = None
    memory_mb: Annotated[int, Meta(ge=64)] = 2048
    reserve_mb: Annotated[int, Meta(ge=0)] = 128
    queue: Annotated[int, Meta(ge=1, le=100_000)] = 256
    self_test_s: Annotated[float, Meta(gt=0)] = 60.0
    thresholds: Thresholds = msgspec.field(default_factory=Thresholds)
    fallback: Fallback = msgspec.field(default_factory=Fallback)
    rules: list[Rule] = []
    shadow: Shadow = msgspec.field(default_factory=Shadow)
    log: LogSettings = msgspec.field(default_factory=LogSettings)
    snapshots: SnapshotSettings = msgspec.field(default_factory=SnapshotSettings)
    simulator: Simulator = msgspec.field(default_factory=Simulator)
    remote: RemoteSettings | None = None
    http: Http | None = None
    curve: Curve | None = None


def read_config(path: Path | None, overrides: dict[str, Any]) -> Config:
    """Paths in the file are relative to the file, and paths in `overrides` to the caller."""
    try:
        config = msgspec.toml.decode(read_text(path), type=Config) if path else Config()
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path}: {error}. docs/configuration.md lists the keys.") from None
    base = path.absolute().parent if path else Path.cwd()

    def placed(name: str) -> str:
        return str(base / Path(name).expanduser())

    config.bundles, config.state_dir = list(map(placed, config.bundles)), placed(config.state_dir)
    config.tools = config.tools and placed(config.tools)
    config.simulator.faults = config.simulator.faults and placed(config.simulator.faults)
    if http := config.http:
        http.certificate = http.certificate and placed(http.certificate)
        http.private_key = http.private_key and placed(http.private_key)
    if isinstance(listen := overrides.get("http"), str):
        overrides = overrides | {
            "http": msgspec.structs.replace(http or Http(listen), listen=listen)
        }
    return msgspec.structs.replace(config, **overrides)
