"""Append blocks to the newest segment, and delete the oldest to stay within the limit."""

import contextlib
import os
from pathlib import Path

import msgspec
from msgspec import Raw

from edge_judge.decision_log.records import SUFFIX, Tools, block_of, segments_in
from edge_judge.system.files import make_private_folder

_SEGMENT_BYTES = 8 << 20
_SEGMENTS = 16  # at least, so that deleting one loses little


class Batch:
    def __init__(self) -> None:
        self.records: list[bytes] = []
        self.tools: dict[str, bytes] = {}
        self.size = 0


class Segments:
    """Only ever appends to a file that it made, so nothing is written after a torn block."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: int | None = None
        self._path, self._stored, self._plain = folder, 0, 0
        self._tools: set[str] = set()

    def append(self, batch: Batch, most_bytes: int, sync: bool) -> None:
        full = self._stored > most_bytes // _SEGMENTS or self._plain > _SEGMENT_BYTES
        if full or (self._file is not None and not self._path.exists()):
            self.close()
        new = batch.tools.keys() - self._tools
        tools = [msgspec.msgpack.encode(Tools(digest, Raw(batch.tools[digest]))) for digest in new]
        block = block_of(tools + batch.records)
        try:
            if self._file is None or len(block) > most_bytes // _SEGMENTS:
                self._make_room(most_bytes - 2 * most_bytes // _SEGMENTS - len(block))
            file = self._file if self._file is not None else self._open()
            written = 0
            while written < len(block):
                written += os.write(file, block[written:])
            if sync:
                os.fdatasync(file)
        except OSError:
            self._abandon()
            raise
        self._stored, self._plain = self._stored + len(block), self._plain + batch.size
        self._tools |= new

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None
        self._stored = 0
        self._plain = 0
        self._tools = set()

    def _abandon(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._file, self._stored) if self._stored else self._path.unlink()
        self.close()

    def _open(self) -> int:
        make_private_folder(self._folder)
        while self._file is None:
            last = max([0, *(int(path.stem) for path in segments_in(self._folder))])
            self._path = self._folder / f"{last + 1:010}{SUFFIX}"
            with contextlib.suppress(FileExistsError):  # another daemon shares the folder
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        return self._file

    def _make_room(self, kept_bytes: int) -> None:
        for path in reversed(segments_in(self._folder)):
            with contextlib.suppress(FileNotFoundError):
                kept_bytes -= path.stat().st_size
                if kept_bytes < 0 and not (self._file is not None and path == self._path):
                    path.unlink()
