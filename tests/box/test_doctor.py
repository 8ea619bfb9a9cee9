import json
from dataclasses import replace

from edge_judge.box.doctor import examine_board
from edge_judge.settings import load_settings
from support.harness import run

SOUND = {
    "proc/device-tree/compatible": "vendor,board\0rockchip,rk3588\0",
    "sys/module/rknpu/version": "0.9.8",
    "usr/lib/librknnrt.so": "\0librknnrt version: 2.3.2 (abc)\0",
    "dev/dri/card1": "",
    "sys/class/devfreq/fdab0000.npu/governor": "performance\n",
}


def faults(root, files, settings):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
        (root / name).chmod(0o666)
    found = [f for f in examine_board(settings, root) if f.result != "ok" and f.check != "memory"]
    assert all(finding.remedy for finding in found)
    return {finding.check: finding.result for finding in found}


def test_each_fault_of_a_board_has_a_remedy(tmp_path, laya_bundle):
    settings = load_settings(None, {})
    assert faults(tmp_path / "sound", SOUND, settings) == {}
    assert faults(tmp_path / "bare", {"sys/module/rocket/x": ""}, settings) == {
        **dict.fromkeys(["chip", "driver", "runtime", "device"], "failed"),
        "governor": "warning",
    }
    [bundle] = load_settings(None, {"bundles": [str(laya_bundle)], "backend": "sim"}).bundles
    bundle.manifest.toolkit = "2.10.0"
    assert faults(tmp_path / "old", SOUND, replace(settings, bundles=[bundle])) == {
        "runtime": "warning"
    }


def test_doctor_and_bench_run_on_the_simulator_and_say_so(laya_bundle, short_tmp):
    options = ["--backend", "sim", "--bundle", laya_bundle]
    doctor = run("doctor", *options, "--json", "--endpoint", f"ipc://{short_tmp}/none")
    assert (doctor.returncode, json.loads(doctor.stdout)[-1]["check"]) == (0, "model")
    assert "not an NPU" in run("bench", *options, "--runs", 2).stdout
