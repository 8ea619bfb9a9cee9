from pathlib import Path

import click

from edge_judge.errors import UsageError


@click.command("keygen", short_help="Make a CURVE key pair.")
@click.argument("file", type=Path)
def command(file: Path) -> None:
    """Make a CURVE key pair: the secret goes to FILE, and the public key is printed."""
    import zmq

    from edge_judge.system.files import private_output

    if file.exists():
        raise UsageError(f"{file} exists, and may be a key in use. Choose another name.")
    public, secret = zmq.curve_keypair()
    with private_output(file) as output:
        output.write(secret + b"\n")
    click.echo(public.decode())
