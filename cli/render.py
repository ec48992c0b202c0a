"""Results as text for a person."""

from collections.abc import Iterable, Sequence

from ..domain import Alert, Flag, Reason, Schema
from ..domain.flags import FlagRecord
from ..domain.reports import Cost
from ..domain.times import format_time
from ..util import text as formats


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with ">" has its column set to the right."""
    lines = [[name.removeprefix(">") for name in header], *(list(map(printable, row)) for row in rows)]
    forms = [
        f"{'>' if name.startswith('>') else '<'}{max(len(line[index]) for line in lines)}"
        for index, name in enumerate(header)
    ]
    return "\n".join("  ".join(map(format, line, forms, strict=True)).rstrip() for line in lines)


def when(time: float | None, schema: Schema | None) -> str:
    return "-" if time is None else format_time(time, schema is None or schema.has_calendar)


def share(value: float | None) -> str:
    return "-" if value is None else formats.share(value)


def cost_text(cost: Cost) -> str:
    if cost.low == cost.high == cost.booked and cost.matured > 0.999:
        return f"{cost.booked:,.0f}, fully matured"
    return (
        f"{cost.estimate:,.0f} estimated ({cost.low:,.0f} to {cost.high:,.0f}); "
        f"{cost.booked:,.0f} booked, {cost.matured:.0%} matured"
    )


def flag_line(flag: Flag, schema: Schema | None, next_step: bool = True) -> str:
    state: str = flag.state
    if isinstance(flag, FlagRecord):
        state = "open" if flag.cleared_at is None else f"cleared {when(flag.cleared_at, schema)}"
        state += ", acknowledged" if flag.acknowledged else ""
    message = flag.message if next_step else flag.finding
    return f"{when(flag.event_time, schema)}  {flag.id} ({state}): {printable(message)}"


def _reason_text(reason: Reason) -> str:
    value = "hidden" if reason.hidden else "missing" if reason.value is None else reason.value
    return f"{reason.feature} = {value} (+{formats.threshold_text(reason.contribution)})"


def alert_line(alert: Alert, schema: Schema | None) -> str:
    reasons = ", ".join(map(_reason_text, alert.reasons))
    fields = "".join(f"  {name}={value}" for name, value in alert.fields.items())
    return printable(
        f"{alert.transaction_id}  {when(alert.event_time, schema)}  score {formats.threshold_text(alert.score)}  "
        f"{'declined  ' if alert.action == 'decline' else ''}amount {alert.amount:,.2f}{fields}  {reasons}"
    )
