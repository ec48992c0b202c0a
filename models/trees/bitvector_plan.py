"""Trees rearranged for the bit-vector kernel."""

from typing import NamedTuple

import numpy as np

from .traversal_plan import TraversalPlan

SPLIT = np.dtype([("node", "u4"), ("cut", "u4"), ("column", "u4")])
CODED_LEAF = np.dtype([("node", "u4"), ("code", "u4")])


class BitvectorPlan(NamedTuple):
    """Each `_starts` array says where a feature's or a tree's entries begin. Nodes count from their tree's root."""

    cut_starts: np.ndarray
    cuts: np.ndarray
    """Each feature's distinct thresholds in ascending order, ending with NaN."""
    edge_starts: np.ndarray
    edges: np.ndarray
    """The cuts of each union of intervals. A split names the i-th union as if it were the i-th cut past the last."""
    split_starts: np.ndarray
    splits: np.ndarray
    """Level by level, so that the children of a tree's i-th split are its nodes 2i + 1 and 2i + 2."""
    value_starts: np.ndarray
    values: np.ndarray
    """Each tree's distinct leaf values in ascending order. A leaf's code is the place of its value here."""
    leaf_starts: np.ndarray
    leaves: np.ndarray
    """Highest code first. Those with code 0, which is about half of them, are left out."""


def plan_bitvector(traverse: TraversalPlan, n_features: int) -> BitvectorPlan:
    n_trees, n_nodes = len(traverse.roots), len(traverse.steps)
    tree = np.repeat(np.arange(n_trees), np.diff(traverse.roots, append=n_nodes))
    node = np.arange(n_nodes) - traverse.roots[tree]
    is_split = traverse.steps["right"] != np.arange(n_nodes)

    steps, unions = traverse.steps[is_split], traverse.unions
    features = np.concatenate([steps["column"], unions.columns[unions.edge_union], 2 * np.arange(n_features)]) // 2
    thresholds = np.concatenate([steps["threshold"], unions.edges, np.full(n_features, np.nan, unions.edges.dtype)])
    cut_starts, cuts, cut = _distinct(features, thresholds, n_features)
    splits = np.empty(len(steps), SPLIT)
    splits["node"], splits["column"] = node[is_split], steps["column"]
    union = unions.of_node[is_split]
    splits["cut"] = np.where(union < 0, cut[: len(steps)], len(cuts) + union)
    edge_starts = _starts(unions.edge_union, len(unions.columns))
    edges = cut[len(steps) : -n_features].astype(np.uint32)
    split_starts = _starts(tree[is_split], n_trees)

    tree, node = tree[~is_split], node[~is_split]
    value_starts, values, value = _distinct(tree, traverse.values[~is_split], n_trees)
    code = value - value_starts[tree]
    kept = np.flatnonzero(code)
    kept = kept[np.lexsort((-code[kept], tree[kept]))]
    leaves = np.empty(len(kept), CODED_LEAF)
    leaves["node"], leaves["code"] = node[kept], code[kept]
    leaf_starts = _starts(tree[kept], n_trees)
    return BitvectorPlan(
        cut_starts, cuts, edge_starts, edges, split_starts, splits, value_starts, values, leaf_starts, leaves
    )


def _distinct(groups: np.ndarray, values: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each group starts, the distinct values of each group in order, and the place of every value among them."""
    distinct, rank = np.unique(values, return_inverse=True)
    keys, index = np.unique(groups * len(distinct) + rank, return_inverse=True)
    return _starts(keys // len(distinct), n_groups), distinct[keys % len(distinct)], index


def _starts(sorted_groups: np.ndarray, n_groups: int) -> np.ndarray:
    return np.searchsorted(sorted_groups, np.arange(n_groups + 1))
