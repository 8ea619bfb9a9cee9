from pathlib import Path
from typing import Any

import click

from edge_judge.errors import UsageError


@click.command("serve")
@click.option("--bundle", "bundles", multiple=True, type=Path, help="May be repeated.")
@click.option("--config", type=Path, metavar="FILE", help="TOML. Options given here override it.")
@click.option("--backend", type=click.Choice(["npu", "sim"]), help="[default: npu]")
@click.option("--endpoint", metavar="URL", help="[default: ipc:///run/edge-judge/judge.sock]")
@click.option("--state-dir", type=Path, metavar="DIR")
@click.option("--memory-mb", type=click.IntRange(min=1), help="For all processes. [default: 2048]")
def command(
    bundles: tuple[Path, ...], config: Path | None, state_dir: Path | None, **options: Any
) -> None:
    """Run the daemon. SIGHUP reloads it."""
    import asyncio
    import logging
    from importlib.util import find_spec

    from edge_judge.config import Settings, load_settings
    from edge_judge.daemon.service import serve

    options["bundles"] = [str(folder.absolute()) for folder in bundles]
    options["state_dir"] = state_dir and str(state_dir.absolute())
    overrides = {name: value for name, value in options.items() if value}

    def load() -> Settings:
        settings = load_settings(config, overrides)
        if settings.bundles and settings.config.backend == "sim" and not find_spec("onnxruntime"):
            raise UsageError("`--backend sim` needs edge-judge's [sim] extra. Install it.")
        return settings

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    asyncio.run(serve(load))
