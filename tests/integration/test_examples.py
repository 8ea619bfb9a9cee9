import re
import sys
from pathlib import Path

from support.harness import run, serving

ROOT = Path(__file__).parents[2]


def test_the_factory_agent_needs_its_slow_path_ever_less(default_bundle):
    done = run(ROOT / "examples/factory_agent.py", default_bundle, program=[sys.executable])
    shifts = [
        tuple(map(int, found)) for found in re.findall(r"(\d+) slow, (\d+) wrong", done.stdout)
    ]
    assert len(shifts) == 6 and not any(wrong for _, wrong in shifts), done.stdout
    assert shifts[2][0] <= 0.1 * shifts[0][0] and shifts[5][0] <= 0.1 * shifts[3][0], done.stdout


def test_the_plain_client_in_the_manual(short_tmp):
    [code] = re.findall(
        r"```python\n(import msgpack.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S
    )
    assert len(code.strip().splitlines()) <= 10
    config = '[[rules]]\nphrase = "报警"\ndecision = "call_tool"\ntool = "list_alarms"'
    with serving(short_tmp, config=config) as (daemon, _):
        code = code.replace("ipc:///run/edge-judge/judge.sock", daemon.endpoint).replace(
            "300", "20000"
        )
        assert run(program=[sys.executable, "-c", code]).stdout == "call_tool list_alarms\n"
