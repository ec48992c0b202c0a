"""`tauwatch status`"""

from typing import TYPE_CHECKING

import click

from ...domain import Schema, ServerUnavailable, Snapshot
from ...domain.problems import redis_away
from ...domain.reports import Performance
from ...domain.times import format_duration
from ...stream.names import Topics
from ...util.text import threshold_text
from ..options.common import json_option, print_json
from ..options.servers import Servers, server_options
from ..render import cost_text, flag_line, printable, share, table, when

if TYPE_CHECKING:
    from ...stream.health.status import Status
    from ...stream.redis.client import Store


@click.command()
@json_option
@server_options
def status(as_json: bool, servers: Servers) -> None:
    """Say whether anything needs doing, what the pipeline costs, and how it is running."""
    try:
        print_status(servers.store(), as_json)
    except ServerUnavailable as error:
        if as_json:
            problem = redis_away(error)
            print_json({"health": "problem", "problems": [problem.message], "problem_kinds": [problem.kind]})
        raise


def print_status(store: Store, as_json: bool) -> None:
    from ...stream.health.status import read_status

    found = read_status(store)
    if as_json:
        print_json(found)
    else:
        click.echo(_describe(found))


def _describe(status: Status) -> str:
    sentences = dict.fromkeys([status.summary, *status.problems, *status.remarks])
    first, *others = map(printable, sentences)
    lines = [click.style(first, bold=True), *others]
    if status.deployment is None:
        return "\n".join(lines)
    active, snapshot = status.deployment.active, status.monitor
    running = ", ".join(f"{worker.role} ({worker.state})" for worker in status.workers) or "nothing"
    lag = "" if status.lag is None else f"; {status.per_second:,.0f} a second, {status.lag:,} behind"
    given_up = f" ({status.dead_letters_given_up:,} given up)" if status.dead_letters_given_up else ""
    decline_above = active.policy.decline_above
    declined = f"{status.declined:,} declined, " if status.declined or decline_above is not None else ""
    missing = f", {status.unseen_missing_values:,} unseen missing values" if status.unseen_missing_values else ""
    facts = {
        "Health": status.health,
        "Model": f"{active.model} at threshold {threshold_text(active.policy.threshold)}"
        + (", automatic" if status.auto else "")
        + ("" if decline_above is None else f", declining from {threshold_text(decline_above)}"),
        "Running": running + lag,
        "Transactions": f"{status.transactions:,}; {status.duplicates:,} duplicates, {status.dead_letters:,} dead "
        f"letters{given_up}, {status.unseen_categories:,} unseen categories{missing}",
        "Alerts": f"{status.alerts:,}; {declined}{status.waiting_alerts:,} waiting for review",
    }
    if status.decisions:
        facts["Decisions"] = f"go to topic {Topics(status.name).decisions}"
    if snapshot.overall.transactions:
        facts |= monitor_facts(snapshot, status.schema, status.unreadable_labels)
    lines += ["", *(f"{name:<14}{text}" for name, text in facts.items())]
    if snapshot.overall.transactions:
        lines += ["", performance_table(snapshot)]
    if open_flags := [flag for flag in status.flags if flag.cleared_at is None]:
        # The flag that is the summary has had its next step given at the top.
        leading = {flag.id for flag in snapshot.open_flags if flag.message == status.summary}
        lines += ["", *(flag_line(flag, status.schema, next_step=flag.id not in leading) for flag in open_flags)]
    return "\n".join(lines)


def monitor_facts(snapshot: Snapshot, schema: Schema | None, unreadable: int = 0) -> dict[str, str]:
    labels = snapshot.labels
    delay = "not known yet" if labels.median_delay is None else format_duration(labels.median_delay)
    facts = {
        "Cost": cost_text(snapshot.overall.cost),
        "Labels": f"{labels.matched:,} matched, {labels.unmatched:,} unmatched, {labels.late:,} late"
        + (f", {unreadable:,} unreadable" if unreadable else "")
        + f"; median delay {delay}",
        "Event time": when(snapshot.clock, schema),
    }
    return facts | ({"Shadow": snapshot.shadow.message} if snapshot.shadow else {})


def performance_table(snapshot: Snapshot) -> str:
    parts = {"all": snapshot.overall}
    if recent := snapshot.recent:
        parts[f"last {format_duration(recent.end - recent.start)}"] = recent.performance
    header = ("", ">transactions", ">alert rate", ">precision", ">recall", ">cost", ">90% interval", ">matured")
    return table(header, (_row(*part) for part in (parts | snapshot.event_types).items() if part[1].transactions))


def _row(name: str, part: Performance) -> list[str]:
    cost = part.cost
    shares = map(share, (part.alert_rate, part.precision, part.recall))
    interval = f"{cost.low:,.0f} to {cost.high:,.0f}"
    return [name, f"{part.transactions:,}", *shares, f"{cost.estimate:,.0f}", interval, f"{cost.matured:.0%}"]
