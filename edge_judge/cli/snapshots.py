from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_judge.cli.common import board_config, json_option, print_json, print_table
from edge_judge.errors import UsageError

if TYPE_CHECKING:
    from edge_judge.snapshots.console import Console


def _store_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--state-dir", type=Path, metavar="DIR", help="[default: the config's]")(
        command
    )
    return click.option("--config", type=Path, metavar="FILE")(command)


_tenant_option = click.option("--tenant", help="Only this tenant's.")
_tool_option = click.option("--tool", help="Only those that call this tool.")


def _open(config: Path | None, state_dir: Path | None, create: bool = False) -> "Console":
    from edge_judge.config import read_config
    from edge_judge.snapshots.console import Console

    read = read_config(board_config(config), {})
    return Console(state_dir or Path(read.state_dir), read.snapshots, create)


@click.group("snapshots")
def command() -> None:
    """List, export, import, forget or restore snapshots.

    A running daemon follows each change at once.
    """


@command.command("list")
@_store_options
@_tenant_option
@_tool_option
@click.option("--limit", type=click.IntRange(0), default=100, show_default=True, help="0 for all.")
@json_option
def list_them(
    config: Path | None,
    state_dir: Path | None,
    tenant: str | None,
    tool: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Show snapshots, the most lately used first."""
    from itertools import islice

    console = _open(config, state_dir)
    described = [
        console.describe(s) for s in islice(console.select((), tenant, tool), limit or None)
    ]
    if as_json:
        print_json(described)
        return
    shown = ("standing", "tenant", "intent", "confirmations", "hits", "example")
    rows = [
        {"id": own["id"][:8], "decision": " > ".join(own["chain"]) or own["ending"]}
        | {name: "".join(c if c.isprintable() else " " for c in str(own[name])) for name in shown}
        for own in described
    ]
    print_table("Snapshots", rows) if rows else click.echo("There are no such snapshots.")


@command.command("export")
@click.option("-o", "--output", required=True, type=Path, metavar="FILE", help="JSON Lines.")
@_store_options
@_tenant_option
@_tool_option
def export(
    output: Path, config: Path | None, state_dir: Path | None, tenant: str | None, tool: str | None
) -> None:
    """Write snapshots to a file, for another box or as a backup."""
    console = _open(config, state_dir)
    click.echo(
        f"Exported {console.export(console.select((), tenant, tool), output):,} to {output}."
    )


@command.command("import")
@click.argument("file", type=Path)
@_store_options
@click.option("--tenant", help="Give them all to this tenant, such as the shared one.")
def import_them(
    file: Path, config: Path | None, state_dir: Path | None, tenant: str | None
) -> None:
    """Merge an exported file into this box's snapshots."""
    standings = _open(config, state_dir, create=True).merge(file, tenant)
    parts = ", ".join(f"{count:,} {standing}" for standing, count in standings.items())
    click.echo(f"Read {standings.total():,}: {parts or 'the file is empty'}.")


@command.command("forget")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@_store_options
@_tenant_option
@_tool_option
@click.option("--all", "everything", is_flag=True)
def forget(
    ids: tuple[str, ...],
    config: Path | None,
    state_dir: Path | None,
    tenant: str | None,
    tool: str | None,
    everything: bool,
) -> None:
    """Void snapshots and erase their wordings, on every box of a fleet."""
    if not (ids or tenant is not None or tool or everything):
        raise UsageError("say which to forget: by id, --tenant, --tool or --all.")
    console = _open(config, state_dir)
    click.echo(f"Forgot {console.forget(console.select(ids, tenant, tool)):,}.")


@command.command("restore")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@_store_options
@_tenant_option
@_tool_option
def restore(
    ids: tuple[str, ...],
    config: Path | None,
    state_dir: Path | None,
    tenant: str | None,
    tool: str | None,
) -> None:
    """Bring archived snapshots back into use; by default, all."""
    console = _open(config, state_dir)
    click.echo(f"Restored {console.restore(console.select(ids, tenant, tool)):,}.")
