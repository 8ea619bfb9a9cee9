"""What a release stored must open whole in every later one. Never write these samples again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from edge_judge.decision_log.reader import LogReader
from support.harness import run, serving
from support.teaching import TOOLS, Agent

STORED = Path(__file__).with_name("1")
AGELESS = "[snapshots]\nmax_age_days = 1e6\narchive_after_days = 1e6"


def test_a_log(short_tmp):
    reader = LogReader(shutil.copytree(STORED / "log", short_tmp / "log"))
    answered, *entries = reader
    assert (len(entries), reader.damaged) == (7, 0)
    assert list(answered.request.questions) == ["pick"]
    assert entries[0].judged.verdict.source == "snapshot" and entries[0].tools == TOOLS
    assert (entries[-1].judged.request.query, entries[-1].feedback.args) == ("tally 3", {"line": 3})


@pytest.mark.parametrize("form", ["database", "export"])
def test_snapshots(short_tmp, form):
    if form == "database":
        with closing(sqlite3.connect(short_tmp / "snapshots.sqlite")) as database:
            database.executescript((STORED / "snapshots.sql").read_text("utf-8"))
    else:
        done = run("snapshots", "import", STORED / "snapshots.jsonl", "--state-dir", short_tmp)
        assert done.returncode == 0
    with serving(short_tmp, config=AGELESS) as (_, client):
        agent = Agent(client, "stored")
        assert agent.hit("tally 5") == ("count_parts", {"line": 5})
        assert agent.hit("4号线烫不烫") == ("read_temperature", {"line": 4})
