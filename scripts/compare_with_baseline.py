"""Set a Laya bundle's compiler costs and estimated latency beside the baseline's.

    python scripts/export_baseline.py stand-in -o baseline     # [reference] extra
    python scripts/compare_with_baseline.py BUNDLE baseline    # [rknn] extra

The baseline is fp16 at powers of two, with questions in turn on three cores. Ratios are geometric
means over 25 token counts, evenly spread on a log scale. All latency is estimated.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from edge_judge.bundle import Bundle
from edge_judge.bundle.allocation import allocate, estimated_ms
from edge_judge.models.backends.fixed_length import shortest_fit
from edge_judge.workers.budget import device_budgets
from edge_judge_convert import toolkit
from edge_judge_convert.cost.estimate import estimate_ms
from edge_judge_convert.cost.table import read_cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("baseline", type=Path)
    options = parser.parse_args()
    bundle, theirs = Bundle.open(options.bundle), {}
    for graph in options.baseline.absolute().glob("*.onnx"):
        toolkit.run_build(toolkit.Build(str(graph), "", int(graph.stem), []), graph.with_suffix(""))
        theirs[int(graph.stem)] = read_cost(toolkit.read_log(graph.with_suffix("")))
    ours = {g.length: g for g in bundle.manifest.graphs if g.precision == bundle.manifest.precision}

    for length in sorted(theirs.keys() & ours.keys()):
        one, other = theirs[length], ours[length].cost
        print(
            f"{length} tokens: cycles {one.convolution_cycles / other.convolution_cycles:.2f}x, "
            f"bytes {other.moved_kb / one.moved_kb - 1:+.0%}, "
            f"estimated {estimate_ms(one, 3):.0f} -> {estimate_ms(other, 3):.0f} ms"
        )
    for longest in (192, max(theirs)):
        counts = np.geomspace(32, longest, 25).round().astype(int).tolist()
        base = [theirs[shortest_fit(list(theirs), count)] for count in counts]
        for memory_mb in (2048, 4096):
            held = allocate(ours, device_budgets([bundle], "npu", memory_mb)[0], three_cores=True)
            own = [ours[shortest_fit(held.lengths, count)].cost for count in counts]
            rows = list(zip(counts, base, own, strict=True))
            cycles = geometric_mean(b.convolution_cycles / o.convolution_cycles for _, b, o in rows)
            moved = geometric_mean(o.moved_kb / b.moved_kb for _, b, o in rows)
            one, three = (
                geometric_mean(
                    k * estimate_ms(b, 3) / estimated_ms(held, ours, [n] * k) for n, b, _ in rows
                )
                for k in (1, 3)
            )
            print(
                f"32 to {longest} tokens, {memory_mb} MB: cycles {cycles:.2f}x, bytes "
                f"{moved - 1:+.0%}, "
                f"one question {one:.2f}x, three {three:.2f}x; {held}"
            )


if __name__ == "__main__":
    main()
