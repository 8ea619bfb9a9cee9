"""`edge-judge learn` on the real default model. The rows are model-written and model-labelled."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

from edge_judge.bundle import Bundle
from edge_judge.errors import UsageError
from edge_judge_convert.learning.examples import read_courses, split
from edge_judge_convert.learning.heads import _by_cost
from edge_judge_convert.learning.logged import rows_of_log
from edge_judge_convert.learning.synthetic import synthetic_examples
from support.harness import PATIENT, refusal, run, serving
from support.teaching import TOOLS, Agent

THINGS = ("pump", "press", "conveyor", "oven", "robot", "lathe", "mixer", "crane", "fan", "drill")
SAYINGS = {
    "K1": ("the {} is leaking oil", "oil is dripping from the {}", "{} 漏油了"),
    "K2": ("the {} is very noisy", "there is a rattle in the {}", "{} 有异响"),
    "K3": ("order spare parts for the {}", "we need spares for the {}", "给 {} 订备件"),
}
INTENTS = [
    (text.format(thing), label)
    for label, own in SAYINGS.items()
    for text in own
    for thing in THINGS
]
STRANGE = [
    "tell me a joke",
    "who won the match",
    "what is for lunch",
    "今天天气怎么样",
    "sing a song",
    "good night",
]
URGENT = {"urgent": {"type": "noul", "instructions": "Is it urgent?"}}


def write(path, rows):
    path.write_text("\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "utf-8")
    return path


def decision_rows():
    for line in range(1, 10):
        for text in ("score on line {}", "line {} score", "what's the score for line {}"):
            expect = {"decision": "call_tool", "tool_name": "count_parts", "args": {"line": [line]}}
            yield {"query": text.format(line), "expect": expect}
        expect = {"decision": "call_tool", "tool_name": "stop_line", "args": {"line": [line]}}
        yield from ({"query": f"{verb} line {line}", "expect": expect} for verb in ("stop", "halt"))
    for turns in range(12):
        for streak in range(4):
            state = {
                "last_action": "ship",
                "last_status": "error" if streak else "ok",
                "error_streak": streak,
                "turn_count": turns,
            }
            retry = {"decision": "call_tool", "tool_name": "track_parcel"}
            expect = retry if streak == 1 else {"decision": "escalate" if streak else "finish"}
            yield {"query": "", "state": state, "expect": expect}


@pytest.fixture(scope="module")
def learned(default_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    lines = [f"{text};{label}" for text, label in [*INTENTS, *((text, "") for text in STRANGE)]]
    (folder / "intents.csv").write_text(
        "\r\n".join(["\ufeffExport;", "", "Text;Label", ";", *lines]), "utf-8"
    )
    typed = (
        {"state": text, "questions": URGENT, "expected": {"urgent": label == "K1"}}
        for text, label in INTENTS
    )
    files = (
        folder / "intents.csv",
        write(folder / "typed.jsonl", typed),
        write(folder / "actions.jsonl", decision_rows()),
    )
    (folder / "tools.json").write_text(json.dumps(TOOLS))
    options = "--tools", folder / "tools.json", "--synthetic", "--cost", "count_parts=2", "--json"
    done = run("learn", *files, "--bundle", default_bundle, "-o", folder / "bundle", *options)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


@pytest.fixture(scope="module")
def agent(learned):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), learned[0] / "bundle") as (_, client),
    ):
        yield Agent(client)


def test_it_reports_against_the_old_bundle_and_sets_thresholds_by_cost(learned):
    folder, report = learned
    assert all(task["new_accuracy"] > task["old_accuracy"] for task in report["tasks"])
    assert all(sum(b["new_rows"] for b in t["buckets"]) == t["held_out"] for t in report["tasks"])
    assert (report["thresholds"]["stop_line"], report["thresholds"]["count_parts"]) == (0.95, 0.5)
    assert "intent (3 labels" in run("inspect", folder / "bundle").stdout


def test_intents_are_the_sites_own_or_null(agent):
    queries = "the grinder drips oil", "压缩机噪音很大", "buy spare belts", "who wrote Hamlet", ""
    assert [agent.ask(query, tools=[]).intent for query in queries] == [
        "K1",
        "K2",
        "K3",
        None,
        None,
    ]


def test_a_learned_question_of_a_type_that_the_encoder_cannot_answer_alone(agent):
    oily, noisy = (
        agent.client.system_one(state, URGENT, deadline_ms=PATIENT).answers["urgent"]["noul"]
        for state in ("the grinder drips oil", "the grinder rattles")
    )
    assert oily > 0.7 > 0.3 > noisy


def test_jargon_chooses_the_tool_and_restraint_stays(agent):
    verdict = agent.ask("score for line 4")
    assert (verdict.need_tool, verdict.tool_name, verdict.args) == (
        True,
        "count_parts",
        {"line": 4},
    )
    assert not any(agent.ask(query).need_tool for query in ("don't halt line 4", "halt the line"))
    assert agent.ask("start line 4").tool_name == "start_line"  # a tool that no row mentions


@pytest.mark.parametrize(("streak", "decision"), [(0, "finish"), (1, "call_tool"), (3, "escalate")])
def test_a_state_with_no_text(agent, streak, decision):
    state = {
        "last_action": "ship",
        "last_status": "error" if streak else "ok",
        "error_streak": streak,
        "turn_count": 5,
    }
    assert agent.ask("", state=state).decision == decision


def test_a_worse_model_is_refused_and_nothing_is_written(default_bundle, tmp_path):
    names = {"K1": "oil leak", "K2": "noise", "K3": "spare parts"}
    rows = [{"text": text, "label": names[label]} for text, label in INTENTS]
    # Rows that are fitted on and never scored, and that teach the labels the wrong way round.
    turned = {"K1": "noise", "K2": "spare parts", "K3": "oil leak"}
    rows += [
        {"text": f"{text} {n}", "label": turned[label], "synthetic": True}
        for text, label in INTENTS
        for n in "abc"
    ]
    done = run(
        "learn",
        write(tmp_path / "rows.jsonl", rows),
        "--bundle",
        default_bundle,
        "-o",
        tmp_path / "new",
    )
    assert (done.returncode, "no better" in done.stderr) == (1, True), done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["rows.jsonl"]


def test_learning_again_keeps_other_heads_and_compares_fairly(learned, tmp_path):
    folder, first = learned
    done = run(
        "learn",
        folder / "typed.jsonl",
        "--bundle",
        folder / "bundle",
        "-o",
        tmp_path / "new",
        "--json",
    )
    [task] = json.loads(done.stdout)["tasks"]
    assert task["old_accuracy"] == first["tasks"][1]["new_accuracy"] and not task["clearly_better"]
    assert len(Bundle.open(tmp_path / "new").manifest.learned) == 3
    assert "head for action" in refusal(
        "learn", folder / "intents.csv", "--bundle", folder / "bundle", "-o", tmp_path / "x"
    )


def test_synthetic_rows_come_only_from_what_is_fitted_on(learned):
    course = read_courses([learned[0] / "actions.jsonl"], TOOLS)["action"]
    split(course)
    made = list(synthetic_examples(course.training))
    assert all(example.synthetic for example in made)
    assert not {e.text for e in made if e.text} & {e.text for e in course.held_out}
    assert {e.label for e in made if e.request.steps[0].tool_name == "stop_line"} == {"escalate"}


def test_only_confirmed_judgements_of_the_log_are_rows(short_tmp, default_bundle):
    with serving(short_tmp) as (_, client):
        Agent(client).teach("fell back", "track_parcel", times=1)
    with pytest.raises(UsageError, match="nothing to learn"):
        rows_of_log(short_tmp)
    with serving(short_tmp, default_bundle) as (_, client):
        agent = Agent(client)
        agent.ask("stop line 1")
        agent.report(agent.ask("stop line 2"), False)
        agent.report(agent.ask("don't stop line 3"))
        agent.report(agent.ask("stop line 4"))
        agent.teach("score 5", "count_parts", times=1, line=5)
    assert [
        (r.query, r.expect.tool_name, r.expect.args, r.tools) for r in rows_of_log(short_tmp)
    ] == [
        ("score 5", "count_parts", {"line": [5]}, TOOLS),
        ("stop line 4", "stop_line", {"line": [4]}, TOOLS),
    ]


def test_a_threshold_rises_past_errors_that_cost_more_than_it_loses():
    sureness, right = np.array([0.96, 0.97, 0.98, 0.99]), np.array([True, False, True, True])
    assert _by_cost(sureness, right, 20) == pytest.approx(0.97, abs=1e-4)
    assert _by_cost(sureness, right, 1.5) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"text": "a", "label": "x"}, {"text": "b", "label": "x"}], "1 labels"),
        ([{"text": "a", "label": "x"}, {"text": "b", "label": "y"}], "too few"),
        ([{"text": "a", "label": "Leak"}, {"text": "b", "label": "leak"}], "only in case"),
        ([{"query": "a", "expect": {"decision": "no_tool"}}], "--tools"),
        ([{"state": "a", "questions": URGENT, "expected": {"urgent": "maybe"}}], "expected.urgent"),
    ],
)
def test_rows_that_cannot_be_learned_are_explained(tmp_path, encoder_bundle, rows, cause):
    assert cause in refusal(
        "learn",
        write(tmp_path / "r.jsonl", rows),
        "--bundle",
        encoder_bundle,
        "-o",
        tmp_path / "new",
    )
