"""Time a bundle's graphs on this machine, beside the estimate that it carries."""

import contextlib
import statistics
import time
from collections.abc import Iterator
from typing import Any

from edge_judge.bundle import Bundle
from edge_judge.bundle.summary import estimated_range_ms
from edge_judge.models.runner import Runner
from edge_judge.workers.jobs import open_runner
from edge_judge.workers.messages import BackendName, Start

_SECONDS_PER_FIGURE = 5.0


@contextlib.contextmanager
def opened(bundle: Bundle, backend: BackendName, budget_mb: float) -> Iterator[Runner]:
    """With no state folder, so it checks afresh and leaves the service's record alone."""
    runner = open_runner(Start(str(bundle.folder), backend, budget_mb, None, 60), lambda _: None)
    with contextlib.closing(runner.backend):
        yield runner


def bench(
    bundle: Bundle, backend: BackendName, budget_mb: float, runs: int
) -> Iterator[dict[str, Any]]:
    with opened(bundle, backend, budget_mb) as runner:
        in_use = runner.backend.describe().get("graphs")
        graphs = [graph for graph in bundle.manifest.graphs if not in_use or graph.file in in_use]
        for length in runner.backend.lengths:
            own = [graph for graph in graphs if graph.length == length]
            graph = max(own, key=lambda graph: graph.precision == "mixed", default=None)
            one, three = (_time(runner, length, count, runs) for count in (1, 3))
            yield {
                "bundle": bundle.manifest.name,
                "backend": backend,
                "tokens": length,
                "precision": graph.precision if graph else bundle.manifest.precision,
                "median_ms": round(statistics.median(one), 2),
                "worst_ms": round(max(one), 2),
                "three_passes_ms": round(statistics.median(three), 2),
                "estimated_npu_ms": graph and estimated_range_ms(graph),
            }


def _time(runner: Runner, length: int, count: int, runs: int) -> list[float]:
    times: list[float] = []
    while len(times) < runs and sum(times) < _SECONDS_PER_FIGURE * 1000:
        passes = [runner.model.sample_pass(length, len(times) * count + n) for n in range(count)]
        started = time.perf_counter()
        runner.vectors(passes, float("inf"))
        times.append((time.perf_counter() - started) * 1000)
    return times
