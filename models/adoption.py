"""A bundle around a forest that was fitted elsewhere."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..datasets.arrow_sheet import memory_sheet
from ..datasets.choices import NO_CHOICES, ColumnChoices
from ..datasets.read import read_sheet
from ..domain import TauwatchError
from .bundle import Bundle, make_card
from .exposure import known_labels
from .features import Encoding, Features, learn_encoding
from .forest import Forest
from .options import TrainingOptions
from .prepared import FEWEST_IN_A_PART, check_enough, typical_costs
from .privacy import with_privacy
from .reference import make_reference, transactions_per_day
from .rows import Scored
from .seen import remember
from .thresholds import choose_policy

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
    sheet = memory_sheet("the validation table", pa.Table.from_pandas(validation, preserve_index=False))
    roles = read_sheet(sheet, None, dataclasses.replace(columns, include=names), need_labels=True).schema
    schema = replace(roles, numeric=names, categorical=())
    table = read_sheet(sheet, schema, columns, need_labels=True)

    frauds, weights = known_labels(table, options.labels_as_of)
    check_enough("the validation table", frauds, FEWEST_IN_A_PART)
    transactions = table.transactions()
    encoding = Encoding((), (), learn_encoding(schema, transactions).bin_edges)
    encoded = Features(schema, with_privacy(encoding, table, np.arange(len(table))))
    scores = forest.score(encoded.matrix(transactions))
    rows = Scored(scores, frauds, transactions.amounts, weights, transactions_per_day(table.times, table.times))
    policy = choose_policy(rows, options.rule, typical_costs(options.costs, rows.amounts[frauds]), options.limits)
    description = f"{forest.n_trees} trees from a {type(classifier).__name__}"
    card = make_card(encoded, forest, policy, make_reference(rows, policy), description)
    return Bundle(card, encoded, forest, remember(table, np.ones(len(table), bool)))
