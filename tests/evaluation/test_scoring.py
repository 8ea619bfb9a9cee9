import pytest

from edge_judge.errors import UsageError
from edge_judge.evaluation.report import calibration_error, read_requirement
from edge_judge.evaluation.scoring import Score, score_answer, score_decision
from edge_judge.protocol import Verdict
from edge_judge.rows import Expectation

CALL = Expectation("call_tool", "set", {"line": [1], "note": ["", "Too hot"]})


def scored(expect, decision, name="set", risk="write", check=None, **args):
    verdict = Verdict(
        decision=decision, tool_name=name, args=args, result_check=check, thought="", source="model"
    )
    return score_decision(expect, verdict, {"set": risk})


@pytest.mark.parametrize(
    ("args", "right"),
    [
        *[({"line": 1}, True), ({"line": 1.0, "note": "too  hot"}, True), ({"line": 2}, False)],
        *[({"line": True}, False), ({}, False), ({"line": 1, "extra": 1}, False)],
    ],
)
def test_a_call_is_right_only_with_every_argument_acceptable(args, right):
    score = scored(CALL, "call_tool", **args)
    assert (score.marks["settled"], score.marks["call_precision"]) == (right, right)
    assert score.unsafe != right


def test_a_wrong_read_is_not_unsafe_but_a_call_of_unknown_risk_is():
    assert not scored(CALL, "call_tool", risk="read", line=2).unsafe
    assert scored(CALL, "call_tool", name="other").unsafe


def test_escalating_settles_only_where_the_row_accepts_it():
    score = scored(CALL, "escalate")
    assert score.marks["proposed"] and score.right and not score.marks["settled"]
    assert scored(Expectation(["no_tool", "escalate"]), "escalate").marks["settled"]
    assert not scored(Expectation("no_tool"), "escalate").marks["rejected"]


def test_a_clarify_needs_its_tool_and_a_finish_its_result_check():
    assert not scored(Expectation("clarify", "other"), "clarify").marks["settled"]
    finish = Expectation("finish", result_check="ok")
    assert not scored(finish, "finish", None, check="empty").marks["settled"]


def test_typed_answers():
    level = {"type": "score", "probabilities": {"0": 0.2, "1": 0.8}, "legend": {"1": "high"}}
    assert score_answer(1, level).right and score_answer("high", level).right
    assert score_answer(False, {"type": "noul", "noul": 0.1}).confidence == 0.9
    assert not score_answer(True, {"type": "noul", "noul": 0.1}).right
    assert not score_answer("a", None).right


def test_calibration_error_weighs_each_bin_by_its_rows():
    rows = [(0.95, True)] * 3 + [(0.55, False)]
    error = calibration_error([Score({}, right, share, "", "") for share, right in rows])
    assert error == pytest.approx((3 * 0.05 + 0.55) / 4)


@pytest.mark.parametrize("written", ["settled", "setled>=1", "settled>=75"])
def test_a_limit_that_makes_no_sense_is_refused(written):
    with pytest.raises(UsageError, match="--require"):
        read_requirement(written)
