from pathlib import Path
from typing import Any

import click

from edge_judge.cli.common import json_option, print_json, print_table
from edge_judge.errors import EdgeJudgeError


def _costs(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float]:
    try:
        costs = {name.strip(): float(cost) for name, _, cost in (g.rpartition("=") for g in given)}
    except ValueError:
        costs = {"": 0.0}
    if not all(name and 1 <= cost <= 1e6 for name, cost in costs.items()):
        raise click.BadParameter("write a name and a cost of 1 or more, as in write=50")
    return costs


@click.command("learn")
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="FILE...")
@click.option("--bundle", required=True, type=Path, help="A sentence encoder's, to start from.")
@click.option("-o", "--output", required=True, type=Path, metavar="NEW_BUNDLE")
@click.option("--tools", type=Path, metavar="FILE", help="For decision rows that bring none.")
@click.option("--finetune", is_flag=True, help="Train the encoder too. Needs the [train] extra.")
@click.option("--source", help="With --finetune: the weights, unless they came from the hub.")
@click.option("--synthetic", is_flag=True, help="Add rows with timeouts, empty results and errors.")
@click.option(
    "--cost",
    "costs",
    multiple=True,
    callback=_costs,
    metavar="NAME=N",
    help="A wrong action's cost, in escalations. NAME: a tool, read, write, no_tool or finish.",
)
@json_option
def command(tools: Path | None, as_json: bool, **options: Any) -> None:
    """Learn a site's intents, decisions and typed questions.

    Each FILE holds labelled rows, or is a daemon's state folder with its decision log.
    """
    from edge_judge.evaluation.run import read_tools
    from edge_judge_convert.learning.pipeline import Lessons, learn

    result = learn(Lessons(tools=read_tools(tools) if tools else None, **options))
    tasks = [comparison.summary() for comparison in result.comparisons]
    if as_json:
        print_json({"tasks": tasks, "thresholds": result.thresholds, "refused": result.objections})
    else:
        for task in tasks:
            _print_task(task)
        print_table(
            "Thresholds",
            [{"action": k, "threshold": f"{v:.3f}"} for k, v in result.thresholds.items()],
        )
    if result.objections:
        raise EdgeJudgeError(
            f"the new model is no better, so nothing was written. {'. '.join(result.objections)}. "
            "Add rows, or check their labels."
        )
    if not as_json:
        click.echo(f"\nWrote {options['output']}, fitted on every row.")


def _print_task(task: dict[str, Any]) -> None:
    def cells(bucket: dict[str, Any], name: str) -> dict[str, str]:
        accuracy = bucket[f"{name}_accuracy"]
        return {
            f"{name}: rows": str(bucket[f"{name}_rows"]),
            f"{name}: right": "" if accuracy is None else f"{accuracy:.1%}",
        }

    verdict = "clearly better" if task["clearly_better"] else "not clearly better"
    print_table(
        f"{task['task']}, on {task['held_out']:,} rows held out: {task['old_accuracy']:.1%} right "
        f"before, {task['new_accuracy']:.1%} now ({verdict})",
        [
            {"confidence": f"{b['from']:g} to {b['to']:g}"} | cells(b, "old") | cells(b, "new")
            for b in task["buckets"]
        ],
    )
