import pytest

from edge_judge.judge.steps.results import check_result
from edge_judge.protocol import Step

RESULTS = {
    "ok": [
        *(0, False, "41%", {"tank": 2}, {"level": 0, "error": None}, "done, no errors", "无异常"),
        *({"passed": 9, "failed": 2}, [{"text": "sensor error"}], {"errors": 0, "code": 200}),
    ],
    "empty": [
        None,
        "",
        " ",
        [],
        {},
        "[]",
        "No records found.",
        "暂无数据",
        {"tank": 2, "rows": []},
    ],
    "error": [
        *({"error": "down"}, {"success": False}, {"status": "FAILED"}, {"data": {"code": 503}}),
        *("Error: no route", "读取超时", '{"ok": false}', {"message": "写入失败"}),
        {"isError": True, "content": [{"type": "text", "text": "no"}]},
        {"content": [{"type": "text", "text": "connection refused"}]},
    ],
    "irrelevant": [{"tank": 3, "level": 5}, {"result": {"sensor": "ph", "value": 7}}],
}


@pytest.mark.parametrize(
    ("result", "check"), [(result, check) for check, own in RESULTS.items() for result in own]
)
def test_a_result_is_graded(result, check):
    assert check_result(Step("read_tank", {"tank": 2, "sensor": "level"}, result)) == check


def test_faults_that_a_tool_lists_or_echoes_are_data():
    assert check_result(Step("list_alarms", {}, "09:14 gripper timeout error")) == "ok"
    assert check_result(Step("note", {"text": "pump failed"}, "Saved: pump failed")) == "ok"
    assert check_result(Step("list_alarms", {}, "Error: controller is down")) == "error"
