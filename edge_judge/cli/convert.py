from pathlib import Path
from typing import Any

import click


def _lengths(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.replace(",", " ").split())
    except ValueError:
        raise click.BadParameter("write whole numbers with commas between, as in 64,128") from None


@click.command("convert")
@click.argument("source")
@click.option("-o", "--output", required=True, type=Path, metavar="BUNDLE", help="Folder to write.")
@click.option(
    "--target",
    type=click.Choice(["rk3588", "sim"]),
    default="rk3588",
    show_default=True,
    help="sim needs no Rockchip toolkit, and writes no .rknn.",
)
@click.option(
    "--precision", type=click.Choice(["mixed", "fp16"]), default="mixed", show_default=True
)
@click.option("--calibration", type=Path, metavar="FILE", help="Rows like your own requests.")
@click.option("--lengths", default="", callback=_lengths, metavar="32,64,...", help="In tokens.")
def command(**options: Any) -> None:
    """Turn a model into a bundle.

    SOURCE is a hub name, a folder, an .onnx file, or the word `default`.
    """
    from edge_judge.bundle.summary import facts
    from edge_judge_convert.options import Options
    from edge_judge_convert.pipeline import convert

    manifest, output = convert(Options(**options)), options["output"]
    for note in manifest.notes:
        click.echo(f"Note: {note}")
    click.echo(f"Wrote {output} ({facts(manifest)['Precision']}). See {output}/report.html.")
