"""Check a board, and say what to do about each fault."""

import contextlib
import os
import pwd
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from edge_judge.client.blocking import Client
from edge_judge.errors import DaemonUnreachableError, EdgeJudgeError
from edge_judge.settings import Settings

_USER = "edge-judge"
_GOVERNOR = "sys/class/devfreq/fdab0000.npu/governor"


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return b""


def examine_board(settings: Settings, root: Path = Path("/")) -> Iterator[Finding]:
    if settings.config.backend == "npu":
        yield from (_chip(root), _driver(root), _runtime(root, settings), _device(root))
        yield _governor(root)
    yield _memory(settings)


def _chip(root: Path) -> Finding:
    names = _read(root / "proc/device-tree/compatible").decode(errors="replace").split("\0")
    if any(name.startswith("rockchip,rk3588") for name in names):
        return Finding("chip", "ok", "RK3588")
    found = ", ".join(filter(None, names)) or os.uname().machine
    return Finding("chip", "failed", f"not an RK3588: {found}", "Use an RK3588, or --backend sim.")


def _driver(root: Path) -> Finding:
    remedy = "Boot the board maker's kernel (5.10 or 6.1), which has Rockchip's rknpu driver."
    if any((root / "sys" / p).exists() for p in ("module/rknpu", "bus/platform/drivers/RKNPU")):
        version = _read(root / "sys/module/rknpu/version").decode().strip()
        return Finding("driver", "ok", f"rknpu {version}".strip())
    if (root / "sys/module/rocket").exists():
        return Finding("driver", "failed", "the rocket driver cannot run .rknn files", remedy)
    # Kernels name it in several ways, so the known answers have the last word.
    return Finding("driver", "warning", "no rknpu driver was found", remedy)


def _runtime(root: Path, settings: Settings) -> Finding:
    def numbers(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)[:3]]

    toolkits = [bundle.manifest.toolkit or "0" for bundle in settings.bundles]
    needed = max(toolkits, key=numbers, default="2.3.2")
    remedy = f"Get librknnrt.so {needed} from Rockchip, and run ./install --runtime librknnrt.so."
    if not (library := _read(root / "usr/lib/librknnrt.so")):
        return Finding("runtime", "failed", "/usr/lib/librknnrt.so is missing", remedy)
    found = re.search(rb"librknnrt version: ([\d.]+)", library)
    version = found[1].decode() if found else "of unknown version"
    if numbers(version) < numbers(needed):
        detail = f"librknnrt {version} is older than the bundle's toolkit, {needed}"
        return Finding("runtime", "warning", detail, remedy)
    return Finding("runtime", "ok", f"librknnrt {version}")


def _device(root: Path) -> Finding:
    drivers = root.glob("sys/class/drm/*/device/driver")
    names = [f"dri/{d.parts[-3]}" for d in drivers if d.resolve().name.lower() == "rknpu"]
    nodes = [root / "dev" / name for name in names or ("rknpu", "dri/card1", "dri/renderD129")]
    if not (nodes := [node for node in nodes if node.exists()]):
        remedy = "Enable the NPU in the device tree, and boot a kernel with the rknpu driver."
        return Finding("device", "failed", "the NPU has no node under /dev", remedy)
    try:
        user = pwd.getpwnam(_USER)
    except KeyError:
        user = pwd.getpwuid(os.getuid())
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    for node in nodes:
        status = node.stat()
        shift = 6 if status.st_uid == user.pw_uid else 3 if status.st_gid in groups else 0
        if user.pw_uid == 0 or status.st_mode >> shift & 6 == 6:
            return Finding("device", "ok", f"{user.pw_name} may use {node}")
    remedy = f"Give {nodes[0]} the group video and mode 660, and add {user.pw_name} to that group."
    return Finding("device", "failed", f"{user.pw_name} may not open {nodes[0]}", remedy)


def _governor(root: Path) -> Finding:
    if (governor := _read(root / _GOVERNOR).decode().strip()) == "performance":
        return Finding("governor", "ok", governor)
    detail = f"the NPU's governor is {governor or 'unknown'}, so it may be slow after a pause"
    return Finding("governor", "warning", detail, f"At each boot: echo performance > /{_GOVERNOR}")


def _memory(settings: Settings) -> Finding:
    config, total = settings.config, psutil.virtual_memory().total // 2**20
    detail = f"the budget is {config.memory_mb:,} MB of the box's {total:,} MB"
    if config.memory_mb + config.reserve_mb > total:
        return Finding("memory", "warning", detail, "Lower `memory_mb` in the config.")
    with contextlib.suppress(OSError, ValueError):
        query = ["systemctl", "show", "--value", "--property=MemoryMax", "edge-judge.service"]
        limit = int(subprocess.run(query, capture_output=True, check=False).stdout) // 2**20
        if limit < config.memory_mb * 1.15:
            remedy = f"Set MemoryMax={config.memory_mb * 5 // 4}M with `systemctl edit edge-judge`."
            return Finding("memory", "warning", f"{detail}, but systemd allows {limit:,}", remedy)
    return Finding("memory", "ok", detail)


def examine_models(settings: Settings, wait_s: float) -> Iterator[Finding]:
    """Asks the daemon, which has checked already. With no daemon, loads each bundle here."""
    status = _settled_status(settings.config.endpoint, wait_s)
    if status is None and wait_s:
        yield Finding("service", "failed", "it does not answer", "See journalctl -u edge-judge.")
    elif status is None:
        yield from _examine_here(settings)
    else:
        if error := status["reload_error"]:
            yield Finding("service", "failed", error, "Mend it, then systemctl reload edge-judge.")
        for model in status["models"]:
            error = None if model["ready"] else model["error"] or "it is still starting"
            yield _known_answers(model["name"], error, model, settings)


def _settled_status(endpoint: str, wait_s: float) -> dict[str, Any] | None:
    stop, status = time.monotonic() + wait_s, None
    with Client(endpoint) as client:
        while True:
            with contextlib.suppress(DaemonUnreachableError):
                status = client.status(deadline_ms=1000)
                if all(model["ready"] or model["restarts"] > 1 for model in status["models"]):
                    return status
            if time.monotonic() >= stop:
                return status
            time.sleep(0.5)


def _examine_here(settings: Settings) -> Iterator[Finding]:
    from edge_judge.box.bench import opened

    for bundle, budget in zip(settings.bundles, settings.device_budgets, strict=True):
        try:
            with opened(bundle, settings.config.backend, budget) as runner:
                error, described = None, runner.backend.describe()
        except EdgeJudgeError as failure:
            error, described = str(failure), {}
        yield _known_answers(bundle.manifest.name, error, described, settings)


def _known_answers(
    name: str, error: str | None, described: dict[str, Any], settings: Settings
) -> Finding:
    remedy = (
        "Install the runtime that matches the bundle's toolkit, or convert with toolkit 2.3.2. "
        f"To make the service check afresh, delete {settings.config.state_dir}/npu-*.json "
        "and restart it."
    )
    if error:
        return Finding("known answers", "failed", f"{name}: {error}", remedy)
    if "mode" not in described:
        return Finding("model", "ok", f"{name} runs on the simulator")
    detail = f"{name}: reproduced, {described['mode']}"
    if reasons := list(described["stepped_down"].values()):
        return Finding("known answers", "warning", f"{detail}, since {reasons[0]}", remedy)
    return Finding("known answers", "ok", detail)
