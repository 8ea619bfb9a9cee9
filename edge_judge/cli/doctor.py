import sys
from pathlib import Path
from typing import Any

import click

from edge_judge.cli.common import board_config, board_options, json_option, overrides, print_json
from edge_judge.errors import UsageError

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command("doctor")
@board_options
@click.option("--endpoint", metavar="URL", help="[default: the config's]")
@click.option("--wait", default=0.0, metavar="SECONDS", help="For the service to get ready.")
@json_option
def command(config: Path | None, wait: float, as_json: bool, **options: Any) -> None:
    """Check this board, with a remedy for each fault."""
    from edge_judge.box.doctor import Finding, examine_board, examine_models
    from edge_judge.settings import load_settings

    config, given, findings = board_config(config), overrides(options), []
    try:
        settings = load_settings(config, given)
    except UsageError as error:
        findings.append(Finding("setup", "failed", str(error)))
        settings = load_settings(None, given | {"bundles": []})
    findings += examine_board(settings)
    if not any(finding.result == "failed" for finding in findings):
        findings += examine_models(settings, wait)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    for check, result, detail, remedy in () if as_json else findings:
        click.echo(f"{click.style(f'{result:<8}', fg=_COLOURS[result])} {check:<14} {detail}")
        if remedy:
            click.echo(f"{'':<23} -> {remedy}")
    sys.exit(any(finding.result == "failed" for finding in findings))
