from pathlib import Path
from typing import Any

import click

from edge_judge.cli.common import board_options, overrides
from edge_judge.errors import UsageError


@click.command("serve")
@board_options
@click.option("--endpoint", metavar="URL", help="[default: ipc:///run/edge-judge/judge.sock]")
@click.option("--state-dir", type=Path, metavar="DIR")
@click.option(
    "--survive", is_flag=True, help="If a bundle is refused, serve rules and the fallback."
)
def command(config: Path | None, state_dir: Path | None, survive: bool, **options: Any) -> None:
    """Run the daemon. SIGHUP reloads it."""
    import asyncio
    import logging
    from importlib.util import find_spec

    from edge_judge.config import Settings, load_settings
    from edge_judge.daemon.service import serve

    given = overrides(options | {"state_dir": state_dir and str(state_dir.absolute())})

    def load(with_bundles: bool) -> Settings:
        settings = load_settings(config, given if with_bundles else given | {"bundles": []})
        if settings.bundles and settings.config.backend == "sim" and not find_spec("onnxruntime"):
            raise UsageError("`--backend sim` needs edge-judge's [sim] extra. Install it.")
        return settings

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    asyncio.run(serve(load, survive))
