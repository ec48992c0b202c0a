"""Options that say what a table's columns mean, and how the file spells its values."""

from typing import Any

import click

from ...datasets.options import ColumnChoices
from .common import DURATION, NAMES, option_group

_TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}

_MEANING = (
    click.option("--time-column", metavar="NAME", help="When each transaction happened."),
    click.option("--label-column", metavar="NAME", help="Whether it was fraud."),
    click.option("--id-column", metavar="NAME", help="Its unique id."),
    click.option("--amount-column", metavar="NAME", help="Its amount."),
    click.option("--entity-column", metavar="NAME", help="Its card or account."),
    click.option("--label-time-column", metavar="NAME", help="When its label became known."),
    click.option("--time-unit", type=click.Choice(list(_TIME_UNITS)), help="The unit of times that are numbers."),
    click.option("--ignore", type=NAMES, help="Columns that are neither used nor sent."),
    click.option(
        "--horizon",
        type=DURATION,
        help="The age at which an unlabelled transaction counts as legitimate.  [default: 120d; ULB 12h; PaySim 6d]",
    ),
    click.option("--timezone", metavar="ZONE", help="Of nights, weekends and dates that name none.  [default: UTC]"),
    click.option("--currency", metavar="CODE", help="Shown beside amounts and your own costs, as in EUR."),
)
_FEATURES = (
    click.option("--merchant-column", metavar="NAME", help="Its shop, terminal or payee, whose known frauds count."),
    click.option("--include", type=NAMES, help="Columns to use although the defaults leave them out."),
    click.option("--categorical", type=NAMES, help="Columns of codes that look like numbers."),
)
_HISTORY = click.option(
    "--history/--no-history",
    default=None,
    help="Whether the model sees what the card and the merchant did before.  [default: where cards repeat]",
)
_SPELLING = (
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Settles dates like 01/02/2024."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark; settles numbers like 1,234."),
    click.option("--encoding", metavar="NAME", help="The file's text encoding, as in cp1252.  [default: utf-8]"),
    click.option("--fraud-values", type=NAMES, help="The labels that mean fraud, if not 1, true, yes or fraud."),
)


def _choices(time_unit: str | None = None, **given: Any) -> ColumnChoices:
    chosen = {name: value for name, value in given.items() if value is not None}
    return ColumnChoices(time_unit=_TIME_UNITS[time_unit] if time_unit else None, **chosen)


column_options = option_group("columns", _choices, *_MEANING, *_FEATURES, *_SPELLING)
adoption_column_options = option_group("columns", _choices, *_MEANING, *_SPELLING)
training_column_options = option_group("columns", _choices, *_MEANING, *_FEATURES, _HISTORY, *_SPELLING)
spelling_options = option_group("columns", _choices, *_SPELLING)
