"""The operator's settings for judging, as they stand in the config file."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from edge_judge.judge.tools.definition import Tool
from edge_judge.protocol import Decision, Fact

Probability = Annotated[float, Meta(ge=0, le=1)]


class Thresholds(Struct, forbid_unknown_fields=True):
    """The least confidence at which a model's proposal stands."""

    clarify: Probability = 0.5  # a question back to the user acts on nothing
    read: Probability = 0.7
    write: Probability = 0.85
    tools: dict[str, Probability] = {}

    def of(self, tool: Tool) -> float:
        return self.tools.get(tool.name, self.read if tool.risk == "read" else self.write)


class Shadow(Struct, forbid_unknown_fields=True):
    """While it is enabled, only what is listed here takes effect."""

    enabled: bool = False
    live_tools: list[str] = []
    live_share: Probability = 0.0


class Rule(Struct, forbid_unknown_fields=True):
    decision: Decision
    name: str | None = None
    phrase: str | list[str] | None = None
    pattern: str | None = None
    state: dict[str, Fact] = {}
    tool: str | None = None
    args: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if (self.phrase is None) == (self.pattern is None):
            raise ValueError("a rule needs either `phrase` or `pattern`")
        if self.decision in ("call_tool", "clarify") and not self.tool:
            raise ValueError(f"a rule that decides {self.decision} needs `tool`")
        if self.decision in ("no_tool", "finish") and self.tool:
            raise ValueError(f"a rule that decides {self.decision} takes no `tool`")


class Fallback(Struct, forbid_unknown_fields=True):
    decision: Literal["escalate", "no_tool", "call_tool"] = "escalate"
    tool: str | None = None
    args: dict[str, Any] = {}
    answers: dict[str, str | bool | int | float] = {}  # by question name

    def __post_init__(self) -> None:
        if (self.decision == "call_tool") != (self.tool is not None):
            raise ValueError('`tool` and `decision = "call_tool"` go together')
