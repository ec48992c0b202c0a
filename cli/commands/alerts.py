"""`tauwatch alerts`"""

import csv
import getpass
import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Literal

import click
import msgspec

from ...domain import Alert
from ...util.files import replacing, spreadsheet_safe
from ..options.common import DURATION, OUTPUT_FILE, json_option, print_json, tail_options
from ..options.servers import Servers, server_options
from ..render import alert_line, printable

_EXPORT_PAGE = 1000
_EXPORT_COLUMNS = [*(name for name in Alert.__struct_fields__ if name != "action"), "verdict"]
_group_option = click.option("--group", default="reviewers", help="Every group gets every alert for review.")


@click.group()
def alerts() -> None:
    """Read and work the alert queue."""


@alerts.command()
@tail_options
@server_options
def tail(count: int, follow: bool, as_json: bool, servers: Servers) -> None:
    """Show the newest alerts, without taking them."""
    from ...stream import AlertQueue
    from ...stream.redis.deployments import Deployments

    store = servers.store()
    schema = Deployments(store).schema()
    for alert in AlertQueue(store).read(count, follow):
        click.echo(msgspec.json.encode(alert) if as_json else alert_line(alert, schema))


@alerts.command()
@click.option("--count", "-n", type=click.IntRange(1), default=1, help="How many to take.")
@click.option("--largest-first", is_flag=True, help="By expected loss, not by age.")
@_group_option
@click.option("--worker", help="Your name in the group.  [default: your login name]")
@click.option("--wait", type=DURATION, default="0s", help="How long to wait for an alert.")
@click.option("--abandoned-after", type=DURATION, default="15m", help="Take over alerts held for longer than this.")
@json_option
@server_options
def take(
    count: int,
    largest_first: bool,
    group: str,
    worker: str | None,
    wait: float,
    abandoned_after: float,
    as_json: bool,
    servers: Servers,
) -> None:
    """Take alerts that nobody in the group is working on. They are yours until you resolve them."""
    from ...stream import AlertQueue
    from ...stream.redis.deployments import Deployments

    store = servers.store()
    queue = AlertQueue(store, group=group, worker=worker or getpass.getuser(), abandoned_after=abandoned_after)
    taken = queue.take(count, largest_first=largest_first, wait=wait)
    if as_json:
        print_json(taken)
    elif taken:
        schema = Deployments(store).schema()
        click.echo("\n".join(alert_line(alert, schema) for alert in taken))
    else:
        click.echo("No alert is waiting.", err=True)


@alerts.command()
@click.argument("transaction_id", metavar="ID")
@click.argument("verdict", type=click.Choice(["fraud", "legitimate"], case_sensitive=False))
@_group_option
@json_option
@server_options
def resolve(
    transaction_id: str, verdict: Literal["fraud", "legitimate"], group: str, as_json: bool, servers: Servers
) -> None:
    """Give the alert of transaction ID its verdict, or correct it. The monitor takes it as a label."""
    from ...stream import AlertQueue

    recorded = AlertQueue(servers.store(), group=group).resolve(transaction_id, verdict, correct=True)
    if as_json:
        print_json({"transaction_id": transaction_id, "verdict": verdict, "recorded": recorded})
    else:
        click.echo(f"{printable(transaction_id)} {'is now' if recorded else 'was already'} marked {verdict}.")


@alerts.command()
@click.option("--older-than", type=DURATION, required=True, help="By the pipeline's event time. 0s means every alert.")
@click.option("--group", help="Close them for this group alone.  [default: every group]")
@json_option
@server_options
def close(older_than: float, group: str | None, as_json: bool, servers: Servers) -> None:
    """Finish old alerts with no verdict, so that they can be trimmed."""
    from ...stream.redis.alerts.upkeep import close_alerts

    closed = close_alerts(servers.store(), older_than, group)
    if as_json:
        print_json(closed._asdict())
        return
    for name, count in closed.groups.items():
        click.echo(f"Closed {_alerts(count)} for group {printable(name)}.")
    if closed.first_younger is not None:
        click.echo(
            f"The younger alert {printable(closed.first_younger)} was raised before {_alerts(closed.behind)} that are "
            "old enough to close. Alerts are deleted in order, so those stay in Redis until it is finished: resolve "
            "it, or give a shorter --older-than."
        )
    _say_deleted(closed.deleted)


@alerts.command("remove-group")
@click.argument("group")
@json_option
@server_options
def remove_group(group: str, as_json: bool, servers: Servers) -> None:
    """Remove a GROUP that nobody works any more, so that no alert is kept for it."""
    from ...stream.redis.alerts import upkeep as alert_upkeep

    deleted = alert_upkeep.remove_group(servers.store(), group)
    if as_json:
        print_json({"group": group, "deleted": deleted})
    else:
        click.echo(f"Group {printable(group)} is removed.")
        _say_deleted(deleted)


@alerts.command()
@click.option("--out", type=OUTPUT_FILE, help="The CSV file to write.  [default: standard output]")
@server_options
def export(out: Path | None, servers: Servers) -> None:
    """Write every alert in Redis as CSV, with its verdict and reasons."""
    from ...stream import AlertQueue
    from ...stream.redis.offsets import read_counts

    store = servers.store()
    queue = AlertQueue(store)
    # Programs may rely on the columns, so they change only in a pipeline that has declined a payment.
    columns = [*_EXPORT_COLUMNS, "action"] if read_counts(store)["declined"] else _EXPORT_COLUMNS
    with ExitStack() as stack:
        file = (
            stack.enter_context(stack.enter_context(replacing(out)).open("w", encoding="utf-8", newline=""))
            if out
            else sys.stdout
        )
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        everything = queue.read()
        while page := list(islice(everything, _EXPORT_PAGE)):
            verdicts = queue.verdicts(page)
            writer.writerows(
                [verdict if name == "verdict" else _cell(getattr(alert, name)) for name in columns]
                for alert, verdict in zip(page, verdicts, strict=True)
            )


def _alerts(count: int) -> str:
    return f"{count:,} alert{'' if count == 1 else 's'}"


def _say_deleted(count: int) -> None:
    if count:
        click.echo(f"Redis was short of memory, so the oldest finished alerts were deleted at once: {count:,}.")


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return spreadsheet_safe(value) if isinstance(value, str) else value
