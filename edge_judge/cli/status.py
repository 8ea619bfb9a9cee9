import click

from edge_judge.cli.common import endpoint_option, json_option, print_json, unreachable
from edge_judge.errors import DaemonUnreachableError


@click.command("status")
@endpoint_option
@json_option
def command(endpoint: str, as_json: bool) -> None:
    """Show a running daemon's health and counters."""
    from edge_judge.client.blocking import Client

    try:
        with Client(endpoint) as client:
            status = client.status()
    except DaemonUnreachableError:
        raise unreachable(endpoint) from None
    if as_json:
        print_json(status)
        return
    import yaml

    click.echo(
        yaml.safe_dump(status, sort_keys=False, allow_unicode=True, default_flow_style=False),
        nl=False,
    )
