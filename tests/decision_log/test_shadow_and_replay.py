import json

from edge_judge.decision_log.outcome import is_right
from edge_judge.decision_log.records import Judged
from edge_judge.protocol import Feedback, JudgeRequest, Verdict
from support.harness import run, serving
from support.teaching import Agent

RULES = """
[[rules]]
pattern = '^go (?P<line>\\d)$'
decision = "call_tool"
tool = "%s"
[[rules]]
pattern = '^find (?P<line>\\d)$'
decision = "call_tool"
tool = "find_batch"
"""


def test_shadow_escalates_scores_and_goes_live_by_tool(short_tmp):
    config = RULES % "count_parts" + '[shadow]\nenabled = true\nlive_tools = ["find_batch"]'
    with serving(short_tmp, config=config) as (_, client):
        agent = Agent(client)
        verdict = agent.ask("go 3")
        assert (verdict.decision, verdict.need_tool, verdict.shadowed) == (
            "escalate",
            False,
            "call_tool",
        )
        assert agent.ask("find 3").need_tool
        for line in (3, 3, 4):
            agent.report(agent.ask("go 3"), tool_name="count_parts", args={"line": line})
        agent.report(verdict)
        assert client.status()["shadow"] == {
            "count_parts": {"agreed": 2, "disagreed": 1, "unsure": 1}
        }


def test_a_share_goes_live_by_trace(short_tmp):
    config = RULES % "count_parts" + "[shadow]\nenabled = true\nlive_share = 0.25"
    with serving(short_tmp, config=config) as (_, client):
        live = [
            [Agent(client).ask("go 3", trace_id=f"t{n}").need_tool for n in range(400)]
            for _ in "12"
        ]
    assert live[0] == live[1] and 70 < sum(live[0]) < 130


def test_eval_replays_a_log_and_lists_what_changed(short_tmp):
    (old := short_tmp / "old").mkdir()
    with serving(old, config=RULES % "count_parts") as (_, client):
        agent = Agent(client)
        agent.report(agent.ask("go 1", trace_id="was right"))
        agent.teach("go 2", "read_temperature", times=1, line=2)
        for query in ("go 3", "find 3", "anything"):
            agent.ask(query)
    with serving(short_tmp, config=RULES % "read_temperature") as (daemon, _):
        done = run("eval", old, "--endpoint", daemon.endpoint, "--json", "--require", "broken<=0")
        assert "BROKEN" in run("eval", old, "--endpoint", daemon.endpoint).stdout
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["changes"][0]["trace_id"] == "was right"
    assert report["overall"] == {
        "rows": 4,
        "skipped": 1,
        "changed": 3,
        "broken": 1,
        "new_calls": 1,
        "other": 0,
        "mended": 1,
    }


def test_an_escalation_is_scored_only_against_a_call():
    verdict = Verdict(decision="escalate", source="model", thought="", tool_name="stop_line")
    judged = Judged(0.0, JudgeRequest("don't stop line 3"), verdict, "", "")
    assert is_right(judged, Feedback("t", True, decision="no_tool")) is None
    assert is_right(judged, Feedback("t", True, tool_name="stop_line")) is True
    assert is_right(judged, Feedback("t", True, tool_name="start_line")) is False
