"""Installing into an image. scripts/check_in_vm.py covers a live box with systemd."""

import itertools
import shutil
import subprocess
import sys

import pytest

from edge_judge.box import package
from support.harness import run

ARM64_LIBRARY = b"\x7fELF" + bytes(14) + b"\xb7\x00"
# Runs the installer, and ends it without warning just before its Nth change to the disk.
CUT_POWER = """
import os, runpy, sys
left = int(sys.argv.pop(1))
def hook(event, arguments):
    global left
    writing = event == "open" and arguments[2] & os.O_WRONLY
    if writing and "/lib/edge_judge/" in str(arguments[0]) and "cli/ask" not in str(arguments[0]):
        return
    if writing or event in ("os.rename", "os.symlink", "shutil.rmtree"):
        if (left := left - 1) == 0:
            os._exit(9)
sys.addaudithook(hook)
os.sync = lambda: None
runpy.run_path((sys.argv.pop(0) and sys.argv[0]), run_name="__main__")
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory, laya_bundle, encoder_bundle):
    """Two versions, without the dependencies' wheels, which tests/board downloads."""
    folders = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(package, "download_dependencies", lambda *_: None)
        for bundle in (laya_bundle, encoder_bundle):
            folder = tmp_path_factory.mktemp("package")
            (folder / "site.toml").write_text("backend = 'sim'\nmemory_mb = 1000\ntools = 't.json'")
            (folder / "t.json").write_text("[]")
            package.make_package([bundle], folder / "site.toml", "3.11", folder / "p.tar.gz")
            subprocess.run(["tar", "xf", "p.tar.gz"], cwd=folder, check=True)
            folders.append(folder / "edge-judge")
    return folders


@pytest.fixture
def image(tmp_path):
    for name, content in {
        "usr/bin/python3.11": b"",
        "etc/passwd": b"",
        "usr/lib/librknnrt.so": ARM64_LIBRARY,
    }.items():
        (tmp_path / "image" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "image" / name).write_bytes(content)
    return tmp_path / "image"


def install(folder, image, *more, launcher=()):
    # With no PATH there is no systemd-sysusers, which needs root.
    command = [sys.executable, *launcher, str(folder / "install")]
    return run("--root", image, *more, program=command, env={"PATH": "/nowhere"})


def served(image):
    """What the image would serve, if everything that the service needs is in place."""
    current = image / "opt/edge-judge/current"
    [bundle] = current.glob("bundles/*")
    assert (bundle / "sim.weights").exists() and (current / "lib/edge_judge/cli/ask.py").exists()
    assert "ExecStart" in (image / "usr/local/lib/systemd/system/edge-judge.service").read_text()
    assert (image / "usr/lib/librknnrt.so").read_bytes().startswith(ARM64_LIBRARY)
    return bundle.name


def test_upgrade_and_rollback_keep_the_operators_files(packages, image):
    assert install(packages[0], image).returncode == 0
    assert "1250M" in (image / "etc/systemd/system/edge-judge.service.d/memory.conf").read_text()
    assert (image / "etc/edge-judge/t.json").exists()
    (image / "etc/edge-judge/config.toml").write_text("# mine")
    (image / "newer.so").write_bytes(ARM64_LIBRARY + b"newer")

    for _ in range(2):
        assert install(packages[1], image, "--runtime", image / "newer.so").returncode == 0
        assert served(image) == "0-encoder"
        assert len(list(image.glob("opt/edge-judge/versions/*"))) == 2
    assert (image / "usr/lib/librknnrt.so").read_bytes().endswith(b"newer")
    install(packages[1], image, "--rollback")
    assert served(image) == "0-laya"
    assert (image / "usr/lib/librknnrt.so").read_bytes() == ARM64_LIBRARY
    assert (image / "etc/edge-judge/config.toml").read_text() == "# mine"


def test_a_cut_at_any_step_leaves_one_working_version(packages, image, tmp_path):
    install(packages[0], image)
    seen = []
    for step in itertools.count(1):
        copy = shutil.copytree(image, tmp_path / "cut", symlinks=True)
        status = install(packages[1], copy, launcher=["-c", CUT_POWER, str(step)]).returncode
        seen.append(served(copy))
        if step % 8 == 0:
            assert install(packages[1], copy).returncode == 0 and served(copy) == "0-encoder"
        shutil.rmtree(copy)
        if status != 9:
            break
    assert status == 0 and step > 20
    assert list(dict.fromkeys(seen)) == ["0-laya", "0-encoder"]


def test_refusals_name_their_cause_and_change_nothing(packages, image, tmp_path):
    damaged = shutil.copytree(packages[0], tmp_path / "damaged")
    (damaged / "bundles/0-laya/sim.onnx").write_text("x")
    assert "sim.onnx is missing or damaged" in install(damaged, image).stderr
    assert "not an arm64 library" in install(packages[0], image, "--runtime", sys.executable).stderr
    assert "no earlier version" in install(packages[0], image, "--rollback").stderr
    (image / "usr/bin/python3.11").unlink()
    assert "for Python 3.11" in install(packages[0], image).stderr
    assert not (image / "opt").exists()
