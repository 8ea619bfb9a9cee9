"""One exchange with the remote judge over HTTP."""

import contextlib
import logging

import httpx

from edge_judge.remote.brief import BadAnswerError
from edge_judge.remote.settings import RemoteSettings
from edge_judge.system.credentials import read_secret

_MOST_BYTES = 256 << 10
_PAUSE_S = 0.05


class CallFailedError(Exception):
    def __init__(self, message: str, retry_in_s: float | None = _PAUSE_S) -> None:
        super().__init__(message)
        self.retry_in_s = retry_in_s


class Transport:
    def __init__(self, settings: RemoteSettings, path: str) -> None:
        logging.getLogger("httpx").setLevel(logging.WARNING)
        # Unpacked, a small reply could be of any size.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if key := read_secret(settings.key_name):
            headers["Authorization"] = f"Bearer {key}"
        self._url = settings.address(path)
        self._client = httpx.AsyncClient(headers=headers, timeout=None)

    async def post(self, body: bytes) -> bytes:
        content = bytearray()
        try:
            async with self._client.stream("POST", self._url, content=body) as response:
                if (status := response.status_code) != 200:
                    passing = status in (408, 429) or status >= 500
                    raise CallFailedError(f"HTTP {status}", _pause_s(response) if passing else None)
                async for chunk in response.aiter_raw():
                    if len(content) + len(chunk) > _MOST_BYTES:
                        raise BadAnswerError("its answer is too long")
                    content += chunk
        except httpx.HTTPError as error:  # only its kind: a message may quote a header
            raise CallFailedError(type(error).__name__) from None
        return bytes(content)

    async def close(self) -> None:
        await self._client.aclose()


def _pause_s(response: httpx.Response) -> float:
    for header, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(response.headers[header]) * unit_s)
    return _PAUSE_S
