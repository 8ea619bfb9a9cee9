"""Options and output that several commands share."""

import json
from collections.abc import Mapping, Sequence

import click

from edge_judge.errors import DaemonUnreachableError
from edge_judge.protocol import DEFAULT_ENDPOINT, Verdict

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
endpoint_option = click.option(
    "--endpoint", default=DEFAULT_ENDPOINT, show_default=True, metavar="URL"
)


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
