"""LightGBM's models, from the text that it saves."""

import json
import re
from typing import Any

import numpy as np

from ..nodes import LEAF, Boosting
from .pandas_columns import place_categories
from .trees import Boosted, Converted, Tree, cannot_reproduce, category_edges, join, labels, step_down

LIBRARY = "LightGBM"
ZERO = np.float64(np.float32(1e-35))
"""LightGBM reads any input that is no further than this from 0 as 0."""
CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_IS_MISSING, ZERO_IS_MISSING = 0, 1


def convert_boosted(text: str) -> Boosted:
    body, _, footer = text.replace("\r\n", "\n").partition("\nend of trees")
    if not re.search(r"\nend of (parameters|parser)\s*\Z|\npandas_categorical:", footer):
        raise ValueError("it is cut short")
    header, *blocks = map(_fields, re.split(r"\nTree=\d+\n", body))
    scale = _sigmoid(header)
    if len(blocks) != len(header["tree_sizes"].split() if "tree_sizes" in header else blocks):
        raise ValueError("some of its trees are missing")
    if "average_output" in header:
        scale /= max(len(blocks), 1)
    trees = [_tree(block, scale) for block in blocks]
    names = tuple(header["feature_names"].split(" "))
    n_features = int(header["max_feature_idx"]) + 1
    if len(names) != n_features:
        raise ValueError(f"it has {len(names)} names for {n_features} features")
    arrays = join(trees, np.float64)
    categories = _categories(header["feature_infos"].split(" "), footer, names, arrays)
    is_named = names != tuple(f"Column_{index}" for index in range(n_features))
    return Converted(arrays, n_features, names if is_named else ()), Boosting(LIBRARY, 0.0, categories)


def _fields(block: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in block.split("\n"))}


def _sigmoid(header: dict[str, str]) -> float:
    """The factor from the sum of the leaves to log-odds."""
    objective, *settings = header.get("objective", "custom").split()
    if (classes := int(header["num_class"])) > 1:
        cannot_reproduce(LIBRARY, f"it is a multiclass model of {classes} classes. Fit it with objective='binary'")
    if objective == "cross_entropy":
        return 1.0
    if objective != "binary":
        cannot_reproduce(LIBRARY, f"its objective is {objective}, not binary or cross_entropy")
    return float(dict(setting.split(":") for setting in settings)["sigmoid"])


def _tree(block: dict[str, str], scale: float) -> Tree:
    """LightGBM numbers splits and leaves apart. Here the leaves follow the splits."""
    if block.get("is_linear", "0") != "0":
        cannot_reproduce(LIBRARY, "it has linear trees (linear_tree=True)")
    n_leaves = int(block["num_leaves"])
    n_splits = n_leaves - 1

    def read(name: str, dtype: Any, count: int) -> np.ndarray:
        if len(numbers := np.array(block[name].split() if count else [], dtype)) != count:
            raise ValueError(f"a tree has {len(numbers)} numbers as its {name}, not {count}")
        return numbers

    def with_leaves(splits: np.ndarray, filler: Any = 0) -> np.ndarray:
        return np.append(splits, np.full(n_leaves, filler, splits.dtype))

    def children(name: str) -> np.ndarray:
        child = read(name, np.int64, n_splits)
        return with_leaves(np.where(child < 0, n_splits + ~child, child), LEAF)

    value = np.append(np.zeros(n_splits), scale * read("leaf_value", np.float64, n_leaves))
    cover = np.append(np.zeros(n_splits), read("leaf_count", np.float64, n_leaves) if n_splits else 1)
    decision, stored = read("decision_type", np.int64, n_splits), read("threshold", np.float64, n_splits)
    is_categorical, missing = decision & CATEGORICAL != 0, decision >> 2 & 3
    threshold = np.where((stored >= -ZERO) & (stored < ZERO), np.where(stored < 0, step_down(-ZERO), ZERO), stored)
    # Where nothing was missing in training, NaN is read as 0. At a categorical split it always goes right.
    missing_left = np.where(missing == NOTHING_IS_MISSING, stored >= 0, decision & DEFAULT_LEFT != 0) & ~is_categorical
    splits = map(with_leaves, (read("split_feature", np.int64, n_splits), threshold, missing_left))
    tree = Tree(next(splits), next(splits), next(splits), children("left_child"), children("right_child"), value, cover)
    tree.treat_as_missing(np.flatnonzero((missing == ZERO_IS_MISSING) & ~is_categorical).tolist(), -ZERO, ZERO)

    if is_categorical.any():
        starts = read("cat_boundaries", np.int64, int(block["num_cat"]) + 1)
        words = read("cat_threshold", "<u4", starts[-1])
        for node in np.flatnonzero(is_categorical).tolist():
            bitset = words[starts[int(stored[node])] : starts[int(stored[node]) + 1]]
            codes = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
            tree.edges[node] = edges = category_edges(codes, np.float64)
            if 0 in codes:
                edges[0] = -1.0  # It rounds towards 0.
    return tree


def _categories(
    infos: list[str], footer: str, names: tuple[str, ...], arrays: dict[str, np.ndarray]
) -> dict[int, tuple[str, ...] | None]:
    """A feature's info is its range, its codes if it is categorical, or "none" if no split could use it."""
    if len(infos) != len(names):
        raise ValueError(f"it describes {len(infos)} of its {len(names)} features")
    declared = {feature for feature, info in enumerate(infos) if info != "none" and not info.startswith("[")}
    if listed := re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE):
        declared |= {feature for feature in map(int, listed[1].split(",")) if infos[feature : feature + 1] == ["none"]}
    saved = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    lists = [labels(categories) for categories in (saved and json.loads(saved[1])) or ()]
    columns = place_categories([len(categories) for categories in lists], infos, declared, names, arrays)
    return dict(sorted((dict.fromkeys(declared) | dict(zip(columns, lists, strict=True))).items()))
