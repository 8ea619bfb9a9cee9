"""The `[remote]` table of the config."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class RemoteSettings(Struct, forbid_unknown_fields=True):
    kind: Literal["jev", "openai"]
    url: str
    model: str | None = None
    key_name: Annotated[str, Meta(pattern=r"\A[A-Z][A-Z0-9_]*\Z")] = "EDGE_JUDGE_REMOTE_KEY"
    critical_tools: list[str] = []
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 5
    timeout_s: Seconds = 3.0
    retries: Annotated[int, Meta(ge=0, le=5)] = 1
    breaker_failures: Annotated[int, Meta(ge=1)] = 3
    breaker_pause_s: Seconds = 30.0
    cache_s: Annotated[float, Meta(ge=0, le=86_400)] = 300.0

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("`url` must start with http:// or https://, and name a host")
        if "@" in parts.netloc or parts.query:
            raise ValueError(f"`url` must hold no key or query; put the key in {self.key_name}")
        if self.kind == "openai" and not self.model:
            raise ValueError("an openai remote needs `model`")

    def address(self, path: str) -> str:
        """People give a host, a base that ends in /v1, or the whole address."""
        base = self.url.rstrip("/").removesuffix(path)
        versioned = base.endswith("/v1") or (self.kind == "openai" and urlsplit(base).path)
        return f"{base}{'' if versioned else '/v1'}{path}"
