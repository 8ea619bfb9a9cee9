"""The fitted constants. scripts/fit_judge.py writes them."""

import math
from collections.abc import Mapping
from importlib import resources

import msgspec

Weights = dict[str, dict[str, float]]

WEIGHTS = msgspec.json.decode(
    (resources.files(__package__) / "weights.json").read_bytes(), type=Weights
)


def score(model: str, evidence: Mapping[str, float]) -> float:
    weights = WEIGHTS[model]
    total = sum(weights.get(name, 0.0) * amount for name, amount in evidence.items())
    return total + weights.get("bias", 0.0)


def probability(model: str, evidence: Mapping[str, float]) -> float:
    return 1 / (1 + math.exp(-max(score(model, evidence), -30)))


def log_odds(share: float) -> float:
    share = min(max(share, 1e-3), 1 - 1e-3)
    return math.log(share / (1 - share))
