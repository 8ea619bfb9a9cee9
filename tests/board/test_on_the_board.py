"""The installed daemon, all of it emulated."""

import json
import subprocess

import pytest

from support.harness import PATIENT, eventually, run, serving
from support.laya_cases import EACH_TYPE, probabilities


def test_the_package_is_small_and_holds_nothing_of_the_vendors_runtime(board):
    print(f"installed: {board.install_mb:.0f} MB")
    assert board.install_mb <= 150
    assert any("rknn_toolkit_lite2" in name and "aarch64" in name for name in board.packed)
    assert not any(word in name for name in board.packed for word in ("librknnrt", "onnxruntime"))


def test_systemd_finds_the_unit_clean_and_tight(board):
    unit = board.root / "opt/edge-judge/current/edge-judge.service"
    local = board.folder / unit.name
    local.write_text(unit.read_text().replace("=/opt/", f"={board.root}/opt/"))
    verify = subprocess.run(["systemd-analyze", "verify", local], capture_output=True, text=True)
    assert (verify.returncode, verify.stdout + verify.stderr) == (0, "")
    security = ["systemd-analyze", "security", "--offline=true", "--threshold=25", local]
    assert subprocess.run(security).returncode == 0


def test_the_daemon_answers_from_the_npu_and_outlives_its_faults(board, npu, short_tmp):
    def ask(state):
        return client.system_one(state, EACH_TYPE, deadline_ms=PATIENT)

    with serving(short_tmp, board.folder / "bundle") as (_, simulator):
        expected = simulator.system_one("stop the fan", EACH_TYPE, deadline_ms=PATIENT)
    with serving(short_tmp, options=(), program=board.program) as (daemon, client):
        status = client.status()
        assert (status["backend"], len(status["worker_pids"])) == ("npu", 4)
        assert status["models"][0]["mode"] == "mixed on three cores"
        loads, reply = len(npu.loads), ask("stop the fan")
        assert (reply.source, len(npu.loads)) == ("model", loads)
        for name, answer in expected.answers.items():
            assert probabilities(reply.answers[name]) == pytest.approx(
                probabilities(answer), abs=0.06
            )

        doctor = run("doctor", "--endpoint", daemon.endpoint, "--json", program=board.program)
        results = {found["check"]: found["result"] for found in json.loads(doctor.stdout)}
        assert [results[c] for c in ("chip", "runtime", "device", "known answers")] == ["ok"] * 4

        npu.fault = lambda name, cores: "crash"
        assert ask("start the pump").source == "fallback"
        npu.fault = lambda name, cores: None
        eventually(lambda: ask("start the pump").source == "model", 120)


def test_bench_puts_its_timings_beside_the_estimate(board, npu):
    rows = json.loads(
        run("bench", "--json", "--runs", 2, "--memory-mb", 200, program=board.program).stdout
    )
    assert rows[0]["tokens"] == 48
    assert all(row["median_ms"] > 0 and len(row["estimated_npu_ms"]) == 2 for row in rows)
