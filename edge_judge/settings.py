"""Open and check everything that a config names, before any of it is used."""

import os
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.bundle import Bundle
from edge_judge.bundle.manifest import INTENT_TASK
from edge_judge.config import Config, read_config
from edge_judge.errors import RequestError, UsageError
from edge_judge.judge.policy.rules import Rules
from edge_judge.judge.policy.settings import Fallback
from edge_judge.judge.tools.catalogue import Catalogue, read_catalogue
from edge_judge.protocol import MAX_REQUEST_BYTES
from edge_judge.snapshots.shapes import REDIS_PASSWORD, Edition
from edge_judge.system.credentials import read_secret
from edge_judge.system.files import read_tool_file
from edge_judge.workers.budget import device_budgets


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


def _installed_bundles() -> list[str]:
    """A board's launcher names the folder that belongs to the running version."""
    folder = os.environ.get("EDGE_JUDGE_BUNDLES")
    return sorted(map(str, Path(folder).glob("[!.]*"))) if folder else []
