import re
import sys
from pathlib import Path

import pytest

from support.harness import eventually, run, serving

ROOT = Path(__file__).parents[2]


def test_the_factory_agent_needs_its_slow_path_ever_less(default_bundle):
    done = run(ROOT / "examples/factory_agent.py", default_bundle, program=[sys.executable])
    shifts = [
        tuple(map(int, found)) for found in re.findall(r"(\d+) slow, (\d+) wrong", done.stdout)
    ]
    assert len(shifts) == 6 and not any(wrong for _, wrong in shifts), done.stdout
    assert shifts[2][0] <= 0.1 * shifts[0][0] and shifts[5][0] <= 0.1 * shifts[3][0], done.stdout


@pytest.mark.parametrize(
    ("page", "opening"),
    [("README.md", "from"), ("README.zh.md", "from"), ("docs/protocol.md", "import msgpack")],
)
def test_the_manuals_clients_get_their_call(short_tmp, default_bundle, page, opening):
    [code] = re.findall(f"```python\n({opening}.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert len(code.strip().splitlines()) <= 10
    with serving(short_tmp, default_bundle) as (daemon, _):
        code = re.sub('ipc://[^"]+', daemon.endpoint, code).replace("0, 300", "0, 20000")
        program = [sys.executable, "-c", code]
        eventually(lambda: run(program=program).stdout.startswith("call_tool list_alarms"), 20)
