"""Snapshots across restarts, reloads, the passing of time, and the operator's commands."""

import json
import sqlite3
import time

import pytest

from edge_judge.snapshots import keeping
from edge_judge.snapshots.shapes import DAY_S, SnapshotSettings
from edge_judge.snapshots.store import FILE, Store
from support.harness import eventually, refusal, run, serving
from support.teaching import Agent

HIT = "count_parts", {"line": 4}


def taught(client, tenant="a"):
    (agent := Agent(client, tenant)).teach("tally 3", "count_parts", line=3)
    return agent


def command(folder, *words):
    done = run("snapshots", *words, "--state-dir", folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in words else done.stdout


def test_a_new_version_or_model_voids_and_going_back_revives(short_tmp, encoder_bundle):
    with serving(short_tmp) as (daemon, client):
        agent = taught(client)
        for config, hit in (("[snapshots]\nversion = 2", None), ("", HIT)):
            (short_tmp / "config.toml").write_text(config)
            assert run("reload", "--endpoint", daemon.endpoint).returncode == 0
            assert agent.hit("tally 4") == hit
    with serving(short_tmp, encoder_bundle) as (_, client):
        assert Agent(client, "a").hit("tally 4") is None
    assert command(short_tmp, "list", "--json")[0]["standing"] == "void: model changed"


def test_age_voids(short_tmp):
    with serving(short_tmp, config=f"[snapshots]\nmax_age_days = {1.5 / DAY_S}") as (_, client):
        agent = taught(client)
        eventually(lambda: agent.hit("tally 4") is None)
        assert (
            agent.teach("tally 3", "count_parts", times=1, line=3).note == "Confirmed 1 of 3 times."
        )


def test_an_unused_one_is_archived_and_can_be_restored(short_tmp):
    with serving(short_tmp) as (_, client):
        agent, store = taught(client), Store(short_tmp)
        assert agent.hit("tally 4") == HIT
        with store.writing():
            keeping.tidy(store, SnapshotSettings(), time.time() + 31 * DAY_S, keeping.START)
        assert agent.hit("tally 4") is None and "archived" in command(short_tmp, "list")
        assert command(short_tmp, "restore") == "Restored 1.\n"
        assert agent.hit("tally 4") == HIT


def test_export_forget_import_and_shared_templates(short_tmp):
    with serving(short_tmp, config='[snapshots]\nshared_tenant = "all"') as (_, client):
        agent, other, saved = taught(client), taught(client, "b"), short_tmp / "saved.jsonl"
        command(short_tmp, "export", "--tenant", "a", "-o", saved)
        assert saved.stat().st_mode & 0o077 == 0
        assert agent.hit("tally 4") == HIT
        [listed] = command(short_tmp, "list", "--tenant", "a", "--json")
        command(short_tmp, "forget", listed["id"][:8])
        assert (agent.hit("tally 4"), other.hit("tally 4")) == (None, HIT)
        assert "1 active" in command(short_tmp, "import", saved)
        assert (agent.hit("tally 4"), Agent(client).hit("tally 4")) == (HIT, None)
        command(short_tmp, "import", saved, "--tenant", "all")
        assert Agent(client).hit("tally 4") == HIT
        command(short_tmp, "forget", "--all")
        assert b"tally" not in b"".join(p.read_bytes() for p in short_tmp.glob(f"{FILE}*"))

    saved.write_text(saved.read_text() + '{"format": 1}\n')
    assert "line 2" in refusal("snapshots", "import", saved, "--state-dir", short_tmp / "new")
    assert command(short_tmp / "new", "list", "--json") == []
    assert "say which" in refusal("snapshots", "forget", "--state-dir", short_tmp)


def test_past_its_size_the_longest_unused_go(short_tmp):
    with serving(short_tmp) as (_, client):
        taught(client)
    store = Store(short_tmp)
    [snapshot] = store.everything()
    with store.writing():
        for number in range(2000):
            snapshot.tenant = str(number)
            snapshot.used_at = time.time() + number
            snapshot.example = "x" * 900
            store.put(snapshot, news=False)
        place = keeping.START
        while place:
            place = keeping.tidy(store, SnapshotSettings(max_mb=1), time.time(), place)
    kept = [int(snapshot.tenant) for snapshot in store.everything()]
    assert store.size() <= 1 << 20 and kept == list(range(1999, 1999 - len(kept), -1)) and kept


@pytest.mark.parametrize("fault", ["garbage", "newer"])
def test_a_store_that_cannot_be_read_is_left_alone_and_costs_no_reply(short_tmp, fault):
    if fault == "garbage":
        (short_tmp / FILE).write_bytes(b"x" * 5000)
    else:
        sqlite3.connect(short_tmp / FILE).execute("PRAGMA user_version = 2").close()
    before = (short_tmp / FILE).read_bytes()
    with serving(short_tmp) as (_, client):
        assert Agent(client).ask("tally 3").source == "fallback"
        assert client.status()["snapshots"]["error"]
    assert (short_tmp / FILE).read_bytes() == before
