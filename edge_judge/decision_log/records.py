"""What the log holds, and how it lies on disk.

A segment is a run of blocks: a header, then a zlib-compressed msgpack list of records. Each segment
has the catalogues that its own judgements name, so the oldest can be deleted at any time.
"""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from edge_judge.protocol import Answers, Feedback, JudgeRequest, Step, SystemOneRequest, Verdict

FORMAT = 1
MAGIC = b"EJL"
HEADER = struct.Struct(">3sBI")  # magic, format, length; zlib has its own checksum
SUFFIX = ".ejlog"


class Judged(Struct, tag=True, omit_defaults=True):
    at: float
    request: JudgeRequest  # without its tools
    verdict: Verdict
    tools: str  # the digest of a `Tools` record
    model: str
    redacted: bool = False


class Answered(Struct, tag=True, omit_defaults=True):
    at: float
    request: SystemOneRequest | None
    answers: Answers
    deadline_ms: float | None = None


class Reported(Struct, tag=True):
    at: float
    feedback: Feedback
    right: bool | None  # as judged on arrival, when even redacted arguments could be compared


class Late(Struct, tag=True):
    """The remote judge's answer, which came after the caller had been answered."""

    at: float
    verdict: Verdict
    tenant: str | None


class Tools(Struct, tag=True):
    digest: str
    tools: Raw


class Dropped(Struct, tag=True):
    count: int


Record = Judged | Answered | Reported | Late | Tools | Dropped


def without_text(record: Record) -> Record:
    """Arguments and reasons quote the request, so they go too."""
    if isinstance(record, Judged):
        asked = record.request
        steps = [Step(step.tool_name, status=step.status) for step in asked.steps or ()]
        request = JudgeRequest("", steps=steps, tenant=asked.tenant, deadline_ms=asked.deadline_ms)
        return replace(record, request=request, verdict=_bare(record.verdict), redacted=True)
    if isinstance(record, Answered):
        return replace(record, request=None, answers=replace(record.answers, answers={}))
    if isinstance(record, Reported):
        chain = record.feedback.chain and [Step(s.tool_name) for s in record.feedback.chain]
        return replace(record, feedback=replace(record.feedback, args=None, chain=chain))
    return replace(record, verdict=_bare(record.verdict)) if isinstance(record, Late) else record


def _bare(verdict: Verdict) -> Verdict:
    return replace(verdict, args={}, thought="", remaining=[])


def block_of(encoded: Sequence[bytes]) -> bytes:
    packed = zlib.compress(msgspec.msgpack.encode(list(map(Raw, encoded))), 1)
    return HEADER.pack(MAGIC, FORMAT, len(packed)) + packed


def segments_in(folder: Path) -> list[Path]:
    """Oldest first. They are numbered, since a box with no network may not know the time."""
    return sorted(folder.glob(f"{'[0-9]' * 10}{SUFFIX}"))
