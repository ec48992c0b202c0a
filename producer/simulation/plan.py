"""Everything that a replay or a backtest will send, settled before it starts."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from ...datasets.chargebacks import usual_delay
from ...datasets.table import Table
from ...domain import Schema, TauwatchError
from ...domain.times import format_duration
from ...models import Bundle
from ..outgoing import Withheld, outgoing
from .labels import LabelSimulator
from .options import TrafficOptions
from .scenarios import with_scenarios
from .traffic import Traffic, in_time_order

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    traffic: Traffic
    labels: LabelSimulator
    options: TrafficOptions
    run: str
    """Equal for two plans that send the same."""
    withheld: Withheld

    @property
    def schema(self) -> Schema:
        return self.traffic.pool.schema


def make_plan(table: Table, bundle: Bundle | None, options: TrafficOptions, send: Sequence[str] = ()) -> Plan:
    """``send`` names columns that go as they are, although they may be personal."""
    table, withheld = outgoing(table, send)
    wanted = np.ones(len(table), np.bool_) if options.all_rows or bundle is None else ~bundle.seen_rows(table)
    if bundle and bundle.is_adopted and not wanted.any():
        log.warning(
            "The bundle was calibrated on these very rows, so its advice is better than it would have been live"
        )
        wanted = ~wanted
    if not wanted.any():
        raise TauwatchError("the model was trained on every row of this file; --all-rows sends them all the same")
    traffic = with_scenarios(in_time_order(table, wanted, options.loop), bundle, options)
    if not wanted.all():
        log.info("Left out %s rows that the model was trained or validated on", f"{np.count_nonzero(~wanted):,}")
    if table.schema.history and (amid := np.count_nonzero(~wanted) - len(traffic.earlier)):
        log.warning(
            "%s of those lie among the rows that are sent, whose history lacks them: --all-rows sends them", f"{amid:,}"
        )
    if options.loop > 1:
        log.info("%d passes over %s rows: all but the first are repeats", options.loop, f"{traffic.rows_per_pass:,}")
    if table.frauds is None:
        if options.review:
            raise TauwatchError(f"--review needs the label column {table.schema.label_column!r} for its verdicts")
        log.info(
            "The file has no column %r, so no labels are sent; --label-column names another", table.schema.label_column
        )
    elif table.label_times is None:
        median = format_duration(options.label_delay or usual_delay(table.schema.horizon))
        log.info("Chargebacks are simulated, with a median delay of %s", median)
    model = bundle.metadata.id if bundle and options.scenarios else None
    run = hashlib.sha256(msgspec.json.encode((table.digest, table.schema.horizon, options.identity(), model)))
    for values in (wanted, table.frauds, table.label_times):
        run.update(b"" if values is None else values.tobytes())
    run.update(msgspec.json.encode(withheld) if any(withheld) else b"")
    return Plan(traffic, LabelSimulator(traffic, options), options, run.hexdigest()[:16], withheld)
