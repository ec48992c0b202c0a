"""Reading a file of transactions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from ..domain import Schema, TauwatchError
from ..domain.calendar import are_dates
from ..domain.times import CALENDAR_STARTS, DAY, HOUR, format_time
from .catalog.public import DATA_SETS, locate
from .history import cards_repeat, with_history
from .inference.extras import extra_kinds, read_extra
from .inference.features import MAX_CATEGORIES, FeatureSelection
from .inference.names import HABITS, USUAL, key
from .inference.roles import (
    Roles,
    find_roles,
    first_schema,
    refuse_other_features,
    refuse_reserved_names,
    with_settings,
)
from .io.arrow import matching, release_memory, to_numpy, whole
from .io.files import open_raw_table
from .io.numbers import read_numbers
from .io.raw_table import Kind, RawColumn, RawTable, listed, shown
from .io.text import read_category, read_entities, read_frauds, read_text, read_unique_ids
from .io.times import read_times, spread_through_hours, time_kind, typical, with_clock
from .options import NO_CHOICES, ColumnChoices
from .table import Source, Table, digest

log = logging.getLogger(__name__)


def read_table(
    path: Path | str,
    schema: Schema | None = None,
    choices: ColumnChoices = NO_CHOICES,
    *,
    need_labels: bool = False,
    extra_columns: bool = False,
    work_out_history: bool = True,
) -> Table:
    """Read CSV (plain, gzipped or zipped) or Parquet, as ``schema`` or else as its columns and ``choices`` suggest.

    ``extra_columns`` also keeps the columns that have no role and are not dropped. Unless ``work_out_history``, the
    table has none, even if its schema does.
    """
    path = Path(path)
    table = read_raw_table(open_table(path, schema, choices), schema, choices, need_labels, extra_columns)
    _require_keys(table, path.name)
    table = without_unscored(table, path.name)
    return with_history(table) if work_out_history else table


def open_table(path: Path, schema: Schema | None, choices: ColumnChoices, names: Sequence[str] = ()) -> RawTable:
    """Its header is known by the schema's columns, the usual ones and these ``names``."""
    expected = [*names, *(name for usual in USUAL.values() for name in usual)]
    expected += filter(None, (getattr(choices, role) for role in USUAL))
    for each in [schema] if schema else [known.schema for known in DATA_SETS]:
        expected += (each.time_column, each.label_column, *each.inputs)
    return open_raw_table(path, expected, choices)


def without_unscored(table: Table, file: str) -> Table:
    """A row that lacks an adopted score is left out, as a record that does becomes a dead letter."""
    if not (name := table.schema.score_column) or not table.columns[name].null_count:
        return table
    scored = ~np.isnan(to_numpy(table.columns[name]))
    if not scored.any():
        raise TauwatchError(f"{file} has no score in any row of {shown(name)}")
    count, first = f"{np.count_nonzero(~scored):,}", f"{scored.argmin() + 1:,}"
    log.warning("Left out %s rows of %s that have no %s; the first is data row %s", count, file, shown(name), first)
    return table.take(np.flatnonzero(scored))


def _require_keys(table: Table, file: str) -> None:
    """Without them every card would be new, and nothing would show it."""
    schema, columns = table.schema, table.columns
    for option, name in zip(("entity", "merchant"), schema.history_keys, strict=True):
        if name and name not in columns.column_names:
            raise TauwatchError(
                f"{file} has no column {shown(name)}, which the model's history needs: pass --{option}-column NAME if "
                "it has another name, or add it as an empty column"
            )


def read_raw_table(
    raw: RawTable,
    given: Schema | None = None,
    choices: ColumnChoices = NO_CHOICES,
    need_labels: bool = False,
    extra_columns: bool = False,
    is_new: bool = False,
) -> Table:
    """With ``is_new``, the ``given`` schema has its features, and is yet to learn what kind of times there are."""
    if given:
        refuse_other_features(given, choices)
    schema = with_settings(given or first_schema(raw, choices), choices)
    if given and (choices.merchant_column or choices.history) and not given.merchant_column:
        schema = replace(
            schema,
            merchant_column=raw.find(
                *([choices.merchant_column] if choices.merchant_column else USUAL["merchant_column"])
            ),
        )
    refuse_reserved_names(schema)
    roles = find_roles(raw, schema, choices, need_labels)
    choices = dataclasses.replace(choices, fraud_values=schema.fraud_values)
    if roles.label_maturity:  # `tauwatch export` wrote this file, so options for other files' formats do not apply
        choices = dataclasses.replace(choices, decimal=None, fraud_values=())
    selection = None if given else FeatureSelection(raw, schema, roles, choices)
    kinds = _role_kinds(raw, roles) | (selection.kinds if selection else _feature_kinds(raw, schema, roles))
    for name, kind in extra_kinds(raw, schema, roles).items() if extra_columns else ():
        kinds.setdefault(name, kind)
    raw_columns = raw.read(kinds)

    times, has_calendar = _event_times(
        raw_columns, roles, schema, choices, needs_dates=bool(given and given.has_calendar and not is_new)
    )
    frauds = _frauds(raw_columns.pop(roles.label), choices, need_labels) if roles.label else None
    if is_new or not schema.inputs:
        first, last = (format_time(time, has_calendar) for time in (times.min(), times.max()))
        log.info("%s: %s, from %s to %s", raw.name, roles, first, last)
    if selection:
        schema = selection.schema(raw_columns, times, frauds)
    if selection or is_new:
        schema = replace(schema, has_calendar=has_calendar, has_time_of_day=not are_dates(times, schema.timezone))
    own_ids = read_unique_ids(raw_columns.pop(roles.id)) if roles.id else None

    columns = _columns(raw, raw_columns, schema, roles, choices)
    for name, kind in extra_kinds(raw, schema, roles).items() if extra_columns else ():
        columns[name] = read_extra(raw_columns.pop(name), kind)
    release_memory()
    table = Table(
        schema=schema,
        columns=pa.Table.from_arrays(list(columns.values()), names=list(columns)),
        times=times,
        rows=np.arange(len(times)),
        digest="",
        own_ids=own_ids,
        frauds=frauds,
        label_times=_label_times(raw_columns, roles, schema, choices, times, frauds),
        label_maturity=_label_maturity(raw_columns[roles.label_maturity], choices) if roles.label_maturity else None,
        by_review=_by_review(raw_columns[roles.label_source]) if roles.label_source else None,
    )
    if selection or choices.history is not None or choices.merchant_column:
        table = _with_history_chosen(table, choices, raw.name, keep_merchant=extra_columns)
    name = digest(table)
    return dataclasses.replace(table, digest=name, sources=(Source(name, len(table)),))


def _role_kinds(raw: RawTable, roles: Roles) -> dict[str, Kind]:
    kinds: dict[str | None, Kind] = {name: time_kind(raw, name) for name in (*roles.time, roles.label_time) if name}
    kinds[roles.label] = "category"
    kinds[roles.amount] = kinds[roles.label_maturity] = "number"
    kinds[roles.id] = kinds[roles.entity] = kinds[roles.merchant] = kinds[roles.label_source] = "text"
    return {name: kind for name, kind in kinds.items() if name}


def _feature_kinds(raw: RawTable, schema: Schema, roles: Roles) -> dict[str, Kind]:
    columns = {name: _feature_column(raw, schema, roles, name) for name in schema.inputs}
    if absent := [name for name, column in columns.items() if column is None]:
        raise raw.lacks(f"column {listed(absent)}, which the model needs")
    return {column: "number" if name in schema.numeric else "category" for name, column in columns.items() if column}


def _feature_column(raw: RawTable, schema: Schema, roles: Roles, name: str) -> str | None:
    return roles.amount if name == schema.amount_column else locate(raw, name)


def _columns(
    raw: RawTable, raw_columns: Mapping[str, RawColumn], schema: Schema, roles: Roles, choices: ColumnChoices
) -> dict[str, pa.Array]:
    def own(name: str) -> RawColumn:
        return raw_columns[_feature_column(raw, schema, roles, name) or name]

    amount = [schema.amount_column] if schema.amount_column and roles.amount else []
    numbers = read_numbers({name: own(name) for name in (*schema.numeric, *amount)}, choices.decimal)
    columns = {name: whole(values) for name, values in numbers.items()}
    for name in schema.categorical:
        columns[name] = read_category(own(name))
        if (count := len(columns[name].dictionary)) > MAX_CATEGORIES:
            raise TauwatchError(
                f"{raw.name}, column {shown(name)} has {count:,} categories, and the limit is {MAX_CATEGORIES:,}"
            )
    for name, column in ((schema.entity_column, roles.entity), (schema.merchant_column, roles.merchant)):
        if name and column and name not in columns:
            columns[name] = whole(read_entities(raw_columns[column]))
    return columns


def _with_history_chosen(table: Table, choices: ColumnChoices, file: str, keep_merchant: bool) -> Table:
    schema, columns = table.schema, table.columns
    wanted = bool(choices.merchant_column) or cards_repeat(table) if choices.history is None else choices.history
    if wanted:  # a copy of a known data set may lack one
        keys = {role: getattr(schema, role) for role in ("entity_column", "merchant_column")}
        schema = replace(schema, **{role: None for role, name in keys.items() if name not in columns.column_names})
    if wanted and not (schema.entity_column or schema.merchant_column):
        raise TauwatchError(f"history needs a card or a merchant, and {file} has no such column: pass --entity-column")
    named = schema.merchant_column if choices.merchant_column else None
    if wanted and named in columns.column_names and columns[named].null_count == len(table):
        raise TauwatchError(f"{file} has no merchant in any row of {shown(choices.merchant_column or '')}")
    if wanted:
        by_key = {key(name): name for name in schema.categorical}
        habits = [*(by_key[name] for name in map(key, HABITS) if name in by_key), *schema.categorical]
        others = (name for name in habits if name not in (schema.entity_column, schema.merchant_column))
        return dataclasses.replace(table, schema=replace(schema, history=True, habit_column=next(others, None)))
    if schema.merchant_column in set(columns.column_names) - set(schema.inputs) and not keep_merchant:
        columns = columns.drop_columns(schema.merchant_column)
    schema = replace(schema, history=False, merchant_column=None, habit_column=None)
    return dataclasses.replace(table, schema=schema, columns=columns)


def _event_times(
    raw_columns: dict[str, RawColumn], roles: Roles, schema: Schema, choices: ColumnChoices, needs_dates: bool
) -> tuple[NDArray[np.float64], bool]:
    """The times, and whether they have a calendar."""
    column = with_clock(*(raw_columns[name] for name in roles.time))
    for name in roles.time:
        if key(name) not in map(key, schema.numeric):  # an adopted model may take the time as it stands
            del raw_columns[name]
    if not len(column.values):
        raise TauwatchError(f"{column.table.name} has a header but no rows")
    times = read_times(column, roles.time_unit, schema.timezone, choices)
    column.refuse(np.isnan(times), "is not a time, and every transaction needs one")
    has_calendar = typical(times) >= CALENDAR_STARTS
    if has_calendar or needs_dates:
        cause = "unlike the other rows" if has_calendar else "and the model was trained on dates"
        column.refuse(times < CALENDAR_STARTS, f"is not a date since 1980, {cause}")
    del column
    if roles.time_unit == HOUR and not has_calendar and not np.fmod(times, HOUR).any():
        times = spread_through_hours(times)
    return times, has_calendar and schema.has_calendar


def _frauds(column: RawColumn, choices: ColumnChoices, need_labels: bool) -> NDArray[np.bool_] | None:
    frauds, unlabelled = read_frauds(column, choices.fraud_values)
    if need_labels:
        advice = "Remove the rows that have none, or pass --fraud-values 1 to count them as legitimate"
        column.refuse(unlabelled, f"gives no label. {advice}")
    if unlabelled.all():
        return None
    if unlabelled.any():
        log.warning("%s rows of %s have no label, and count as legitimate", f"{unlabelled.sum():,}", column.table.name)
    return frauds


def _label_times(
    raw_columns: Mapping[str, RawColumn],
    roles: Roles,
    schema: Schema,
    choices: ColumnChoices,
    times: NDArray[np.float64],
    frauds: NDArray[np.bool_] | None,
) -> NDArray[np.float64] | None:
    if roles.label_time is None or frauds is None:
        return None
    column = raw_columns[roles.label_time]
    known = read_times(column, roles.label_time_unit, schema.timezone, choices)
    column.refuse(frauds & (known < times - DAY), "is earlier than its transaction")
    # A date alone is midnight, which can be just before the transaction.
    return np.maximum(known, times)


def _by_review(column: RawColumn) -> NDArray[np.bool_]:
    return matching(whole(read_text(column)), "^review$")


def _label_maturity(column: RawColumn, choices: ColumnChoices) -> NDArray[np.float64]:
    maturity = to_numpy(read_numbers({"maturity": column}, choices.decimal)["maturity"], missing=1)
    column.refuse((maturity < 0) | (maturity > 1), "is not a share from 0 to 1")
    return maturity
