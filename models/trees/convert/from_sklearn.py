"""scikit-learn's forests and boosted models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....domain.errors import TauwatchError
from ..nodes import LEAF, Boosting
from .classes import fitted_classes, fraud_class
from .trees import Boosted, Converted, Tree, cannot_reproduce, category_edges, join, labels, step_down

LIBRARY = "scikit-learn"


def convert_forest(classifier: Any, fraud_values: Sequence[Any]) -> Converted:
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    kind = type(classifier).__name__
    if not isinstance(classifier, RandomForestClassifier | ExtraTreesClassifier | DecisionTreeClassifier):
        raise TauwatchError(
            f"Expected a RandomForestClassifier, ExtraTreesClassifier or DecisionTreeClassifier, not a {kind}."
        )
    fraud = fraud_class(fitted_classes(classifier), fraud_values)
    estimators: Any = getattr(classifier, "estimators_", [classifier])
    trees = [_tree(estimator.tree_, estimator.tree_.value[:, 0, fraud]) for estimator in estimators]
    return _converted(classifier, trees, np.float32)


def convert_gradient_boosting(model: Any) -> Boosted:
    if model.init not in (None, "zero"):
        cannot_reproduce(LIBRARY, f"it starts from another estimator, init={type(model.init).__name__}")
    scale = 2 if model.loss == "exponential" else 1
    shrinkage = scale * model.learning_rate
    trees = [_tree(stage.tree_, shrinkage * stage.tree_.value[:, 0, 0]) for stage in model.estimators_[:, 0]]
    start = 0.0 if model.init == "zero" else -np.diff(np.log(model.init_.class_prior_[::-1]))[0]
    return _converted(model, trees, np.float32), Boosting(LIBRARY, float(start))


def convert_histogram_boosting(model: Any) -> Boosted:
    if model.loss != "log_loss":
        cannot_reproduce(LIBRARY, "it has a custom loss")
    columns, categories = np.arange(model.n_features_in_), {}
    if model.is_categorical_ is not None:
        columns = np.argsort(~model.is_categorical_, kind="stable")  # It moves the categorical columns to the front.
        known = model._preprocessor.named_transformers_["encoder"].categories_
        for column, values in zip(columns.tolist(), known, strict=False):
            categories[column] = labels(value for value in values.tolist() if value == value)
    trees = [_histogram_tree(predictor, columns, categories) for (predictor,) in model._predictors]
    return _converted(model, trees, np.float64), Boosting(LIBRARY, model._baseline_prediction.item(), categories)


def _converted(model: Any, trees: list[Tree], dtype: type[np.floating]) -> Converted:
    names = tuple(map(str, getattr(model, "feature_names_in_", ())))
    return Converted(join(trees, dtype), model.n_features_in_, names)


def _tree(tree: Any, value: np.ndarray) -> Tree:
    # Rounded down, a float32 threshold divides float32 inputs exactly as the float64 one does.
    nearest = tree.threshold.astype(np.float32)
    threshold = np.where(nearest > tree.threshold, step_down(nearest), nearest)
    left, right = tree.children_left, tree.children_right
    return Tree(tree.feature, threshold, tree.missing_go_to_left, left, right, value, tree.weighted_n_node_samples)


def _histogram_tree(predictor: Any, columns: np.ndarray, categories: dict[int, tuple[str, ...]]) -> Tree:
    nodes = predictor.nodes
    left, right = (np.where(nodes["is_leaf"], LEAF, nodes[side].astype(np.int64)) for side in ("left", "right"))
    feature, missing_left = columns[nodes["feature_idx"]], nodes["missing_go_to_left"]
    tree = Tree(feature, nodes["num_threshold"], missing_left, left, right, nodes["value"], nodes["count"])
    for node in np.flatnonzero(nodes["is_categorical"] & (left != LEAF)).tolist():
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        goes_left = np.unpackbits(bitset.view(np.uint8), bitorder="little")[: len(categories[feature[node]])]
        # An unknown code goes the way of missing values, so the edges enclose the codes that go the other way.
        edges = category_edges(np.flatnonzero(goes_left != missing_left[node]), np.float64)
        tree.edges[node] = [*edges, np.inf] if missing_left[node] else edges
    return tree
