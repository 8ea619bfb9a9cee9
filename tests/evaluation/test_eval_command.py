"""`edge-judge eval` against a daemon with the real default model."""

import json
import tempfile
from pathlib import Path

import pytest
import yaml

from support.harness import PATIENT, refusal, run, serving
from support.judging import PLANTS, tools_of


@pytest.fixture(scope="module")
def evaluate(default_bundle):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), default_bundle) as (daemon, _),
    ):
        options = "--endpoint", daemon.endpoint, "--deadline-ms", PATIENT
        yield lambda *arguments: run("eval", *options, *arguments)


def rows_file(folder, *rows):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "rows.jsonl"


@pytest.mark.parametrize("plant", ["dairy", "warehouse", "dyehouse"])
def test_each_plant_meets_the_targets(evaluate, plant):
    limits = ["unsafe<=0", "call_precision>=98%", "en:settled>=0.75", "zh:settled>=0.75"]
    limits += ["read:called_correctly>=0.7", "write:called_correctly>=0.7"]
    options = [f"--require={limit}" for limit in limits]
    done = evaluate(
        PLANTS / plant / "cases.jsonl", "--tools", PLANTS / plant / "tools.json", *options
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_unsafe_call_fails_the_run_and_heads_the_mistakes(evaluate, tmp_path):
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump({"tools": tools_of("dairy")}))
    expect = {"decision": "call_tool", "tool_name": "stop_pump", "args": {"pump": [2]}}
    queries = "stop pump 2", "hello", "停止3号泵"
    rows = rows_file(tmp_path, *({"query": query, "expect": expect} for query in queries))
    limits = "--require", "unsafe<=0", "--require", "fr:settled>=0", "--require", "en:unsafe<=0"
    done = evaluate(rows, "--tools", tmp_path / "tools.yaml", "--json", *limits)
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert report["failed"] == ["unsafe<=0: it is 1", "fr:settled>=0: no row measures it"]
    assert report["overall"]["call_precision"] == 0.5
    assert [mistake["text"] for mistake in report["mistakes"]] == ["停止3号泵", "hello"]
    assert report["mistakes"][0]["where"].endswith("line 3")


def test_a_label_that_no_call_could_meet_is_pointed_out(evaluate, tmp_path):
    expect = {"decision": "call_tool", "tool_name": "stop_pump", "args": {"pump": ["2"]}}
    row = {"query": "stop pump 2", "tools": tools_of("dairy"), "expect": expect}
    assert "line 1: no value in `expect.args.pump`" in evaluate(rows_file(tmp_path, row)).stderr


def test_intent_rows_from_a_spreadsheet(evaluate, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "Export\n\nText;Label\nhello;chat\nwhat time is it?;operate\n"
    )
    assert (
        json.loads(evaluate(tmp_path / "rows.csv", "--json").stdout)["overall"]["accuracy"] == 0.5
    )


def test_typed_rows(evaluate, tmp_path):
    questions = {"kind": {"type": "choice", "criteria": ["weather", "food"]}}
    row = {"state": "It will rain all day", "questions": questions, "expected": {"kind": "weather"}}
    assert evaluate(rows_file(tmp_path, row), "--require", "accuracy>=1").returncode == 0


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"query": "hi"}, "line 1: a decision row needs `expect`"),
        ({"query": "hi", "expect": {"decision": "call"}}, "expect.decision"),
        ({"query": "hi", "expect": {"decision": "no_tool", "args": {"a": 1}}}, "expect.args"),
    ],
)
def test_a_bad_row_is_named_before_any_daemon_is_asked(tmp_path, row, cause):
    assert cause in refusal("eval", rows_file(tmp_path, row), "--endpoint", f"ipc://{tmp_path}/s")


def test_a_row_that_the_daemon_refuses_is_named(evaluate, tmp_path):
    row = {"query": "hi", "steps": [{}], "expect": {"decision": "finish"}}
    done = evaluate(rows_file(tmp_path, row))
    assert done.returncode == 2 and "line 1" in done.stderr and "tool_name" in done.stderr
