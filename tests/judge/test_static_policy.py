"""Operator rules and the fallback: what is decided with no model."""

import subprocess
import sys

import msgspec
import pytest

from edge_judge.errors import UsageError
from edge_judge.judge.gate import decide
from edge_judge.judge.policy.fallback import fallback_answers, fallback_proposal
from edge_judge.judge.policy.rules import Rules
from edge_judge.judge.policy.settings import Fallback, Rule, Thresholds
from edge_judge.questions import Choice, Noul, Score
from support.judging import TOOLS, catalogue, request

HALT = {"name": "halt_all", "description": "Halt every machine.", "risk": "critical"}
CATALOGUE = catalogue([*TOOLS.values(), HALT])
PANIC = Rule("call_tool", phrase=["emergency stop", "急停"], tool="halt_all")
STOP = Rule("call_tool", pattern=r"stop.* pump (?P<pump>\d+)", tool="stop_pump")
STOP_ZH = Rule("call_tool", pattern=r"停止(?P<pump>\d+)号泵", tool="stop_pump")


def ruled(query, *rules, **fields):
    asked = request(query, **fields)
    proposal = Rules(rules).propose(asked, CATALOGUE)
    return proposal and decide(proposal, asked, CATALOGUE, Thresholds())


@pytest.mark.parametrize(
    "query", ["Emergency  STOP!", "emergency stop now, please", "请马上急停！"]
)
def test_a_rule_may_call_a_critical_tool(query):
    verdict = ruled(query, PANIC)
    assert (verdict.decision, verdict.tool_name, verdict.source) == (
        "call_tool",
        "halt_all",
        "rule",
    )


@pytest.mark.parametrize(
    "query",
    [
        *("no emergency stop", "emergency stop?", "where is the emergency stop", "不要急停"),
        *("急停按钮在哪", "he hit the emergency stop", "emergency stop drill", "don't stop pump 2"),
        *("stop, do not touch pump 2", "stop pump 2 after lunch", "昨天停止2号泵", "停止2号泵了"),
        "stop pump 2" + " " * 9000 + "if it leaks",
    ],
    ids=lambda query: query[:30],
)
def test_a_rule_does_not_act_on_a_mention(query):
    assert ruled(query, PANIC, STOP, STOP_ZH).decision == "escalate"


@pytest.mark.parametrize("query", ["please stop pump 07", "请停止７号泵"])
def test_a_pattern_binds_typed_arguments(query):
    verdict = ruled(query, STOP, STOP_ZH)
    assert (verdict.decision, verdict.args) == ("call_tool", {"pump": 7})


def test_a_rule_is_held_to_the_schema_and_the_offer():
    assert ruled("stop pump 77", STOP).missing == ["pump"]
    assert ruled("go", Rule("call_tool", phrase="go", tool="absent")).decision == "escalate"


def test_a_phrase_matches_whole_words_and_numbers():
    rule = Rule("no_tool", phrase=["line 1", "一号线"])
    assert ruled("is line 1 up", rule) and ruled("看一号线", rule)
    assert not any(ruled(query, rule) for query in ("line 12", "pipeline 1", "十一号线"))


def test_the_first_rule_whose_state_holds_decides():
    rules = Rule("escalate", phrase="go", state={"mode": "service"}), Rule("no_tool", phrase="go")
    assert ruled("go", *rules, state={"mode": "service"}).decision == "escalate"
    assert ruled("go", *rules, state={"mode": "auto"}).decision == "no_tool"


def test_rules_do_not_read_results():
    assert not ruled("level", PANIC, steps=[{"tool_name": "read_tank", "result": "emergency stop"}])


def test_a_pattern_that_runs_away_escalates():
    verdict = ruled("a" * 5000 + "!", Rule("no_tool", pattern=r"^(a|aa)+\1$"))
    assert verdict.decision == "escalate" and "too long" in verdict.thought


def test_a_broken_rule_is_refused_by_name():
    with pytest.raises(UsageError, match="mine"):
        Rules([Rule("no_tool", name="mine", pattern="(")])
    with pytest.raises(msgspec.ValidationError, match="needs `tool`"):
        msgspec.convert({"decision": "call_tool", "phrase": "go"}, Rule)


@pytest.mark.parametrize(
    ("policy", "decision"),
    [
        (Fallback(), "escalate"),
        (Fallback("no_tool"), "no_tool"),
        (Fallback("call_tool", "read_tank", {"tank": 1, "sensor": "ph"}), "call_tool"),
        (Fallback("call_tool", "read_tank", {"tank": 1}), "escalate"),
        (Fallback("call_tool", "stop_pump", {"pump": 1}), "escalate"),
    ],
)
def test_a_fallback_says_so_and_only_reads(policy, decision):
    proposal = fallback_proposal(policy, "memory")
    verdict = decide(proposal, request("stop pump 1"), CATALOGUE, Thresholds())
    assert (verdict.decision, verdict.source, verdict.reason) == (decision, "fallback", "memory")


def test_a_fallback_makes_up_no_answer():
    questions = {"a": Choice(["x", "y"]), "b": Noul(), "c": Score(["lo", "hi"]), "d": Choice(["x"])}
    policy = Fallback(answers={"a": "y", "c": "hi", "d": "not on offer"})
    answers = fallback_answers(policy, questions, "deadline").answers
    assert answers.keys() == {"a", "c"}
    assert (answers["a"]["choice"], answers["c"]["score"]) == ("y", 1)


def test_the_front_process_needs_no_numpy():
    modules = (
        "edge_judge.judge.policy.rules, edge_judge.judge.gate, edge_judge.judge.policy.fallback"
    )
    code = f"import sys, {modules}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
