"""The data sets that are known by their columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...domain import Schema
from ...domain.times import DAY, HOUR
from ..inference.names import LABEL_SOURCE, RESERVED, TIME, is_index, key

if TYPE_CHECKING:
    from ..io.raw_table import RawTable


class DataSet(NamedTuple):
    schema: Schema
    others: tuple[str, ...] = ()
    """Its columns that have no role, and are not features unless a user includes them."""


ULB = Schema(
    name="ulb",
    time_column="Time",
    label_column="Class",
    numeric=(*(f"V{number}" for number in range(1, 29)), "Amount"),
    amount_column="Amount",
    has_calendar=False,
    currency="EUR",
    horizon=12 * HOUR,
)
PAYSIM = Schema(
    name="paysim",
    time_column="step",
    time_unit=HOUR,
    label_column="isFraud",
    numeric=("amount",),
    categorical=("type",),
    amount_column="amount",
    entity_column="nameOrig",
    # The simulator cancels the frauds that it finds, so the balances tell which they were.
    withheld=("oldbalanceOrg", "newbalanceOrig", "oldbalanceDest", "newbalanceDest", "isFlaggedFraud"),
    has_calendar=False,
    horizon=6 * DAY,
)
SPARKOV = Schema(
    name="sparkov",
    time_column="trans_date_trans_time",
    label_column="is_fraud",
    numeric=("amt",),
    categorical=("category",),
    id_column="trans_num",
    amount_column="amt",
    entity_column="cc_num",
    merchant_column="merchant",
    withheld=("unix_time",),  # seven years behind the date in the published file
    currency="USD",
)
CARDS = Schema(
    name="cards",
    time_column="event_time",
    label_column="is_fraud",
    numeric=("amount", "distance_km", "account_age_days", "device_trust"),
    categorical=("category", "channel"),
    id_column="transaction_id",
    amount_column="amount",
    entity_column="card_id",
    merchant_column="merchant_id",
    currency="EUR",
)

_SPARKOV_OTHERS = (
    "first", "last", "gender", "street", "city", "state", "zip", "lat", "long", "city_pop", "job", "dob",
    "merch_lat", "merch_long",
)  # fmt: skip
DATA_SETS = (DataSet(ULB), DataSet(PAYSIM, ("nameDest",)), DataSet(SPARKOV, _SPARKOV_OTHERS), DataSet(CARDS))

# The PaySim simulator's own headers, where they differ from the published file's by more than letter case.
ALIASES = {"type": "action", "oldbalanceOrg": "oldBalanceOrig"}

# With fewer of a data set's columns than this, a table must have no others to be taken for it.
_TELLING_COLUMNS = 7


def locate(raw: RawTable, name: str | None) -> str | None:
    """A schema's column as the file spells it."""
    return raw.find(name, ALIASES.get(name or ""))


def recognise(raw: RawTable, ignored: Sequence[str]) -> Schema | None:
    """The data set whose features and time the table has. An export has ``event_time`` in place of its own."""
    for schema, others in DATA_SETS:
        needed = [name for name in schema.inputs if key(name) not in map(key, ignored)]
        if not all(locate(raw, name) for name in needed) or not raw.find(schema.time_column, TIME):
            continue
        roles = (schema.time_column, schema.label_column, schema.id_column, *schema.history_columns.values())
        own = {locate(raw, name) for name in (*schema.inputs, *roles, *schema.withheld, *others)} - {None}
        reserved = set(map(raw.find, (*RESERVED, LABEL_SOURCE)))
        foreign = [name for name in raw.names if name not in own and name not in reserved and not is_index(name)]
        is_spelled_alike = raw.find(schema.time_column) or schema.label_column in raw.names
        if len(own) >= _TELLING_COLUMNS or (is_spelled_alike and not foreign):
            return schema
    return None
