from pathlib import Path

import click


@click.command("package")
@click.option("--bundle", "bundles", multiple=True, type=Path, help="May be repeated.")
@click.option("--config", type=Path, metavar="FILE", help="For boxes that have none yet.")
@click.option(
    "--python",
    type=click.Choice(["3.10", "3.11", "3.12"]),
    default="3.11",
    show_default=True,
    help="The board's version.",
)
@click.option("-o", "--output", type=Path, default="edge-judge.tar", show_default=True)
def command(bundles: tuple[Path, ...], config: Path | None, python: str, output: Path) -> None:
    """Make the offline installer for a board."""
    from edge_judge.box.package import make_package

    make_package(bundles, config, python, output)
    click.echo(f"Wrote {output}. On the board: tar xf {output.name} && sudo edge-judge/install")
