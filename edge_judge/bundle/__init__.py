"""Open a bundle folder, and refuse it by name if any part is damaged."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from edge_judge.bundle.manifest import FORMAT, Manifest
from edge_judge.errors import BundleError

MANIFEST = "manifest.json"
MANIFEST_HASH = "manifest.sha256"
TOKENIZER = "tokenizer.json"
EMBEDDINGS = "embeddings.npy"
TABLES = "tables.npz"
SIM_GRAPH = "sim.onnx"
SIM_WEIGHTS = "sim.weights"
REPORT = "report.html"
LEARNED = "learned.npz"
HOST_FILES = (TOKENIZER, EMBEDDINGS, TABLES)


class _Versioned(msgspec.Struct):
    format: int


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _damaged(folder: Path, fault: str) -> BundleError:
    return BundleError(f"bundle {folder} is damaged: {fault}. Copy it again, or convert it again.")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    digest: str  # of the manifest, which has the hash of every other file
    written_at: float = field(compare=False)

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Read the manifest and check every file's size. `verify` checks their contents."""
        if not (folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise BundleError(f"{folder} is not a bundle: {cause}. `edge-judge convert` makes one.")
        text = (folder / MANIFEST).read_bytes()
        try:
            version = msgspec.json.decode(text, type=_Versioned).format
            if version != FORMAT:
                raise BundleError(
                    f"bundle {folder} has format {version}, and this edge-judge reads format "
                    f"{FORMAT}. Upgrade edge-judge, or convert the model again."
                )
            manifest = msgspec.json.decode(text, type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
        needed = [*HOST_FILES, SIM_GRAPH, SIM_WEIGHTS, *(graph.file for graph in manifest.graphs)]
        needed += [LEARNED] if manifest.learned else []
        for name in [MANIFEST_HASH, *needed, *manifest.files]:
            if not (folder / name).is_file():
                raise _damaged(folder, f"{name} is missing")
        digest = hashlib.sha256(text).hexdigest()
        if (folder / MANIFEST_HASH).read_bytes().strip() != digest.encode():
            raise _damaged(folder, f"{MANIFEST} does not match {MANIFEST_HASH}")
        if unlisted := [name for name in needed if name not in manifest.files]:
            raise _damaged(folder, f"{MANIFEST} does not list {unlisted[0]}")
        for name, stored in manifest.files.items():
            if (size := (folder / name).stat().st_size) != stored.size:
                raise _damaged(folder, f"{name} has {size:,} bytes, not {stored.size:,}")
        return cls(folder, manifest, digest, (folder / MANIFEST).stat().st_mtime)

    def verify(self, names: Iterable[str] | None = None) -> None:
        for name in self.manifest.files if names is None else names:
            if sha256_of(self.folder / name) != self.manifest.files[name].sha256:
                raise _damaged(self.folder, f"{name} does not match its checksum")
