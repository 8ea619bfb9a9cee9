"""The checks that check_in_vm.py runs inside its machine, over two boots."""

import json
import os
import signal
import subprocess
import time
import traceback
from pathlib import Path

INSTALL, RUNTIME = "/test/edge-judge/install", Path("/test/librknnrt.so")
CURRENT, CONFIG = Path("/opt/edge-judge/current"), Path("/etc/edge-judge/config.toml")
GROUP = Path("/sys/fs/cgroup/system.slice/edge-judge.service")
REBOOTED = Path("/test/rebooted")
RULE = 'memory_mb = 600\n[[rules]]\nphrase = "hello"\ndecision = "finish"\n'
ASK = """
from edge_judge import Client
print(Client().system_one('x', {'q': {'type': 'noul'}}, deadline_ms=20000).source)
"""


def succeeds(*command: object, **options) -> bool:
    return subprocess.run([str(word) for word in command], check=False, **options).returncode == 0


def output(*command: str, **options) -> str:
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=False, **options
    ).stdout.strip()


def front() -> int:
    return int(output("systemctl", "show", "--value", "-p", "MainPID", "edge-judge"))


def check(name: str, holds: object) -> None:
    assert holds, name
    print(f"PASSED at {time.monotonic():.0f} s: {name}")


def model_answers() -> bool:
    healthy = succeeds("edge-judge", "doctor", "--wait", "600", stdout=subprocess.DEVNULL)
    return healthy and output("python3", "-c", ASK, cwd=CURRENT / "lib") == "model"


def runtime_variant(name: str, content: bytes) -> Path:
    (path := Path("/test", name)).write_bytes(content)
    return path


def first_boot() -> None:
    check("there is no network", os.listdir("/sys/class/net") == ["lo"])  # noqa: PTH208
    check("it installs and passes its self-test", succeeds(INSTALL, "--runtime", RUNTIME))
    check("the model answers from inside the hardened unit", model_answers())
    outsider = [
        "python3",
        "-c",
        "import socket; socket.socket(1).connect('/run/edge-judge/judge.sock')",
    ]
    check(
        "other users cannot open the socket",
        not succeeds(
            *outsider, user=65534, group=65534, extra_groups=[], stderr=subprocess.DEVNULL
        ),
    )
    CONFIG.write_text("oops = 1")
    check("a bad reload is refused", not succeeds("systemctl", "reload", "edge-judge"))
    CONFIG.write_text(RULE)
    check("a good reload is taken", succeeds("systemctl", "reload", "edge-judge"))

    pid = front()
    hog = (
        f"import os; open('{GROUP}/cgroup.procs', 'w').write(str(os.getpid())); b'x' * (900 << 20)"
    )
    check("the memory limit kills a hog", not succeeds("python3", "-c", hog))
    check(
        "but not the front process",
        front() == pid and "oom_kill 0" not in (GROUP / "memory.events").read_text().splitlines(),
    )

    os.kill(pid, signal.SIGSTOP)
    stop = time.monotonic() + 120
    while front() in (0, pid) and time.monotonic() < stop:
        time.sleep(1)
    check("the watchdog replaces a stopped daemon", front() not in (0, pid))


def second_boot() -> None:
    check("it serves again after a reboot", model_answers())
    first, library = CURRENT.resolve(), RUNTIME.read_bytes()
    broken = runtime_variant("broken.so", library[:64])
    check(
        "an upgrade that fails its self-test is refused", not succeeds(INSTALL, "--runtime", broken)
    )
    check("and the old version serves", CURRENT.resolve() == first and model_answers())
    newer = runtime_variant("newer.so", library + b"newer")
    check(
        "a sound upgrade is taken",
        succeeds(INSTALL, "--runtime", newer) and CURRENT.resolve() != first,
    )
    check(
        "rollback",
        succeeds(INSTALL, "--rollback") and CURRENT.resolve() == first and model_answers(),
    )
    check("the operator's config was kept", CONFIG.read_text() == RULE)
    print(json.loads(output("edge-judge", "status", "--json"))["models"][0]["mode"])
    print("ALL CHECKS PASSED")


try:
    if REBOOTED.exists():
        second_boot()
    else:
        first_boot()
        REBOOTED.touch()
        os.execvp("systemctl", ["systemctl", "reboot"])
except Exception:
    traceback.print_exc()
    succeeds("journalctl", "--no-pager", "-n", 60, "-u", "edge-judge", "-u", "stand-in-npu")
succeeds("systemctl", "poweroff")
