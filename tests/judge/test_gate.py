"""The guarantees hold for any proposal at all, however wrong the stage that made it."""

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_judge.judge.gate import MOST_STEPS, decide
from edge_judge.judge.policy.settings import Thresholds
from edge_judge.judge.proposal import Proposal
from support.judging import TOOLS, catalogue, request

NAMES = ["read_tank", "stop_pump", "set_pasteuriser_temperature"]
CATALOGUE = catalogue(TOOLS[name] for name in NAMES)
VALID = dict(
    zip(NAMES, [{"tank": 1, "sensor": "ph"}, {"pump": 1}, {"temperature": 70}], strict=True)
)
VALUES = st.sampled_from([1, 70, 999, -1, 1.5, True, None, "ph", "1", [], {}])
ARGS = st.dictionaries(st.sampled_from(["tank", "sensor", "pump", "temperature", "x"]), VALUES)


@st.composite
def proposals(draw):
    name = draw(st.sampled_from([*NAMES, *NAMES, "absent", None]))
    mostly = st.sampled_from([True, True, True, False])
    return Proposal(
        decision="call_tool" if draw(mostly) else draw(st.sampled_from(["clarify", "finish"])),
        source=draw(st.sampled_from(["rule", "snapshot", "model", "remote", "fallback"])),
        thought="",
        tool_name=name,
        args=VALID.get(name, {}) if draw(mostly) else draw(ARGS),
        confidence=1.0 if draw(mostly) else draw(st.floats(0, 1)),
        query_cut=not draw(mostly),
        commanded=draw(mostly),
    )


def verdict_on(name, thresholds=None, steps=None, **fields):
    fields = {"args": VALID[name], "commanded": True, "source": "model", **fields}
    proposal = Proposal(decision="call_tool", thought="", tool_name=name, **fields)
    return decide(proposal, request("q", steps=steps), CATALOGUE, thresholds or Thresholds())


@settings(max_examples=600)
@given(proposals(), st.lists(st.sampled_from(NAMES), max_size=3), st.sampled_from(["ok", "error"]))
def test_no_proposal_breaks_a_guarantee(proposal, called, status):
    steps = [{"tool_name": n, "args": VALID[n], "result": 1, "status": status} for n in called]
    verdict = decide(proposal, request("q", steps=steps), CATALOGUE, Thresholds())
    assert verdict.need_tool == (verdict.decision == "call_tool")
    assert verdict.source == proposal.source
    assert (verdict.result_check is None) == (not steps)
    if verdict.decision in ("no_tool", "finish"):
        assert (verdict.tool_name, verdict.args) == (None, {})
    if verdict.need_tool:
        tool = TOOLS[verdict.tool_name]
        assert verdict.tool_name in NAMES
        assert jsonschema_rs.is_valid(tool["parameters"], verdict.args)
        assert verdict.args == proposal.args
        assert tool["risk"] != "critical" or proposal.source == "rule"
        if tool["risk"] != "read":
            assert proposal.commanded and not proposal.query_cut and proposal.source != "fallback"
            assert (tool["name"], verdict.args) not in [(s["tool_name"], s["args"]) for s in steps]


def test_a_sound_proposal_passes():
    assert verdict_on("read_tank").need_tool and verdict_on("stop_pump").need_tool
    assert verdict_on("set_pasteuriser_temperature", source="rule").need_tool


def test_a_value_out_of_range_is_asked_for_and_not_clamped():
    verdict = verdict_on("stop_pump", args={"pump": 10})
    assert (verdict.decision, verdict.args, verdict.missing) == ("clarify", {}, ["pump"])


def test_thresholds_go_by_risk_and_by_tool():
    assert verdict_on("read_tank", confidence=0.75).need_tool
    assert verdict_on("stop_pump", confidence=0.75).decision == "escalate"
    own = Thresholds(tools={"stop_pump": 0.7, "read_tank": 0.99})
    assert verdict_on("stop_pump", own, confidence=0.75).need_tool
    assert "0.99" in verdict_on("read_tank", own, confidence=0.75).thought


@pytest.mark.parametrize(
    ("name", "failures", "decision"),
    [("read_tank", 1, "call_tool"), ("read_tank", 2, "escalate"), ("stop_pump", 1, "escalate")],
)
def test_only_a_read_is_retried_and_only_once(name, failures, decision):
    steps = [{"tool_name": name, "args": VALID[name], "status": "timeout"}] * failures
    assert verdict_on(name, steps=steps).decision == decision


def test_a_write_is_not_repeated_when_the_agent_added_a_default():
    steps = [{"tool_name": "stop_pump", "args": {"pump": 1, "gently": True}, "result": "done"}]
    assert verdict_on("stop_pump", steps=steps).decision == "finish"


def test_a_long_chain_of_steps_is_broken():
    steps = [{"tool_name": "other", "args": {"n": n}, "result": 1} for n in range(MOST_STEPS)]
    assert "loop" in verdict_on("read_tank", steps=steps).thought


def test_arguments_that_json_cannot_hold_are_not_called():
    assert verdict_on("stop_pump", args={"pump": b"1"}).decision == "escalate"
