"""XGBoost's models, from the document that it saves as JSON or UBJSON."""

import json
import logging
from itertools import pairwise
from typing import Any

import numpy as np

from ....domain.errors import TauwatchError
from ..nodes import LEAF, Boosting
from .trees import Boosted, Converted, Tree, cannot_reproduce, category_edges, join, labels, step_down

LIBRARY = "XGBoost"
LOGISTIC = ("binary:logistic", "reg:logistic")
CLIPPED = 1e-6
"""Newer versions move a base score that is nearer than this to 0 or 1."""
# XGBoost keeps its leaves in float32, so a pure one comes back a few steps away from 1.
ROUNDING = 1e-5
NOT_A_FOREST = (
    "This XGBoost model is not a forest of fraud shares: {}. Fit one round of num_parallel_tree trees to labels of "
    "0 and 1, with objective='reg:squarederror', eta=1 and base_score=0."
)

log = logging.getLogger(__name__)


def read_document(booster: Any) -> dict[str, Any]:
    if not hasattr(booster, "save_raw"):
        raise TauwatchError(f"Expected an xgboost.Booster (see get_booster()), not a {type(booster).__name__}.")
    try:
        return json.loads(booster.save_raw("json"))
    except ValueError as error:
        raise TauwatchError("The XGBoost model cannot be read. Is it fitted?") from error


def convert_forest(booster: Any) -> Converted:
    learner = read_document(booster)["learner"]
    settings = learner["learner_model_param"]
    if (kind := learner["gradient_booster"]["name"]) != "gbtree":
        raise TauwatchError(NOT_A_FOREST.format(f"its booster is {kind}"))
    if (objective := learner["objective"]["name"]) != "reg:squarederror":
        raise TauwatchError(NOT_A_FOREST.format(f"its objective is {objective}"))
    if settings["num_target"] != "1":
        raise TauwatchError(NOT_A_FOREST.format(f"it has {settings['num_target']} targets"))
    if (base_score := _base_score(learner)) != 0:
        raise TauwatchError(NOT_A_FOREST.format(f"its base_score is {base_score:g}"))
    trees = [_tree(tree) for tree in learner["gradient_booster"]["model"]["trees"]]
    if not trees:
        raise TauwatchError(NOT_A_FOREST.format("it has no trees"))
    for tree in trees:
        if tree.edges:
            raise TauwatchError("This XGBoost model has categorical splits. Encode the categories as numbers.")
        # XGBoost has divided each leaf by the number of trees.
        shares = np.where(tree.left == LEAF, tree.value.astype(np.float64) * len(trees), 0)
        if shares.min() < -ROUNDING or shares.max() > 1 + ROUNDING:
            raise TauwatchError(NOT_A_FOREST.format("its trees are boosted, or their leaves are not shares"))
        tree.value = shares.clip(0, 1)
    return _converted(learner, trees)


def convert_boosted(document: dict[str, Any], *, stop_early: bool, missing: float | None = None) -> Boosted:
    """A classifier's `predict` stops at the best iteration, and a Booster's does not."""
    learner = document["learner"]
    _check_supported(learner)
    outer = learner["gradient_booster"]
    model = outer.get("gbtree", outer)["model"]
    trees = [_tree(tree) for tree in model["trees"][: _trees_in_use(learner, model, stop_early)]]
    if weights := outer.get("weight_drop", model.get("weight_drop")):
        for tree, weight in zip(trees, weights[: len(trees)], strict=True):
            tree.value = tree.value * np.float32(weight)
    if missing is not None and np.isfinite(marker := np.float32(missing)):
        for tree in trees:
            tree.treat_as_missing(np.flatnonzero(tree.left != LEAF).tolist(), marker, marker)
    if not CLIPPED <= (base_score := _base_score(learner)) <= 1 - CLIPPED:
        cannot_reproduce(LIBRARY, f"its base_score is {base_score:g}, which not all versions of XGBoost read alike")
    start = -np.log(float(1 / base_score - 1))
    categories = _categories(learner, model, document["version"])
    boosting = Boosting(LIBRARY, float(np.float32(start)), categories, adds_in_float32=True)
    return _converted(learner, trees), boosting


def _check_supported(learner: dict[str, Any]) -> None:
    settings = learner["learner_model_param"]
    if (kind := learner["gradient_booster"]["name"]) not in ("gbtree", "dart"):
        cannot_reproduce(LIBRARY, f"its booster is {kind}, not trees")
    if (classes := int(settings["num_class"])) > 1:
        cannot_reproduce(LIBRARY, f"it is a multiclass model of {classes} classes. Fit it with binary:logistic")
    if (targets := int(settings.get("num_target", 1))) > 1:
        cannot_reproduce(LIBRARY, f"it has {targets} targets or vector leaves, and a fraud model has one output")
    if (objective := learner["objective"]["name"]) not in LOGISTIC:
        custom = " (or a custom one)" if objective == "reg:squarederror" else ""
        cannot_reproduce(LIBRARY, f"its objective is {objective}{custom}, not {' or '.join(LOGISTIC)}")


def _trees_in_use(learner: dict[str, Any], model: dict[str, Any], stop_early: bool) -> int:
    count = len(model["trees"])
    if count != int(model["gbtree_model_param"]["num_trees"]):
        raise ValueError("some of its trees are missing")
    if (best := learner.get("attributes", {}).get("best_iteration")) is None:
        return count
    if (rounds := int(best) + 1) < 1:
        raise ValueError(f"its best_iteration is {best}")
    up_to_best = rounds * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    if not stop_early and up_to_best < count:
        log.warning(
            "Using all %d trees of this XGBoost Booster, as its predict() does. To stop at its best iteration, use "
            "booster[:%d] in its place",
            count,
            rounds,
        )
    return up_to_best if stop_early else count


def _base_score(learner: dict[str, Any]) -> np.float32:
    return np.float32(learner["learner_model_param"]["base_score"].strip("[]"))


def _converted(learner: dict[str, Any], trees: list[Tree]) -> Converted:
    n_features = int(learner["learner_model_param"]["num_feature"])
    return Converted(join(trees, np.float32), n_features, tuple(learner.get("feature_names", ())))


def _tree(saved: dict[str, Any]) -> Tree:
    if int(saved["tree_param"].get("size_leaf_vector", 1)) > 1:
        cannot_reproduce(LIBRARY, "it has vector leaves")
    condition = np.array(saved["split_conditions"], np.float32)  # At a leaf, this is its output.
    tree = Tree(
        feature=np.array(saved["split_indices"], np.int64),
        threshold=step_down(condition),
        missing_left=np.array(saved["default_left"], np.bool_),
        left=np.array(saved["left_children"], np.int64),
        right=np.array(saved["right_children"], np.int64),
        value=condition,
        cover=np.array(saved["sum_hessian"], np.float64),
    )
    sets = [saved.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes")]
    if list(sets[0]) != np.flatnonzero(saved.get("split_type", ())).tolist():
        raise ValueError("its categorical splits and their categories do not match")
    for node, start, size in zip(*sets, strict=True):
        if len(codes := saved["categories"][start : start + size]) != size:
            raise ValueError("a split's categories are out of range")
        if tree.left[node] != LEAF:
            # XGBoost sends these codes right, and any other number left.
            tree.edges[node] = category_edges(codes, np.float32)
            tree.left[node], tree.right[node] = tree.right[node], tree.left[node]
            tree.missing_left[node] ^= True
    return tree


def _categories(
    learner: dict[str, Any], model: dict[str, Any], version: list[int]
) -> dict[int, tuple[str, ...] | None]:
    declared = {feature for feature, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    encodings = model.get("cats", {}).get("enc")
    return {
        feature: _labels(encodings[feature], version) or None if encodings else None for feature in sorted(declared)
    }


def _labels(encoding: dict[str, Any], version: list[int]) -> tuple[str, ...]:
    if "offsets" not in encoding:
        return labels(encoding["values"])
    text = bytes(byte % 256 for byte in encoding["values"])
    if version < [3, 4] and not text.isascii():  # It took the labels' characters for bytes.
        cannot_reproduce(
            LIBRARY, "before 3.4, XGBoost cut short the category labels that are not ASCII. Fit it with 3.4 or later"
        )
    return labels(text[start:end].decode() for start, end in pairwise(encoding["offsets"]))
