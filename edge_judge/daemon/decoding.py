"""Turn a frame into a typed request, or into an error that names what is wrong."""

from typing import Any, TypeVar

import msgpack
import msgspec

from edge_judge.errors import RequestError
from edge_judge.protocol import MAX_REQUEST_BYTES, Feedback, JudgeRequest, SystemOneRequest

T = TypeVar("T")

MAX_DEPTH = 64
_MAX_ID_BYTES = 1024
# msgpack stops at 1,024 levels. Opening most of them first makes it check our limit, in C.
_OPEN_LEVELS = b"\x91" * (1024 - MAX_DEPTH)


class Header(msgspec.Struct):
    op: Any = None
    id: msgspec.Raw = msgspec.Raw()


_DECODERS = {
    kind: msgspec.msgpack.Decoder(kind)
    for kind in (Header, Feedback, JudgeRequest, SystemOneRequest)
}


def decode(frame: bytes, kind: type[T]) -> T:
    try:
        return _DECODERS[kind].decode(frame)  # type: ignore[index, return-value]
    except msgspec.ValidationError as error:
        raise RequestError(str(error)[:500]) from None
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError, OverflowError) as error:
        raise RequestError(f"the request is not valid msgpack: {error}") from None
    except RecursionError:
        raise _too_deep() from None


def read_header(frame: bytes) -> Header:
    """Cheap even for a frame that is then refused, so that the refusal can carry its `id`."""
    if not frame or not (0x80 <= frame[0] <= 0x8F or frame[0] in (0xDE, 0xDF)):
        hint = " (it looks like JSON)" if frame[:1] == b"{" else ""
        raise RequestError(f"the request must be one msgpack map{hint}")
    if len(frame) > 4 * MAX_REQUEST_BYTES:
        check_limits(frame)
    header = decode(frame, Header)
    if len(header.id) > _MAX_ID_BYTES:
        raise RequestError(f"`id` is longer than {_MAX_ID_BYTES} bytes", "too_large")
    return header


def check_limits(frame: bytes) -> None:
    if len(frame) > MAX_REQUEST_BYTES:
        raise RequestError(f"the request has {len(frame):,} bytes; the limit is 1 MiB", "too_large")
    unpacker = msgpack.Unpacker(read_size=len(_OPEN_LEVELS) + len(frame))
    unpacker.feed(_OPEN_LEVELS + frame)
    try:
        unpacker.skip()
    except msgpack.StackError:
        raise _too_deep() from None


def with_id(reply: bytes, header: Header | None) -> bytes:
    """Adds `id` to an encoded map, as the very bytes that came."""
    if not (header and header.id):
        return reply
    count, start = (
        (int.from_bytes(reply[1:3], "big"), 3) if reply[0] == 0xDE else (reply[0] & 15, 1)
    )
    return b"".join((b"\xde", (count + 1).to_bytes(2, "big"), b"\xa2id", header.id, reply[start:]))


def _too_deep() -> RequestError:
    return RequestError(f"the request is nested more than {MAX_DEPTH} levels deep", "too_large")
