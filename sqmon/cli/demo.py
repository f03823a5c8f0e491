"""`sqmon demo`: the daemon, fed by scripted streams."""

import click


@click.command("demo")
@click.option("--listen", metavar="HOST:PORT", help="HTTP address.  [default: 127.0.0.1:9877]")
@click.option("--zmq", metavar="ENDPOINT", help="Where to bind.  [default: tcp://127.0.0.1:5877]")
def command(listen: str | None, zmq: str | None) -> None:
    """Run the monitor on real speech through real codecs, with scripted faults."""
    from sqmon.demo.session import run_demo

    run_demo(listen, zmq)
