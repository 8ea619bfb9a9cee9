"""A request's tools, checked once and then cached by their bytes."""

import threading
from functools import cached_property
from typing import Any

import jsonschema_rs
import msgspec
from cachetools import LRUCache

from edge_judge.digests import digest
from edge_judge.errors import RequestError
from edge_judge.judge.tools.definition import Tool, read_tool

MAX_TOOLS = 1000
MAX_TOOL_BYTES = 64 << 10
_MOST_BACKTRACKING = 2000


class Catalogue:
    """Equal catalogues are the same object for as long as the cache holds them."""

    def __init__(self, tools: dict[str, Tool], validators: dict[str, Any], raw: bytes) -> None:
        self.tools = tools
        self._validators = validators
        self.raw = raw
        self.size = len(raw)
        self.digest = digest(raw)

    @cached_property
    def signature(self) -> str:
        """Unlike `digest`, the same in whatever order or form the tools came."""
        return digest({name: tool.signature for name, tool in self.tools.items()})

    def faults(self, name: str, args: dict[str, Any]) -> list[str]:
        """The arguments that keep this call from being valid; "" where no one name is to blame."""
        names: list[object] = []
        try:
            errors = list(self._validators[name].iter_errors(args))
        except (ValueError, TypeError):  # msgpack has values, such as bytes, that JSON has not
            return [""]
        for error in errors:
            absent = getattr(error.kind, "property", None) if not error.instance_path else None
            unexpected = getattr(error.kind, "unexpected", None)
            names += error.instance_path[:1] or unexpected or [absent or ""]
        return list(dict.fromkeys(map(str, names)))


# Sized in bytes of msgpack. The front process reads large catalogues on a second thread.
_catalogues: LRUCache[bytes, Catalogue] = LRUCache(4 << 20, lambda found: found.size + 256)
_tools: LRUCache[bytes, tuple[Tool, Any, int]] = LRUCache(2 << 20, lambda found: found[2] + 256)
_lock = threading.Lock()


def cached_catalogue(raw: bytes) -> Catalogue | None:
    with _lock:
        return _catalogues.get(raw)


def read_catalogue(raw: bytes) -> Catalogue:
    if found := cached_catalogue(raw):
        return found
    try:
        definitions = msgspec.msgpack.decode(raw, type=list[msgspec.Raw] | None) or []
    except msgspec.ValidationError as error:
        raise RequestError(f"`tools`: {error}") from None
    if len(definitions) > MAX_TOOLS:
        raise RequestError(
            f"`tools` has {len(definitions):,} tools; the limit is {MAX_TOOLS:,}", "too_large"
        )
    tools, validators = {}, {}
    for index, definition in enumerate(definitions):
        tool, validator, _ = _read_checked(bytes(definition), f"tools[{index}]")
        if tool.name in tools:
            raise RequestError(f"`tools` has a duplicate name: {tool.name!r}")
        tools[tool.name], validators[tool.name] = tool, validator
    found = Catalogue(tools, validators, raw)
    with _lock:
        _catalogues[raw] = found
    return found


def drop_caches() -> None:
    with _lock:
        _catalogues.clear()
        _tools.clear()


def _refuse_fetch(uri: str) -> Any:
    raise ValueError(f"a $ref may point only inside its own schema, not to {uri}")


def validator_for(schema: dict[str, Any]) -> Any:
    """It fetches nothing, and gives up on a pattern that backtracks without end."""
    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_MOST_BACKTRACKING)
    return jsonschema_rs.validator_for(schema, retriever=_refuse_fetch, pattern_options=patterns)


def _read_checked(raw: bytes, place: str) -> tuple[Tool, Any, int]:
    with _lock:
        if found := _tools.get(raw):
            return found
    if len(raw) > MAX_TOOL_BYTES:
        raise RequestError(f"`{place}` has {len(raw):,} bytes; the limit is 64 KiB", "too_large")
    try:
        tool = read_tool(msgspec.msgpack.decode(raw, type=dict[str, Any]), place)
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
        raise RequestError(f"`{place}`: {error}") from None
    try:
        validator = validator_for(tool.parameters)
    except (ValueError, TypeError, jsonschema_rs.ReferencingError) as error:
        where = ".".join(map(str, ["parameters", *getattr(error, "instance_path", ())]))
        cause = str(getattr(error, "message", error))[:300]
        raise RequestError(
            f"`{place}.{where}` of {tool.name!r} is not a valid JSON Schema: {cause}"
        ) from None
    found = tool, validator, len(raw)
    with _lock:
        _tools[raw] = found
    return found
