"""Gather the wheels that a board needs, on a machine that is not one."""

import base64
import hashlib
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import edge_judge
from edge_judge.errors import EdgeJudgeError

# tokenizers asks for it, but needs it only to download, and a board is offline.
_NOT_NEEDED = {"huggingface-hub"}
# Up to the C library of Ubuntu 22.04, the oldest system that has Python 3.10.
_PLATFORMS = ["manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(17, 36))]


def download_dependencies(folder: Path, python: str, extras: Sequence[str]) -> None:
    """Level by level, because pip would judge each wheel's markers by this machine."""
    board = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": "aarch64",
        "sys_platform": "linux",
        "platform_system": "Linux",
    }
    wanted, known = metadata.requires("edge-judge") or [], set(_NOT_NEEDED)
    while True:
        level = [
            r
            for r in map(Requirement, wanted)
            if not r.marker or any(r.marker.evaluate(board | {"extra": e}) for e in extras)
        ]
        if not (level := [r for r in level if canonicalize_name(r.name) not in known]):
            return
        known |= {canonicalize_name(requirement.name) for requirement in level}
        before = set(folder.glob("*.whl"))
        _pip_download(folder, python, [f"{r.name}{r.specifier}" for r in level])
        wanted = [line for wheel in set(folder.glob("*.whl")) - before for line in _requires(wheel)]
        extras = [""]


def _pip_download(folder: Path, python: str, requirements: list[str]) -> None:
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--dest",
        str(folder),
    ]
    command += ["--only-binary=:all:", f"--python-version={python}"]
    command += [f"--platform={platform}" for platform in _PLATFORMS]
    done = subprocess.run([*command, *requirements], capture_output=True, text=True, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise EdgeJudgeError(
            f"the board's wheels could not be downloaded: {cause}. Making a package needs the "
            "network, and edge-judge's [convert] extra."
        )


def _requires(wheel: Path) -> list[str]:
    [info] = (p for p in zipfile.Path(wheel).iterdir() if p.name.endswith(".dist-info"))
    return metadata.PathDistribution(info).requires or []


def write_own_wheel(folder: Path) -> None:
    """From the installed files, so the board runs the very code that made its package."""
    version, source = metadata.version("edge-judge"), Path(edge_judge.__file__).parent
    info = f"edge_judge-{version}.dist-info"
    files = {
        str(path.relative_to(source.parent)): path.read_bytes()
        for path in sorted(source.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: edge-judge\nVersion: {version}\n".encode()
    )
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(folder / f"edge_judge-{version}-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(
                zipfile.ZipInfo(name), content
            )  # dated 1980, so equal code is equal bytes


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
