"""The daemon's settings: a TOML file, with the command line's options on top."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edge_judge.bundle import Bundle
from edge_judge.errors import RequestError, UsageError
from edge_judge.files import read_text, read_tool_file
from edge_judge.judge.catalogue import Catalogue, read_catalogue
from edge_judge.judge.policy import Fallback, Rule, Thresholds
from edge_judge.judge.rules import Rules
from edge_judge.protocol import DEFAULT_ENDPOINT, MAX_REQUEST_BYTES
from edge_judge.workers.budget import device_budgets
from edge_judge.workers.messages import BackendName


def _default_state_dir() -> str:
    home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    return os.environ.get("STATE_DIRECTORY") or f"{home}/edge-judge"


def _installed_bundles() -> list[str]:
    """A board's launcher names the folder that belongs to the running version."""
    folder = os.environ.get("EDGE_JUDGE_BUNDLES")
    return sorted(map(str, Path(folder).glob("[!.]*"))) if folder else []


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


@dataclass(frozen=True)
class Settings:
    """A config with everything that it names opened and checked."""

    config: Config
    bundles: list[Bundle]
    device_budgets: list[float]
    rules: Rules
    tools: bytes | None


def read_config(path: Path | None, overrides: dict[str, Any]) -> Config:
    """Paths in the file are relative to the file, and paths in `overrides` to the caller."""
    try:
        config = msgspec.toml.decode(read_text(path), type=Config) if path else Config()
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path}: {error}. docs/configuration.md lists the keys.") from None
    base = path.absolute().parent if path else Path.cwd()
    config.bundles = [str(base / Path(folder).expanduser()) for folder in config.bundles]
    config.state_dir = str(base / Path(config.state_dir).expanduser())
    config.tools = config.tools and str(base / Path(config.tools).expanduser())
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
    return Settings(config, bundles, budgets, Rules(config.rules), tools)


def _check_fallback(fallback: Fallback, catalogue: Catalogue) -> None:
    """A tool that is not in the catalogue may still come with requests, and is checked then."""
    if tool := catalogue.tools.get(fallback.tool or ""):
        if tool.risk != "read":
            raise UsageError(
                f"`fallback.tool` must be a read tool, and {tool.name} is {tool.risk}."
            )
        if faults := catalogue.faults(tool.name, fallback.args):
            raise UsageError(f"`fallback.args` do not fit {tool.name}: check {', '.join(faults)}.")
