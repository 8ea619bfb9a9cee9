"""A small factory agent that works the same shift several times, and needs its slow path less.

    python examples/factory_agent.py BUNDLE

The machines are simulated, and so is the slow path: where a real agent would ask a large model or a
person, this one looks the answer up in the shift's script.
"""

import argparse
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge_judge import Client
from edge_judge.testing.simulated import simulated_box

Step = dict[str, Any]
LINES = range(1, 7)
LINE = {"type": "integer", "minimum": 1, "maximum": 6, "description": "Line number. 产线编号。"}
LITRES = {"type": "number", "minimum": 0, "maximum": 50, "description": "Volume in litres."}


def tool(name: str, description: str, risk: str, **parameters: Any) -> dict[str, Any]:
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return {"name": name, "description": description, "risk": risk, "parameters": schema}


TOOLS = [
    tool(
        "read_temperature", "Read a line's spindle temperature. 读取主轴温度。", "read", line=LINE
    ),
    tool("count_parts", "Count the parts that a line has made. 统计产量。", "read", line=LINE),
    tool("read_coolant", "Read a line's coolant level. 读取冷却液液位。", "read", line=LINE),
    tool("add_coolant", "Add coolant to a line. 添加冷却液。", "write", line=LINE, litres=LITRES),
    tool("start_line", "Start a line. 启动产线。", "write", line=LINE),
    tool("stop_line", "Stop a line. 停止产线。", "write", line=LINE),
]

# What people ask, some of it in the plant's own jargon, and the tools that it takes.
SCRIPT = {
    "What is the spindle temperature on line {}?": ["read_temperature"],
    "Stop line {}": ["stop_line"],
    "启动{}号产线": ["start_line"],
    "Line {} tally": ["count_parts"],
    "{}号线烫不烫": ["read_temperature"],
    "Park line {}": ["stop_line"],
    "Wake line {}": ["start_line"],
    "Coolant round on line {}": ["read_coolant", "add_coolant"],
    "给{}号线做保养": ["read_coolant", "add_coolant"],
    "Hand over line {}": ["count_parts", "stop_line"],
    "Don't stop line 3": [],
}


@dataclass
class Request:
    query: str
    line: int
    wanted: list[str]  # known only to the person who asks, and to the slow path

    def is_met_by(self, calls: list[tuple[str, int]]) -> bool:
        return calls == [(name, self.line) for name in self.wanted]


@dataclass
class Plant:
    rng: random.Random
    running: dict[int, bool] = field(default_factory=dict)
    calls: list[tuple[str, int]] = field(default_factory=list)

    def run(self, name: str, args: dict[str, Any]) -> Step:
        line = args["line"]
        self.calls.append((name, line))
        if name in ("start_line", "stop_line"):
            self.running[line] = name == "start_line"
        result = {
            "read_temperature": {"temperature": self.rng.randint(35, 70)},
            "count_parts": {"parts": self.rng.randint(100, 900)},
            "read_coolant": {"coolant_shortfall": self.rng.randint(70, 200) / 10},
        }.get(name, {"done": True})
        return {"tool_name": name, "args": args, "result": result}


@dataclass
class Agent:
    judge: Client
    plant: Plant
    slow_calls: int = 0

    def slow_path(self, request: Request, steps: list[Step]) -> list[Step]:
        """It takes over from the steps already made, and finishes the job."""
        self.slow_calls += 1
        for name in request.wanted[len(steps) :]:
            args: dict[str, Any] = {"line": request.line}
            if name == "add_coolant":
                args["litres"] = steps[-1]["result"]["coolant_shortfall"]
            steps = [*steps, self.plant.run(name, args)]
        return steps

    def bypass(self, request: Request) -> None:
        """The judge is asked once. What it cannot settle goes the way that it always went."""
        verdict = self.judge.judge(request.query, tools=TOOLS)
        if verdict.need_tool and verdict.tool_name:
            self.plant.run(verdict.tool_name, verdict.args)
            self.judge.feedback(verdict.trace_id, request.is_met_by(self.plant.calls))
        elif (verdict.decision, verdict.source) == ("no_tool", "snapshot"):
            self.judge.feedback(verdict.trace_id, request.is_met_by([]))
        elif steps := self.slow_path(request, []):
            call = {"tool_name": steps[0]["tool_name"], "args": steps[0]["args"]}
            self.judge.feedback(verdict.trace_id, True, **call)
        else:
            self.judge.feedback(verdict.trace_id, True, decision="no_tool")

    def control(self, request: Request) -> None:
        """The judge chooses every step and says when it is done. The slow path takes over when it
        is unsure, or when the person who asked says that the job is not done."""
        steps: list[Step] = []
        while (verdict := self.judge.judge(request.query, tools=TOOLS, steps=steps)).need_tool:
            steps.append(self.plant.run(verdict.tool_name or "", verdict.args))
        if verdict.decision not in ("finish", "no_tool") or not request.is_met_by(self.plant.calls):
            steps = self.slow_path(request, steps)
        done: dict[str, Any] = {"chain": steps} if steps else {"decision": "no_tool"}
        self.judge.feedback(verdict.trace_id, request.is_met_by(self.plant.calls), **done)


def work_shift(agent: Agent, mode: str, rng: random.Random) -> tuple[int, int, int]:
    """Returns the requests, the slow path's calls, and the requests that were handled wrongly."""
    script = [row for row in SCRIPT.items() if mode == "control" or len(row[1]) <= 1] * 3
    rng.shuffle(script)
    before, wrong = agent.slow_calls, 0
    for text, wanted in script:
        line = rng.choice(LINES)
        request = Request(text.format(line), line, wanted)
        agent.plant.calls.clear()
        getattr(agent, mode)(request)
        wrong += not request.is_met_by(agent.plant.calls)
    return len(script), agent.slow_calls - before, wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--shifts", type=int, default=3)
    options = parser.parse_args()
    for mode, title in (("bypass", "As a bypass"), ("control", "As the controller")):
        with simulated_box([options.bundle]) as box:
            box.warm(TOOLS)
            agent = Agent(box.client, Plant(rng := random.Random(0)))
            for shift in range(1, options.shifts + 1):
                requests, slow, wrong = work_shift(agent, mode, rng)
                print(f"{title}, shift {shift}: {requests} requests, {slow} slow, {wrong} wrong")


if __name__ == "__main__":
    main()
