"""Finding the columns that hold the time, the label, the id, the amount, the card and the merchant."""

from dataclasses import dataclass

from msgspec.structs import replace

from ...domain import Schema, TauwatchError
from ...domain.calendar import zone
from ..catalog.public import locate, recognise
from ..io.raw_table import RawTable, listed, shown
from ..io.times import time_columns
from ..options import ColumnChoices
from .names import ID, LABEL_MATURITY, LABEL_SOURCE, LABEL_TIME, RESERVED, TIME, USUAL, is_index, is_reserved, key

_OPTIONAL_IN_EXPORT = ("entity_column", "merchant_column", "label_time_column")
_RESERVED_BY_ROLE = {"time_column": TIME, "id_column": ID, "label_time_column": LABEL_TIME}


@dataclass(frozen=True)
class Roles:
    """Columns as the file names them, and None for a role that no column has."""

    time: list[str]
    """One column, or a date and a time of day."""
    label: str | None
    id: str | None
    amount: str | None
    entity: str | None
    merchant: str | None
    label_time: str | None
    label_maturity: str | None
    label_source: str | None
    time_unit: float | None
    """Seconds in one unit of a numeric time. None if it is to be inferred from the size of the numbers."""
    label_time_unit: float | None

    def __str__(self) -> str:
        names = {role: getattr(self, role) for role in ("label", "id", "amount", "entity", "merchant", "label_time")}
        played = [f"{role.replace('_', ' ')} {shown(name)}" for role, name in names.items() if name]
        return ", ".join([*played, f"time {listed(self.time)}"])

    @property
    def never_features(self) -> set[str]:
        """The columns that are never features, and never sent under their own names."""
        labelling = self.label, self.label_time, self.label_maturity, self.label_source
        return {name for name in (*self.time, self.id, *labelling) if name}


def first_schema(raw: RawTable, choices: ColumnChoices) -> Schema:
    """A known data set's schema, or else the roles of a table whose features are yet to be chosen."""
    for option, names in (
        ("ignore", choices.ignore),
        ("include", choices.include),
        ("categorical", choices.categorical),
    ):
        absent = [name for name in names if not locate(raw, name)]
        # An export no longer holds the columns that were ignored.
        if absent and not (option == "ignore" and raw.find(LABEL_MATURITY)):
            raise raw.lacks(f"column {listed(absent)} for --{option}")

    known = recognise(raw, choices.ignore)
    chosen = {role: name for role in USUAL if (name := getattr(choices, role))}
    if len(set(map(key, chosen.values()))) < len(chosen):
        raise TauwatchError("one column was given two roles: each --…-column option needs a column of its own")
    taken = {key(name) for name in (*chosen.values(), *choices.ignore)}
    roles: dict[str, str | None] = {}
    for role, usual in USUAL.items():
        if role in chosen:
            roles[role] = raw.find(chosen[role]) or chosen[role]
        elif role == "merchant_column" and choices.history is False:
            roles[role] = None
        elif known:
            name = getattr(known, role)
            roles[role] = None if name and key(name) in taken else name
        else:
            roles[role] = raw.find(*(name for name in usual if key(name) not in taken))
    if roles["time_column"] is None:
        raise raw.lacks("time column that is known by its name", "pass --time-column NAME")
    roles["label_column"] = roles["label_column"] or USUAL["label_column"][0]

    schema = replace(known or Schema(name="own", time_column="", label_column="", numeric=()), **roles)
    if known and key(schema.time_column) != key(known.time_column):
        schema = replace(schema, time_unit=1.0, has_calendar=True)
    # A reserved column that the user passed over must not come back when a bundle reads the file.
    passed_over = [
        name for role, name in _RESERVED_BY_ROLE.items() if role in chosen and raw.find(name) not in (None, roles[role])
    ]
    return replace(schema, withheld=(*schema.withheld, *(name for name in passed_over if raw.find(name))))


def refuse_other_features(schema: Schema, choices: ColumnChoices) -> None:
    features, codes = set(map(key, schema.inputs)), set(map(key, schema.categorical))
    for option, names in (
        ("ignore", [name for name in choices.ignore if key(name) in features]),
        ("include", [name for name in choices.include if key(name) not in features]),
        ("categorical", [name for name in choices.categorical if key(name) not in codes]),
    ):
        if names:
            raise TauwatchError(
                f"the bundle fixes the features, so --{option} cannot take {listed(names)}: train anew, without --like"
            )


def refuse_reserved_names(schema: Schema) -> None:
    """A record holds these columns under their own names, which must not clash with its id and time fields."""
    sent = filter(None, (*schema.inputs, *schema.history_columns.values()))
    if clashing := [name for name in sent if is_reserved(name)]:
        raise TauwatchError(
            f"the name {shown(clashing[0])} is reserved, so that column cannot be a feature, the amount, the entity "
            "or the merchant: rename it"
        )


def with_settings(schema: Schema, choices: ColumnChoices) -> Schema:
    if choices.timezone:
        zone(choices.timezone)
    if choices.horizon is not None and choices.horizon < 1:
        raise TauwatchError("--horizon must be at least a second")
    if choices.label_column and key(choices.label_column) != key(schema.label_column):
        schema = replace(schema, fraud_values=())
    given = {name: getattr(choices, name) for name in ("horizon", "timezone", "currency", "time_unit", "fraud_values")}
    dropped = tuple(dict.fromkeys((*schema.withheld, *choices.ignore)))
    return replace(schema, withheld=dropped, **{name: value for name, value in given.items() if value})


def find_roles(raw: RawTable, schema: Schema, choices: ColumnChoices, need_labels: bool) -> Roles:
    is_export = bool(raw.find(LABEL_MATURITY)) or not raw.find(choices.time_column or schema.time_column)
    dropped = set() if is_export else set(map(key, schema.withheld))

    def column(role: str) -> str | None:
        chosen, stand_in = getattr(choices, role), _RESERVED_BY_ROLE.get(role)
        reserved = raw.find(stand_in) if stand_in and key(stand_in) not in dropped else None
        if not chosen:
            return reserved or locate(raw, getattr(schema, role))
        found = raw.find(chosen) or (reserved if raw.find(LABEL_MATURITY) else None)
        if not found and not (raw.find(LABEL_MATURITY) and role in _OPTIONAL_IN_EXPORT):
            raise raw.lacks(f"column {chosen!r} for --{role.replace('_', '-')}")
        return found

    time, label, label_time = column("time_column"), column("label_column"), column("label_time_column")
    if time is None:
        advice = f"name it {schema.time_column} or {TIME}, or pass --time-column NAME"
        raise raw.lacks("time column", advice)
    if label is None and need_labels:
        raise raw.lacks(f"label column {schema.label_column!r}", "pass --label-column NAME if it has another name")

    def unit(name: str | None, own_name: str | None) -> float | None:
        if name is not None and is_reserved(name) and (raw.find(LABEL_MATURITY) or name != raw.find(own_name)):
            return 1.0 if raw.find(LABEL_MATURITY) or not schema.has_calendar else None
        return choices.time_unit or (None if schema.has_calendar and schema.time_unit <= 1 else schema.time_unit)

    return Roles(
        time=time_columns(raw, time),
        label=label,
        id=column("id_column"),
        amount=column("amount_column"),
        entity=column("entity_column"),
        merchant=column("merchant_column"),
        label_time=label_time,
        label_maturity=raw.find(LABEL_MATURITY),
        label_source=raw.find(LABEL_MATURITY) and raw.find(LABEL_SOURCE),
        time_unit=unit(time, schema.time_column),
        label_time_unit=unit(label_time, schema.label_time_column),
    )


def spare_columns(raw: RawTable, schema: Schema, roles: Roles) -> list[str]:
    """The columns that could be features, or be sent beside them."""
    own = (schema.time_column, schema.label_column, schema.id_column, schema.label_time_column, *RESERVED)
    barred = roles.never_features | {locate(raw, name) for name in own}
    return [name for name in raw.names if name not in barred and not is_index(name)]
