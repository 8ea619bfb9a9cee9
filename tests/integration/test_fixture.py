"""The pytest plugin, used as another project would use it."""

import sys

import pytest

from edge_judge.bundle import Bundle
from edge_judge.bundle.manifest import Cost, Graph
from edge_judge.errors import EdgeJudgeError
from edge_judge.testing.simulated import simulated_box
from edge_judge_convert.workspace import publish
from support.harness import PICK, run

USERS_TESTS = """
import pytest

ASK = {"query": "read the fan", "tools": [{"name": "read_fan", "risk": "read"}]}

def test_each_fault_holds_and_then_passes(edge_judge):
    faults = {
        "slow": {"deadline", "overloaded", "model_unavailable"},
        "hung": {"deadline", "overloaded", "model_unavailable"},
        "dead": {"model_unavailable"},
        "out_of_memory": {"memory"},
        "unreachable": set(),
    }
    for fault, reasons in faults.items():
        with getattr(edge_judge, fault)():
            for _ in range(2):
                assert edge_judge.judge(**ASK).reason in reasons | {"daemon_unreachable"}, fault
        assert edge_judge.judge(**ASK, deadline_ms=20_000).source == "model", fault

@pytest.mark.edge_judge(bundle=None, config="site.toml")
def test_with_no_bundle(edge_judge):
    assert edge_judge.judge("hush", deadline_ms=20_000).source == "rule"
    assert edge_judge.status()["remote"] is None
"""


def test_a_project_gets_a_daemon_and_every_fault(tmp_path, encoder_bundle):
    (tmp_path / "test_agent.py").write_text(USERS_TESTS)
    site = '[[rules]]\nphrase = "hush"\ndecision = "no_tool"\n[remote]\nkind = "jev"\nurl = "http://127.0.0.1:1"'
    (tmp_path / "site.toml").write_text(site)
    done = run(
        f"--edge-judge-bundle={encoder_bundle}",
        program=[sys.executable, "-m", "pytest"],
        cwd=tmp_path,
    )
    assert "2 passed" in done.stdout, done.stdout


def test_a_request_too_long_for_the_board_falls_back_here_too(tmp_path, laya_bundle):
    with (
        pytest.raises(EdgeJudgeError, match="rk3588"),
        simulated_box([laya_bundle], npu_latency=True),
    ):
        pass
    manifest = Bundle.open(laya_bundle).manifest
    files = {name: laya_bundle / name for name in manifest.files}
    for length in manifest.lengths:
        ms = 20.0 if length == manifest.lengths[0] else 5000.0
        cost = Cost({}, 0, 0, 0, 0, 0, 0, 1.0, 1.0)
        manifest.graphs.append(
            Graph(f"{length}.rknn", length, manifest.precision, cost, (ms,) * 3, [])
        )
        files[f"{length}.rknn"] = laya_bundle / "sim.onnx"
    publish(files, manifest, tmp_path / "staging", tmp_path / "bundle")
    with simulated_box([tmp_path / "bundle"], npu_latency=True) as box:
        short, long = (box.system_one("fan " * n, PICK, deadline_ms=3000) for n in (1, 200))
    assert (short.source, long.reason) == ("model", "deadline") and short.elapsed_ms >= 20
