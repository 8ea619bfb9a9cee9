from pathlib import Path
from typing import Any

import click

from edge_judge.cli.common import board_options, overrides


@click.command("serve")
@board_options
@click.option("--endpoint", metavar="URL", help="[default: ipc:///run/edge-judge/judge.sock]")
@click.option("--state-dir", type=Path, metavar="DIR")
@click.option("--http", metavar="HOST:PORT", help="Serve HTTP too.")
@click.option(
    "--survive", is_flag=True, help="If a bundle is refused, serve rules and the fallback."
)
def command(config: Path | None, state_dir: Path | None, survive: bool, **options: Any) -> None:
    """Run the daemon. SIGHUP reloads it."""
    import asyncio
    import logging

    from edge_judge.daemon.service import serve
    from edge_judge.settings import Settings, check_needs, load_settings

    given = overrides(options | {"state_dir": state_dir and str(state_dir.absolute())})

    def load(with_bundles: bool) -> Settings:
        settings = load_settings(config, given if with_bundles else given | {"bundles": []})
        check_needs(settings)
        return settings

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    asyncio.run(serve(load, survive))
