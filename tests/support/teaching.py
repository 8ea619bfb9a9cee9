"""A small plant, and an agent that reports what it did there."""

import itertools
from dataclasses import dataclass, field

from support.harness import PATIENT

LINE = {"type": "integer", "minimum": 1, "maximum": 9, "description": "Line number. 产线编号。"}
TEXT = {"type": "string"}


def tool(name, description, risk, required=None, **parameters):
    schema = {
        "type": "object",
        "properties": parameters,
        "required": list(parameters if required is None else required),
    }
    return {"name": name, "description": description, "risk": risk, "parameters": schema}


TOOLS = [
    tool("read_temperature", "Read a line's temperature. 读取产线温度。", "read", line=LINE),
    tool("count_parts", "Count the parts that a line has made.", "read", line=LINE),
    tool("start_line", "Start a line. 启动产线。", "write", line=LINE),
    tool("stop_line", "Stop a line. 停止产线。", "write", line=LINE),
    tool(
        "set_valve",
        "Open or close a line's valve.",
        "write",
        line=LINE,
        state={"enum": ["open", "close"]},
    ),
    tool("set_mode", "Set the plant's mode.", "write", mode={"enum": ["eco", "full"]}),
    tool("find_batch", "Find the batch that a line is running.", "read", line=LINE),
    tool("hold_batch", "Hold a batch.", "write", batch=TEXT),
    tool("track_parcel", "Chase a parcel.", "read"),
    tool("bypass_guard", "Bypass a line's guard door.", "critical", line=LINE),
]
_tenants = itertools.count()


@dataclass
class Agent:
    """Each has a tenant of its own, so that tests can share a daemon."""

    client: object
    tenant: str = field(default_factory=lambda: f"tenant {next(_tenants)}")

    def ask(self, query, **fields):
        fields = {"tools": TOOLS, "tenant": self.tenant, "deadline_ms": PATIENT} | fields
        return self.client.judge(query, **fields)

    def report(self, verdict, success=True, **done):
        return self.client.feedback(verdict.trace_id, success, deadline_ms=PATIENT, **done)

    def teach(self, query, name, times=3, asked=None, **args):
        for _ in range(times):
            receipt = self.report(self.ask(query, **(asked or {})), tool_name=name, args=args)
        return receipt

    def hit(self, query, **fields):
        """The call that a snapshot makes, or None."""
        verdict = self.ask(query, **fields)
        return (verdict.tool_name, verdict.args) if verdict.source == "snapshot" else None
