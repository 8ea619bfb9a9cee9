from pathlib import Path

import click

from edge_judge.cli.common import state_folder


@click.command("report")
@click.argument("log", required=False, type=Path)
@click.option("-o", "--output", default="report.html", show_default=True, type=Path, metavar="FILE")
@click.option("--config", type=Path, metavar="FILE", help="Read only to find the log.")
@click.option("--state-dir", type=Path, metavar="DIR", help="The same as LOG.")
@click.option("--days", type=click.FloatRange(0, min_open=True), help="Only the last so many.")
@click.option("--trace", "traces", multiple=True, metavar="ID", help="List this judgement too.")
def command(
    log: Path | None,
    output: Path,
    config: Path | None,
    state_dir: Path | None,
    days: float | None,
    traces: tuple[str, ...],
) -> None:
    """Write one HTML page from the decision log.

    LOG is a daemon's state folder; by default, the one that `serve` uses.
    """
    import time

    from edge_judge.decision_log.reader import LogReader
    from edge_judge.decision_log.report import render
    from edge_judge.system.files import private_output

    reader = LogReader(state_folder(config, log or state_dir))
    page, replies = render(reader, time.time() - days * 86_400 if days else 0, traces)
    with private_output(output) as file:
        file.write(page.encode())
    click.echo(f"Wrote {output}, on {replies:,} replies.")
