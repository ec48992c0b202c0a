"""`tauwatch consume`"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...domain.times import format_time, parse_time
from ...util.text import threshold_text
from ..options.common import INPUT_FILE, NAMES, Parsed, json_option, print_json
from ..options.servers import MAPPING, TIME_UNIT, Servers, server_options, skip_gap_option, until_drained_option
from ..options.serving import metrics_options
from ..process import freeze_heap, stop_on_signals
from ..render import printable

if TYPE_CHECKING:
    from ...consumer.scoring.dry_run import Preview
    from ...dashboard.web.listener import Listener
    from ...stream.kafka.base import Start

log = logging.getLogger(__name__)


@click.command()
@click.option("--model", type=INPUT_FILE, metavar="BUNDLE", help="Deployed if the pipeline has never seen it.")
@click.option("--topic", help="A topic of your own.  [default: NAME.transactions]")
@click.option(
    "--from",
    "start",
    type=Parsed("earliest|latest|TIME", lambda text: text if text in ("earliest", "latest") else parse_time(text)),
    help="Where the first start begins in your own topic. Later starts go on from Redis's offsets.",
)
@click.option("--field", "paths", type=MAPPING, multiple=True, help="Where a field is, as in amount=payment.total.")
@click.option("--time-unit", type=TIME_UNIT, help="Of event times that are numbers.  [default: s]")
@click.option("--alert-fields", type=NAMES, help="Columns that alerts carry too. They are stored in Redis.")
@click.option("--warm", metavar="topic|FILE", help="Start the history from the topic's past, or that and a file.")
@click.option(
    "--decisions/--no-decisions",
    default=None,
    help="Publish every transaction's action to NAME.decisions. It holds for all scorers until changed.",
)
@click.option("--dry-run", is_flag=True, help="Show what would become of the next records, and change nothing.")
@metrics_options
@until_drained_option
@skip_gap_option
@json_option
@server_options
def consume(
    model: Path | None,
    topic: str | None,
    start: Start | None,
    paths: tuple[tuple[str, str], ...],
    time_unit: str | None,
    alert_fields: tuple[str, ...] | None,
    warm: str | None,
    decisions: bool | None,
    dry_run: bool,
    listener: Listener | None,
    until_drained: bool,
    skip_gap: bool,
    as_json: bool,
    servers: Servers,
) -> None:
    """Score transactions from Kafka, and write each alert to Redis exactly once. Run several to share the work."""
    stop = stop_on_signals()

    from ...stream.redis.mappings import stored_mapping
    from ...workflows.services import MappingOptions, Pipeline

    pipeline = Pipeline(store=servers.store(), kafka=servers.kafka())
    mapping = MappingOptions(topic, dict(paths) or None, time_unit, alert_fields)
    if dry_run:
        if warm:
            log.info("A dry run warms nothing, so its scores rest on the history that the pipeline has now")
        previews = pipeline.dry_run(model, mapping=mapping, start=start)
        topic = topic or stored_mapping(pipeline.store, "transactions").topic
        if as_json:
            print_json(previews)
        else:
            click.echo("\n".join(map(_describe, previews)) or f"Topic {topic} has no records waiting.")
        return
    records = pipeline.consume(
        model,
        mapping=mapping,
        start=start,
        warm=warm,
        decisions=decisions,
        skip_gap=skip_gap,
        until_drained=until_drained,
        stop=stop,
        on_start=freeze_heap,
        listener=listener,
    )
    if as_json:
        print_json({"records": records})
    log.info("Stopped after %s records", f"{records:,}")


def _describe(preview: Preview) -> str:
    position = f"partition {preview.partition}, offset {preview.offset}"
    if preview.dead_letter:
        return f"{position}: dead letter: {printable(preview.dead_letter)}"
    features = ", ".join(f"{name}={value}" for name, value in (preview.features or {}).items())
    return (
        f"{position}: {printable(preview.transaction_id or '')} at {format_time(preview.event_time or 0)} scores "
        f"{threshold_text(preview.score or 0)}, {'an alert' if preview.alert else 'no alert'}: {preview.action}\n"
        f"    {printable(features)}"
    )
