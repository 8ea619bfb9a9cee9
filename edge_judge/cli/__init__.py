"""The `edge-judge` program. Each command imports what it needs only when it runs."""

import os
import pkgutil
import sys
from importlib import import_module

import click

from edge_judge.errors import EdgeJudgeError

_COMMANDS = {module.name for module in pkgutil.iter_modules(__path__)} - {"common"}
_EXTRAS = {
    "onnxruntime": "sim",
    "packaging": "convert",
    "torch": "train",
    **dict.fromkeys(("huggingface_hub", "ml_dtypes", "onnx", "safetensors"), "convert"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edge-judge")
def program() -> None:
    """Tool-call decisions for factory agents on an RK3588, offline and within 300 ms."""


def main() -> None:
    try:
        program(prog_name="edge-judge")
    except EdgeJudgeError as error:
        _fail(str(error), error.exit_status)
    except Exception as error:
        if os.environ.get("EDGE_JUDGE_TRACEBACK"):
            raise
        if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
            converts = extra == "sim" and {"convert", "demo", "learn"} & {*sys.argv[1:2]}
            needed = "convert" if converts else extra
            _fail(f"this needs {error.name}. Install edge-judge with its [{needed}] extra.", 2)
        remedy = "" if isinstance(error, OSError) else " Set EDGE_JUDGE_TRACEBACK=1 to see where."
        _fail(f"{type(error).__name__}: {error}.{remedy}", 1)


def _fail(message: str, status: int) -> None:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)
