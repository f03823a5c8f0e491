"""`sqmon keys`: a key pair for ZeroMQ CURVE."""

from pathlib import Path

import click


@click.command("keys")
@click.argument("name", type=click.Path(path_type=Path, dir_okay=False))
def command(name: Path) -> None:
    """Write NAME.key, which is public, and NAME.key_secret, which only you can read.

    Make one pair for the monitor, and one for each sender. Neither file is ever overwritten.
    """
    from sqmon.transport.keys import write_key_pair

    public, secret = write_key_pair(name)
    click.echo(f"Public key: {public}\nSecret key: {secret}")
