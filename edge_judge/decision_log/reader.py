"""Read the log back, newest first, with each judgement joined to what came of it."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.decision_log.outcome import is_right
from edge_judge.decision_log.records import (
    FORMAT,
    HEADER,
    MAGIC,
    SUFFIX,
    Answered,
    Dropped,
    Judged,
    Late,
    Record,
    Reported,
    Tools,
    segments_in,
)
from edge_judge.errors import UsageError
from edge_judge.protocol import Feedback, Verdict

_decode = msgspec.msgpack.Decoder(list[Record]).decode


@dataclass
class Entry:
    judged: Judged
    tools: list[Any]  # the same list for all of a segment's entries that were offered it
    feedback: Feedback | None
    right: bool | None
    late: Verdict | None


def is_log(path: Path) -> bool:
    return path.is_dir() or path.suffix == SUFFIX


class LogReader:
    def __init__(self, path: Path) -> None:
        """`path` is a state folder, its `log` folder, or one segment."""
        try:
            if not is_log(path) or not path.stat():
                raise UsageError(f"{path} is not a decision log. Give the daemon's state folder.")
            if path.is_dir():
                next(path.iterdir(), None)  # unlike a glob, it tells of a folder that is closed
            self._segments = (
                segments_in(path / "log") or segments_in(path) if path.is_dir() else [path]
            )
        except OSError as error:
            raise _unreadable(path, error) from None
        if not self._segments:
            raise UsageError(f"{path} holds no decision log. Give the daemon's state folder.")
        self.dropped = self.damaged = 0

    def entries(self) -> Iterator[Entry]:
        return (entry for entry in self if isinstance(entry, Entry))

    def __iter__(self) -> Iterator[Entry | Answered]:
        """Backwards, so that only feedback still waiting for its judgement is held in memory."""
        self.dropped = self.damaged = 0
        reports: dict[tuple[str, str | None], Reported] = {}
        lates: dict[tuple[str, str | None], Verdict] = {}
        for segment in reversed(self._segments):
            records = list(self._records(segment))
            tools = {
                r.digest: msgspec.msgpack.decode(r.tools) or []
                for r in records
                if isinstance(r, Tools)
            }
            for record in reversed(records):
                if isinstance(record, Judged):
                    key = record.verdict.trace_id, record.request.tenant
                    report = reports.pop(key, None) or reports.pop((key[0], None), None)
                    feedback, right = (report.feedback, report.right) if report else (None, None)
                    if feedback and right is None and not record.redacted:
                        right = is_right(record, feedback)
                    offered = tools.get(record.tools, [])
                    yield Entry(record, offered, feedback, right, lates.pop(key, None))
                elif isinstance(record, Reported):
                    reports.setdefault((record.feedback.trace_id, record.feedback.tenant), record)
                elif isinstance(record, Late):
                    lates.setdefault((record.verdict.trace_id, record.tenant), record.verdict)
                elif isinstance(record, Dropped):
                    self.dropped += record.count
                elif isinstance(record, Answered):
                    yield record

    def _records(self, segment: Path) -> Iterator[Record]:
        try:
            content = segment.read_bytes()
        except FileNotFoundError:  # the daemon has just retired it
            return
        except OSError as error:
            raise _unreadable(segment, error) from None
        if content.startswith(MAGIC) and content[3:4] > bytes([FORMAT]):
            raise UsageError(f"{segment} has log format {content[3]}. Upgrade edge-judge.")
        start, sound = 0, True
        while 0 <= start < len(content):
            try:
                end = start + HEADER.size + HEADER.unpack_from(content, start)[2]
                stream = zlib.decompressobj()
                plain = stream.decompress(memoryview(content)[start + HEADER.size : end])
                if not stream.eof or stream.unused_data:  # a damaged length would skip good blocks
                    raise zlib.error
                yield from _decode(plain)
                start, sound = end, True
            except (zlib.error, msgspec.DecodeError, struct.error):
                self.damaged += sound
                start, sound = content.find(MAGIC, start + 1), False


def _unreadable(path: Path, error: OSError) -> UsageError:
    remedy = (
        " It is private to the service: use sudo." if isinstance(error, PermissionError) else ""
    )
    return UsageError(f"{path} cannot be read: {error.strerror}.{remedy}")
