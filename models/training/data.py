"""A table made ready for fitting: labels weighed, rows split, features encoded."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ...datasets.history import history_of, table_chargebacks, table_events, with_history
from ...datasets.row_identity import mix
from ...datasets.table import Table, originals
from ...domain import Costs, Schema, TauwatchError
from ...domain.policy import money_at_stake
from ...domain.times import DAY
from ...history.events import NOBODY
from ..evaluation.metrics import Counts
from ..features.encoder import FeatureEncoder, learn_encoding, with_usual_amounts
from ..features.privacy import with_privacy
from ..options import TrainingOptions
from ..rows import Examples, Indexes, LabelledScores
from ..thresholds.validation_sample import transactions_per_day
from .label_maturity import known_labels
from .splits import Split, split_rows

_FEWEST_FRAUDS = 10
FEWEST_IN_A_PART = 3
_RESTARTED_SHARE, _RESTART_SECONDS = 0.2, 20 * DAY

ScoreFunction = Callable[[NDArray[np.float32]], NDArray[np.float64]]


@dataclass(frozen=True)
class Prepared:
    table: Table
    split: Split
    features: FeatureEncoder
    examples: Examples
    amounts: NDArray[np.float32]
    costs: Costs
    scale: Literal["forest", "probability"]
    """Of the learner's scores."""

    def counts(self, rows: Indexes) -> Counts:
        return Counts(rows=len(rows), frauds=int(self.examples.frauds[rows].sum()))

    def scored(self, rows: Indexes, score: ScoreFunction) -> LabelledScores:
        times, examples = self.table.times, self.examples.take(rows)
        per_day = transactions_per_day(times, times[rows]) if len(rows) else 0.0
        scores = score(examples.inputs)
        return LabelledScores(scores, examples.frauds, self.amounts[rows], examples.weights, per_day, self.scale)


def prepare(table: Table, options: TrainingOptions) -> Prepared:
    check_has_features(table.schema)
    table = dataclasses.replace(table, schema=replace(table.schema, doubles=False))
    table = with_history(table) if table.history is None else table
    frauds, weights = known_labels(table, options.labels_as_of)
    # A row with no label maturity says nothing yet, so it is in no part.
    usable = np.flatnonzero(weights > 0)
    early = "" if options.labels_as_of is None else " Only what was known by --labels-as-of counts."
    check_enough("the table", frauds[usable], _FEWEST_FRAUDS, early)
    if options.all_rows:
        split = Split(usable, usable, usable[:0])
    else:
        part = table if len(usable) == len(table) else table.take(usable)
        parts = split_rows(part, frauds[usable], options.split, options.fractions, options.seed)
        split = Split(*(usable[rows] for rows in parts))
        advice = f" The table has {frauds.sum():,} in all: try other --fractions, another --split, or --all-rows."
        if (copied := originals(table)) is not None:
            split = _without_copies(split, copied)
            advice = " Copies of training rows, which a looped replay has sent, cannot be held out: use --all-rows."
        check_enough("the training part", frauds[split.train], FEWEST_IN_A_PART, advice)
        check_enough("the validation part", frauds[split.validation], 1, advice)
    transactions = table.transactions()
    if transactions.history is not None:
        history = transactions.history.copy()
        history[split.train] = _with_restarts(table, options.seed)[split.train]
        transactions = dataclasses.replace(transactions, history=history)
    seen = transactions.take(split.train)
    encoding = with_privacy(learn_encoding(table.schema, seen), table, split.train)
    features = FeatureEncoder(table.schema, with_usual_amounts(encoding, table.schema, seen))
    costs = typical_costs(options.costs, transactions.amounts[split.train][frauds[split.train]])
    examples = Examples(features.matrix(transactions), frauds, weights)
    return Prepared(table, split, features, examples, transactions.amounts, costs, options.scale)


def check_has_features(schema: Schema) -> None:
    if schema.score_column is not None:
        raise TauwatchError(
            f"that bundle only monitors the score in {schema.score_column!r}, so it has no features to learn from: "
            "train without --like, or adopt the score again"
        )


def _with_restarts(table: Table, seed: int) -> NDArray[np.float32]:
    """History in which some cards are forgotten now and then, so that a model also learns what a short one means."""
    events = table_events(table)
    draws = (mix(events["card"] + np.uint64(seed)) >> np.uint64(11)) / 2**53 / _RESTARTED_SHARE
    turns = (events["time"] / _RESTART_SECONDS + draws).astype(np.uint64)
    restarted = (draws < 1) & (events["card"] != NOBODY)
    events["card"][restarted] = mix(events["card"] ^ turns)[restarted]
    return history_of(events, table_chargebacks(table, events["id"]))


def _without_copies(split: Split, copied: Indexes) -> Split:
    """A model scores a copy of a row that it has seen as well as that row."""
    validation = split.validation[~np.isin(copied[split.validation], copied[split.train])]
    fitted = copied[np.append(split.train, validation)]
    return Split(split.train, validation, split.test[~np.isin(copied[split.test], fitted)])


def check_enough(part: str, frauds: NDArray[np.bool_], fewest: int, advice: str = "") -> None:
    count = int(frauds.sum())
    if count < fewest:
        raise TauwatchError(
            f"too few frauds to choose a threshold: {part} has {count} in {len(frauds):,} rows, "
            f"and needs at least {fewest}.{advice}"
        )
    if count == len(frauds):
        raise TauwatchError(f"all {count:,} rows of {part} are frauds, and a threshold needs legitimate rows too")


def typical_costs(costs: Costs, fraud_amounts: NDArray[np.float32]) -> Costs:
    if not costs.by_amount:
        return costs
    if not money_at_stake(fraud_amounts).any():
        raise TauwatchError("costs by amount need the amounts of frauds, and there are none: pass --amount-column")
    return replace(costs, fn=float(costs.of_missing(fraud_amounts).mean()))
