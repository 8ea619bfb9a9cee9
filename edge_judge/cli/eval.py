from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_judge.cli.common import (
    endpoint_option,
    json_option,
    print_json,
    print_table,
    unreachable,
)
from edge_judge.errors import DaemonUnreachableError, EdgeJudgeError, UsageError
from edge_judge.protocol import DEFAULT_DEADLINE_MS, MAX_DEADLINE_MS

if TYPE_CHECKING:
    from edge_judge.evaluation.report import Requirement

_MOST_WARNINGS = 10


@click.command("eval", short_help="Score labelled rows, or replay a decision log.")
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
@click.option("--last", type=click.IntRange(1), metavar="N", help="Replay only the newest N.")
@json_option
def command(
    files: tuple[Path, ...],
    endpoint: str,
    tools: Path | None,
    required: tuple[str, ...],
    deadline_ms: float,
    mistakes: int,
    last: int | None,
    as_json: bool,
) -> None:
    """Score labelled rows against a running daemon, or replay a decision log to it.

    A log is a daemon's state folder. Replay it to a daemon with a state folder of its own.
    """
    from edge_judge.client.blocking import Client
    from edge_judge.decision_log.reader import is_log
    from edge_judge.evaluation.report import build_report, read_requirement
    from edge_judge.evaluation.run import Evaluator, check_labels, read_tools, unmeetable
    from edge_judge.rows import read_rows

    if logs := [path for path in files if is_log(path)]:
        if len(logs) < len(files) or tools:
            raise UsageError(
                "a decision log has its own tools, and is replayed without other files."
            )
        return _replay(logs, endpoint, required, deadline_ms, mistakes, last, as_json)
    requirements = [read_requirement(written) for written in required]
    offered = read_tools(tools) if tools else None
    rows = {path: [row for row in read_rows(path) if not row.synthetic] for path in files}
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
    _conclude(report, requirements, print_json if as_json else _print_report)


def _replay(
    logs: list[Path],
    endpoint: str,
    required: tuple[str, ...],
    deadline_ms: float,
    listed: int,
    last: int | None,
    as_json: bool,
) -> None:
    from edge_judge.client.blocking import Client
    from edge_judge.evaluation.replay import FIGURES, replay
    from edge_judge.evaluation.report import read_requirement
    from edge_judge.evaluation.run import Evaluator

    requirements = [read_requirement(written, FIGURES) for written in required]
    with Client(endpoint) as client:
        try:
            client.status()
            report = replay(logs, Evaluator(client, None, deadline_ms), last, listed)
        except DaemonUnreachableError:
            raise unreachable(endpoint) from None
    _conclude(report, requirements, print_json if as_json else _print_changes)


def _conclude(
    report: dict[str, Any], requirements: list["Requirement"], show: Callable[[Any], None]
) -> None:
    report["failed"] = [why for requirement in requirements if (why := requirement.failure(report))]
    show(report)
    if report["failed"]:
        raise EdgeJudgeError(f"not met: {'; '.join(report['failed'])}.")


def _cells(figures: dict[str, float]) -> dict[str, str]:
    return {
        name.replace("_", " "): f"{value:.3f}"
        if type(value) is float and "_ms" not in name
        else str(value)
        for name, value in figures.items()
    }


def _print_changes(report: dict[str, Any]) -> None:
    print_table("Replay", [{"figure": k, "value": v} for k, v in _cells(report["overall"]).items()])
    print_table("Kinds of change", [_cells(kind) for kind in report["kinds"]])
    for change in report["changes"]:
        click.echo(
            f"\n{change['effect'].upper()}  {change['trace_id']!r}: {change['query']!r}\n"
            f"  was      {change['was']}\n  now      {change['now']}\n"
            f"  because  {change['thought']}"
        )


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
