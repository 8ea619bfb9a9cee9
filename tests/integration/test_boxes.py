"""CURVE, and clients that are given several boxes."""

import asyncio
import contextlib
import os
import signal
import socket

import pytest

from edge_judge import AsyncClient, Client
from support.harness import PATIENT, eventually, refusal, run, serving


def test_curve_admits_only_the_listed_clients(short_tmp):
    public = {
        name: run("keygen", short_tmp / name).stdout.strip()
        for name in ("box", "friend", "stranger")
    }
    secret = {name: (short_tmp / name).read_text().strip() for name in public}
    assert "exists" in refusal("keygen", short_tmp / "box")
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    config = f"[curve]\nendpoint = '{endpoint}'\nclients = ['{public['friend']}']"
    with serving(
        short_tmp, config=config, env=os.environ | {"EDGE_JUDGE_CURVE_KEY": secret["box"]}
    ) as (_, local):
        with Client(endpoint, server_key=public["box"], client_key=secret["friend"]) as friend:
            assert friend.judge("x", deadline_ms=PATIENT).reason == "model_unavailable"
        for keys in ({}, {"server_key": public["box"], "client_key": secret["stranger"]}):
            with Client(endpoint, **keys) as other:
                assert other.judge("x").reason == "daemon_unreachable"
        assert local.status()["counters"]["requests"] == 1


class Waited:
    """The asynchronous client, behind the blocking one's methods."""

    def __init__(self, endpoints):
        self._loop, self._client = asyncio.new_event_loop(), AsyncClient(endpoints)

    def __getattr__(self, name):
        return lambda *a, **k: self._loop.run_until_complete(getattr(self._client, name)(*a, **k))


@pytest.mark.parametrize("kind", [Client, Waited])
def test_a_client_fails_over_and_feedback_follows(short_tmp, kind):
    with contextlib.ExitStack() as stack:
        daemons = []
        for name, phrases in (("first", ["both"]), ("second", ["both", "rare"])):
            (short_tmp / name).mkdir()
            config = f"[[rules]]\nname = '{name}'\nphrase = {phrases}\ndecision = 'no_tool'"
            daemons.append(stack.enter_context(serving(short_tmp / name, config=config))[0])
        client = kind([f"ipc://{short_tmp}/absent", *(daemon.endpoint for daemon in daemons)])
        stack.callback(client.close)

        def judged(query):
            return client.judge(query, deadline_ms=3000)

        eventually(lambda: "first" in judged("both").thought)
        assert "second" in (verdict := judged("rare")).thought
        assert client.feedback(verdict.trace_id, True).matched
        assert judged("neither").reason == "model_unavailable"
        daemons[0].process.send_signal(signal.SIGSTOP)
        assert "second" in judged("both").thought
        daemons[0].process.kill()
        assert "second" in judged("both").thought
