"""Fit the judge's constants, in edge_judge/judge/choice/weights.json, to labelled plants.

    python scripts/fit_judge.py BUNDLE tests/plants/dairy tests/plants/warehouse tests/plants/office

A plant is a folder with tools.json and cases.jsonl. Callers' catalogues come in every size, so
each plain row is also offered a few tools, near and random, with and without the right one.
"""

import argparse
import json
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from edge_judge.evaluation.scoring import score_decision
from edge_judge.judge import gate
from edge_judge.judge.choice import weights
from edge_judge.judge.choice.evidence import AGAINST
from edge_judge.judge.choice.ranking import Ranking
from edge_judge.judge.model_stage import ModelStage
from edge_judge.judge.policy.settings import Thresholds
from edge_judge.judge.tools.catalogue import Catalogue, read_catalogue
from edge_judge.protocol import JudgeRequest
from edge_judge.rows import DecisionRow, Expectation, read_rows
from edge_judge.system.files import read_tool_file
from edge_judge.workers.jobs import open_runner
from edge_judge.workers.messages import Start

Evidence = Mapping[str, float]
Groups = Sequence[tuple[Sequence[Evidence], int]]

_OFFERS_PER_ROW = 2
_NOTHING_FITS = Expectation("no_tool")
# Evidence is scaled to unit spread first, so one penalty suits all of it.
_PENALTIES = {"rank": 12.0, "fits": 15.0}
_CALIBRATION_PENALTY = 2.0


class Case(NamedTuple):
    request: JudgeRequest
    catalogue: Catalogue
    expect: Expectation


def _catalogue(tools: list[Any]) -> Catalogue:
    return read_catalogue(msgspec.msgpack.encode(tools))


def _nearest(stage: ModelStage, request: JudgeRequest, tools: list[Any]) -> list[Any]:
    """The three tools nearest in meaning, which no fitted constant decides."""
    ranked = stage.rank_parts(request, _catalogue(tools), time.monotonic() + 600, None)[0].tools
    names = [r.name for r in sorted(ranked, key=lambda r: -r.evidence["description"])[:3]]
    return [tool for name in names for tool in tools if tool["name"] == name]


def cases_of(plant: Path, stage: ModelStage, rng: random.Random) -> Iterator[Case]:
    tools = read_tool_file(plant / "tools.json")
    for row in read_rows(plant / "cases.jsonl"):
        assert isinstance(row, DecisionRow) and row.expect
        request = msgspec.convert(
            {"query": row.query, "context": row.context, "steps": row.steps}, JudgeRequest
        )
        offers: list[tuple[list[Any], Expectation]] = [(tools, row.expect)]
        right = [tool for tool in tools if tool["name"] == row.expect.tool_name]
        others = [tool for tool in tools if tool not in right]
        if (right or row.expect == _NOTHING_FITS) and not row.steps and not row.context:
            near = _nearest(stage, request, others)
            for turn in range(_OFFERS_PER_ROW if row.tag in ("choice", "near_miss") else 1):
                rivals = [near[turn] if right else near[0], *rng.sample(others, rng.randrange(4))]
                rivals = list({tool["name"]: tool for tool in rivals}.values())
                offers.append((right + rivals[: rng.randrange(not right, 5)], row.expect))
                offers.append((rivals, _NOTHING_FITS))
            # Rivals picked for their nearness alone would teach that nearness means nothing.
            offers.append((rng.sample(others, rng.randrange(1, 4)), _NOTHING_FITS))
        for offered, expect in offers:
            yield Case(request, _catalogue(offered), expect)


def fit_choice(groups: Groups, penalty: float) -> dict[str, float]:
    """Evidence whose weight comes out against common sense is only echoing other evidence, which
    would not hold on another plant. It is dropped, and the rest is fitted again."""
    names = sorted({name for options, _ in groups for option in options for name in option})
    while True:
        fitted = _newton(groups, names, penalty)
        sensible = [n for n in names if n == "bias" or (fitted[n] < 0) == (n in AGAINST)]
        if sensible == names:
            return fitted
        names = sensible


def _newton(groups: Groups, names: list[str], penalty: float) -> dict[str, float]:
    """Conditional logit by Newton's method: a group is some options and the right one's place."""
    tables = [np.array([[o.get(n, 0.0) for n in names] for o in own]) for own, _ in groups]
    spread = np.concatenate([table[table.any(axis=1)] for table in tables]).std(axis=0)
    ridge = np.diag(penalty * np.maximum(spread, 0.1) ** 2)
    fitted = np.zeros(len(names))
    for _ in range(30):
        slope, curvature = -ridge @ fitted, ridge.copy()
        for table, (_, right) in zip(tables, groups, strict=True):
            shares = np.exp((logits := table @ fitted) - logits.max())
            centred = table - (shares := shares / shares.sum()) @ table
            slope += centred[right]
            curvature += centred.T @ (centred * shares[:, None])
        fitted += (step := np.linalg.solve(curvature, slope))
        if np.abs(step).max() < 1e-4:
            break
    return {name: round(float(weight), 3) for name, weight in zip(names, fitted, strict=True)}


def fit_odds(samples: Sequence[tuple[Evidence, bool]], penalty: float) -> dict[str, float]:
    groups = [([{**evidence, "bias": 1.0}, {}], int(not true)) for evidence, true in samples]
    return fit_choice(groups, penalty)


def rankings_of(stage: ModelStage, cases: Sequence[Case]) -> Iterator[tuple[Ranking, Case]]:
    for case in cases:
        if case.expect.tool_name or case.expect == _NOTHING_FITS:
            rankings = stage.rank_parts(case.request, case.catalogue, time.monotonic() + 600, None)
            if len(rankings) == 1:
                yield rankings[0], case


def fit_all(stage: ModelStage, cases: Sequence[Case]) -> None:
    """Each step runs the judge with the constants of the steps before it."""
    groups = []
    for ranking, case in rankings_of(stage, cases):
        if case.expect.tool_name in (names := [ranked.name for ranked in ranking.tools]):
            groups.append(([r.evidence for r in ranking.tools], names.index(case.expect.tool_name)))
    weights.WEIGHTS["rank"] = fit_choice(groups, _PENALTIES["rank"])

    fitting = [(r.best.evidence, bool(c.expect.tool_name)) for r, c in rankings_of(stage, cases)]
    weights.WEIGHTS["fits"] = fit_odds(fitting, _PENALTIES["fits"])

    outcomes = defaultdict(list)
    for request, catalogue, expect in cases:
        proposal = stage.propose(request, catalogue, time.monotonic() + 600, None)
        verdict = gate.decide(proposal, request, catalogue, Thresholds(clarify=0, read=0, write=0))
        if proposal.calibration:
            kind, evidence = proposal.calibration
            outcomes[kind].append((evidence, score_decision(expect, verdict, {}).right))
    for kind, samples in sorted(outcomes.items()):
        weights.WEIGHTS[kind] = fit_odds(samples, _CALIBRATION_PENALTY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("bundle")
    parser.add_argument("plants", nargs="+", type=Path)
    given = parser.parse_args()
    stage = ModelStage(open_runner(Start(given.bundle, "sim", 0, None, 60), lambda _: None), {})
    rng = random.Random(0)
    cases = [case for plant in given.plants for case in cases_of(plant, stage, rng)]
    fit_all(stage, cases)
    path = Path(weights.__file__).with_name("weights.json")
    path.write_text(json.dumps(weights.WEIGHTS, indent=2, sort_keys=True) + "\n")
    print(f"Fitted {path} to {len(cases)} cases.")


if __name__ == "__main__":
    main()
