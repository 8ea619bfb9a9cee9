#!/usr/bin/env python3
"""Install, upgrade or roll back edge-judge, with no network. Run it as root.

It stands alone in the package as `install`, and so uses only the standard library. Versions lie
side by side, and one link says which is current. That link moves last, and in one step.
"""

import argparse
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
HOME, CONFIG = Path("/opt/edge-judge"), Path("/etc/edge-judge")
UNIT = "edge-judge.service"
UNITS = Path("/usr/local/lib/systemd/system")
# It outranks the installed unit, and vanishes with the power.
TRIAL_UNIT = Path("/run/systemd/system") / UNIT
RUNTIME = Path("/usr/lib/librknnrt.so")
USERS = 'u edge-judge - "edge-judge" /var/lib/edge-judge\nm edge-judge video\nm edge-judge render\n'
USED_MODULES = (
    *("edge_judge.cli.serve", "edge_judge.daemon.service", "edge_judge.workers.process"),
    *("edge_judge.models.backends.npu.backend", "edge_judge.models.backends.npu.runtime"),
)
LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
export PYTHONPATH="$here/lib" PYTHONNOUSERSITE=1 EDGE_JUDGE_BUNDLES="$here/bundles"
cache=${{CACHE_DIRECTORY:-$HOME/.cache/edge-judge}}
[ -e "$here/compiled" ] || export PYTHONPYCACHEPREFIX="$cache"
exec /usr/bin/python{python} "$here/main.py" "$@"
"""


class RefusedError(Exception):
    """The caller's mistake. Nothing has changed."""


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def put(path: Path, content: bytes | Path) -> None:
    """A file, or a link to a path, replacing whatever is there in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    if isinstance(content, Path):
        partial.symlink_to(content)
    else:
        partial.write_bytes(content)
        flush(partial)
    partial.replace(path)
    flush(path.parent)


def systemctl(*arguments: str) -> bool:
    return subprocess.run(["systemctl", *arguments], check=False).returncode == 0


class Box:
    def __init__(self, root: Path) -> None:
        self.root, self.live = root, root == Path("/")
        self.home = self.at(HOME)

    def at(self, path: Path | str) -> Path:
        return self.root / Path(path).relative_to("/")

    def version(self, link: str) -> Path | None:
        path = self.home / link
        return self.home / path.readlink() if path.is_symlink() else None

    def runtime(self) -> Path | None:
        """The library in use now. Links are followed inside the root, not on this machine."""
        path = self.at(RUNTIME)
        for _ in range(8):
            if path.is_symlink():
                target = path.readlink()
                path = self.at(target) if target.is_absolute() else path.parent / target
        return path if path.is_file() else None

    def install(self, runtime: Path | None) -> None:
        facts = json.loads((PACKAGE / "package.json").read_text())
        digest = self._check(facts, runtime := runtime or self.runtime())
        old, new = self.version("current"), self.home / "versions" / f"{facts['version']}-{digest}"
        for leftover in self.home.glob("versions/*"):
            if leftover not in (old, self.version("previous")):
                shutil.rmtree(leftover)
        if not new.exists():
            self._unpack(new, facts["python"], runtime)
        self._prepare_system(facts)
        if self.live and old and old != new and not self._passes_trial(new):
            self._restart()
            sys.exit(f"Error: {new.name} failed its self-test, so {old.name} is running again.")
        self._switch(new)
        if self.live and old in (None, new):
            self._restart()
            if not self._self_test(new):
                sys.exit(
                    "Error: it is installed, but not yet sound. Mend the above and run me again."
                )
        print(f"{new.name} is {'running' if self.live else 'installed, and starts at boot'}.")

    def roll_back(self) -> None:
        if not (previous := self.version("previous")) or not previous.is_dir():
            raise RefusedError("there is no earlier version to go back to.")
        self._switch(previous)
        if self.live:
            self._restart()
        print(f"{previous.name} is the current version.")

    def _check(self, facts: dict[str, str], runtime: Path | None) -> str:
        """Returns a name for this exact content."""
        listing = (PACKAGE / "SHA256SUMS").read_text("utf-8")
        for expected, name in (line.split("  ", 1) for line in listing.splitlines()):
            if not (PACKAGE / name).is_file() or sha256_of(PACKAGE / name) != expected:
                raise RefusedError(f"{name} is missing or damaged. Copy the package again.")
        if not self.at(f"/usr/bin/python{facts['python']}").is_file():
            raise RefusedError(
                f"this package is for Python {facts['python']}, which {self.root} lacks. "
                "Make the package again, with the board's version as --python."
            )
        if self.live and os.uname().machine != "aarch64":
            raise RefusedError("this is not an arm64 board. To install into an image, use --root.")
        if runtime is None and facts["backend"] == "npu":
            raise RefusedError(
                "Rockchip's librknnrt.so is not on the box, and its licence keeps it out of this "
                "package. Take it from rknn-toolkit2's repository, and pass it as --runtime."
            )
        if runtime:
            header = runtime.read_bytes()[:20] if runtime.is_file() else b""
            if header[:4] != b"\x7fELF" or header[18:] != b"\xb7\x00":
                raise RefusedError(f"{runtime} is not an arm64 library. Use the aarch64 one.")
        content = listing + (sha256_of(runtime) if runtime else "")
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    def _unpack(self, folder: Path, python: str, runtime: Path | None) -> None:
        partial = folder.with_name("partial")
        partial.mkdir(parents=True)
        for wheel in sorted(PACKAGE.glob("wheels/*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                needed = [name for name in archive.namelist() if "/tests/" not in name]
                archive.extractall(partial / "lib", needed)
        (partial / "bundles").mkdir()
        for file in PACKAGE.glob("bundles/*/*"):
            (partial / file.parent.relative_to(PACKAGE)).mkdir(exist_ok=True)
            shutil.copyfile(file, partial / file.relative_to(PACKAGE))
        shutil.copyfile(PACKAGE / UNIT, partial / UNIT)
        if runtime:
            shutil.copyfile(runtime, partial / RUNTIME.name)
        (partial / "main.py").write_text("from edge_judge.cli import main\n\nmain()\n")
        (partial / "edge-judge").write_text(LAUNCHER.format(python=python))
        (partial / "edge-judge").chmod(0o755)
        # The service cannot write here. Without this, it compiles into its cache on first start.
        if self.live:
            warm = [f"/usr/bin/python{python}", "-c", f"import {', '.join(USED_MODULES)}"]
            subprocess.run(warm, cwd=partial / "lib", check=False)
            (partial / "compiled").touch()
        os.sync()
        partial.rename(folder)
        flush(folder.parent)

    def _prepare_system(self, facts: dict[str, str]) -> None:
        put(self.at("/etc/sysusers.d/edge-judge.conf"), USERS.encode())
        if shutil.which("systemd-sysusers"):  # otherwise the image runs it at its first boot
            subprocess.run(
                ["systemd-sysusers", f"--root={self.root}", "edge-judge.conf"], check=True
            )
        if self.at(CONFIG / "config.toml").exists():
            return
        limit = f"[Service]\nMemoryMax={int(facts['memory_mb']) * 5 // 4}M\n"
        put(self.at(f"/etc/systemd/system/{UNIT}.d/memory.conf"), limit.encode())
        files = [path for path in (PACKAGE / "config").rglob("*") if path.is_file()]
        for file in sorted(files, key=lambda path: path.name == "config.toml"):
            if not (own := self.at(CONFIG / file.relative_to(PACKAGE / "config"))).exists():
                put(own, file.read_bytes())

    def _passes_trial(self, new: Path) -> bool:
        """Runs the new version as the service, while `current` still names the old one."""
        unit = (new / UNIT).read_text().replace(f"{HOME}/current", str(new))
        if (new / RUNTIME.name).exists():
            unit += f"\n[Service]\nBindReadOnlyPaths={new / RUNTIME.name}:{RUNTIME}\n"
        put(TRIAL_UNIT, unit.encode())
        try:
            return self._restart() and self._self_test(new)
        finally:
            TRIAL_UNIT.unlink()

    def _switch(self, new: Path) -> None:
        old = self.version("current")
        if old and old != new:
            put(self.home / "previous", old.relative_to(self.home))
        put(self.home / "current", new.relative_to(self.home))
        library = self.at(RUNTIME)
        if (new / RUNTIME.name).exists():
            if library.is_file() and not library.is_symlink():
                put(library.with_name(f"{RUNTIME.name}.before-edge-judge"), library.read_bytes())
            put(library, Path("../..") / HOME.relative_to("/") / "current" / RUNTIME.name)
        put(self.at("/usr/local/bin/edge-judge"), HOME / "current/edge-judge")
        put(self.at(UNITS / UNIT), (new / UNIT).read_bytes())
        put(self.at(f"/etc/systemd/system/multi-user.target.wants/{UNIT}"), UNITS / UNIT)
        if self.live:
            systemctl("daemon-reload")

    def _restart(self) -> bool:
        return systemctl("daemon-reload") and systemctl("restart", UNIT)

    def _self_test(self, version: Path) -> bool:
        command = [str(version / "edge-judge"), "doctor", "--wait", "600"]
        return subprocess.run(command, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--root", type=Path, default=Path("/"), help="a mounted image")
    parser.add_argument("--runtime", type=Path, metavar="librknnrt.so", help="Rockchip's library")
    parser.add_argument("--rollback", action="store_true", help="go back to the previous version")
    options = parser.parse_args()
    os.umask(0o022)
    box = Box(options.root.resolve())
    try:
        if not box.at("/etc").is_dir():
            raise RefusedError(f"{box.root} is not a root file system. Mount the image first.")
        fcntl.flock(os.open(box.at("/etc"), os.O_RDONLY), fcntl.LOCK_EX)
        box.roll_back() if options.rollback else box.install(options.runtime)
    except (RefusedError, PermissionError) as error:
        remedy = " Run it as root." if isinstance(error, PermissionError) else ""
        print(f"Error: {error}{remedy}", file=sys.stderr)
        sys.exit(2)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {error}. The version that was current still is.")


if __name__ == "__main__":
    main()
