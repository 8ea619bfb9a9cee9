"""The real rknn-toolkit2, and its simulator."""

import json
import signal
import subprocess

from edge_judge.bundle import Bundle
from edge_judge_convert.gate import passes_gate
from support.harness import PROGRAM, convert, eventually, run
from support.tiny_models import write_laya


def check(folder):
    bundle = Bundle.open(folder)
    bundle.verify()
    manifest = bundle.manifest
    assert manifest.agreement["toolkit"].decisive > 200
    assert all(map(passes_gate, manifest.agreement.values()))
    expected = {(precision, n) for precision in ("mixed", "fp16") for n in manifest.lengths}
    assert {(graph.precision, graph.length) for graph in manifest.graphs} == expected
    for graph in manifest.graphs:
        assert (folder / graph.file).read_bytes()[:4] == b"RKNN"
        assert any("int8" in kind for kind in graph.cost.operators) is (graph.precision == "mixed")
        assert graph.cost.attention_scores > 0 and len(graph.known_answers) == 2
    return manifest


def test_the_default_model_compiles_and_passes_the_gate(tmp_path):
    manifest = check(convert("default", tmp_path / "b", "rk3588", "mixed", lengths=(32,)))
    assert manifest.int8_share > 0.3
    graphs = json.loads(run("inspect", tmp_path / "b", "--json").stdout)["graphs"]
    assert {graph["fits_300_ms"] for graph in graphs} == {"yes"}


def test_laya_compiles_with_windows_and_tiles_and_resumes_when_killed(tmp_path):
    source = write_laya(tmp_path / "source", max_len=1024)
    work = tmp_path / "work"
    work.mkdir()
    arguments = ["convert", str(source), "-o", "bundle", "--lengths", "80,1024"]
    with subprocess.Popen([*PROGRAM, *arguments], cwd=work, stderr=subprocess.DEVNULL) as first:
        eventually(lambda: first.poll() is not None or list(work.glob(".*/*/*/*/done")), 300)
        first.send_signal(signal.SIGKILL)
    assert not (work / "bundle").exists()

    second = run(*arguments, cwd=work)
    assert "Resuming" in second.stderr and "Observing" not in second.stderr
    check(work / "bundle")
    assert [path.name for path in work.iterdir()] == ["bundle"], "the toolkit left files behind"
