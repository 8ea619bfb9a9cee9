"""A daemon's `status` in Prometheus's text form."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily as Count
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_judge.protocol import Decision, Reason, Source

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(status: Mapping[str, Any]) -> bytes:
    return generate_latest(_Status(status))


def _family(kind: type[Count | Gauge], name: str, about: str, values: Any, *labels: str) -> Metric:
    """`values` is a number, or a map from a label's value (or a tuple of them) to one."""
    family = kind(f"edge_judge_{name}", about, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else (key,), float(value))
    return family


class _Status(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield from self._traffic()
        yield from self._learning()
        yield from self._health()

    def _counted(self, prefix: str, names: Any) -> dict[str, int]:
        """Zeros too, or the first event of a kind would show no rate."""
        return {name: self._status["counters"].get(f"{prefix}.{name}", 0) for name in names}

    def _traffic(self) -> Iterator[Metric]:
        counters = self._status["counters"]
        for name, about, label, kinds, prefix in (
            ("requests", "Replies, by who decided.", "source", Source, "source"),
            ("decisions", "Judgements.", "decision", Decision, "decision"),
            ("fallbacks", "Fallbacks.", "reason", Reason, "fallback"),
        ):
            yield _family(Count, name, about, self._counted(prefix, get_args(kinds)), label)
        yield _family(Count, "errors", "Requests that were refused.", counters["errors"])
        yield _family(Count, "late", "Replies made after their deadline.", counters["late"])
        latency = HistogramMetricFamily(
            "edge_judge_latency_seconds", "From arrival to reply.", labels=["stage"]
        )
        for stage, own in self._status["latency_ms"].items():
            buckets = [(f"{float(ms) / 1000:g}", count) for ms, count in own["within"].items()]
            latency.add_metric([stage], [*buckets, ("+Inf", own["count"])], own["sum"] / 1000)
        yield latency
        rate = self._status["escalation_rate"]
        yield _family(Gauge, "escalation_ratio", "Of judgements since the start.", rate)
        if remote := self._status["remote"]:
            events = ("calls", "failures", "cached", "shared", "late", "skipped")
            yield _family(
                Count, "remote", "The remote judge.", {e: remote[e] for e in events}, "event"
            )
            yield _family(Gauge, "remote_breaker_open", "It is not called.", remote["breaker_open"])

    def _learning(self) -> Iterator[Metric]:
        status, log, snapshots = self._status, self._status["log"], self._status["snapshots"]
        yield _family(
            Count, "feedback", "Judgements with feedback.", status["counters"]["feedback"]
        )
        rate, age = status["snapshot_hit_rate"], status["snapshot_age_s"]
        yield _family(Gauge, "snapshot_hit_ratio", "Of judgements since the start.", rate)
        yield _family(Gauge, "snapshot_age_seconds", "Mean time since a hit was confirmed.", age)
        rechecks = self._counted("recheck", ("agreed", "disagreed", "undecided"))
        yield _family(Count, "snapshot_rechecks", "Hits put to slower stages.", rechecks, "outcome")
        scores = {(t, o): n for t, own in status["shadow"].items() for o, n in own.items()}
        yield _family(
            Count, "shadow", "Shadowed judgements with feedback.", scores, "tool", "outcome"
        )
        records = {name: log[name] for name in ("written", "dropped")}
        yield _family(Count, "log_records", "The decision log.", records, "outcome")
        faults = {"log": log["error"], "snapshots": snapshots["error"]}
        faults |= {
            "fleet": (snapshots["fleet"] or {}).get("error"),
            "reload": status["reload_error"],
        }
        failing = {part: bool(error) for part, error in faults.items()}
        yield _family(Gauge, "failing", "See `status` for the cause.", failing, "part")

    def _health(self) -> Iterator[Metric]:
        status, npu = self._status, self._status["npu"]
        yield _family(Gauge, "ready", "A model is answering.", status["ready"])
        yield _family(Gauge, "uptime_seconds", "Since the start.", status["uptime_s"])
        yield _family(Gauge, "memory_bytes", "All processes.", status["rss_mb"] * 2**20)
        yield _family(Gauge, "memory_budget_bytes", "The budget.", status["memory_mb"] * 2**20)
        for kind, name, about, key in (
            (Gauge, "queue", "Requests waiting.", "queue"),
            (Count, "worker_restarts", "Workers replaced.", "restarts"),
            (Count, "busy_seconds", "Time in the model itself.", "busy_s"),
            (Gauge, "slowdown_ratio", "A pass's time against start-up.", "slowdown"),
            (Gauge, "npu_stepped_down", "The NPU failed a check.", "stepped_down"),
        ):
            values = {model["bundle"]: model.get(key) or 0 for model in status["models"]}
            flags = {k: v if isinstance(v, int | float) else bool(v) for k, v in values.items()}
            yield _family(kind, name, about, flags, "bundle")
        if "temperature_c" in npu:
            yield _family(
                Gauge, "npu_temperature_celsius", "Its thermal zone.", npu["temperature_c"]
            )
        if "frequency_mhz" in npu:
            yield _family(Gauge, "npu_frequency_hertz", "Its clock.", npu["frequency_mhz"] * 1e6)
