"""With the real default model."""

import tempfile
from pathlib import Path

import pytest

from support.harness import eventually, serving
from support.teaching import TOOLS, Agent


@pytest.fixture(scope="module")
def client(default_bundle):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), default_bundle, config="[snapshots]\nrecheck = 0") as (_, client),
    ):
        yield client


@pytest.fixture(scope="module")
def agent(client):
    agent = Agent(client)
    agent.teach("催一下快递", "track_parcel")
    agent.teach("what is the temperature of line 3", "read_temperature", line=3)
    agent.teach("open the valve on line 2", "set_valve", line=2, state="open")
    agent.teach("stop line 3", "stop_line", line=3)
    return agent


@pytest.mark.parametrize(
    ("query", "call"),
    [
        ("帮我催下快递", ("track_parcel", {})),
        ("show me the temperature of line 5", ("read_temperature", {"line": 5})),
        ("open the line 7 valve", ("set_valve", {"line": 7, "state": "open"})),
        ("stop line 4 now", ("stop_line", {"line": 4})),
    ],
)
def test_a_rewording_hits_with_its_own_values(agent, query, call):
    assert agent.hit(query) == call
    assert agent.hit(query, tenant="another") is None


@pytest.mark.parametrize(
    "twin",
    [
        *("投诉快递", "投诉一下快递", "别催快递", "不用催快递了", "快递", "取消快递"),
        *(
            "close the valve on line 2",
            "don't open the valve on line 2",
            "is the valve on line 2 open",
        ),
        *(
            "start line 3",
            "line 3 stopped",
            "stop line 3 tomorrow",
            "stop the line",
            "stop line 3 and 4",
        ),
        *(
            "what is the pressure of line 3",
            "set the temperature of line 3",
            "what is the temperature",
        ),
    ],
)
def test_a_near_twin_never_hits(agent, twin):
    assert agent.hit(twin) is None


def test_a_twin_misses_a_snapshot_with_many_wordings_too(client):
    agent = Agent(client)
    for start in ("催一下", "催催", "帮忙催", "查查", "问问", "看下"):
        for thing in ("快递", "我的快递", "快递进度"):
            agent.teach(start + thing, "track_parcel", times=1)
    assert [agent.hit(twin) for twin in ("投诉快递", "投诉一下我的快递", "退掉快递")] == [None] * 3


def test_rechecks_void_a_snapshot_that_the_model_newly_contradicts(default_bundle, short_tmp):
    with serving(short_tmp, default_bundle, config="[snapshots]\nrecheck = 1") as (_, client):
        agent, query = Agent(client), "read the temperature of line 3"
        only = {"tools": [tool for tool in TOOLS if tool["name"] == "count_parts"]}
        agent.teach(query, "count_parts", asked=only, line=3)
        assert agent.hit(query)[0] == "count_parts"
        eventually(lambda: agent.hit(query) is None)
        assert client.status()["counters"]["recheck.disagreed"] >= 3

        # Where the agent has overruled the model, the model's dissent is no news.
        agent, before = Agent(client), client.status()["counters"].get("recheck.undecided", 0)
        agent.teach(query, "count_parts", line=3)
        for _ in range(5):
            agent.ask(query)
        eventually(lambda: client.status()["counters"].get("recheck.undecided", 0) >= before + 5)
        assert agent.hit(query)[0] == "count_parts"
