"""Two boxes and Debian's redis-server."""

import contextlib
import os
import subprocess

from support.harness import eventually, run, serving
from support.teaching import Agent

PASSWORD = "not-for-the-log"
HIT = "count_parts", {"line": 4}


@contextlib.contextmanager
def redis_server(folder):
    options = [
        "--port",
        "0",
        "--unixsocket",
        folder / "redis",
        "--save",
        "",
        "--requirepass",
        PASSWORD,
    ]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
        try:
            yield server
        finally:
            server.kill()


@contextlib.contextmanager
def box(folder, name):
    (folder / name).mkdir()
    env = os.environ | {"EDGE_JUDGE_REDIS_PASSWORD": PASSWORD}
    with serving(
        folder / name, config=f'[snapshots]\nredis = "unix://{folder}/redis"', env=env
    ) as (daemon, client):
        yield Agent(client, "plant")
    assert PASSWORD not in daemon.log.read_text()


def test_boxes_share_what_they_learn_and_unlearn_and_work_on_alone(short_tmp):
    with box(short_tmp, "one") as one, box(short_tmp, "other") as other:
        one.teach("tally 3", "count_parts", line=3)
        assert (one.hit("tally 4"), other.hit("tally 4")) == (HIT, None)
        assert one.client.status()["snapshots"]["fleet"]["error"]
        with redis_server(short_tmp):
            eventually(lambda: other.hit("tally 4") == HIT)
            assert other.hit("tally 4", tenant="stranger") is None
            one.teach("how is line 3", "read_temperature", line=3)
            eventually(lambda: other.hit("how is line 4"))
            other.teach("how is line 3", "find_batch", times=1, line=3)
            eventually(lambda: one.hit("how is line 4") is None)
        for _ in range(3):
            other.report(other.ask("tally 4"), False)
        other.teach("batch on 2", "find_batch", line=2)
        assert one.hit("tally 4") == HIT
        with redis_server(short_tmp), box(short_tmp, "new") as new:  # it has lost everything
            eventually(lambda: one.hit("tally 4") is None and new.hit("batch on 5"))
            assert (
                run("snapshots", "forget", "--all", "--state-dir", short_tmp / "new").returncode
                == 0
            )
            eventually(lambda: not (other.hit("batch on 5") or one.hit("batch on 5")))
            assert other.hit("tally 4") is None
