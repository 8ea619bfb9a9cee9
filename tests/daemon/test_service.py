"""Starting, configuring and reloading."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import threading

import msgpack
import pytest
import zmq

from edge_judge.errors import UsageError
from edge_judge.settings import load_settings
from support.harness import FAN, PATIENT, PICK, eventually, refusal, run, serving

RULE = '[[rules]]\nphrase = "hello"\ndecision = "{}"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("memroy_mb = 1", "unknown field `memroy_mb`"),
        ("[fallback]\ndecison = 'escalate'", "unknown field `decison`"),
        ("memory_mb = 'lots'", "memory_mb"),
        ("backend = ", "line 1|end of document"),
        ("[[rules]]\ndecision = 'call_tool'\nphrase = 'x'", "needs `tool`"),
        ("[[rules]]\ndecision = 'finish'\npattern = '('", r"rules\[0\]"),
        (
            "tools = 'tools.json'\n[fallback]\ndecision = 'call_tool'\ntool = 'act'",
            "must be a read tool",
        ),
        ("bundles = ['absent']", "absent is not a bundle"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, cause):
    (tmp_path / "tools.json").write_text('[{"name": "act"}]')
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_settings(tmp_path / "config.toml", {})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tools.json", '[\n{"name": "a"},\n{"name": "b",}\n]', "line 3"),
        ("tools.json", '[{"name": "a", "parameters": {"maximum": 1%s}}]' % ("0" * 30), "serializ"),
        ("tools.yaml", "- name: a\n description: b", "line 2"),
    ],
)
def test_a_mistake_in_a_tool_file_is_placed(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=f"(?s){name}.*{cause}"):
        load_settings(None, {"tools": str(tmp_path / name)})


def test_reload_signals_no_other_process_that_has_the_daemons_pid(short_tmp):
    """As when the daemon runs in a container, whose pids are its own."""
    endpoint = f"ipc://{short_tmp}/elsewhere.sock"
    with (
        subprocess.Popen(["sleep", "60"]) as other,
        zmq.Context.instance().socket(zmq.ROUTER) as router,
    ):
        router.bind(endpoint)

        def answer():
            *envelope, frame = router.recv_multipart()
            status = {"id": msgpack.unpackb(frame)["id"], "pid": other.pid, "reloads": 0}
            router.send_multipart([*envelope, msgpack.packb(status)])

        threading.Thread(target=answer, daemon=True).start()
        assert "does not run here" in refusal("reload", "--endpoint", endpoint)
        assert other.poll() is None
        other.kill()


def test_status_tells_the_time_spent_in_the_model(short_tmp, laya_bundle):
    with serving(short_tmp, laya_bundle) as (_, client):
        before = client.status()["models"][0]["busy_s"]
        assert client.system_one("stop", PICK, deadline_ms=PATIENT).source == "model"
        eventually(lambda: client.status()["models"][0]["busy_s"] > before)


def test_with_no_bundle_rules_and_the_fallback_serve(short_tmp):
    (short_tmp / "tools.json").write_text(json.dumps(FAN))
    config = (
        "\ufefftools = 'tools.json'\r\n[fallback]\ndecision = 'call_tool'\ntool = 'read_fan'\n"
        f"[fallback.answers]\npick = 'stop'\n{RULE.format('no_tool')}"
    )
    with serving(short_tmp, config=config, options=()) as (daemon, client):
        assert client.status()["ready"] is False
        assert client.judge("Hello!", deadline_ms=PATIENT).source == "rule"
        fallback = client.judge("anything", deadline_ms=PATIENT)
        assert (fallback.tool_name, fallback.source) == ("read_fan", "fallback")
        assert (
            client.judge("x", tools=[{"name": "read_fan"}], deadline_ms=PATIENT).decision
            == "escalate"
        )
        reply = client.system_one("x", PICK | {"other": {"type": "noul"}}, deadline_ms=PATIENT)
        assert [(name, a["choice"]) for name, a in reply.answers.items()] == [("pick", "stop")]

        assert run("ask", "--endpoint", daemon.endpoint, "hello").stdout.startswith("no_tool")
        status = json.loads(run("status", "--endpoint", daemon.endpoint, "--json").stdout)
        assert (status["backend"], status["counters"]["source.rule"]) == ("npu", 2)
    assert daemon.process.returncode == 0
    assert run("status", "--endpoint", daemon.endpoint).returncode == 1


def test_the_socket_is_private_and_cannot_be_stolen(short_tmp):
    with serving(short_tmp) as (daemon, client):
        assert stat.S_IMODE((short_tmp / "judge.sock").stat().st_mode) == 0o660
        assert "another daemon" in refusal("serve", "--endpoint", daemon.endpoint)
        assert client.status()["pid"] == daemon.process.pid


def test_a_file_at_the_sockets_path_stays(short_tmp):
    (short_tmp / "data").write_text("mine")
    assert "is not a socket" in refusal("serve", "--endpoint", f"ipc://{short_tmp}/data")
    assert (short_tmp / "data").read_text() == "mine"


def test_it_will_not_listen_beyond_loopback():
    assert "need CURVE keys" in refusal("serve", "--endpoint", "tcp://*:5599")


def test_systemd_hears_of_readiness_and_life(short_tmp):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(short_tmp / "notify"))
        systemd.settimeout(30)
        with serving(short_tmp, env=os.environ | {"NOTIFY_SOCKET": str(short_tmp / "notify")}):
            assert [systemd.recv(64) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]


def test_a_reload_loses_no_request_and_a_bad_one_changes_nothing(
    short_tmp, laya_bundle, encoder_bundle
):
    def reload(bundle, rest):
        (short_tmp / "config.toml").write_text(f"bundles = ['{bundle}']\n{rest}")
        done = client.status()["reloads"]
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: client.status()["reloads"] > done)
        return client.status()["reload_error"]

    def keep_asking():
        while not finished.is_set():
            models.append(client.system_one("stop", PICK, deadline_ms=PATIENT).model)

    damaged = shutil.copytree(laya_bundle, short_tmp / "damaged")
    (damaged / "sim.onnx").write_bytes((damaged / "sim.onnx").read_bytes()[::-1])
    finished, models = threading.Event(), []
    with serving(short_tmp, config=f"bundles = ['{laya_bundle}']") as (daemon, client):
        (asker := threading.Thread(target=keep_asking)).start()
        try:
            pids = client.status()["worker_pids"]
            assert reload(laya_bundle, RULE.format("finish")) is None
            assert client.status()["worker_pids"] == pids
            assert reload(encoder_bundle, RULE.format("no_tool")) is None
            assert "oops" in reload(encoder_bundle, "oops = 1")
            assert "sim.onnx" in reload(damaged, RULE.format("finish"))
            assert client.judge("hello", deadline_ms=PATIENT).decision == "no_tool"
        finally:
            finished.set()
            asker.join()
    assert list(dict.fromkeys(models)) == ["tiny-laya", "tiny-encoder"]


def test_the_demo(default_bundle, short_tmp):
    (short_tmp / "edge-judge").mkdir()
    (short_tmp / "edge-judge" / "default").symlink_to(default_bundle)
    done = run("demo", env=os.environ | {"XDG_CACHE_HOME": str(short_tmp)})
    assert done.returncode == 0, done.stderr
    assert all(f"[{source}" in done.stdout for source in ("model", "fallback", "rule"))


@pytest.mark.parametrize("harm", [lambda content: content[::-1], lambda content: content[1:]])
def test_as_a_service_it_survives_a_damaged_bundle(short_tmp, laya_bundle, harm):
    bundle = shutil.copytree(laya_bundle, short_tmp / "bundle")
    (bundle / "sim.onnx").write_bytes(harm((bundle / "sim.onnx").read_bytes()))
    options, rule = ["--backend", "sim", "--survive"], RULE.format("finish")
    with serving(short_tmp, bundle, config=rule, options=options) as (daemon, client):
        assert "sim.onnx" in eventually(lambda: client.status()["reload_error"])
        assert client.judge("hello", deadline_ms=PATIENT).source == "rule"
        assert "sim.onnx" in refusal("reload", "--endpoint", daemon.endpoint)
        shutil.copy(laya_bundle / "sim.onnx", bundle)
        assert run("reload", "--endpoint", daemon.endpoint).returncode == 0
        assert client.status()["ready"]
