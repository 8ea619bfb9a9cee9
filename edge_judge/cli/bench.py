from pathlib import Path
from typing import Any

import click

from edge_judge.cli.common import (
    board_config,
    board_options,
    json_option,
    overrides,
    print_json,
    print_table,
)
from edge_judge.errors import UsageError


@click.command("bench")
@board_options
@click.option("--runs", default=30, show_default=True, type=click.IntRange(min=1))
@json_option
def command(config: Path | None, runs: int, as_json: bool, **options: Any) -> None:
    """Time each length here, beside the bundle's estimate. Stop the service first."""
    from edge_judge.box.bench import bench
    from edge_judge.settings import load_settings

    settings = load_settings(board_config(config), overrides(options))
    if not settings.bundles:
        raise UsageError("there is no bundle to time. Give one as --bundle.")
    backend = settings.config.backend
    pairs = zip(settings.bundles, settings.device_budgets, strict=True)
    rows = [row for bundle, budget in pairs for row in bench(bundle, backend, budget, runs)]
    if as_json:
        print_json(rows)
        return
    where = "this board's NPU" if backend == "npu" else "the CPU simulator, not an NPU"
    table = [
        {
            "Bundle": row["bundle"],
            "Tokens": str(row["tokens"]),
            "Precision": row["precision"],
            "Median ms": f"{row['median_ms']:.1f}",
            "Worst ms": f"{row['worst_ms']:.1f}",
            "Three passes ms": f"{row['three_passes_ms']:.1f}",
            "Estimated NPU ms": "-".join(
                f"{ms:.0f}" for ms in dict.fromkeys(row["estimated_npu_ms"] or ())
            ),
        }
        for row in rows
    ]
    print_table(f"Measured on {where}", table)
