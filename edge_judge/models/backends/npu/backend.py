"""Use only the graphs and cores that reproduce the bundle's known answers on this very board."""

import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edge_judge.bundle import Bundle
from edge_judge.bundle.allocation import allocate, fit, in_groups, schedule
from edge_judge.bundle.manifest import Graph, KnownAnswer, Pass
from edge_judge.errors import ModelError
from edge_judge.models.backends.npu.lane import ALL_CORES, Lane, Load, Run, Unload
from edge_judge.models.backends.npu.trust import Rung, Trust
from edge_judge.models.base import Model
from edge_judge.models.known_answers import reproduces
from edge_judge.models.tables import Array

_LOAD_PATIENCE_S = 60.0
# The twin takes more memory, so it must be clearly faster to be chosen.
_TWIN_ADVANTAGE = 0.9


class _NotLoadedError(ModelError):
    """As likely a missing runtime or permission as the graph's fault, so it is not remembered."""


class NpuBackend:
    def __init__(
        self,
        bundle: Bundle,
        model: Model,
        announce: Callable[[float], None],
        budget_mb: float,
        state_dir: Path | None,
        check_every_s: float,
    ) -> None:
        self._bundle, self._model, self._announce = bundle, model, announce
        self._budget_mb, self._check_every_s = budget_mb, check_every_s
        self._trust = Trust(bundle, state_dir)
        self._lanes: list[Lane] = []
        self._verified: set[str] = set()
        self._checked_at, self._checks = time.monotonic(), itertools.count()
        self._limited = False
        # By length: on all the cores in use, and on one core beside two other passes.
        self._together_ms: dict[int, float] = {}
        self._apart_ms: dict[int, float] = {}
        unloadable = None
        for rung in self._trust.rungs:
            try:
                self._set_up(rung)
                return
            except _NotLoadedError as error:
                unloadable = error
            except ModelError as error:
                self._trust.step_down(rung, str(error))
        self.close()
        reasons = "; ".join(f"{rung}: {why}" for rung, why in self._trust.record.failed.items())
        raise unloadable or ModelError(
            f"fallback only: this board runs no graph rightly ({reasons})"
        )

    @property
    def lengths(self) -> list[int]:
        return sorted(self._together_ms)

    def groups(self, passes: Sequence[Pass]) -> list[Sequence[Pass]]:
        return in_groups(passes, len(self._lanes))

    def expected_ms(self, tokens: Sequence[int]) -> float:
        groups = in_groups(tokens, len(self._lanes))
        return sum(schedule(group, self._together_ms, self._apart_ms)[0] for group in groups)

    def run(self, passes: Sequence[Pass]) -> list[Array]:
        sizes = [len(given.ids) for given in passes]
        expected, apart = schedule(sizes, self._together_ms, self._apart_ms)
        patience = _patience_s(expected)
        try:
            if apart:
                lanes = self._lanes[: len(passes)]
                for lane, given, size in zip(lanes, passes, sizes, strict=True):
                    lane.begin(Run(self._path(fit(self._apart_ms, size)), given, lane.own_core))
                return [lane.finish(patience) for lane in lanes]
            return [
                self._lanes[0].do(
                    Run(self._path(fit(self.lengths, size)), given, self._cores), patience
                )
                for given, size in zip(passes, sizes, strict=True)
            ]
        except ModelError as error:
            self._trust.strike(self._rung, str(error))
            raise

    def check(self) -> None:
        """One known answer at a time, in rotation through every graph and core choice in use."""
        if time.monotonic() - self._checked_at < self._check_every_s:
            return
        uses = [(self._lanes[0], self._cores, n, ms) for n, ms in self._together_ms.items()]
        uses += [(x, x.own_core, n, ms) for n, ms in self._apart_ms.items() for x in self._lanes]
        checks = [(use, known) for use in uses for known in self._graphs[use[2]].known_answers]
        (lane, cores, length, ms), known = checks[next(self._checks) % len(checks)]
        self._announce(ms)
        try:
            self._ask(lane, self._graphs[length], known, cores, _patience_s(ms))
        except _WrongAnswerError as error:
            self._trust.step_down(self._rung, str(error))
            raise
        except ModelError as error:
            self._trust.strike(self._rung, str(error))
            raise
        self._checked_at = time.monotonic()

    def limit_lengths(self, limited: bool) -> None:
        if limited == self._limited:
            return
        self._limited = limited
        if not limited:
            self._announce(_LOAD_PATIENCE_S * 1000)
            self._set_up(self._rung)
            return
        while len(self._lanes) > 1:
            self._lanes.pop().close()
        self._apart_ms = {}
        for length in self.lengths[(len(self.lengths) + 1) // 2 :]:
            self._lanes[0].do(Unload(self._path(length)), _LOAD_PATIENCE_S)
            del self._together_ms[length]

    def describe(self) -> dict[str, Any]:
        held = [*self._together_ms, *list(self._apart_ms) * 2]
        return {
            "pids": [lane.pid for lane in self._lanes],
            "device_mb": round(sum(self._graphs[length].memory_mb for length in held), 1),
            "mode": str(self._rung),
            "stepped_down": self._trust.record.failed,
            "graphs": [self._graphs[length].file for length in self.lengths],
            "on_each_core": sorted(self._apart_ms),
        }

    def close(self) -> None:
        while self._lanes:
            self._lanes.pop().close()

    def _set_up(self, rung: Rung) -> None:
        self.close()
        self._rung, self._cores = rung, ALL_CORES if rung.three_cores else 1
        self._lanes = [Lane(0)]
        self._together_ms, self._apart_ms = {}, {}
        record = self._trust.record
        lengths = [n for n in self._bundle.manifest.lengths if n < (record.too_long or n + 1)]
        self._graphs = {length: self._faster_twin(length) for length in lengths}
        allocation = allocate(self._graphs, self._budget_mb, rung.three_cores)
        for length in allocation.lengths:
            try:
                self._together_ms[length] = self._load(
                    self._lanes[0], self._graphs[length], self._cores
                )
            except ModelError as error:
                if not self._together_ms or rung != self._trust.rungs[-1]:
                    raise
                # Nothing is left to step down to, but the shorter lengths did work.
                record.too_long = length
                if not isinstance(error, _NotLoadedError):
                    self._trust.save()
                return self._set_up(rung)
        if allocation.shared:
            self._lanes += [Lane(1), Lane(2)]
        for length in allocation.shared:
            first, *others = self._lanes
            graph = self._graphs[length]
            times = [self._load(lane, graph, lane.own_core) for lane in others]
            self._apart_ms[length] = max(self._examine(first, graph, first.own_core), *times)

    def _faster_twin(self, length: int) -> Graph:
        twins = {g.precision: g for g in self._bundle.manifest.graphs if g.length == length}
        if not self._rung.mixed:
            return twins["fp16"]
        timings, lane = self._trust.record.timings_ms, self._lanes[0]
        room = self._budget_mb - twins["fp16"].cost.weights_mb
        if twins["fp16"].memory_mb > room:
            return twins["mixed"]
        for graph in (twins["mixed"], twins["fp16"]):
            if graph.file not in timings:
                try:
                    timings[graph.file] = self._load(lane, graph, self._cores)
                    lane.do(Unload(str(self._bundle.folder / graph.file)), _LOAD_PATIENCE_S)
                except ModelError:
                    if graph.precision == "mixed":
                        raise
                    # A twin that fails is no reason to give up the mixed graph.
                    lane.close()
                    self._lanes, timings[graph.file] = [Lane(0)], 1e9
                self._trust.save()
        mixed, fp16 = (timings[twins[name].file] for name in ("mixed", "fp16"))
        return twins["fp16" if fp16 < mixed * _TWIN_ADVANTAGE else "mixed"]

    def _load(self, lane: Lane, graph: Graph, cores: int) -> float:
        """Returns the graph's time in milliseconds, once it has given its known answers."""
        self._announce(_LOAD_PATIENCE_S * 1000)
        if graph.file not in self._verified:
            self._bundle.verify([graph.file])
            self._verified.add(graph.file)
        try:
            lane.do(
                Load(str(self._bundle.folder / graph.file), graph.length, cores), _LOAD_PATIENCE_S
            )
        except ModelError as error:
            raise _NotLoadedError(str(error)) from None
        return self._examine(lane, graph, cores)

    def _examine(self, lane: Lane, graph: Graph, cores: int) -> float:
        patience = 5 + _patience_s(2 * graph.estimated_ms[0])
        return min(self._ask(lane, graph, known, cores, patience) for known in graph.known_answers)

    def _ask(
        self, lane: Lane, graph: Graph, known: KnownAnswer, cores: int, patience_s: float
    ) -> float:
        started = time.perf_counter()
        place = f"{graph.file}, core mask {cores}"
        try:
            output = lane.do(
                Run(str(self._bundle.folder / graph.file), known.given, cores), patience_s
            )
        except ModelError as error:
            raise ModelError(f"{place}: {error}") from None
        elapsed_ms = (time.perf_counter() - started) * 1000
        if not reproduces(self._model.reduce(output), known):
            raise _WrongAnswerError(f"{place}: a known answer came out wrong")
        return elapsed_ms

    def _path(self, length: int | None) -> str:
        assert length is not None
        return str(self._bundle.folder / self._graphs[length].file)


class _WrongAnswerError(ModelError):
    pass


def _patience_s(expected_ms: float) -> float:
    # Shorter than the front process's, so that the hang is recorded before the worker is killed.
    return 1 + 4 * expected_ms / 1000
