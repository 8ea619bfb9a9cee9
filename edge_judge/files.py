"""Read the text files that users hand us, and write our own safely."""

import os
from pathlib import Path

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
