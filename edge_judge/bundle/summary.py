"""A manifest in words, for `inspect` and the conversion report."""

from edge_judge.bundle.manifest import Graph, Manifest, Task
from edge_judge.protocol import DEFAULT_DEADLINE_MS

# No published timing confirms the estimate below this length, where boards have taken twice it.
_CONFIRMED_FROM = 512


def estimated_range_ms(graph: Graph, cores: int = 3) -> tuple[float, float]:
    estimate = graph.estimated_ms[cores - 1]
    return estimate, estimate * (1 if graph.length >= _CONFIRMED_FROM else 2)


def fits_deadline(graph: Graph) -> str:
    least, most = estimated_range_ms(graph)
    return (
        "yes" if most <= DEFAULT_DEADLINE_MS else "maybe" if least <= DEFAULT_DEADLINE_MS else "no"
    )


def facts(manifest: Manifest) -> dict[str, str]:
    source, toolkit = manifest.source, manifest.toolkit
    return {
        "Source": source.name + (f" at {source.revision}" if source.revision else ""),
        "Kind": manifest.head.kind,
        "Target": manifest.target + (f", compiled by rknn-toolkit2 {toolkit}" if toolkit else ""),
        "Precision": f"{manifest.precision}: {manifest.int8_share:.1%} of its weights in int8",
        "Lengths": ", ".join(map(str, manifest.lengths)),
        "Largest value": f"{manifest.fp16_peak:,.0f} (fp16 holds 65,504)",
    } | ({"Learned": "; ".join(map(_describe, manifest.learned))} if manifest.learned else {})


def _describe(task: Task) -> str:
    basis = f"{task.rows:,} rows" + (", with the encoder" if task.finetuned else "")
    score = f"{task.accuracy:.1%} of {task.held_out:,} held out"
    return f"{task.name} ({len(task.labels)} labels from {basis}; {score})"


def agreement_rows(manifest: Manifest) -> list[dict[str, str]]:
    return [
        {
            "Run on": name,
            "Rows": str(found.rows),
            "Decisive": str(found.decisive),
            "Hard": str(found.hard),
            "Agree": f"{found.rate:.1%}",
            "Confident flips": str(found.confident_flips),
            "Mean shift": f"{found.mean_shift:.4f}",
            "Largest shift": f"{found.max_shift:.3f}",
        }
        for name, found in manifest.agreement.items()
    ]


def length_rows(manifest: Manifest) -> list[dict[str, str]]:
    def estimate(graph: Graph, cores: int) -> str:
        least, most = estimated_range_ms(graph, cores)
        return f"{least:.0f}" if least == most else f"{least:.0f}-{most:.0f}"

    return [
        {
            "Tokens": str(graph.length),
            "Precision": graph.precision,
            "Estimated ms, 3 cores": estimate(graph, 3),
            "Estimated ms, 1 core": estimate(graph, 1),
            f"Fits {DEFAULT_DEADLINE_MS} ms": fits_deadline(graph),
            "Memory MB": f"{graph.memory_mb:.0f}",
            "Operators": str(sum(graph.cost.operators.values())),
            "Conv. cycles": f"{graph.cost.convolution_cycles / 1e6:.1f} M",
            "MB moved": f"{graph.cost.moved_kb / 1024:.0f}",
        }
        for graph in sorted(manifest.graphs, key=lambda g: (g.precision != "mixed", g.length))
    ]
