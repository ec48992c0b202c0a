"""Options that `replay` and `backtest` share, and those that `monitor` and `backtest` share."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...datasets.options import ColumnChoices
from ...producer.simulation.options import SCENARIOS, Scenario, TrafficOptions
from .common import DURATION, NumberRange, Parsed, option_group

if TYPE_CHECKING:
    from ...models import Bundle
    from ...producer.simulation.plan import Plan

SCENARIO = Parsed("name[@after][+for]", Scenario.parse)
_ALERT_ACTION_HELP = "An alert that declines the payment can get no chargeback."
_ALERT_ACTIONS = click.Choice(["review", "decline"])

traffic_options = option_group(
    "traffic",
    TrafficOptions,
    click.option("--all-rows", is_flag=True, help="Also send the rows that the model was trained and validated on."),
    click.option(
        "--loop", type=click.IntRange(1), default=1, metavar="N", help="Passes over the file, with fresh ids."
    ),
    click.option(
        "--scenario",
        "scenarios",
        type=SCENARIO,
        multiple=True,
        help=f"Inject a drift: {', '.join(SCENARIOS)}. It starts halfway; flood@40d+5d lasts 5 days from day 40.",
    ),
    click.option("--gradual", is_flag=True, help="Scenarios grow over 10 days, at most horizon / 3."),
    click.option("--strength", type=NumberRange(0, 100, min_open=True), default=1.0, help="Scales scenarios."),
    click.option(
        "--label-delay", type=DURATION, help="Simulated chargebacks' median.  [default: 10d, at most horizon / 3]"
    ),
    click.option("--review", is_flag=True, help="A simulated reviewer gives alerts a verdict, hours later."),
    click.option("--review-share", type=NumberRange(0, 1), default=1.0, help="Of alerts that the reviewer judges."),
    click.option("--review-error", type=NumberRange(0, 1), default=0.0, help="The share of verdicts that are wrong."),
    click.option("--alert-action", type=_ALERT_ACTIONS, default="review", help=_ALERT_ACTION_HELP),
    click.option("--seed", type=click.IntRange(0), default=0, help="Of delays, verdicts and scenarios."),
)


def _chosen(**given: Any) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


_STEERING = (
    click.option("--auto", is_flag=True, help="Move the threshold without asking, within its bounds."),
    click.option("--min-threshold", type=float, help="The lowest that --auto may set.  [default: 0.01 for a forest]"),
    click.option("--max-threshold", type=float, help="The highest that --auto may set.  [default: 0.95 for a forest]"),
    click.option("--country", metavar="CODE", help="Whose public holidays count.  [default: US]"),
)
steering_options = option_group("chosen", _chosen, *_STEERING)
monitor_options = option_group(
    "chosen",
    _chosen,
    *_STEERING,
    click.option("--alert-action", type=_ALERT_ACTIONS, help=f"{_ALERT_ACTION_HELP}  [default: as before, or review]"),
    click.option(
        "--horizon", type=DURATION, help="How long a chargeback counts.  [default: as before, or the model's]"
    ),
    click.option("--timezone", metavar="ZONE", help="Of nights and weekends.  [default: the model's]"),
)


def read_plan(
    file: Path,
    bundle: Bundle | None,
    columns: ColumnChoices,
    traffic: TrafficOptions,
    extra_columns: bool,
    send: tuple[str, ...] = (),
) -> Plan:
    from ...datasets import read_table
    from ...producer.simulation.plan import make_plan

    # Read in another zone, the rows that the model was trained on would no longer be known.
    columns = replace(columns, timezone=None) if bundle else columns
    table = read_table(file, bundle and bundle.schema, columns, extra_columns=extra_columns, work_out_history=False)
    return make_plan(table, bundle, traffic, send)
