import click

from edge_judge.cli.common import endpoint_option, json_option, print_json, unreachable
from edge_judge.errors import DaemonUnreachableError


@click.command("status")
@endpoint_option
@json_option
@click.option("--prometheus", is_flag=True, help="Print metrics in Prometheus's text form.")
def command(endpoint: str, as_json: bool, prometheus: bool) -> None:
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
    if prometheus:
        from edge_judge.daemon.metrics import exposition

        click.echo(exposition(status), nl=False)
        return
    for own in status["latency_ms"].values():  # a line for each stage is enough here
        within, total = own.pop("within"), own.pop("sum")
        own["mean"] = round(total / own["count"], 2)
        for name, share in (("median", 0.5), ("p99", 0.99)):
            bounds = (float(ms) for ms, count in within.items() if count >= share * own["count"])
            own[f"{name} at most"] = next(bounds, None)
    import yaml

    click.echo(
        yaml.safe_dump(status, sort_keys=False, allow_unicode=True, default_flow_style=False),
        nl=False,
    )
