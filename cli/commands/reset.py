"""`tauwatch reset`"""

import sys

import click

from ...domain import TauwatchError
from ...util.text import listed
from ..options.servers import Servers, server_options


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@server_options
def reset(yes: bool, servers: Servers) -> None:
    """Delete a pipeline: its topics and all that it has in Redis. Topics of your own are left alone."""
    from ...workflows.reset import own_topics
    from ...workflows.reset import reset as clear

    store, kafka = servers.store(any_format=True), servers.kafka()
    name = store.name
    if not yes:
        question = f"Delete topics {listed(own_topics(store))}, and all alerts, verdicts, flags and models?"
        click.echo(f"{question} [y/N] ", nl=False, err=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise TauwatchError("nothing was deleted; answer y, or pass --yes")
    clear(kafka, store)
    click.echo(f"Pipeline {name!r} is cleared.")
