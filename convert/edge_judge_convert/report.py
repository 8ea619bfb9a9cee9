"""The conversion's evidence as one HTML page that needs no network."""

from importlib import resources
from itertools import groupby

import jinja2

from edge_judge.bundle.manifest import Manifest
from edge_judge.bundle.summary import agreement_rows, facts, length_rows
from edge_judge_convert.gate import MOST_MEAN_SHIFT

_ROLES = ("query", "key", "value", "output", "up", "gate", "down")


def render_report(manifest: Manifest) -> str:
    layers = {
        layer: {p.name.partition(".")[2]: p for p in projections}
        for layer, projections in groupby(manifest.projections, lambda p: p.name.partition(".")[0])
    }
    tried = sorted(manifest.search, key=lambda point: point.saved_us_per_token)
    template = (resources.files(__package__) / "report.html").read_text("utf-8")
    return (
        jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        .from_string(template)
        .render(
            manifest=manifest,
            facts=facts(manifest),
            agreement=agreement_rows(manifest),
            lengths=length_rows(manifest),
            layers=layers,
            roles=[role for role in _ROLES if any(role in layer for layer in layers.values())],
            tried=tried,
            chosen=next((point for point in reversed(tried) if point.accepted), None),
            limit=MOST_MEAN_SHIFT,
            most_saved=max([0.01, *(point.saved_us_per_token for point in tried)]) * 1.1,
            most_shift=max([MOST_MEAN_SHIFT, *(point.mean_shift for point in tried)]) * 1.15,
        )
    )
