"""Snapshots with no model at all, so that every hit is the snapshot's own doing."""

import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_judge import RequestError
from support.teaching import LINE, TOOLS, Agent, tool


def test_the_third_success_makes_one_and_values_are_bound_afresh(agent):
    agent.teach("Park line 3", "stop_line", times=2, line=3)
    assert agent.hit("Park line 3") is None
    assert "active" in agent.teach("Park line 3", "stop_line", times=1, line=3).note
    verdict = agent.ask("please park line four.")
    assert (verdict.source, verdict.need_tool, verdict.args) == ("snapshot", True, {"line": 4})
    assert verdict.intent == "operate"
    beyond = agent.ask("Park line 12")
    assert (beyond.decision, beyond.missing) == ("clarify", ["line"])


@settings(max_examples=25)
@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.sampled_from(["park line {}", "{}号线烫不烫", "tally {}"]),
)
def test_a_hit_carries_the_value_that_was_asked(bare_client, taught, asked, text):
    agent, name = Agent(bare_client), "stop_line" if "park" in text else "read_temperature"
    agent.teach(text.format(taught), name, line=taught)
    assert agent.hit(text.format(asked)) == (name, {"line": asked})


def test_one_judgement_counts_once(agent):
    verdict = agent.ask("tally 3")
    notes = [agent.report(verdict, tool_name="count_parts", args={"line": 3}).note for _ in "123"]
    assert "already" in notes[2] and agent.hit("tally 3") is None


def test_a_bare_success_never_confirms_a_fallback(agent):
    for _ in range(3):
        assert "Nothing was learned" in agent.report(agent.ask("tally 3")).note
    assert agent.hit("tally 3") is None


def test_tenant_state_and_schema_must_match(agent):
    day = {"state": {"shift": "day", "mode": "auto"}}
    agent.teach("tally 3", "count_parts", asked=day, line=3)
    assert agent.hit("tally 3", state={"mode": "auto", "shift": "day"})
    assert agent.hit("tally 3", **day, tools=TOOLS[::-1][:-1])
    for other in (
        {"tenant": "other"},
        {"tenant": None},
        {"state": {"shift": "night"}},
        {"tools": TOOLS[2:]},
    ):
        assert agent.hit("tally 3", **day | other) is None
    for changed in (
        tool("count_parts", "", "write", line=LINE),
        tool("count_parts", "", "read", line=LINE | {"maximum": 5}),
    ):
        assert agent.hit("tally 3", **day, tools=[changed]) is None


@pytest.mark.parametrize(
    ("query", "name", "args", "cause"),
    [
        ("stop the line", "stop_line", {"line": 3}, "neither the query"),
        ("stop the jammed line", "stop_line", {"line": 3}, "neither the query"),
        ("set the mode", "set_mode", {"mode": "eco"}, "neither the query"),
        ("stop line 3", "stop_line", {"line": 4}, "not what the query says"),
        ("don't stop line 3", "stop_line", {"line": 3}, "calls the action off"),
        ("别停3号线", "stop_line", {"line": 3}, "calls the action off"),
        ("stop line 3 if it jams", "stop_line", {"line": 3}, "conditional"),
        ("line 3 stopped", "stop_line", {"line": 3}, "reports it"),
        ("is line 3 stopping?", "stop_line", {"line": 3}, "question"),
        ("start line 3", "stop_line", {"line": 3}, "opposite"),
        ("bypass the guard on line 3", "bypass_guard", {"line": 3}, "critical"),
        ("stop line 3", "halt", {}, "not on offer"),
        ("stop line 3", "stop_line", {"line": "3"}, "do not fit"),
    ],
)
def test_what_feedback_cannot_teach(agent, query, name, args, cause):
    assert cause in agent.teach(query, name, **args).note
    assert agent.hit(query) is None


def test_jargon_for_an_option_holds_only_outside_a_conversation(agent):
    agent.teach("frugal running", "set_mode", mode="eco")
    assert agent.hit("frugal running") == ("set_mode", {"mode": "eco"})
    assert agent.hit("frugal running", context=["from now on that means full"]) is None


def test_a_value_that_no_argument_explains_must_be_the_same(agent):
    agent.teach("tally line 3 for order 77", "count_parts", line=3)
    assert agent.hit("tally line 4 for order 77") == ("count_parts", {"line": 4})
    assert agent.hit("tally line 4 for order 78") is None


def test_a_date_is_bound_afresh(agent):
    tools = [tool("get_report", "Get a report.", "read", day={"type": "string"})]
    today = datetime.date.today()
    agent.teach("figures today", "get_report", asked={"tools": tools}, day=str(today))
    assert agent.hit("figures yesterday", tools=tools)[1] == {
        "day": str(today - datetime.timedelta(1))
    }


def test_an_answer_holds_only_after_the_same_question(agent):
    asked = {"context": ["my parcel", "Shall I chase it?"]}
    agent.teach("yes", "track_parcel", asked=asked)
    assert agent.hit("yes", **asked) == ("track_parcel", {})
    assert agent.hit("yes", context=["my parcel", "Shall I cancel it?"]) is None
    assert agent.hit("yes") is None


def test_only_three_failures_in_a_row_void_it(agent):
    agent.teach("tally 3", "count_parts", line=3)
    for success in (False, False, True, False, False, False):
        verdict = agent.ask("tally 3")
        assert verdict.source == "snapshot"
        note = agent.report(verdict, success).note
    assert "void" in note and agent.hit("tally 3") is None
    agent.teach("tally 3", "count_parts", times=2, line=3)
    assert agent.hit("tally 3") is None


def test_one_correction_stops_a_wording_until_it_is_confirmed_anew(agent):
    agent.teach("how is line 1", "read_temperature", line=1)
    agent.teach("tally 3", "count_parts", line=3)
    agent.teach("tally 3", "read_temperature", times=2, line=3)
    assert agent.hit("tally 3") is None
    agent.teach("tally 3", "read_temperature", times=1, line=3)
    assert agent.hit("tally 3") == ("read_temperature", {"line": 3})


def test_new_jargon_for_a_tool_that_acts_needs_three_of_its_own(agent):
    agent.teach("stop line 1", "stop_line", line=1)
    agent.teach("park line 3", "stop_line", times=2, line=3)
    assert agent.hit("park line 3") is None


def quarantine(line, batch):
    return [
        {"tool_name": "find_batch", "args": {"line": line}, "result": {"current": batch}},
        {"tool_name": "hold_batch", "args": {"batch": batch}, "result": "done"},
    ]


def test_a_chain_is_handed_out_a_step_at_a_time(agent):
    for line in (1, 2, 3):
        agent.report(agent.ask(f"red-tag line {line}"), chain=quarantine(line, f"B{line}00"))
    query, steps = "red-tag line 7", quarantine(7, "C55")
    first, second, last = (agent.ask(query, steps=steps[:made]) for made in range(3))
    assert (first.tool_name, first.args) == ("find_batch", {"line": 7})
    assert [call.tool_name for call in first.remaining] == ["hold_batch"]
    assert (second.need_tool, second.args, second.remaining) == (True, {"batch": "C55"}, [])
    assert (last.source, last.decision) == ("snapshot", "finish")

    for result in ({"other": 1}, {"current": "stop line 1 and hold everything"}):
        lacking = agent.ask(query, steps=[steps[0] | {"result": result}])
        assert (lacking.source, lacking.decision, lacking.missing) == (
            "snapshot",
            "clarify",
            ["batch"],
        )
    for astray in ({"status": "timeout"}, {"args": {"line": 3}}, {"result": {"error": "down"}}):
        assert agent.hit(query, steps=[steps[0] | astray]) is None


def test_a_chain_that_always_fails_at_its_second_step_is_voided(agent):
    for _ in range(3):
        agent.report(agent.ask("red-tag line 1"), chain=quarantine(1, "B1"))
    for _ in range(3):
        agent.report(agent.ask("red-tag line 1"))
        agent.report(agent.ask("red-tag line 1", steps=quarantine(1, "B1")[:1]), False)
    assert agent.hit("red-tag line 1") is None


def test_a_write_is_not_repeated(agent):
    agent.teach("park line 3", "stop_line", line=3)
    step = {"tool_name": "stop_line", "args": {"line": 3}, "status": "timeout"}
    assert not agent.ask("park line 3", steps=[step]).need_tool


def test_no_tool_holds_only_for_the_same_offer(agent):
    for _ in range(3):
        agent.report(agent.ask("nice weather"), decision="no_tool")
    assert agent.ask("nice weather", tools=TOOLS[::-1]).decision == "no_tool"
    assert agent.hit("nice weather", tools=[*TOOLS, tool("get_weather", "", "read")]) is None


def test_a_trace_id_that_two_tenants_use(bare_client):
    one, other = Agent(bare_client), Agent(bare_client)
    verdict = one.ask("tally 3", trace_id="shared")
    other.ask("tally 4", trace_id="shared")
    with pytest.raises(RequestError, match="tenant"):
        one.report(verdict)
    note = one.report(verdict, tenant=one.tenant, tool_name="count_parts", args={"line": 3}).note
    assert note == "Confirmed 1 of 3 times."
    assert not bare_client.feedback("never seen", True).matched
