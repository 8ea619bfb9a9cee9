"""Who may ask over HTTP, and how a body becomes the frame that the engine takes."""

import asyncio
import hmac

import msgspec
from backports import zstd
from starlette.requests import ClientDisconnect, Request

from edge_judge.daemon.decoding import check_limits
from edge_judge.daemon.endpoint import is_loopback
from edge_judge.errors import RequestError
from edge_judge.protocol import MAX_REQUEST_BYTES

_BODY_S = 10.0
# JSON's escapes make Chinese twice as long as msgpack does, and the limit is the same for both.
_MOST_BYTES = 2 * MAX_REQUEST_BYTES
_WINDOW = {int(zstd.DecompressionParameter.window_log_max): 23}  # 8 MB


def admit(request: Request, key: str | None) -> None:
    headers = request.headers
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise RequestError("web pages may not call edge-judge", "forbidden")
    if key:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            given.strip().encode(), key.encode()
        ):
            raise RequestError(
                "send the daemon's key as `Authorization: Bearer KEY`", "unauthorized"
            )
    elif not is_loopback(_host(headers.get("host", "localhost"))):
        # A page can point a name of its own at this machine, and then read what it likes.
        raise RequestError("with no key set, `Host` must be localhost or 127.0.0.1", "forbidden")


def _host(header: str) -> str:
    return (header if header.endswith("]") else header.rpartition(":")[0] or header).lower()


async def frame_of(request: Request) -> bytes:
    headers = request.headers
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RequestError(
            "send `Content-Type: application/json`; images are not read", "media_type"
        )
    if (encoding := headers.get("content-encoding", "identity").lower()) not in (
        "identity",
        "zstd",
    ):
        raise RequestError("`Content-Encoding` must be zstd, or absent", "media_type")
    if int(headers.get("content-length", 0)) > _MOST_BYTES:
        raise _too_large()
    try:
        body = await asyncio.wait_for(_read(request), _BODY_S)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise RequestError("the body did not arrive", "malformed") from None
    try:
        text = (_unpacked(body) if encoding == "zstd" else body).decode("utf-8-sig")
        frame = msgspec.msgpack.encode(msgspec.json.decode(text, type=dict))
    except (msgspec.MsgspecError, UnicodeError, OverflowError, zstd.ZstdError) as error:
        raise RequestError(f"the body is not a JSON object: {error}", "malformed") from None
    except RecursionError:
        raise RequestError("the body is nested too deeply", "too_large") from None
    check_limits(frame)
    return frame


async def _read(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise _too_large()
    return bytes(body)


def _unpacked(body: bytes) -> bytes:
    unpacker = zstd.ZstdDecompressor(options=_WINDOW)
    if len(plain := unpacker.decompress(body, _MOST_BYTES + 1)) > _MOST_BYTES:
        raise _too_large()
    if not unpacker.eof or unpacker.unused_data:
        raise zstd.ZstdError("it is not one whole zstd frame")
    return plain


def _too_large() -> RequestError:
    return RequestError("the body is over 2 MiB, and the limit for a request is 1 MiB", "too_large")
