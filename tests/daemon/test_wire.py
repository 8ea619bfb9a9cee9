"""One request, one reply, whatever is sent."""

import random
import tempfile
from pathlib import Path

import msgpack
import pytest
import zmq

from edge_judge import RequestError
from support.harness import FAN, PATIENT, PICK, exchange, raw_socket, serving


@pytest.fixture(scope="module")
def served(laya_bundle, encoder_bundle):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), laya_bundle, encoder_bundle) as pair,
    ):
        yield pair


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def tool(**fields):
    return {"query": "x", "tools": [{"name": "t"} | fields]}


def ask(question):
    return {"op": "systemone", "state": "x", "questions": {"q": question}, "deadline_ms": PATIENT}


BAD = [
    (b"", "one msgpack map"),
    (b'{"query": "x"}', "looks like JSON"),
    (b"\x81\xa5query\xc1", "not valid msgpack"),
    (b"\x81\xa5query\xa2\xff\xfe", "not valid msgpack"),
    (b"\x81\xa5query" + b"\x91" * 500_000 + b"\x01", "nested"),
    ({}, "`query`"),
    ({"query": 5}, "query"),
    ({"op": "dance"}, "`op`"),
    ({"query": "x", "deadline_ms": -1}, "deadline_ms"),
    ({"query": "x", "deadline_ms": float("nan")}, "deadline_ms"),
    ({"query": "x", "steps": [{"tool_name": "t", "status": "odd"}]}, "steps[0].status"),
    ({"query": "x", "state": {"a": {"b": 1}}}, "state"),
    ({"query": "x" * (2 << 20)}, "1 MiB"),
    ({"query": "x" * (9 << 20)}, "1 MiB"),
    ({"query": "x", "other": nested(64)}, "64 levels"),
    ({"query": "x", "tools": "all"}, "`tools`"),
    ({"query": "x", "tools": FAN * 2}, "duplicate name: 'read_fan'"),
    (
        {"query": "x", "tools": [{"name": f"t{n}"} for n in range(5000)], "deadline_ms": PATIENT},
        "5,000 tools",
    ),
    (tool(risk="mild"), "risk"),
    (tool(parameters={"type": "dict"}), "tools[0].parameters.type"),
    (tool(parameters={"properties": {"a": {"pattern": "("}}}), "properties.a.pattern"),
    (tool(parameters={"$ref": "file:///schema.json"}), "only inside its own schema"),
    (ask({"type": "box"}), "type"),
    (ask({"type": "choice", "criteria": []}), "criteria"),
    (ask({"type": "choice", "criteria": ["a", "a"]}), "twice"),
    (ask({"type": "choice", "criteria": list(range(200))}), "questions.q"),
    (ask({"type": "noul"}) | {"state": {"a": b"bytes"}}, "only JSON values"),
    (ask({"type": "noul"}) | {"model": "tiny-encoder"}, "`questions.q` is a noul question"),
]


@pytest.mark.parametrize(("request_", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_bad_input_is_named(served, request_, cause):
    assert cause in exchange(served[0].endpoint, request_)["error"]["message"]


def test_nesting_up_to_the_limit_is_taken(served):
    assert "decision" in exchange(served[0].endpoint, {"query": "x", "other": nested(63)})


@pytest.mark.parametrize("given", [0, "a", b"\x00", None, [1, {"k": 2.5}]])
@pytest.mark.parametrize("fields", [{"query": "x"}, {"op": "status"}, {"query": 5}])
def test_the_id_comes_back(served, given, fields):
    assert exchange(served[0].endpoint, fields | {"id": given})["id"] == given


def test_every_envelope_frame_is_echoed(served):
    with raw_socket(served[0].endpoint, zmq.DEALER) as socket:
        for envelope in ([], [b""], [b"hop", b"7", b""]):
            socket.send_multipart([*envelope, msgpack.packb({"query": "x", "trace_id": "t"})])
            *returned, reply = socket.recv_multipart()
            assert (returned, msgpack.unpackb(reply)["trace_id"]) == (envelope, "t")


def test_each_question_type_has_its_shape(served):
    questions = PICK | {
        "level": {"type": "score", "criteria": ["low", "high"]},
        "sure": {"type": "noul"},
    }
    reply = served[1].system_one({"line": 3}, questions, deadline_ms=PATIENT)
    pick, level, sure = reply.answers.values()
    assert (reply.source, reply.model, reply.truncated) == ("model", "tiny-laya", False)
    best = pick["probabilities"][pick["choice"]]
    assert pick["confidence"] == pytest.approx((3 * best - 1) / 2, abs=1e-5)
    assert level["score"] == pytest.approx(level["probabilities"]["1"])
    assert level["legend"] == {"0": "low", "1": "high"}
    assert sure.keys() == {"type", "noul"}


def test_a_sentence_encoder_answers_choice(served):
    reply = served[1].system_one("stop", PICK, model="tiny-encoder", deadline_ms=PATIENT)
    assert reply.answers["pick"]["choice"] == "stop"


def test_a_huge_state_is_cut_and_marked(served):
    reply = served[1].system_one("open the valve " * 60_000, PICK, deadline_ms=PATIENT)
    assert (reply.source, reply.truncated, reply.usage["input_tokens"]) == ("model", True, 192)


def test_questions_past_the_token_cap_are_refused(served):
    questions = {str(n): {"type": "noul", "instructions": "why " * 50} for n in range(40)}
    with pytest.raises(RequestError, match="2048 tokens"):
        served[1].system_one("x", questions, deadline_ms=PATIENT)


def test_fuzzed_requests_all_get_a_reply_and_kill_nothing(served):
    daemon, client = served
    rng, before = random.Random(0), client.status()["worker_pids"]
    odd = [
        None,
        True,
        -1,
        2**63,
        float("inf"),
        "",
        "停" * 300,
        b"\xff",
        [],
        {},
        {1: 2},
        [[]],
        msgpack.Timestamp(1),
    ]
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer", "enum": [1]}},
        "required": ["n"],
    }
    step = {"tool_name": "t", "args": {"n": 1}, "result": {"a": [1]}}
    judge = tool(parameters=schema, examples=["e"], description="d") | {"steps": [step]}
    judge |= {"context": ["a", {"role": "user", "content": "b"}], "state": {"k": 1}}
    seeds = [judge, ask(PICK["pick"]), ask({"type": "noul", "criteria": {"true": "y"}})]

    def mutated(value):
        if not (isinstance(value, dict | list) and value and rng.random() < 0.85):
            return rng.choice(odd)
        copy = value.copy()
        key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        copy[key] = mutated(copy[key])
        return copy

    with raw_socket(daemon.endpoint) as socket:
        for attempt in range(3000):
            frame = bytearray(msgpack.packb(mutated(rng.choice(seeds))))
            if attempt % 3 == 0:
                frame[rng.randrange(len(frame))] = rng.randrange(256)
            socket.send(frame)
            reply = msgpack.unpackb(socket.recv(), strict_map_key=False)
            assert "source" in reply or reply["error"]["code"] != "internal", bytes(frame)
    assert client.status()["worker_pids"] == before, daemon.log.read_text()
