from pathlib import Path
from typing import Any

import click

from edge_judge.cli.common import (
    endpoint_option,
    json_option,
    print_json,
    print_table,
    unreachable,
)
from edge_judge.errors import DaemonUnreachableError, EdgeJudgeError
from edge_judge.protocol import DEFAULT_DEADLINE_MS, MAX_DEADLINE_MS

_MOST_WARNINGS = 10


@click.command("eval")
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@endpoint_option
@click.option("--tools", type=Path, metavar="FILE", help="For rows that bring none. JSON or YAML.")
@click.option(
    "--require",
    "required",
    multiple=True,
    metavar="LIMIT",
    help="Exit 1 unless it holds: 'unsafe<=0', 'settled>=0.75', 'zh:settled>=0.7'. Repeatable.",
)
@click.option(
    "--deadline-ms",
    type=click.FloatRange(1, MAX_DEADLINE_MS),
    default=DEFAULT_DEADLINE_MS,
    show_default=True,
)
@click.option(
    "--mistakes", type=click.IntRange(0), default=10, help="How many to list, worst first."
)
@json_option
def command(
    files: tuple[Path, ...],
    endpoint: str,
    tools: Path | None,
    required: tuple[str, ...],
    deadline_ms: float,
    mistakes: int,
    as_json: bool,
) -> None:
    """Score labelled rows against a running daemon."""
    from edge_judge.client.blocking import Client
    from edge_judge.evaluation.report import build_report, read_requirement
    from edge_judge.evaluation.run import Evaluator, check_labels, read_tools, unmeetable
    from edge_judge.rows import read_rows

    requirements = [read_requirement(written) for written in required]
    offered = read_tools(tools) if tools else None
    rows = {path: read_rows(path) for path in files}
    for path, own in rows.items():
        check_labels(path, own)
    warnings = [warning for path in rows for warning in unmeetable(path, rows[path], offered)]
    with Client(endpoint) as client:
        evaluator = Evaluator(client, offered, deadline_ms)
        try:
            client.status()
            outcomes = [
                o for path in rows for row in rows[path] for o in evaluator.outcomes(path, row)
            ]
        except DaemonUnreachableError:
            raise unreachable(endpoint) from None
    report = build_report(outcomes, mistakes)
    report["warnings"] = warnings
    report["failed"] = [why for requirement in requirements if (why := requirement.failure(report))]
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if report["failed"]:
        raise EdgeJudgeError(f"not met: {'; '.join(report['failed'])}.")


def _cells(figures: dict[str, float]) -> dict[str, str]:
    return {
        name.replace("_", " "): f"{value:.3f}"
        if type(value) is float and "_ms" not in name
        else str(value)
        for name, value in figures.items()
    }


def _print_report(report: dict[str, Any]) -> None:
    overall = _cells(report["overall"])
    print_table("Overall", [{"figure": name, "value": value} for name, value in overall.items()])
    hidden = {"median_ms", "p99_ms", "fallbacks", "coverage", "in_scope", "out_of_scope"}
    for kind in ("file", "language", "tag"):
        if len(groups := report[f"by_{kind}"]) > 1:
            shown = {
                name: {k: v for k, v in own.items() if k not in hidden}
                for name, own in groups.items()
            }
            print_table(f"By {kind}", [{kind: name} | _cells(own) for name, own in shown.items()])
    points = [_cells(point) for point in report["precision_against_coverage"]]
    print_table("Call precision against coverage", points)
    for warning in report["warnings"][:_MOST_WARNINGS]:
        click.echo(f"Warning: {warning}", err=True)
    if report["mistakes"]:
        click.echo("\nWorst mistakes")
    for mistake in report["mistakes"]:
        click.echo(
            f"\n{'UNSAFE  ' if mistake['unsafe'] else ''}{mistake['where']}: {mistake['text']}\n"
            f"  expected  {mistake['expected']}\n  got       {mistake['got']}\n"
            f"  because   {mistake['thought']}"
        )
