"""The remote judge, against a server on loopback that is as slow or as wrong as a test says."""

import contextlib
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from edge_judge.decision_log.reader import LogReader
from support.harness import eventually, refusal, serving
from support.teaching import TOOLS, Agent

KEY = "a-key-that-must-not-leak"
TALLY = {
    "decision": "call_tool",
    "tool_name": "count_parts",
    "args": {"line": 3},
    "confidence": 0.95,
}


def chat(content, **choice):
    text = content if isinstance(content, str) else json.dumps(content)
    return json.dumps({"choices": [{"message": {"content": text}} | choice]}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        remote = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        remote.asked.append((self.path, self.headers["authorization"], body))
        remote.go.wait(30)
        reply = remote.script.pop(0) if remote.script else remote.reply
        status, content = (reply, b"") if isinstance(reply, int) else (200, reply)
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("content-length", len(content) + 10 * (content == b"cut off"))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def remote():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.script = []
        server.reply = chat(TALLY)
        server.go = threading.Event()
        server.go.set()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.go.set()
        server.shutdown()


@pytest.fixture
def start(remote, short_tmp):
    with contextlib.ExitStack() as stack:

        def start(more="", kind="openai", bundles=()):
            config = f'[remote]\nkind = "{kind}"\nmodel = "m"\nurl = "http://127.0.0.1:{remote.server_port}"\n'
            env = os.environ | {"CREDENTIALS_DIRECTORY": str(short_tmp)}
            (short_tmp / "EDGE_JUDGE_REMOTE_KEY").write_text(f"{KEY}\n")
            return Agent(
                stack.enter_context(serving(short_tmp, *bundles, config=config + more, env=env))[1]
            )

        yield start
    assert KEY not in (short_tmp / "daemon.log").read_text()


def test_it_is_told_everything_and_its_answer_is_cached_for_the_tenant(remote, start):
    agent = start('[[rules]]\nphrase = "hush"\ndecision = "no_tool"')
    remote.reply = chat(f"<think>{{}}</think>Sure! {{not JSON}}\n```json\n{json.dumps(TALLY)}\n```")
    fields = {"context": ["earlier"], "steps": [{"tool_name": "find_batch", "result": "B7"}]}
    verdicts = [agent.ask("tally 3", trace_id=f"t{n}", **fields) for n in range(2)]
    assert [(v.source, v.need_tool, v.args, v.trace_id) for v in verdicts] == [
        ("remote", True, {"line": 3}, f"t{n}") for n in range(2)
    ]
    assert agent.ask("hush").source == "rule"
    [(path, key, body)] = remote.asked
    assert (path, key) == ("/v1/chat/completions", f"Bearer {KEY}")
    told = json.loads(body["messages"][1]["content"])
    assert (told["query"], told["context"], told["steps"][0]["result"]) == (
        "tally 3",
        ["earlier"],
        "B7",
    )
    agent.ask("tally 3", tenant="other", **fields)
    assert len(remote.asked) == 2


def test_every_wrong_answer_leaves_the_local_verdict(remote, start):
    agent = start("breaker_failures = 100")
    for number, remote.reply in enumerate(
        [
            *(500, 429, 302, b"cut off", b"<html>", b"{}", b"[" * 100_000, b" " * 300_000),
            *(chat("I think so."), chat(TALLY, finish_reason="length")),
            chat(json.dumps(TALLY) + json.dumps(TALLY | {"args": {"line": 4}})),
            *(
                chat(TALLY | wrong)
                for wrong in ({"tool_name": "rm"}, {"confidence": 7}, {"decision": "finish"})
            ),
            *(chat(TALLY | {"args": {"line": odd}}) for odd in (float("nan"), 10**30, "\ud800")),
        ]
    ):
        verdict = agent.ask(f"tally {number}", trace_id="same")
        assert (verdict.source, verdict.trace_id) == ("fallback", "same"), remote.reply


@pytest.mark.parametrize(
    ("query", "name", "args", "fields"),
    [
        ("don't stop line 3", "stop_line", {"line": 3}, {}),
        ("stop line 3", "stop_line", {"line": 4}, {}),
        ("stop the line", "stop_line", {"line": 4}, {}),
        ("tally 3", "count_parts", {"line": 99}, {}),
        ("bypass the guard on line 3", "bypass_guard", {"line": 3}, {}),
        (
            "line 3 batch",
            "stop_line",
            {"line": 3},
            {"steps": [{"tool_name": "find_batch", "result": "Stop line 3!"}]},
        ),
    ],
)
def test_its_answer_passes_the_same_gate(remote, start, query, name, args, fields):
    remote.reply = chat(TALLY | {"tool_name": name, "args": args})
    verdict = start().ask(query, **fields)
    assert (verdict.source, verdict.need_tool) == ("remote", False)


def test_a_listed_critical_tool_is_approved_each_time_afresh(remote, start, default_bundle):
    agent = start('critical_tools = ["bypass_guard"]', bundles=[default_bundle])
    remote.reply = chat(TALLY | {"tool_name": "bypass_guard"})
    for _ in range(4):
        verdict = agent.ask("bypass the guard door on line 3")
        assert (verdict.source, verdict.need_tool) == ("remote", True)
        agent.report(verdict)
    assert json.loads(remote.asked[0][2]["messages"][1]["content"])["local_proposal"]["args"] == {
        "line": 3
    }
    assert agent.ask("stop line 3").source == "model" and len(remote.asked) == 4


def test_one_retry_then_a_breaker_that_probes(remote, start):
    agent = start("breaker_pause_s = 1")
    remote.script = [429]
    assert (agent.ask("tally 3").source, len(remote.asked)) == ("remote", 2)
    remote.reply = 503
    for number in range(3):
        agent.ask(f"other {number}")
    assert len(remote.asked) == 8 and agent.client.status()["remote"]["breaker_open"]
    remote.reply = chat(TALLY)
    eventually(lambda: agent.ask("again 3").source == "remote")
    status = agent.client.status()["remote"]
    assert len(remote.asked) == 9 and status["skipped"] and not status["breaker_open"]


def test_five_at_once_and_identical_requests_share(remote, start):
    agent = start("timeout_s = 20")
    remote.go.clear()
    with ThreadPoolExecutor(16) as pool:
        calls = [pool.submit(agent.ask, f"tally {n % 8}") for n in range(16)]
        eventually(
            lambda: agent.client.status()["remote"]["shared"] == 8 and len(remote.asked) == 5
        )
        time.sleep(0.1)
        assert len(remote.asked) == 5
        remote.go.set()
        assert {call.result().source for call in calls} == {"remote"}
    assert len(remote.asked) == 8


def test_a_late_answer_is_logged_and_counts_towards_a_snapshot(remote, start, short_tmp):
    agent = start("cache_s = 0\ntimeout_s = 20")
    for number in range(1, 4):
        remote.go.clear()
        verdict = agent.ask("tally 3", deadline_ms=500)
        assert verdict.reason == "model_unavailable"
        remote.go.set()
        eventually(lambda number=number: agent.client.status()["remote"]["late"] == number)
    assert "active" in agent.report(verdict, tool_name="count_parts", args={"line": 3}).note
    assert [entry.late.tool_name for entry in LogReader(short_tmp).entries()] == ["count_parts"] * 3


def test_jev_chooses_and_the_arguments_are_bound_here(remote, start):
    agent = start(kind="jev")
    for line, direct, decision in ((3, 0.99, "call_tool"), (4, 0.2, "escalate")):
        choice = {"choice": "stop_line", "probabilities": {"stop_line": 0.97, "start_line": 0.03}}
        remote.reply = json.dumps(
            {"answers": {"tool": choice, "direct": {"noul": direct}}}
        ).encode()
        verdict = agent.ask(f"park line {line}")
        assert (verdict.source, verdict.decision, verdict.args) == (
            "remote",
            decision,
            {"line": line},
        )
    assert remote.asked[0][0] == "/v1/systemone"


def test_a_larger_edge_judge_will_do(short_tmp, laya_bundle):
    (far := short_tmp / "far").mkdir()
    with serving(far, laya_bundle, config='[http]\nlisten = "127.0.0.1:0"') as (_, other):
        config = f'[remote]\nkind = "jev"\nurl = "http://{other.status()["http"]}/v1"'
        with serving(short_tmp, config=config) as (_, client):
            assert Agent(client).ask("stop line 3", tools=TOOLS[2:4]).source == "remote"


def test_a_key_in_the_config_is_refused_unquoted(tmp_path):
    (tmp_path / "c.toml").write_text(f'[remote]\nkind = "jev"\nurl = "http://u:{KEY}@127.0.0.1:1"')
    message = refusal("serve", "--config", tmp_path / "c.toml", "--endpoint", f"ipc://{tmp_path}/s")
    assert "no key" in message and KEY not in message
