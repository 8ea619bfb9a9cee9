"""The daemon's settings: a TOML file, with the command line's options on top."""

import os
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edge_judge.bundle import Bundle
from edge_judge.credentials import read_secret
from edge_judge.decision_log.writer import LogSettings
from edge_judge.errors import RequestError, UsageError
from edge_judge.files import read_text, read_tool_file
from edge_judge.judge.catalogue import Catalogue, read_catalogue
from edge_judge.judge.policy import Fallback, Rule, Shadow, Thresholds
from edge_judge.judge.rules import Rules
from edge_judge.manifest import INTENT_TASK
from edge_judge.protocol import DEFAULT_ENDPOINT, MAX_REQUEST_BYTES
from edge_judge.remote.settings import RemoteSettings
from edge_judge.snapshots.shapes import REDIS_PASSWORD, Edition, SnapshotSettings
from edge_judge.workers.budget import device_budgets
from edge_judge.workers.messages import BackendName


def _default_state_dir() -> str:
    if os.environ.get("EDGE_JUDGE_BUNDLES"):  # set by a board's launcher
        return os.environ.get("STATE_DIRECTORY") or "/var/lib/edge-judge"
    home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    return os.environ.get("STATE_DIRECTORY") or f"{home}/edge-judge"


def _installed_bundles() -> list[str]:
    """A board's launcher names the folder that belongs to the running version."""
    folder = os.environ.get("EDGE_JUDGE_BUNDLES")
    return sorted(map(str, Path(folder).glob("[!.]*"))) if folder else []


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


@dataclass(frozen=True)
class Settings:
    """A config with everything that it names opened and checked."""

    config: Config
    bundles: list[Bundle]
    device_budgets: list[float]
    rules: Rules
    tools: bytes | None

    @cached_property
    def edition(self) -> Edition:
        by_kind = {bundle.manifest.head.kind: bundle for bundle in self.bundles}
        judging = by_kind.get("encoder") or by_kind.get("laya")
        model = f"{judging.manifest.name}@{judging.digest[:12]}" if judging else ""
        return Edition(model, str(self.config.snapshots.version))

    @cached_property
    def knows_intents(self) -> bool:
        return any(task.name == INTENT_TASK for b in self.bundles for task in b.manifest.learned)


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


def load_settings(path: Path | None, overrides: dict[str, Any]) -> Settings:
    config = read_config(path, overrides)
    if not config.bundles and "bundles" not in overrides:
        config.bundles = _installed_bundles()
    bundles = [Bundle.open(Path(folder).resolve()) for folder in config.bundles]
    kinds = [bundle.manifest.head.kind for bundle in bundles]
    for kind in ("encoder", "laya"):
        if kinds.count(kind) > 1:
            raise UsageError(f"two bundles are of the {kind} kind. Serve one of each at most.")
    tools = None
    if config.tools:
        tools = msgspec.msgpack.encode(read_tool_file(Path(config.tools)))
        if len(tools) > MAX_REQUEST_BYTES:
            raise UsageError(f"{config.tools} holds more than 1 MiB of tools. Shorten it.")
        try:
            _check_fallback(config.fallback, read_catalogue(tools))
        except RequestError as error:
            raise UsageError(f"{config.tools}: {error}") from None
    budgets = device_budgets(bundles, config.backend, config.memory_mb)
    if config.backend == "sim" and config.simulator.npu_latency:
        if bare := [bundle.folder for bundle in bundles if not bundle.manifest.graphs]:
            raise UsageError(
                f"`simulator.npu_latency` replays a bundle's estimates, and {bare[0]} has none. "
                "Convert it with `--target rk3588`."
            )
        budgets = device_budgets(bundles, "npu", config.memory_mb)
    return Settings(config, bundles, budgets, Rules(config.rules), tools)


def check_needs(settings: Settings) -> None:
    """Refuse now what would fail later for want of a library or a sound key."""
    config = settings.config
    needs = {
        "`--backend sim`": (settings.bundles and config.backend == "sim", "onnxruntime", "sim"),
        "HTTP": (config.http, "uvicorn", "http"),
        "`[remote]`": (config.remote, "httpx", "http"),
        "`snapshots.redis`": (config.snapshots.redis, "redis", "redis"),
    }
    for feature, (wanted, module, extra) in needs.items():
        if wanted and not find_spec(module):
            raise UsageError(f"{feature} needs edge-judge's [{extra}] extra. Install it.")
    if config.remote:
        read_secret(config.remote.key_name)
    if config.snapshots.redis:
        read_secret(REDIS_PASSWORD)


def _check_fallback(fallback: Fallback, catalogue: Catalogue) -> None:
    """A tool that is not in the catalogue may still come with requests, and is checked then."""
    if tool := catalogue.tools.get(fallback.tool or ""):
        if tool.risk != "read":
            raise UsageError(
                f"`fallback.tool` must be a read tool, and {tool.name} is {tool.risk}."
            )
        if faults := catalogue.faults(tool.name, fallback.args):
            raise UsageError(f"`fallback.args` do not fit {tool.name}: check {', '.join(faults)}.")
