"""Workers stop, die and misbehave; replies still come, and the model comes back."""

import hashlib
import json
import os
import shutil
import signal

import msgpack
import numpy as np
import psutil
import pytest
import zmq

from edge_judge.daemon.launch import wait_until_ready
from support.harness import FAN, PATIENT, PICK, eventually, raw_socket, refusal, serving
from support.tiny_models import VOCABULARY


def answered(client):
    return client.system_one("stop", PICK, deadline_ms=PATIENT).source == "model"


def reseal(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    for name, stored in manifest["files"].items():
        stored["sha256"] = hashlib.sha256((bundle / name).read_bytes()).hexdigest()
    (bundle / "manifest.json").write_text(text := json.dumps(manifest))
    (bundle / "manifest.sha256").write_text(hashlib.sha256(text.encode()).hexdigest())


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
def test_a_lost_worker_costs_no_reply(short_tmp, laya_bundle, fault):
    with serving(short_tmp, laya_bundle) as (_, client):
        [worker] = client.status()["worker_pids"]
        os.kill(worker, fault)
        # Even a caller that would wait is not left to wait for a worker that has hung.
        verdict = client.judge("read the fan", tools=FAN, deadline_ms=PATIENT)
        assert (verdict.decision, verdict.source) == ("escalate", "fallback")
        assert verdict.reason == "model_unavailable"
        eventually(lambda: answered(client))
        assert not psutil.pid_exists(worker)
        assert client.status()["models"][0]["restarts"] == 1


def test_a_late_worker_is_not_killed(short_tmp, laya_bundle):
    with serving(short_tmp, laya_bundle) as (_, client):
        [worker] = client.status()["worker_pids"]
        os.kill(worker, signal.SIGSTOP)
        assert client.system_one("stop", PICK, deadline_ms=100).source == "fallback"
        os.kill(worker, signal.SIGCONT)
        eventually(lambda: answered(client))
        assert client.status()["worker_pids"] == [worker]


def test_nan_never_reaches_a_caller(short_tmp, laya_bundle):
    bundle = shutil.copytree(laya_bundle, short_tmp / "bundle")
    words = np.load(bundle / "embeddings.npy")
    words[VOCABULARY.index("valve")] = np.nan
    np.save(bundle / "embeddings.npy", words)
    reseal(bundle)
    with serving(short_tmp, bundle) as (_, client):
        reply = client.system_one("valve", PICK, deadline_ms=PATIENT)
        assert (reply.source, reply.answers) == ("fallback", {})
        eventually(lambda: answered(client))


def test_a_greedy_client_delays_only_itself(short_tmp, laya_bundle):
    flood = {"op": "systemone", "state": "valve " * 200, "questions": PICK, "deadline_ms": PATIENT}
    with (
        serving(short_tmp, laya_bundle, config="queue = 16") as (daemon, client),
        raw_socket(daemon.endpoint, zmq.DEALER) as greedy,
    ):
        for index in range(900):
            greedy.send(msgpack.packb(flood | {"id": index}))
        assert all(answered(client) for _ in range(10))
        replies = [msgpack.unpackb(greedy.recv()) for _ in range(900)]
    assert sorted(reply["id"] for reply in replies) == list(range(900))
    assert {reply["reason"] for reply in replies} == {None, "overloaded"}


def test_workers_do_not_outlive_a_killed_daemon(short_tmp, laya_bundle):
    with serving(short_tmp, laya_bundle) as (daemon, client):
        worker = psutil.Process(client.status()["worker_pids"][0])
        worker.suspend()
        daemon.process.kill()
        eventually(lambda: not worker.is_running() or worker.status() == "zombie")
        assert client.judge("x").reason == "daemon_unreachable"
        with serving(short_tmp, laya_bundle):  # over the stale socket, for the same client
            assert answered(client)


def test_a_bundle_that_cannot_fit_is_refused_with_the_numbers(short_tmp, laya_bundle):
    serve = ["serve", "--backend", "sim", "--endpoint", f"ipc://{short_tmp}/s"]
    message = refusal(*serve, "--bundle", laya_bundle, "--memory-mb", 100)
    assert "needs at least 17" in message and "budget is 100 MB" in message


def test_pressure_from_the_rest_of_the_box_is_met_in_steps_and_passes(short_tmp, laya_bundle):
    def reserve(megabytes):
        (short_tmp / "config.toml").write_text(f"reserve_mb = {megabytes}")
        daemon.process.send_signal(signal.SIGHUP)

    with serving(short_tmp, laya_bundle) as (daemon, client):
        reserve(10**9)
        eventually(lambda: not client.status()["worker_pids"])
        assert client.judge("read the fan", tools=FAN, deadline_ms=PATIENT).reason == "memory"
        steps = [
            line.rpartition(": ")[2]
            for line in daemon.log.read_text().splitlines()
            if "to spare" in line
        ]
        assert steps == ["caches dropped", "long lengths dropped", "worker stopped"]
        reserve(0)
        status = wait_until_ready(daemon)
        assert (status["memory_relief"], len(status["models"][0]["expected_ms"])) == ("none", 7)


def test_a_missing_npu_never_turns_into_the_simulator(short_tmp, laya_bundle):
    serve = ["serve", "--endpoint", f"ipc://{short_tmp}/s", "--bundle", laya_bundle]
    assert "has no NPU graphs" in refusal(*serve)
