"""A bundle around a forest that was fitted elsewhere."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..datasets.io.parquet import memory_table
from ..datasets.options import NO_CHOICES, ColumnChoices
from ..datasets.read import read_raw_table
from ..domain import TauwatchError
from .bundle.bundle import Bundle, make_metadata
from .bundle.training_rows import remember
from .features.encoder import Encoding, FeatureEncoder, learn_encoding
from .features.privacy import with_privacy
from .options import TrainingOptions
from .rows import LabelledScores
from .thresholds.selection import choose_policy
from .thresholds.validation_sample import make_reference, transactions_per_day
from .training.data import FEWEST_IN_A_PART, check_enough, typical_costs
from .training.label_maturity import known_labels
from .trees.forest import Forest

if TYPE_CHECKING:
    import pandas as pd


def bundle_from_sklearn(
    classifier: Any,
    validation: pd.DataFrame,
    columns: ColumnChoices = NO_CHOICES,
    options: TrainingOptions | None = None,
    features: Sequence[str] = (),
) -> Bundle:
    """Choose a threshold for a fitted scikit-learn forest, on labelled rows that it was not fitted to.

    ``validation`` has a time, a label and the forest's numeric columns; ``columns`` names the first two where their
    names are unusual. ``features`` lists the forest's columns in order, if it was fitted without names.
    Of ``options``, the rule, the costs, the limits and ``labels_as_of`` apply.
    """
    options = options or TrainingOptions()
    forest = Forest.from_sklearn(classifier)
    names = tuple(features) or forest.feature_names
    if len(names) != forest.n_features:
        raise TauwatchError(f"pass the names of the forest's {forest.n_features} columns, in order, as `features`")
    if forest.feature_names and names != forest.feature_names:
        raise TauwatchError(
            f"the forest was fitted on other columns than `features`: {', '.join(forest.feature_names)}"
        )
    raw = memory_table("the validation table", pa.Table.from_pandas(validation, preserve_index=False))
    roles = read_raw_table(
        raw, None, dataclasses.replace(columns, include=names, history=False), need_labels=True
    ).schema
    schema = replace(roles, numeric=names, categorical=())
    table = read_raw_table(raw, schema, columns, need_labels=True)

    frauds, weights = known_labels(table, options.labels_as_of)
    check_enough("the validation table", frauds, FEWEST_IN_A_PART)
    transactions = table.transactions()
    encoding = Encoding((), (), learn_encoding(schema, transactions).bin_edges)
    encoded = FeatureEncoder(schema, with_privacy(encoding, table, np.arange(len(table))))
    scores = forest.score(encoded.matrix(transactions))
    rows = LabelledScores(scores, frauds, transactions.amounts, weights, transactions_per_day(table.times, table.times))
    policy = choose_policy(rows, options.rule, typical_costs(options.costs, rows.amounts[frauds]), options.limits)
    description = f"{forest.n_trees} trees from a {type(classifier).__name__}"
    metadata = make_metadata(encoded, forest, policy, make_reference(rows, policy), description)
    return Bundle(metadata, encoded, forest, remember(table, np.ones(len(table), bool)))
