"""Fit the NPU latency estimate to one published profile, and test it on the other timings.

    python scripts/export_published_shapes.py -o shapes     # [reference] extra
    python scripts/fit_estimate.py shapes                   # [rknn] extra

The timings were reported for an RK3588 by elepedus/laya-rk3588-turingpi-rk1: warm, in fp16, on
three cores unless noted. Exits with 1 if the converter's constants differ from the fit.
"""

import sys
from pathlib import Path

import msgspec

from edge_judge.bundle.manifest import Cost
from edge_judge_convert import toolkit
from edge_judge_convert.cost.estimate import COPY_MS_PER_KB, RATES, Rates, estimate_ms
from edge_judge_convert.cost.table import read_cost

PERIODS = {"base": 7, "large": 9}  # 22 and 28 layers: the first, and then periods of three
PROFILE = {"total": 2640, "attention": 1282, "projections": 824}  # the large encoder at 768
TILED_BY_CORES = {1: 3680, 2: 2700, 3: 2350}  # the same, with its window tiled
HELD_OUT = [
    ("mmBERT encoder", "base", 768, False, 1410),
    ("mmBERT encoder", "base", 1024, False, 2230),
    ("ModernBERT-large encoder", "large", 1024, False, 4130),
    ("Laya multilingual, tiled attention", "base", 768, True, 1381),
    ("Laya English", "large", 512, True, 1738),
    ("Laya English, a graph per layer", "large", 256, True, 1076),
    ("Laya English, a graph per layer", "large", 64, True, 221),
    ("Laya multilingual, a graph per layer", "base", 64, True, 122),
]
SUMMED = ("projection_cycles", "attention_scores", "other_kb")


def compiled(graph: Path) -> Cost:
    toolkit.run_build(toolkit.Build(str(graph), "", 0, []), graph.with_suffix(""))
    return read_cost(toolkit.read_log(graph.with_suffix("")))


def full_depth(folder: Path, size: str, length: int, laya: bool) -> Cost:
    one, four = (compiled(folder / f"{size}-{layers}-{length}.onnx") for layers in (1, 4))
    start = compiled(folder / f"{size}-laya-{length}.onnx") if laya else one
    grown = {
        name: getattr(start, name) + PERIODS[size] * (getattr(four, name) - getattr(one, name))
        for name in SUMMED
    }
    return msgspec.structs.replace(start, **grown)


def main(folder: Path) -> int:
    cost = full_depth(folder, "large", 768, laya=False)
    rest = PROFILE["total"] - PROFILE["attention"] - PROFILE["projections"]
    fitted = (
        PROFILE["projections"] / cost.projection_cycles,
        PROFILE["attention"] / cost.attention_scores,
        (rest - cost.copied_kb * COPY_MS_PER_KB) / cost.other_kb,
        (TILED_BY_CORES[1] - TILED_BY_CORES[3]) / 2 / PROFILE["projections"],
    )
    rates = Rates(*(float(f"{value:.3g}") for value in fitted))
    print(
        rates, "\n\n| Model | Tokens | Reported ms | Estimated ms | Error |\n|---|---|---|---|---|"
    )

    def show(name: str, length: int, reported: float, estimated: float) -> None:
        error = estimated / reported - 1
        print(f"| {name} | {length} | {reported} | {estimated:.0f} | {error:+.0%} |")

    for name, size, length, laya, reported in HELD_OUT:
        shaped = full_depth(folder, size, length, laya)
        if name.endswith("a graph per layer"):  # each copies its input in and its output out
            shaped.copied_kb *= 2 * (3 * PERIODS[size] + 2)
        show(name, length, reported, estimate_ms(shaped, 3, rates))
    two_cores = TILED_BY_CORES[3] + estimate_ms(cost, 2, rates) - estimate_ms(cost, 3, rates)
    show("ModernBERT-large encoder, tiled, two cores", 768, TILED_BY_CORES[2], two_cores)
    return int(rates != RATES)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
