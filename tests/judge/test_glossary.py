"""Chinese requests for tools that are described in English alone, and short forms of names."""

import pytest

from support.judging import tried


def tool(name, description, label):
    number = {"type": "integer", "description": label}
    schema = {"properties": {name.partition("_")[2]: number}, "required": [name.partition("_")[2]]}
    return {"name": name, "description": description, "parameters": schema}


VALVE = tool("open_valve", "Open a valve.", "Valve number.")
BILINGUAL_VALVE = tool("open_valve", "Open a valve. 打开阀门。", "Valve number. 阀门编号。")
PUMP = tool("start_pump", "Start a pump.", "Pump number.")
BILINGUAL_MOTOR = tool("stop_motor", "Stop a motor. 停止电机。", "Motor number. 电机编号。")


@pytest.mark.parametrize(
    ("query", "offered"),
    [
        *[("打开2号阀门", VALVE), ("请打开二号阀", VALVE), ("打开2号阀", BILINGUAL_VALVE)],
        *[("启动2号水泵", PUMP), ("停止2号机", BILINGUAL_MOTOR)],
    ],
)
def test_a_command_is_understood(query, offered):
    attempt = tried(query, offered)
    assert attempt.is_clear and list(attempt.calls[0].values()) == [2]


@pytest.mark.parametrize(
    ("query", "offered"),
    [
        *[("打开2号门", VALVE), ("打开2号门", BILINGUAL_VALVE), ("停2号电", BILINGUAL_MOTOR)],
        *[("启动2号油泵", PUMP), ("不要启动2号泵", PUMP), ("2号泵启动了吗", PUMP)],
    ],
)
def test_another_thing_or_a_hedge_is_not_a_command(query, offered):
    assert tried(query, offered).objection()


def test_an_option_has_its_chinese_names():
    fluid = {"enum": ["water", "steam", "cooling_water"]}
    meter = {"name": "read_meter", "risk": "read", "parameters": {"properties": {"fluid": fluid}}}
    assert tried("查看蒸汽仪表", meter).calls == [{"fluid": "steam"}]
    assert tried("查看水的仪表", meter).calls == [{"fluid": "water"}]
