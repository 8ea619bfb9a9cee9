"""Read the text files that users hand us, and write our own safely."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from edge_judge.errors import UsageError


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).")
    return text


def write_durably(path: Path, content: bytes) -> None:
    """After a power cut, the file is the old one or the new one, whole."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


@contextlib.contextmanager
def private_output(path: Path) -> Iterator[IO[bytes]]:
    """For a file that holds requests or keys: only its owner reads it, and it appears whole."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file. Choose another name.")
    try:
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def make_private_folder(path: Path) -> None:
    """With any folders above it that are missing. One that exists is left as it is."""
    for folder in reversed([path, *path.parents]):
        if not folder.is_dir():
            folder.mkdir(0o700, exist_ok=True)


def read_tool_file(path: Path) -> list[Any]:
    """JSON or YAML: a list of tools, or a map with that list under `tools`, as MCP gives it."""
    # Python's own JSON reader, since it names the line of a mistake.
    decode: Any = msgspec.yaml.decode if path.suffix.lower() in (".yaml", ".yml") else json.loads
    try:
        content = decode(read_text(path))
        msgspec.msgpack.encode(content)  # both formats have values that no request could carry
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    for wrapper in ("result", "tools"):
        content = content.get(wrapper, content) if isinstance(content, dict) else content
    if not isinstance(content, list):
        raise UsageError(f"{path} must hold a list of tools, or a map with one under `tools`.")
    return content
