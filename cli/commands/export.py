"""`tauwatch export`"""

import math
from pathlib import Path

import click

from ...domain import TauwatchError
from ...domain.times import parse_duration, parse_time
from ..options.common import NAMES, OUTPUT_FILE, TIME, Parsed, json_option, print_json
from ..options.servers import Servers, server_options
from ..render import printable


def _time_or_age(text: str) -> float:
    """An age is negative."""
    try:
        return -parse_duration(text)
    except TauwatchError:
        return parse_time(text)


@click.command()
@click.option("--out", required=True, type=OUTPUT_FILE, help="A .csv, .csv.gz or .parquet file.")
@click.option(
    "--since",
    type=Parsed("TIME|AGE", _time_or_age),
    help="The first event time to take, or an age such as 60d.  [default: the pipeline's start]",
)
@click.option("--until", type=TIME, help="The event time to stop before.")
@click.option("--columns", type=NAMES, help="Fields to write beyond the active model's own: NAME or NAME=PATH.")
@click.option("--skip-gap", is_flag=True, help="Write what there is, although transactions or labels are gone.")
@json_option
@server_options
def export(
    out: Path,
    since: float | None,
    until: float | None,
    columns: tuple[str, ...] | None,
    skip_gap: bool,
    as_json: bool,
    servers: Servers,
) -> None:
    """Write scored transactions with their labels, for `train`. Recent rows are weighted by label maturity."""
    from ...stream.redis.monitor_state import event_time_now
    from ...workflows import export as workflow

    store, first = servers.store(), since or 0.0
    if first < 0:
        first += event_time_now(store)
    done = workflow.export(servers.kafka(), store, out, first, until or math.inf, columns or (), skip_gap)
    if as_json:
        print_json(done)
        return
    click.echo(
        f"Wrote {done.rows:,} transactions with {done.frauds:,} known frauds to {out}. "
        f"{done.young:,} may yet get a chargeback, and `train` weighs them by their label maturity."
    )
    if done.missing_values:
        counts = ", ".join(f"{name} in {count:,} rows" for name, count in done.missing_values.items())
        click.echo(f"Missing values: {printable(counts)}.")
    if done.unreadable_labels:
        click.echo(f"Labels that cannot be read, and are left out: {done.unreadable_labels:,}.")
