"""Tool definitions, in our own shape, OpenAI's or MCP's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from edge_judge.digests import digest
from edge_judge.errors import RequestError

Risk = Literal["read", "write", "critical"]

_SUMMARY_CHARACTERS = 240


class _Hints(msgspec.Struct, rename="camel"):
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None


class _Definition(msgspec.Struct):
    name: Annotated[str, Meta(min_length=1, max_length=128)]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    inputSchema: dict[str, Any] | None = None  # MCP
    input_schema: dict[str, Any] | None = None
    annotations: _Hints | None = None
    risk: Risk | None = None
    examples: Annotated[list[str], Meta(max_length=32)] | None = None


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    risk: Risk
    examples: tuple[str, ...]

    @cached_property
    def signature(self) -> str:
        """Changes with anything that could make a learned call wrong."""
        return digest(self.parameters, self.risk)

    @property
    def summary(self) -> str:
        """One line and the parameters' names: all of a tool that a model reads."""
        line = self.description.strip().partition("\n")[0][:_SUMMARY_CHARACTERS].strip()
        names = ", ".join(self.parameters.get("properties", ()))[:_SUMMARY_CHARACTERS]
        return f"{line} ({names})".strip() if names else line


def read_tool(definition: dict[str, Any], place: str = "tool") -> Tool:
    if isinstance(function := definition.get("function"), dict):  # OpenAI's wrapper
        definition = definition | function
    try:
        given = msgspec.convert(definition, _Definition)
    except msgspec.ValidationError as error:
        raise RequestError(f"`{place}`: {error}") from None
    hints = given.annotations or _Hints()
    # Where hints disagree, the more cautious one holds.
    hinted: Risk = (
        "critical" if hints.destructive_hint else "read" if hints.read_only_hint else "write"
    )
    schema = given.parameters or given.inputSchema or given.input_schema or {}
    return Tool(
        given.name,
        given.description or "",
        schema,
        given.risk or hinted,
        tuple(given.examples or ()),
    )
