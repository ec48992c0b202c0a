"""`tauwatch threshold`"""

import click
import numpy as np
from msgspec.structs import astuple, replace

from ...domain import Deployment, Snapshot, TauwatchError
from ...domain.reports import CurvePoint
from ...domain.repricing import alerts_in_validation
from ...domain.times import format_time
from ...domain.undo_stack import set_prices
from ...stream.redis.deployments import Deployments
from ...stream.redis.monitor_state import read_snapshot
from ...stream.redis.recommendation import apply_recommendation, recommendation
from ...util.text import rounded, share, threshold_text
from ..options.changes import change_command, change_options, describe, flattened, report_change
from ..options.common import Parsed, json_option, print_json
from ..options.servers import Servers, server_options
from ..render import printable, table, when

_NEGATIVE_VALUES = {"ignore_unknown_options": True}
_NO_CURVE = "The expected cost is not known yet: the monitor has no cost curve for this model at these prices."


@click.group()
def threshold() -> None:
    """See and change the threshold and the costs, with no restart."""


@threshold.command()
@json_option
@server_options
def show(as_json: bool, servers: Servers) -> None:
    """Show the threshold, the costs, and any recommendation."""
    store = servers.store()
    deployments = Deployments(store)
    current = deployments.current()
    prices = set_prices(deployments.history()[: current.revision])
    try:
        flag = recommendation(store, current)
        advice = flag.message
    except TauwatchError as why_not:
        flag, advice = None, f"{str(why_not).capitalize()}."
    if as_json:
        print_json(flattened(current) | {"set_prices": prices, "recommendation": flag})
    else:
        click.echo(f"Revision {current.revision}: {describe(current, prices)}.\n{printable(advice)}")


@threshold.command("set", context_settings=_NEGATIVE_VALUES)
@change_options
@click.argument("value", type=float)
def set_(servers: Servers, as_json: bool, reason: str, value: float) -> None:
    """Set the threshold by hand, and show what it is expected to cost. A score at or above it raises an alert."""
    store = servers.store()
    deployments = Deployments(store)
    changed = deployments.set_threshold(value, reason or "set by hand")
    history, active = deployments.history()[: changed.revision], changed.active
    curve = _cost_curve(read_snapshot(store), history)
    before, after = (_point_at(curve, each.active.policy.threshold) for each in history[-2:])
    report_change(servers, changed, as_json, expected_before=before, expected_after=after)
    if not as_json:
        metadata = deployments.metadata(active.model)
        currency = metadata.schema.currency_of(active.policy.costs)
        click.echo(_expected_text(before, after, currency) if curve else _NO_CURVE)
        if after is None:
            alerts = alerts_in_validation(active.policy, np.array([value]), metadata.reference)[0]
            click.echo(f"It alerts on {share(alerts.item())} of the validation rows.")


def _cost_curve(snapshot: Snapshot | None, history: list[Deployment]) -> list[CurvePoint]:
    """The monitor's, if it is for the present model at the present prices."""
    if snapshot is None or not 0 < snapshot.revision <= len(history):
        return []
    priced, present = history[snapshot.revision - 1].active, history[-1].active
    return snapshot.cost_curve if priced.at(present.policy.threshold) == present else []


def _point_at(curve: list[CurvePoint], threshold: float) -> CurvePoint | None:
    if not curve or not curve[0].threshold <= threshold <= curve[-1].threshold:
        return None
    thresholds, *figures = zip(*map(astuple, curve), strict=True)
    return CurvePoint(threshold, *(float(np.interp(threshold, thresholds, values)) for values in figures))


def _expected_text(before: CurvePoint | None, after: CurvePoint | None, currency: str) -> str:
    def figures(point: CurvePoint | None) -> str:
        if point is None:
            return "not known, since the monitor prices no threshold so near the end of the scale"
        cost = f"{printable(currency)} {rounded(point.cost_per_day, 3)}".strip()
        alerts = rounded(point.alerts_per_day, 3)
        return f"a cost of {cost} and {alerts} alerts a day at {threshold_text(point.threshold)}"

    return f"Expected on recent traffic:\n  before: {figures(before)}\n  now:    {figures(after)}"


@threshold.command("decline-above", context_settings=_NEGATIVE_VALUES)
@change_command
@click.argument("value", type=Parsed("value|off", lambda text: None if text.lower() == "off" else float(text)))
def decline_above(servers: Servers, reason: str, value: float | None) -> Deployment:
    """Decline the alerts at or above VALUE, and have the rest reviewed. `off` has them all reviewed."""
    return Deployments(servers.store()).set_decline_above(value, reason or "set by hand")


@threshold.command()
@change_command
def apply(servers: Servers, reason: str) -> Deployment:
    """Move the threshold to where the open refit flag recommends, unless that advice is stale."""
    return apply_recommendation(servers.store(), reason)


@threshold.command()
@change_command
@click.option("--fn", type=float, help="The cost of a missed fraud.")
@click.option("--fp", type=float, help="The cost of a false alert.")
@click.option("--keep-threshold", is_flag=True, help="Only count at the new prices.")
def costs(servers: Servers, reason: str, fn: float | None, fp: float | None, keep_threshold: bool) -> Deployment:
    """Change the prices, and move the threshold as far as break-even moves. They hold for later models too."""
    deployments = Deployments(servers.store())
    before = deployments.current().active.policy.costs
    if fn is None and fp is None:
        raise TauwatchError("give --fn, --fp or both")
    if fn is not None and before.by_amount:
        raise TauwatchError("this model prices a missed fraud at its amount, so only --fp can change")
    new = replace(before, fn=before.fn if fn is None else fn, fp=before.fp if fp is None else fp)
    return deployments.set_costs(new.as_given(), keep_threshold, reason or "prices changed")


@threshold.command()
@change_command
def rollback(servers: Servers, reason: str) -> Deployment:
    """Undo the last change of threshold or costs. Again undoes the one before."""
    return Deployments(servers.store()).roll_back_policy(reason or "rolled back by hand")


@threshold.command()
@json_option
@server_options
def history(as_json: bool, servers: Servers) -> None:
    """List every change, with when and why. --json has the evidence too."""
    deployments = Deployments(servers.store())
    changes, schema = deployments.history(), deployments.schema()
    if as_json:
        print_json(list(map(flattened, changes)))
        return
    rows = (
        (
            str(change.revision),
            format_time(change.changed_at),
            when(change.event_time, schema),
            change.action,
            change.active.model,
            threshold_text(change.active.policy.threshold),
            change.reason,
        )
        for change in changes
    )
    click.echo(table((">", "changed", "event time", "action", "model", ">threshold", "why"), rows))
