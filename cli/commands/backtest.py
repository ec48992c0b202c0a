"""`tauwatch backtest`"""

from pathlib import Path
from typing import Any

import click

from ...datasets.options import ColumnChoices
from ...domain import Limits
from ...domain.reports import STRATEGIES, Backtest, Strategy
from ...producer.simulation.options import TrafficOptions
from ...util.text import share, threshold_text
from ..options.columns import column_options
from ..options.common import INPUT_FILE, OUTPUT_FILE, json_option, print_json, refuse_overwriting
from ..options.traffic import read_plan, steering_options, traffic_options
from ..render import flag_line, printable, table, when
from .status import monitor_facts, performance_table

_THRESHOLDS_SHOWN = 4


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--model", required=True, type=INPUT_FILE, metavar="BUNDLE", help="The model, threshold and costs.")
@click.option("--compare/--no-compare", default=True, help="Also price the flags, automatic mode and hindsight.")
@click.option("--report", type=OUTPUT_FILE, help="Also write the charts and tables to this HTML file.")
@traffic_options
@steering_options
@json_option
@column_options
def backtest(
    file: Path,
    model: Path,
    compare: bool,
    report: Path | None,
    traffic: TrafficOptions,
    chosen: dict[str, Any],
    as_json: bool,
    columns: ColumnChoices,
) -> None:
    """Run FILE through the whole pipeline with no servers, and compare threshold strategies."""
    from ...models import Bundle
    from ...monitor import MonitorSettings
    from ...workflows import backtest as workflow

    refuse_overwriting(report, file, model)
    bundle = Bundle.load(model)
    plan = read_plan(file, bundle, columns, traffic, extra_columns=False)
    schema = plan.schema
    settings = MonitorSettings(
        horizon=schema.horizon, timezone=columns.timezone, alert_action=traffic.alert_action, **chosen
    )
    result = workflow.backtest(plan, bundle, settings, compare)
    if as_json:
        print_json(result)
    else:
        click.echo(describe(result))
    if report:
        from ...dashboard.reports.backtest import write_backtest

        write_backtest(report, result, file.name)
        click.echo(f"Wrote {report}", err=True)


def describe(result: Backtest) -> str:
    schema, snapshot = result.schema, result.monitor
    facts = {
        "Transactions": f"{result.transactions:,}"
        + (f", {result.repeats:,} of them repeats" if result.repeats else ""),
        "Alerts": f"{result.alerts:,}",
        **monitor_facts(snapshot, schema),
    }
    del facts["Event time"]
    parts = [
        click.style(printable(result.summary), bold=True),
        "\n".join(f"{name:<14}{text}" for name, text in facts.items()),
        performance_table(snapshot),
        timeline(result),
    ]
    parts += [printable(remark) for remark in snapshot.suspicions + snapshot.notes if remark != result.summary]
    parts += [strategy_table(result.strategies), _verdict(result)] if result.strategies else []
    return "\n\n".join(parts)


def timeline(result: Backtest) -> str:
    schema = result.schema
    events = [
        (scenario.start, f"{when(scenario.start, schema)}  injected: {scenario.name}") for scenario in result.scenarios
    ]
    events += [(one.end, f"{when(one.end, schema)}  ended: {one.name}") for one in result.scenarios if one.end]
    events += [(flag.event_time, flag_line(flag, schema, next_step=False)) for flag in result.flags]
    closing = "Each flag stands here as it was when raised." if result.flags else "No flag was raised."
    return "\n".join([*(line for _, line in sorted(events)), closing])


def strategy_table(strategies: list[Strategy]) -> str:
    return table(("", ">cost", ">saving", ">alerts", ">missed", ">false alerts", "threshold"), map(_row, strategies))


def _verdict(result: Backtest) -> str:
    """The summary is about the last day, and this is about the whole period."""
    keep, follow, _, hindsight = result.strategies
    threshold = f"τ = {threshold_text(keep.thresholds[0])}"

    def effect(strategy: Strategy) -> str:
        change = share(abs(strategy.saving) / (keep.cost or 1))
        return f"would have cost {change} {'less' if strategy.saving >= 0 else 'more'}"

    best = "within the limits, " * (result.history[0].active.policy.limits != Limits()) + "in hindsight,"
    verdict = f"The monitor found {threshold} stale. Following its flags {effect(follow)}."
    if len(follow.thresholds) == 1:
        verdict = f"The monitor found no proof that {threshold} is stale. The best choice, {best} {effect(hindsight)}."
    is_worse = any(flag.kind == "retrain" and flag.cleared_at is None for flag in result.flags)
    return verdict + " The model itself has got worse, which no threshold mends." * is_worse


def _row(strategy: Strategy) -> list[str]:
    thresholds = [threshold_text(threshold) for threshold in strategy.thresholds]
    if len(thresholds) > _THRESHOLDS_SHOWN:
        thresholds = [thresholds[0], f"({len(thresholds) - 2} more)", thresholds[-1]]
    numbers = (strategy.cost, strategy.saving, strategy.alerts, strategy.missed, strategy.false_alerts)
    return [STRATEGIES[strategy.name], *(f"{number:,.0f}" for number in numbers), " → ".join(thresholds)]
