import contextlib
import os
import random
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from edge_judge import DaemonUnreachableError, RequestError
from edge_judge.decision_log.reader import LogReader
from edge_judge.decision_log.records import segments_in
from edge_judge.snapshots.store import Store
from support.harness import eventually, refusal, serving
from support.teaching import TOOLS, Agent


def test_a_judgement_is_recorded_whole_and_privately(short_tmp):
    with serving(short_tmp) as (_, client):
        agent = Agent(client, "a")
        verdict = agent.ask("tally 3", context=["hello"], state={"shift": 2}, trace_id="t")
        agent.report(verdict, tool_name="count_parts", args={"line": 3})
        later = agent.ask("tally 4", trace_id="t")
    second, first = LogReader(short_tmp).entries()
    assert (first.judged.verdict, second.judged.verdict) == (verdict, later)
    assert (first.judged.request.context, first.judged.request.state) == (["hello"], {"shift": 2})
    assert (first.tools, first.feedback.args, second.feedback) == (TOOLS, {"line": 3}, None)
    for path in (
        short_tmp / "log",
        *segments_in(short_tmp / "log"),
        short_tmp / "snapshots.sqlite",
    ):
        assert path.stat().st_mode & 0o077 == 0


def test_text_can_be_left_out(short_tmp):
    with serving(short_tmp, config="[log]\ntext = false") as (_, client):
        agent = Agent(client)
        step = {"tool_name": "find_batch", "args": {"a": "SECRET"}, "result": "SECRET"}
        agent.ask("SECRET", context=["SECRET"], state={"who": "SECRET"}, steps=[step])
        client.system_one("SECRET", {"q": {"type": "noul", "instructions": "SECRET"}})
        agent.teach("hold batch SECRET", "hold_batch", times=4, batch="SECRET")
    entries = list(LogReader(short_tmp))
    assert len(entries) == 6 and "SECRET" not in repr(entries) and entries[0].right is True


def test_it_stays_within_its_size_and_keeps_the_newest(short_tmp):
    rng = random.Random(0)
    with serving(short_tmp, config="[log]\nmax_mb = 1") as (_, client):
        for number in range(150):
            verdict = Agent(client).ask(rng.randbytes(20_000).hex(), trace_id=str(number))
            client.feedback(verdict.trace_id, True)
            assert sum(path.stat().st_size for path in segments_in(short_tmp / "log")) <= 1 << 20
    entries = list(LogReader(short_tmp).entries())
    assert len(entries) > 20 and all(entry.tools == TOOLS for entry in entries)
    assert [int(e.judged.verdict.trace_id) for e in entries] == list(
        range(149, 149 - len(entries), -1)
    )


def test_a_full_disk_costs_no_reply_and_what_it_drops_is_counted(short_tmp):
    with serving(short_tmp) as (daemon, client):
        agent, front = Agent(client), psutil.Process(daemon.process.pid)
        agent.report(agent.ask("before"))
        front.rlimit(resource.RLIMIT_FSIZE, (10, resource.RLIM_INFINITY))
        verdicts = [agent.ask("during") for _ in range(5)]
        with pytest.raises(RequestError, match="not stored"):
            agent.report(verdicts[0])
        assert client.status()["log"]["dropped"] == 6
        front.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        agent.report(agent.ask("after"))
    log = LogReader(short_tmp)
    assert [entry.judged.request.query for entry in log.entries()] == ["after", "before"]
    assert (log.dropped, log.damaged) == (6, 0)


def test_a_cut_or_a_blemish_at_any_place_loses_only_its_block(short_tmp):
    with serving(short_tmp) as (_, client):
        for number in range(4):
            Agent(client).report(Agent(client).ask(str(number), tools=[]))
    [segment] = segments_in(short_tmp / "log")
    whole, counts = segment.read_bytes(), []
    for place in range(len(whole) + 1):
        segment.write_bytes(whole[:place] + bytes(place % 9))
        counts.append(len(list(LogReader(segment))))
        if place > 4:
            segment.write_bytes(
                whole[: place - 1] + bytes([whole[place - 1] ^ 255]) + whole[place:]
            )
            assert len(list(LogReader(segment))) >= 3
    assert counts == sorted(counts) and {*counts} == {0, 1, 2, 3, 4}
    segment.write_bytes(b"EJL\x02" + whole[4:])
    assert "format 2" in refusal("report", segment, "-o", short_tmp / "page.html")


def test_a_kill_loses_no_acknowledged_feedback(short_tmp):
    acknowledged, rng = [], random.Random(0)

    def work(agent, killed):
        with contextlib.suppress(DaemonUnreachableError):
            while not killed.is_set():
                verdict = agent.ask("tally 3", deadline_ms=500)
                done = {"tool_name": "count_parts", "args": {"line": 3}}
                if agent.client.feedback(verdict.trace_id, True, deadline_ms=500, **done).matched:
                    acknowledged.append(verdict.trace_id)

    for _ in range(3):
        killed, wanted = threading.Event(), len(acknowledged) + rng.randrange(20, 80)
        with serving(short_tmp) as (daemon, client), ThreadPoolExecutor(4) as pool:
            for _ in range(4):
                pool.submit(work, Agent(client, "a"), killed)
            eventually(lambda wanted=wanted: len(acknowledged) >= wanted)
            os.kill(daemon.process.pid, 9)
            killed.set()
    kept = {e.judged.verdict.trace_id for e in LogReader(short_tmp).entries() if e.feedback}
    [snapshot] = Store(short_tmp).everything()
    assert kept >= {*acknowledged} and snapshot.confirmations >= len(acknowledged)
