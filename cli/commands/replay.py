"""`tauwatch replay`"""

import logging
import math
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...datasets.options import ColumnChoices
from ...domain import TauwatchError
from ...domain.times import format_duration
from ...producer.simulation.options import TrafficOptions
from ..options.columns import column_options
from ..options.common import INPUT_FILE, NAMES, Parsed, json_option, print_json
from ..options.servers import Servers, server_options
from ..options.traffic import read_plan, traffic_options

if TYPE_CHECKING:
    from ...stream.redis.client import Store

log = logging.getLogger(__name__)


def _speed(text: str) -> float:
    speed = math.inf if text == "max" else float(text)
    if not speed > 0:
        raise ValueError("give a number above 0, or max")
    return speed


def _store_if_reachable(servers: Servers) -> Store | None:
    try:
        return servers.store()
    except TauwatchError as error:
        log.info("Every fraud gets a chargeback, since the replay cannot see which are declined: %s", error)
        return None


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--model", type=INPUT_FILE, metavar="BUNDLE", help="Gives the columns, and the rows to leave out.")
@click.option(
    "--speed",
    type=Parsed("N|max", _speed),
    help="Seconds of event time in one second.  [default: the whole file in about five minutes]",
)
@click.option("--partitions", type=click.IntRange(1, 1000), default=4, help="Partitions, if the topic is new.")
@click.option("--send", type=NAMES, help="Columns to send as they are, although they are personal.")
@click.option("--skip-finished", is_flag=True, help="Succeed, and send nothing, if this replay has finished before.")
@traffic_options
@json_option
@server_options
@column_options
def replay(
    file: Path,
    model: Path | None,
    speed: float | None,
    partitions: int,
    send: tuple[str, ...] | None,
    skip_finished: bool,
    traffic: TrafficOptions,
    as_json: bool,
    servers: Servers,
    columns: ColumnChoices,
) -> None:
    """Send FILE's rows to Kafka in time order, and a late chargeback for each fraud. It resumes if interrupted."""
    from tqdm import tqdm

    from ...models import Bundle
    from ...producer.replay import AlreadyReplayed, Replay, depends_on_alerts, watchable_speed
    from ...util.retry import through_outages

    if model is None and not traffic.all_rows:
        raise TauwatchError(
            "give --model BUNDLE, so that the rows that it was trained on are left out, or --all-rows to send them all"
        )
    plan = read_plan(file, Bundle.load(model) if model else None, columns, traffic, extra_columns=True, send=send or ())
    if any(plan.withheld):
        log.info("Kept back as personal, unless named in --send: %s", plan.withheld)
    store = servers.store() if depends_on_alerts(traffic) else _store_if_reachable(servers)
    speed, total = speed or watchable_speed(plan), len(plan.traffic)
    try:
        sending = Replay(plan, servers.kafka(), servers.name, store, speed, partitions)
    except AlreadyReplayed:
        if not skip_finished:
            raise
        if as_json:
            print_json({"transactions": 0, "repeats": 0, "finished": True})
        else:
            click.echo("This replay has finished before, so nothing was sent.")
        return
    if plan.schema.history and len(plan.traffic.earlier) and not sending.rows_sent:
        from ...workflows.warm_start import warm_for_replay

        warm_for_replay(plan, servers.kafka(), servers.store())
    pace = f"at {speed:,.10g} times real time, which takes {format_duration(sending.seconds_left())}"
    log.info("Sending %s transactions %s", f"{total:,}", pace if speed < math.inf else "as fast as Kafka takes them")
    if depends_on_alerts(traffic):
        log.info("Labels depend on the alerts, so the replay keeps pace with `tauwatch consume`")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # it can stop anywhere, even while Kafka is away
    with (
        suppress(KeyboardInterrupt),
        sending,
        tqdm(total=total, initial=sending.rows_sent, unit=" rows", delay=1) as progress,
    ):
        while not sending.done:
            through_outages(sending.step)
            progress.update(sending.rows_sent - progress.n)
    repeats = max(0, sending.rows_sent - plan.traffic.rows_per_pass)
    if as_json:
        print_json({"transactions": sending.rows_sent, "repeats": repeats, "finished": sending.done})
    elif sending.done:
        click.echo(f"Sent {total:,} transactions" + (f", of which {repeats:,} are repeats." if repeats else "."))
    else:
        click.echo(f"Stopped after {sending.rows_sent:,} of {total:,} transactions. The same command carries on.")
