"""The precision steps in order. Rescales the network in place; in float it stays the same model."""

import math
from pathlib import Path

from edge_judge.bundle.manifest import Head, TradeOff
from edge_judge.models.base import Model
from edge_judge.models.tables import Array
from edge_judge_convert.calibration.selection import Rows
from edge_judge_convert.gate import compare, passes_with_margin
from edge_judge_convert.graph.cpu import write_cpu_graph
from edge_judge_convert.network import Network
from edge_judge_convert.plan import Plan
from edge_judge_convert.precision.candidates import Candidate, int8_candidates
from edge_judge_convert.precision.equalise import equalise
from edge_judge_convert.precision.fp16 import check_fp16, fit_fp16
from edge_judge_convert.precision.mixing import mix_values
from edge_judge_convert.precision.observe import observe
from edge_judge_convert.precision.search import Selection, fastest_acceptable, frontier
from edge_judge_convert.progress import say
from edge_judge_convert.trial import CpuRun, logits_of, passes_of


class Planner:
    def __init__(
        self, network: Network, head: Head, model: Model, rows: Rows, graph: Path, *, mixed: bool
    ) -> None:
        self._network = network
        self._model = model
        self._rows = rows
        self._graph = graph
        self._candidates: list[list[Candidate]] = []
        self._logits: dict[int, list[Array]] = {}
        self.tried: list[TradeOff] = []

        seen = (network, head, model.tables)
        if mixed:
            mix_values(network, observe(*seen, rows.scales[::4], "Observing attention"))
        statistics = observe(*seen, rows.scales, "Observing each projection", sensitivity=mixed)
        level = equalise(network, statistics) if mixed else set()
        fit_fp16(network, statistics)
        self.fp16_peak = round(check_fp16(network, statistics), 1)
        if mixed:
            say("Rounding weights")
            self._candidates = list(int8_candidates(network, statistics, level))
        self._frontier = frontier(self._candidates)

    def sensitivity(self, name: str) -> float | None:
        """The root mean square error that this projection's best int8 form adds to an answer."""
        forms = (form for group in self._candidates for form in group)
        error = min((form.errors.get(name, math.inf) for form in forms), default=math.inf)
        rms = math.sqrt(error / len(self._rows.scales))
        return float(f"{rms:.3g}") if math.isfinite(rms) else None

    def plan(self, margin: float) -> Plan:
        self.tried = []
        best = fastest_acceptable(self._frontier, lambda chosen: self._try(chosen, margin))
        return _plan(self._frontier[best])

    def _try(self, selection: Selection, margin: float) -> bool:
        trial, model = self._rows.search, self._model
        sizes = {linear.name: linear.weight.size for linear in self._network.projections()}
        share = sum(sizes[name] for name in _plan(selection)) / sum(sizes.values())
        if id(selection) not in self._logits:
            write_cpu_graph(self._network, _plan(selection), model.longest, self._graph)
            title = f"Trying {share:.0%} of the weights in int8"
            vectors = CpuRun(model, self._graph).vectors(passes_of(trial.rows), title)
            self._logits[id(selection)] = logits_of(model, trial.rows, vectors)
        logits = self._logits[id(selection)]
        accepted = passes_with_margin(trial.reference, logits, margin)
        shift = compare(trial.reference, logits).mean_shift
        say(f"  mean shift {shift:.4f}: {'accepted' if accepted else 'too far'}")
        saving = sum(form.saving for form in selection)
        self.tried.append(TradeOff(round(share, 4), round(saving, 2), round(shift, 5), accepted))
        return accepted


def _plan(selection: Selection) -> Plan:
    return {name: int8 for form in selection for name, int8 in form.plan.items()}
