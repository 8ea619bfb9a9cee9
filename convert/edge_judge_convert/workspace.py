"""Work beside the bundle, so that a conversion can resume and the bundle changes in one step."""

import ctypes
import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from edge_judge import bundle
from edge_judge.bundle.manifest import Manifest, StoredFile
from edge_judge.errors import UsageError
from edge_judge.system.files import write_durably

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_BUNDLE_FILES = {
    *(*bundle.HOST_FILES, bundle.SIM_GRAPH, bundle.SIM_WEIGHTS),
    *(bundle.MANIFEST, bundle.MANIFEST_HASH, bundle.REPORT, bundle.LEARNED),
}


def check_replaceable(output: Path) -> None:
    if not output.exists():
        return
    if not output.is_dir():
        raise UsageError(f"{output} is a file, and a bundle is a folder. Choose another -o.")
    names = {path.name for path in output.iterdir()}
    if bundle.MANIFEST_HASH in names or bundle.SIM_WEIGHTS in names:
        names = {name for name in names - _BUNDLE_FILES if not name.endswith(".rknn")}
    if names:
        raise UsageError(
            f"{output} holds {min(names)}, which is not part of a bundle and would be lost. "
            "Move it, or choose another -o."
        )


@contextmanager
def workspace(output: Path, job: str) -> Iterator[Path]:
    """A folder that survives an interruption, for as long as the `job` digest stays the same."""
    root = output.with_name(f".{output.name}.converting")
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write beside {output}: {error.strerror}.") from None
    with (root / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another conversion is writing {output}. Wait for it.") from None
        for other in root.iterdir():
            if other.is_dir() and other.name != job:
                shutil.rmtree(other)
        (root / job).mkdir(exist_ok=True)
        try:
            yield root / job
        except UsageError:  # the input must change, so there is nothing to resume
            shutil.rmtree(root)
            raise
        shutil.rmtree(root)


def publish(files: dict[str, Path], manifest: Manifest, staging: Path, output: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    for name, path in files.items():
        # Copied only where links are not to be had; the originals stay for a resumed run.
        try:
            os.link(path, staging / name)
        except OSError:
            shutil.copyfile(path, staging / name)
        manifest.files[name] = StoredFile(path.stat().st_size, bundle.sha256_of(path))
    text = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
    write_durably(staging / bundle.MANIFEST, text)
    write_durably(staging / bundle.MANIFEST_HASH, f"{hashlib.sha256(text).hexdigest()}\n".encode())
    for name in files:
        with (staging / name).open("rb") as file:
            os.fsync(file.fileno())
    check_replaceable(output)
    if not output.exists():
        staging.rename(output)
    elif _exchange(staging, output) != 0:  # some network file systems cannot
        old = output.rename(output.with_name(f"{output.name}.replaced-{os.getpid()}"))
        staging.rename(output)
        shutil.rmtree(old)


def _exchange(one: Path, other: Path) -> int:
    libc = ctypes.CDLL(None)
    return libc.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)
