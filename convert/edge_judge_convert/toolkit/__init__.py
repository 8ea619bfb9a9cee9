"""Compile a graph with rknn-toolkit2 and run it in the toolkit's simulator, in a child process.

The toolkit litters its working directory, logs from native code and holds gigabytes, and its
simulator runs only in the process that built the model.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np

from edge_judge.bundle.manifest import Pass
from edge_judge.errors import EdgeJudgeError, UsageError
from edge_judge.models.tables import Array

LOG = "build.log"
OUTPUTS = "outputs.npz"
COMPILED = "model.rknn"
DONE = "done"


class Build(msgspec.Struct):
    graph: str
    tables: str
    length: int
    passes: list[Pass]


def toolkit_version() -> str:
    try:
        return metadata.version("rknn-toolkit2")
    except metadata.PackageNotFoundError:
        raise UsageError(
            "`--target rk3588` needs Rockchip's toolkit. Install edge-judge with its [rknn] "
            "extra, or use `--target sim`."
        ) from None


def run_build(build: Build, folder: Path) -> None:
    """Leaves the model, its log and its outputs in `folder`. A finished build is not repeated."""
    if (folder / DONE).exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    scratch = folder / "scratch"
    scratch.mkdir(parents=True)
    with (folder / LOG).open("wb") as log:
        status = subprocess.run(
            [sys.executable, "-m", f"{__name__}.child", str(folder)],
            input=msgspec.json.encode(build),
            stdout=log,
            stderr=subprocess.STDOUT,
            cwd=scratch,
            env=os.environ | {"TMPDIR": str(scratch), "OMP_NUM_THREADS": "1"},
            check=False,
        ).returncode
    shutil.rmtree(scratch)
    if status:
        last = re.sub(r"\x1b\[[\d;]*m", "", read_log(folder)).strip().rpartition("\n")[2]
        cause = "was killed, probably for lack of memory" if status == -9 else f"failed: {last}"
        raise EdgeJudgeError(
            f"at length {build.length}, the toolkit {cause}. Its log is {folder / LOG}. "
            "The same command resumes from here."
        )
    (folder / DONE).touch()


def read_log(folder: Path) -> str:
    return (folder / LOG).read_text(errors="replace")


def read_outputs(folder: Path) -> list[Array]:
    with np.load(folder / OUTPUTS) as stored:
        return list(stored.values())
