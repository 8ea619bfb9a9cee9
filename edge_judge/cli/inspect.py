from itertools import groupby
from pathlib import Path

import click

from edge_judge.cli.common import json_option, print_json, print_table


@click.command("inspect")
@click.argument("folder", metavar="BUNDLE", type=Path)
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Check a bundle, and show what is in it."""
    import msgspec

    from edge_judge.bundle import Bundle, summary
    from edge_judge.workers.budget import FRONT_MB, least_mb

    bundle = Bundle.open(folder)
    bundle.verify()
    manifest = bundle.manifest
    need = {"sim": round(FRONT_MB + least_mb(bundle, "sim"))}
    if manifest.graphs:
        need["npu"] = round(FRONT_MB + least_mb(bundle, "npu"))
    if as_json:
        document = msgspec.to_builtins(manifest) | {"int8_share": manifest.int8_share}
        document["least_memory_mb"] = need
        for fields, graph in zip(document["graphs"], manifest.graphs, strict=True):
            del fields["known_answers"]
            fields |= {"memory_mb": graph.memory_mb, "fits_300_ms": summary.fits_deadline(graph)}
        for name, agreement in manifest.agreement.items():
            document["agreement"][name]["rate"] = agreement.rate
        print_json(document)
        return
    memory = "at least " + " or ".join(f"{mb:,} MB on {name}" for name, mb in need.items())
    for name, value in (summary.facts(manifest) | {"Memory": memory}).items():
        click.echo(f"{name + ':':<18}{value}")
    for note in manifest.notes:
        click.echo(f"{'Note:':<18}{note}")
    print_table("Agreement with the float model", summary.agreement_rows(manifest))
    print_table("Lengths (latency is estimated, not measured)", summary.length_rows(manifest))
    layers = groupby(manifest.projections, lambda projection: projection.name.partition(".")[0])
    print_table(
        "Precision",
        [{"": name} | {p.name.partition(".")[2]: p.precision for p in own} for name, own in layers],
    )
    hashes = {f"source: {name}": digest for name, digest in manifest.source.sha256.items()}
    hashes |= {name: stored.sha256 for name, stored in manifest.files.items()}
    print_table(
        "Files", [{"Name": name, "SHA-256": digest[:16]} for name, digest in hashes.items()]
    )
