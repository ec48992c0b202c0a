"""`tauwatch dead`"""

import click

from ..stream.progress import read_dead_letters
from .common import json_option, print_json
from .servers import Servers, server_options
from .terminal import table


@click.group()
def dead() -> None:
    """Records that could not be scored. The newest 10,000 are listed; the records themselves stay in Kafka."""


@dead.command("list")
@json_option
@server_options
def list_(as_json: bool, servers: Servers) -> None:
    """Show where each one is, and what was wrong with it."""
    letters = list(read_dead_letters(servers.store()).values())
    if as_json:
        print_json(letters)
    else:
        rows = ((letter.topic, str(letter.partition), str(letter.offset), letter.cause) for letter in letters)
        click.echo(table(("topic", ">partition", ">offset", "cause"), rows) if letters else "No dead letters.")


@dead.command()
@json_option
@server_options
def retry(as_json: bool, servers: Servers) -> None:
    """Score them again, as after a change of model or of field names."""
    from ..consumer.inspection import retry_dead_letters

    done = retry_dead_letters(servers.kafka(), servers.store())
    if as_json:
        print_json(done)
    else:
        click.echo(f"Scored {done.scored:,}. {done.still_dead:,} still fail, and {done.gone:,} are no longer in Kafka.")
