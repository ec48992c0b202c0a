"""Trees rearranged for the bit-vector kernel."""

from typing import NamedTuple

import numpy as np

from .bitvector import FAN_OUT, GROUP
from .traversal_plan import TraversalPlan

SPLIT = np.dtype([("node", "u4"), ("cut", "u4"), ("column", "u4")])
CODED_LEAF = np.dtype([("node", "u4"), ("code", "u4")])
CODES = 255


class BitvectorPlan(NamedTuple):
    """Each `_starts` array says where the entries of a feature, a union or a part begin.

    A part is a tree, or as much of it as has CODES distinct leaf values, so that a code fits in a byte. A tree's first
    part has all of its splits. Empty parts fill the last group. Nodes count from their tree's root.
    """

    cut_starts: np.ndarray
    """A feature's cuts are numbered in ascending order: its distinct thresholds, and then NaN."""
    level_starts: np.ndarray
    levels: np.ndarray
    """Where in `cuts` each level of a feature's search tree begins, from the top down."""
    cuts: np.ndarray
    """The lowest level has all of a feature's cuts. The others have the last of every FAN_OUT in the level below."""
    edge_starts: np.ndarray
    edges: np.ndarray
    """The cuts of each union of intervals. A split names the i-th union as if it were the i-th cut past the last."""
    split_starts: np.ndarray
    splits: np.ndarray
    """Level by level, so that the children of a tree's i-th split are its nodes 2i + 1 and 2i + 2."""
    value_starts: np.ndarray
    values: np.ndarray
    """For each part, 0 and then its other distinct leaf values. A leaf's code is the place of its value here."""
    leaf_starts: np.ndarray
    leaves: np.ndarray
    """Highest code first. Those with code 0, which is about half of a forest's, are left out."""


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

    adds = ~is_split & (traverse.values != 0)
    tree_starts, distinct, value = _distinct(tree[adds], traverse.values[adds], n_trees)
    first_part = np.cumsum(np.append(0, np.maximum(1, -(-np.diff(tree_starts) // CODES))))
    n_parts = -(-first_part[-1] // GROUP) * GROUP
    split_starts = _starts(first_part[tree[is_split]], n_parts)

    later_part, code = np.divmod(value - tree_starts[tree[adds]], CODES)
    part = first_part[tree[adds]] + later_part
    part_of_value = np.empty(len(distinct), np.intp)
    part_of_value[value] = part
    value_starts = _starts(part_of_value, n_parts)
    values = np.insert(distinct, value_starts[:-1], 0)
    value_starts += np.arange(n_parts + 1)

    in_order = np.lexsort((-code, part))
    leaves = np.empty(len(code), CODED_LEAF)
    leaves["node"], leaves["code"] = node[adds][in_order], code[in_order] + 1
    leaf_starts = _starts(part[in_order], n_parts)
    return BitvectorPlan(
        cut_starts,
        *_search_trees(cut_starts, cuts),
        edge_starts,
        edges,
        split_starts,
        splits,
        value_starts,
        values,
        leaf_starts,
        leaves,
    )


def _search_trees(cut_starts: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    level_starts, levels = [0], []
    for level in np.split(cuts, cut_starts[1:-1]):
        top_down = []
        while not top_down or len(level) > 1:
            top_down.insert(0, np.append(level, np.full(-len(level) % FAN_OUT, np.nan, cuts.dtype)))
            level = top_down[0][FAN_OUT - 1 :: FAN_OUT]
        levels += top_down
        level_starts.append(len(levels))
    return np.array(level_starts), np.cumsum([0, *map(len, levels)]), np.concatenate(levels)


def _distinct(groups: np.ndarray, values: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each group starts, the distinct values of each group in order, and the place of every value among them."""
    distinct, rank = np.unique(values, return_inverse=True)
    keys, index = np.unique(groups * len(distinct) + rank, return_inverse=True)
    return _starts(keys // len(distinct), n_groups), distinct[keys % len(distinct)], index


def _starts(sorted_groups: np.ndarray, n_groups: int) -> np.ndarray:
    return np.searchsorted(sorted_groups, np.arange(n_groups + 1))
