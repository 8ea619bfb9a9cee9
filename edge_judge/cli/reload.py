import signal
import time
from pathlib import Path

import click

from edge_judge.cli.common import board_config, unreachable
from edge_judge.errors import DaemonUnreachableError, UsageError


def _signal(pid: int, endpoint: str) -> None:
    """On another machine or in a container, the daemon's pid is some other process's here."""
    import psutil

    from edge_judge.daemon.endpoint import is_loopback

    scheme, _, address = endpoint.partition("://")
    is_local = scheme == "ipc" or is_loopback(address.rpartition(":")[0])
    try:
        daemon = psutil.Process(pid)
        if "serve" not in daemon.cmdline() or not is_local:
            raise psutil.NoSuchProcess(daemon.pid)
        daemon.send_signal(signal.SIGHUP)
    except psutil.NoSuchProcess:
        raise UsageError(
            f"the daemon at {endpoint} does not run here. Reload it where it does."
        ) from None
    except psutil.AccessDenied:
        raise UsageError("the daemon belongs to another user. Use sudo.") from None


@click.command("reload", short_help="Make the daemon read its config and bundles again.")
@click.option("--config", type=Path, metavar="FILE", help="Read only to find the endpoint.")
@click.option("--endpoint", metavar="URL", help="[default: the config's]")
def command(config: Path | None, endpoint: str | None) -> None:
    """Make the daemon on this machine read its config and bundles again."""
    from edge_judge.client.blocking import Client
    from edge_judge.config import read_config

    endpoint = endpoint or read_config(board_config(config), {}).endpoint
    try:
        with Client(endpoint) as client:
            status = before = client.status()
            _signal(before["pid"], endpoint)
            while (status["pid"], status["reloads"]) == (before["pid"], before["reloads"]):
                time.sleep(0.05)
                status = client.status(deadline_ms=10_000)
    except DaemonUnreachableError:
        raise unreachable(endpoint) from None
    if error := status["reload_error"]:
        raise UsageError(f"the daemon keeps its old settings: {error}")
    click.echo("Reloaded.")
