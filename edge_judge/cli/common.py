"""Options and output that several commands share."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from edge_judge.errors import DaemonUnreachableError
from edge_judge.protocol import DEFAULT_ENDPOINT, Verdict

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
endpoint_option = click.option(
    "--endpoint", default=DEFAULT_ENDPOINT, show_default=True, metavar="URL"
)


def board_options(command: Callable[..., None]) -> Callable[..., None]:
    """What to run and within how much memory. Each overrides the config."""
    options = (
        click.option("--bundle", "bundles", multiple=True, type=Path, help="May be repeated."),
        click.option(
            "--config", type=Path, metavar="FILE", help="TOML; other options override it."
        ),
        click.option("--backend", type=click.Choice(["npu", "sim"]), help="[default: npu]"),
        click.option("--memory-mb", type=click.IntRange(min=1), help="In all. [default: 2048]"),
    )
    for option in reversed(options):
        command = option(command)
    return command


def overrides(options: dict[str, Any]) -> dict[str, Any]:
    options["bundles"] = [str(folder.absolute()) for folder in options["bundles"]]
    return {name: value for name, value in options.items() if value}


def board_config(given: Path | None) -> Path | None:
    """On a board, its tools look at the installed service unless told otherwise."""
    installed = Path("/etc/edge-judge/config.toml")
    return given or (installed if installed.exists() else None)


def state_folder(config: Path | None, given: Path | None) -> Path:
    """The one given; else the config's; else, on a board, the installed service's."""
    from edge_judge.config import read_config

    return given or Path(read_config(board_config(config), {}).state_dir)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, ensure_ascii=False, indent=2))


def print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if not rows:
        return
    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(row.get(name, "") for name in columns))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(f"\n{title}", table)


def unreachable(endpoint: str) -> DaemonUnreachableError:
    return DaemonUnreachableError(
        f"no daemon answered at {endpoint}. Start one with `edge-judge serve`, or check "
        "--endpoint and that you may open the socket."
    )


def describe(verdict: Verdict) -> str:
    words: list[str] = [verdict.decision]
    if verdict.tool_name:
        args = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in verdict.args.items())
        words.append(f"{verdict.tool_name}({', '.join(args)})")
    if verdict.missing and verdict.decision == "clarify":
        words.append(f"missing {', '.join(verdict.missing)}")
    source = f"{verdict.source}: {verdict.reason}" if verdict.reason else verdict.source
    return f"{' '.join(words)}  [{source}, {verdict.elapsed_ms:.1f} ms]"
