"""Our arm64 install and the real RKNNLite wheel under qemu-user, above a stand-in NPU."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from board.stand_in_npu import StandInNpu
from support.board_bundle import make_board_bundle
from support.harness import run


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    folder = make_board_bundle(tmp_path_factory.mktemp("board"))
    root, archive = folder / "root", folder / "edge-judge.tar"
    subprocess.run([Path(__file__).with_name("make_root.sh"), root], check=True)
    assert (done := run("package", "--bundle", folder / "bundle", "-o", archive)).returncode == 0, (
        done.stderr
    )
    subprocess.run(["tar", "xf", archive], cwd=folder, check=True)
    subprocess.run([folder / "edge-judge/install", "--root", root], check=True)
    version = root / "opt/edge-judge/current"
    sizes = [p.stat().st_size for p in (version / "lib").rglob("*") if p.is_file()]

    # With this as its own name, the emulated Python starts its children through qemu too.
    python = folder / "python"
    python.write_text(
        f"#!/bin/sh\nexport PYTHONPATH={version}/lib PYTHONHOME={root}/usr\n"
        f"export EDGE_JUDGE_BUNDLES={version}/bundles\nunset OPENBLAS_CORETYPE\n"
        f'exec qemu-aarch64-static -cpu cortex-a76 -L {root} -0 "$0" '
        f'{root}/usr/bin/python3.11 "$@"\n'
    )
    python.chmod(0o755)
    with tarfile.open(archive) as tar:
        packed = tar.getnames()
    return SimpleNamespace(
        folder=folder,
        root=root,
        python=str(python),
        program=[str(python), str(version / "main.py")],
        packed=packed,
        install_mb=sum(sizes) / 1e6,
    )


@pytest.fixture
def npu(board, short_tmp, monkeypatch):
    monkeypatch.setenv("STAND_IN_NPU", str(short_tmp / "npu.sock"))
    with StandInNpu(board.folder / "graphs", os.environ["STAND_IN_NPU"]) as server:
        yield server


@pytest.fixture
def emulated_lanes(board, monkeypatch):
    """For a backend in the test's own process: only its lanes are emulated, which is quicker."""
    monkeypatch.setattr(sys, "executable", board.python)
