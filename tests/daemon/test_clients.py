import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
import zmq

from edge_judge import AsyncClient, Client, DaemonUnreachableError, RequestError
from support.harness import PATIENT, PICK, run, serving


def test_importing_the_client_loads_no_numpy():
    code = "from edge_judge import Client, AsyncClient; import sys; print('numpy' in sys.modules)"
    assert run(program=[sys.executable, "-c", code]).stdout == "False\n"


def test_with_no_daemon_both_clients_fall_back(short_tmp):
    async def asynchronously():
        async with AsyncClient(f"ipc://{short_tmp}/none") as client:
            return await client.judge("x", deadline_ms=30, trace_id="t")

    with Client(f"ipc://{short_tmp}/none") as client:
        for verdict in (
            client.judge("x", deadline_ms=30, trace_id="t"),
            asyncio.run(asynchronously()),
        ):
            assert (verdict.decision, verdict.need_tool, verdict.trace_id) == (
                "escalate",
                False,
                "t",
            )
            assert (verdict.source, verdict.reason) == ("fallback", "daemon_unreachable")
        assert client.system_one("x", PICK, deadline_ms=30).answers == {}
        with pytest.raises(DaemonUnreachableError):
            client.status(deadline_ms=30)


def test_a_late_reply_is_not_taken_for_the_next_call(short_tmp):
    def answer_both_late():
        for identity, frame in [router.recv_multipart() for _ in range(2)]:
            request = msgpack.unpackb(frame)
            reply = {"id": request["id"], "decision": "finish", "source": "rule"}
            router.send_multipart([identity, msgpack.packb(reply | {"thought": request["query"]})])

    with zmq.Context.instance().socket(zmq.ROUTER) as router, ThreadPoolExecutor() as pool:
        router.rcvtimeo = PATIENT
        router.bind(f"ipc://{short_tmp}/s")
        pool.submit(answer_both_late)
        with Client(f"ipc://{short_tmp}/s") as client:
            assert client.judge("first").source == "fallback"
            assert client.judge("second", deadline_ms=PATIENT).thought == "second"


def test_concurrent_calls_each_get_their_own_reply(short_tmp):
    names = [str(number) for number in range(300)]

    async def together():
        async with AsyncClient(daemon.endpoint) as many:
            with pytest.raises(RequestError, match="query"):
                await many.judge(5, deadline_ms=PATIENT)
            return await asyncio.gather(
                *(many.judge("x", trace_id=n, deadline_ms=PATIENT) for n in names)
            )

    with serving(short_tmp) as (daemon, client), ThreadPoolExecutor(8) as pool:
        threaded = pool.map(lambda n: client.judge("x", trace_id=n, deadline_ms=PATIENT), names)
        for verdicts in (threaded, asyncio.run(together())):
            assert [(v.trace_id, v.reason) for v in verdicts] == [
                (n, "model_unavailable") for n in names
            ]
