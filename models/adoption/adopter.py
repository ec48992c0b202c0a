"""A bundle around a model that was fitted elsewhere, or around a score that someone else computes."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from ...datasets.io.parquet import memory_table
from ...datasets.io.raw_table import RawTable, listed
from ...datasets.options import NO_CHOICES, ColumnChoices
from ...datasets.read import open_table
from ...domain import Costs, Limits, Policy, TauwatchError
from ..bundle.bundle import Bundle, make_metadata
from ..bundle.training_rows import remember
from ..evaluation.metrics import Metrics, measure
from ..options import TrainingOptions
from ..rows import LabelledScores
from ..score_column import ScoreColumn
from ..thresholds.hidden_frauds import without_hidden_frauds
from ..thresholds.selection import choose_policy
from ..thresholds.validation_sample import make_reference, transactions_per_day
from ..training.data import FEWEST_IN_A_PART, check_enough, typical_costs
from ..training.label_maturity import known_labels
from ..trees.boosted import BoostedTrees
from ..trees.ensemble import as_array
from ..trees.forest import Forest
from ..trees.nodes import Boosting, read_json
from .inputs import Inputs, read_inputs

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_FEW_FRAUDS = 30


class Report(Struct, frozen=True, kw_only=True):
    model: str
    description: str
    features: tuple[str, ...]
    threshold: float
    rule: str
    """How the threshold was chosen: "given", "calibrated" or "argmin"."""
    costs: Costs
    limits: Limits
    validation: Metrics
    suggested_threshold: float
    suggested: Metrics
    """With ``suggested_threshold``, what the rule would choose. They differ from the above if a threshold was given."""


class Adoption(NamedTuple):
    bundle: Bundle
    report: Report


def adopt(
    model: Any,
    validation: pd.DataFrame | str | PathLike[str],
    columns: ColumnChoices = NO_CHOICES,
    options: TrainingOptions | None = None,
    features: Sequence[str] = (),
    *,
    score_column: str | None = None,
    threshold: float | None = None,
) -> Adoption:
    """Calibrate a model on labelled rows that it was not fitted to, and choose a threshold unless one is given.

    ``model`` is a model file, a fitted estimator, or None for a ``score_column``. ``validation`` has a time, a label
    and the model's columns; ``columns`` names the first two where their names are unusual. ``features`` lists the
    model's columns in order, if it has no names. Of ``options``, the rule, costs, limits and ``labels_as_of`` apply.
    """
    if (model is None) == (score_column is None):
        raise TauwatchError("give either a model or --score-column")
    options = options or TrainingOptions()
    trees = None if model is None else _trees(model, columns)
    inputs = Inputs([score_column or ""], {}, True, is_score=True) if trees is None else _inputs(trees, features)
    raw = _open(validation, inputs.names, columns)
    table, encoder = read_inputs(raw, inputs, columns)
    frauds, weights = known_labels(table, options.labels_as_of)
    usable = np.flatnonzero(weights > 0)
    check_enough(raw.name, frauds[usable], FEWEST_IN_A_PART)
    transactions = table.transactions().take(usable)
    if unseen := encoder.unseen(transactions):
        log.warning("%s values in %s are categories that the model does not know", f"{unseen:,}", raw.name)

    matrix, per_day = encoder.matrix(transactions), transactions_per_day(table.times, transactions.times)
    if trees is None:
        adopted, scale = ScoreColumn(float(np.median(matrix))), "any"
        description = f"the score in {table.schema.score_column}"
    elif isinstance(trees, BoostedTrees):
        adopted, scale = _without_labels(trees), "probability"
        description = f"{trees.n_trees:,} boosted trees from {trees.library}"
    else:
        adopted, scale, description = trees, "forest", f"{trees.n_trees} trees from a {type(model).__name__}"
    rows = LabelledScores(adopted.score(matrix), frauds[usable], transactions.amounts, weights[usable], per_day, scale)
    _check_ranking(rows, raw.name)
    rows = without_hidden_frauds(rows)
    suggested, policy = _policies(rows, options, threshold)

    metadata = make_metadata(encoder, adopted, policy, make_reference(rows, policy), description)
    provenance = {"tauwatch": version("tauwatch"), "adopted": True}
    report = Report(
        model=metadata.id,
        description=description,
        features=tuple(inputs.names),
        threshold=policy.threshold,
        rule=options.rule if threshold is None else "given",
        costs=policy.costs,
        limits=policy.limits,
        validation=(measured := measure(rows, policy)),
        suggested_threshold=suggested.threshold,
        suggested=measured if threshold is None else measure(rows, suggested),
    )
    return Adoption(Bundle(metadata, encoder, adopted, remember(table, weights > 0), provenance), report)


def bundle_from_sklearn(
    classifier: Any,
    validation: pd.DataFrame,
    columns: ColumnChoices = NO_CHOICES,
    options: TrainingOptions | None = None,
    features: Sequence[str] = (),
) -> Bundle:
    """The bundle that `adopt` makes."""
    return adopt(classifier, validation, columns, options, features).bundle


def _trees(model: Any, columns: ColumnChoices) -> Forest | BoostedTrees:
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    if isinstance(model, str | PathLike):
        return BoostedTrees.from_file(model, columns.fraud_values)
    if isinstance(model, RandomForestClassifier | ExtraTreesClassifier | DecisionTreeClassifier):
        return Forest.from_sklearn(model, columns.fraud_values)
    return BoostedTrees.from_estimator(model, columns.fraud_values)


def _without_labels(trees: BoostedTrees) -> BoostedTrees:
    """A bundle knows categories by their hashes alone, since they may be personal."""
    arrays = trees.arrays()
    boosting = replace(read_json(arrays, "boosting", Boosting), categories=dict.fromkeys(trees.categories))
    return BoostedTrees.from_arrays(arrays | {"boosting": as_array(boosting)})


def _inputs(trees: Forest | BoostedTrees, features: Sequence[str]) -> Inputs:
    names = tuple(features) or trees.feature_names
    if trees.feature_names and names != trees.feature_names:
        raise TauwatchError(f"the model was fitted on other columns than `features`: {listed(trees.feature_names)}")
    if len(names) != trees.n_features:
        raise TauwatchError(
            f"pass the names of the model's {trees.n_features} columns, in order, as --features or `features`"
        )
    categories = trees.categories if isinstance(trees, BoostedTrees) else {}
    labels = {place: labels for place, labels in categories.items() if labels}
    return Inputs(names, labels, doubles=trees.dtype is np.float64)


def _open(validation: pd.DataFrame | str | PathLike[str], names: Sequence[str], columns: ColumnChoices) -> RawTable:
    if isinstance(validation, str | PathLike):
        return open_table(Path(validation), None, columns, names)
    return memory_table("the validation table", pa.Table.from_pandas(validation, preserve_index=False))


def _check_ranking(rows: LabelledScores, file: str) -> None:
    if (area := np.asarray(roc_auc_score(rows.frauds, rows.scores)).item()) <= 0.5:
        raise TauwatchError(
            f"the frauds in {file} score no higher than the other rows (ROC-AUC {area:.2f}), and a higher score must "
            "mean more risk. Check --fraud-values, the order of --features and the class that the model predicts, or "
            "negate a score of trust"
        )
    if (count := int(rows.frauds.sum())) < _FEW_FRAUDS:
        log.warning("With only %d frauds in %s, the calibration is rough: a longer period is better", count, file)


def _policies(rows: LabelledScores, options: TrainingOptions, threshold: float | None) -> tuple[Policy, Policy]:
    """The one that the rule chooses, and the one to use."""
    costs = typical_costs(options.costs, rows.amounts[rows.frauds])
    chosen = choose_policy(rows, options.rule, costs, options.limits, on_score=threshold is not None)
    return chosen, chosen if threshold is None else replace(chosen, threshold=threshold)
