"""`tauwatch export`"""

import math
from pathlib import Path

import click

from .common import NAMES, OUTPUT_FILE, TIME, json_option, print_json
from .servers import Servers, server_options


@click.command()
@click.option("--out", required=True, type=OUTPUT_FILE, help="A .csv, .csv.gz or .parquet file.")
@click.option("--since", type=TIME, help="The first event time to take.  [default: all that Kafka has]")
@click.option("--until", type=TIME, help="The event time to stop before.")
@click.option("--columns", type=NAMES, help="Fields to write beyond the active model's own.")
@json_option
@server_options
def export(
    out: Path,
    since: float | None,
    until: float | None,
    columns: tuple[str, ...] | None,
    as_json: bool,
    servers: Servers,
) -> None:
    """Write scored transactions with their labels, for `train`. Young rows carry their exposure as a weight."""
    from ..workflows import export as workflow

    done = workflow.export(servers.kafka(), servers.store(), out, since or 0.0, until or math.inf, columns or ())
    if as_json:
        print_json(done)
    else:
        click.echo(
            f"Wrote {done.rows:,} transactions with {done.frauds:,} known frauds to {out}. "
            f"{done.young:,} may yet get a chargeback, and `train` weighs them by their exposure."
        )
