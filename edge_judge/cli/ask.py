from pathlib import Path

import click

from edge_judge.cli.common import describe, endpoint_option, json_option, print_json, unreachable


@click.command("ask")
@click.argument("query")
@endpoint_option
@click.option("--tools", type=Path, metavar="FILE", help="JSON or YAML. [default: the daemon's]")
@json_option
def command(query: str, endpoint: str, tools: Path | None, as_json: bool) -> None:
    """Ask a running daemon for one judgement."""
    import msgspec

    from edge_judge.client.blocking import Client
    from edge_judge.system.files import read_tool_file

    with Client(endpoint) as client:
        verdict = client.judge(query, tools=read_tool_file(tools) if tools else None)
    if as_json:
        print_json(msgspec.to_builtins(verdict))
    else:
        click.echo(f"{describe(verdict)}\n{verdict.thought}")
    if verdict.reason == "daemon_unreachable":
        raise unreachable(endpoint)
