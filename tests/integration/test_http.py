import json
import os
import re
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
import yaml
from backports import zstd
from prometheus_client.parser import text_string_to_metric_families

from edge_judge.daemon import metrics
from edge_judge.system import sensors
from support.harness import PATIENT, refusal, run, serving
from support.teaching import TOOLS

KEY = "sixteen-or-more-characters"
OPTIONS = "--backend", "sim", "--http", "127.0.0.1:0"
PICK = {"pick": {"type": "choice", "criteria": {"start": None, "stop": "halt it", "read": None}}}
JSON = {"content-type": "application/json"}
needs_the_sdk = pytest.mark.skipif(sys.version_info < (3, 11), reason="the SDK needs Python 3.11")


@pytest.fixture(scope="module")
def keyed(laya_bundle):
    env = os.environ | {"EDGE_JUDGE_HTTP_KEY": KEY}
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), laya_bundle, options=OPTIONS, env=env) as (_, client),
    ):
        yield f"http://{client.status()['http']}", client


@pytest.fixture(scope="module")
def bare():
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), config="[fallback.answers]\npick = 'stop'", options=OPTIONS) as (
            _,
            client,
        ),
        httpx.Client(base_url=f"http://{client.status()['http']}") as web,
    ):
        yield web, client


@needs_the_sdk
def test_the_official_sdk_gets_all_three_types(keyed):
    import typesafe_sdk as sdk

    url, client = keyed
    questions = PICK | {
        "urgency": {
            "type": "score",
            "instructions": "how urgent?",
            "criteria": ["low", "mid", "high"],
        },
        "safe": {"type": "noul", "instructions": "is it safe?"},
    }
    state = {"note": "the fan is loud " * 100}  # long enough for the SDK to compress
    with sdk.TypeSafeClient(api_key=KEY, base_url=url, compression="zstd") as jev:
        reply = jev.system_one(
            state=state, questions=questions, extra_body={"deadline_ms": PATIENT}
        )
        assert [model.name for model in jev.models.list().models] == [reply.model]
        with pytest.raises(sdk.TypeSafeUnprocessableEntityError, match="option_order"):
            jev.system_one(state="x", questions={"q": PICK["pick"] | {"option_order": [0]}})
    ours = client.system_one(state, questions, deadline_ms=PATIENT).answers
    pick = reply.choices["pick"]
    assert pick.probabilities == ours["pick"]["probabilities"] and reply.request_id
    assert pick.confidence == pytest.approx(
        (3 * max(pick.probabilities.values()) - 1) / 2, abs=1e-5
    )
    assert (reply.scores["urgency"].score, reply.nouls["safe"].noul) == (
        ours["urgency"]["score"],
        ours["safe"]["noul"],
    )
    with (
        sdk.TypeSafeClient(api_key="wrong", base_url=url) as jev,
        pytest.raises(sdk.TypeSafeAuthenticationError),
    ):
        jev.system_one(state="x", questions=PICK)


@needs_the_sdk
def test_with_no_model_the_sdk_raises_without_retrying(bare):
    import typesafe_sdk as sdk

    web, client = bare
    before = client.status()["counters"]["requests"]
    with (
        sdk.TypeSafeClient(api_key="any", base_url=str(web.base_url)) as jev,
        pytest.raises(sdk.TypeSafeAPIError, match="no model answered: model_unavailable") as raised,
    ):
        jev.system_one(state="x", questions=PICK)
    assert raised.value.body["answers"]["pick"]["choice"] == "stop"
    assert client.status()["counters"]["requests"] == before + 1


def test_judge_and_feedback_share_the_engine_with_zeromq(bare):
    web, client = bare
    for _ in range(3):
        reply = web.post(
            "/v1/judge", json={"query": "tally 3", "tools": TOOLS, "trace_id": "追\r\nx: y"}
        )
        assert reply.headers["x-typesafe-request-id"].isascii() and "x" not in reply.headers
        done = {
            "trace_id": reply.json()["trace_id"],
            "tool_name": "count_parts",
            "args": {"line": 3},
        }
        assert web.post("/v1/feedback", json=done | {"success": True}).json()["matched"]
    assert client.judge("tally 4", tools=TOOLS, deadline_ms=PATIENT).args == {"line": 4}
    assert web.get("/healthz").json() == {"ready": False}


@pytest.mark.parametrize(
    ("headers", "body", "status", "cause"),
    [
        ({"origin": "http://localhost:3000"}, b'{"query": ""}', 403, "web pages"),
        ({"host": "rebound.example"}, b'{"query": ""}', 403, "Host"),
        ({"content-type": "text/plain"}, b'{"query": ""}', 415, "application/json"),
        ({"content-encoding": "gzip"}, b"", 415, "zstd"),
        ({"content-encoding": "zstd"}, zstd.compress(bytes(200 << 20)), 400, "limit"),
        ({"content-encoding": "zstd"}, zstd.compress(b'{"query": ""}')[:-3], 400, "zstd"),
        ({}, json.dumps({"query": "x" * 1_100_000}).encode(), 400, "1 MiB"),
        ({}, b'{"a":' + b"[" * 100_000, 400, "nested"),
        ({}, b'{"a":' + b"[" * 70 + b"]" * 70 + b"}", 400, "nested"),
        ({}, b"[]", 400, "object"),
        ({}, b'{"query": "\xff"}', 400, "JSON"),
        ({}, b'{"query": 5}', 422, "query"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_named(bare, headers, body, status, cause):
    reply = bare[0].post("/v1/judge", content=body, headers=JSON | headers)
    assert (reply.status_code, cause in reply.json()["error"]["message"]) == (status, True)


def test_only_health_needs_no_key(keyed):
    statuses = [
        httpx.get(keyed[0] + path).status_code
        for path in ("/healthz", "/metrics", "/v1/models", "/x")
    ]
    assert statuses == [200, 401, 401, 404]


def test_beyond_loopback_it_will_not_start_without_keys(short_tmp):
    state = "--state-dir", short_tmp
    assert "needs a key" in refusal(
        "serve", *state, "--endpoint", f"ipc://{short_tmp}/s", "--http", "0.0.0.0:0"
    )
    assert "CURVE" in refusal("serve", *state, "--endpoint", "tcp://0.0.0.0:0")


def test_metrics_count_and_hold_all_that_the_alerts_name(keyed, tmp_path, monkeypatch):
    url, client = keyed
    client.system_one("x", PICK, deadline_ms=PATIENT)

    def samples(text):
        return [s for family in text_string_to_metric_families(text) for s in family.samples]

    served = samples(httpx.get(f"{url}/metrics", headers={"authorization": f"Bearer {KEY}"}).text)
    count = next(s for s in served if s.name == "edge_judge_latency_seconds_count")
    assert (count.labels, count.value) == (
        {"stage": "model"},
        client.status()["counters"]["source.model"],
    )
    printed = samples(run("status", "--prometheus", "--endpoint", client.endpoint).stdout)
    assert [s.name for s in printed] == [s.name for s in served]
    assert "median at most" in run("status", "--endpoint", client.endpoint).stdout

    (zone := tmp_path / "thermal_zone6").mkdir()
    for path, text in (
        (zone / "type", "npu-thermal"),
        (zone / "temp", "61500"),
        (tmp_path / "cur_freq", "950000000"),
    ):
        path.write_text(f"{text}\n")
    monkeypatch.setattr(sensors, "THERMAL", tmp_path)
    monkeypatch.setattr(sensors, "DEVFREQ", tmp_path)
    remote = dict.fromkeys(
        ("calls", "failures", "cached", "shared", "late", "skipped", "breaker_open"), 0
    )
    status = client.status() | {"npu": sensors.npu_readings(), "remote": remote}
    values = {s.name: s.value for s in samples(metrics.exposition(status).decode())}
    assert (
        values["edge_judge_npu_temperature_celsius"],
        values["edge_judge_npu_frequency_hertz"],
    ) == (61.5, 9.5e8)
    rules = yaml.safe_load((Path(__file__).parents[2] / "examples/alerts.yml").read_text())
    named = {
        name
        for rule in rules["groups"][0]["rules"]
        for name in re.findall(r"edge_judge_\w+", rule["expr"])
    }
    assert named and named <= values.keys()
