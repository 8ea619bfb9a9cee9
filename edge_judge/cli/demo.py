import click


@click.command("demo", short_help="Play a short factory shift on the simulator.")
def command() -> None:
    """Play a short factory shift against the default model, on the simulator."""
    from edge_judge.demo import play_shift

    play_shift()
