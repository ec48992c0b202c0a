"""The data sets that are known by their columns."""

from typing import NamedTuple

from ..domain import Schema
from ..domain.times import DAY, HOUR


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
    currency="USD",
)
CARDS = Schema(
    name="cards",
    time_column="event_time",
    label_column="is_fraud",
    numeric=(
        "amount", "distance_km", "account_age_days", "payments_last_day", "minutes_since_last", "device_trust",
        "merchant_risk",
    ),
    categorical=("category", "channel"),
    id_column="transaction_id",
    amount_column="amount",
    entity_column="card_id",
    currency="EUR",
)  # fmt: skip

_SPARKOV_OTHERS = (
    "merchant", "first", "last", "gender", "street", "city", "state", "zip", "lat", "long", "city_pop", "job", "dob",
    "unix_time", "merch_lat", "merch_long",
)  # fmt: skip
DATA_SETS = (DataSet(ULB), DataSet(PAYSIM, ("nameDest",)), DataSet(SPARKOV, _SPARKOV_OTHERS), DataSet(CARDS))

# The PaySim simulator's own headers, where they differ from the published file's by more than letter case.
ALIASES = {"type": "action", "oldbalanceOrg": "oldBalanceOrig"}
