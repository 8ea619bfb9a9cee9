"""What a reader returns, and how it opens a model's files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edge_judge.bundle.manifest import Head, Pass
from edge_judge.errors import UsageError
from edge_judge.models.tables import Array
from edge_judge_convert.network import Network

T = TypeVar("T")


@dataclass
class Source:
    network: Network
    head: Head
    words: Array
    tables: dict[str, Array]
    tokenizer: Path
    notes: list[str] = field(default_factory=list)
    # Vectors that the original gave, where it can be run: the float graph must repeat them.
    originals: list[tuple[Pass, Array]] = field(default_factory=list)


def require_file(path: Path, remedy: str = "Give the model's whole folder.") -> Path:
    if not path.is_file():
        raise UsageError(f"{path} is missing. {remedy}")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise UsageError(
                f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in that "
                "repository, or give the model's hub name."
            )
    return path


def read_json(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(require_file(path).read_text("utf-8-sig"), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be used: {error}") from None


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path, dict[str, Any]) if path.exists() else {}
