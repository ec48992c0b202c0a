"""Trees rearranged for the traversal kernel."""

from typing import NamedTuple

import numpy as np

from ...util.jit import compiled
from .nodes import LEAF, Bounds, Nodes
from .unions import Unions, find_unions

STEP_FIELDS = ("column", "right")
EXIT_FIELDS = ("column", "left", "tree", "node", "skip")


class TraversalPlan(NamedTuple):
    """The nodes of each tree level by level, so that a left child stands just before its sibling."""

    roots: np.ndarray
    steps: np.ndarray
    """The column is 2 × feature, plus 1 if missing values go left. A leaf sends every row right, to itself."""
    values: np.ndarray
    hot_path_ends: np.ndarray
    """Each tree's hot path always takes the busier side. This is its end: a leaf, or a split with bounds."""
    exits: np.ndarray
    """The splits of all hot paths, by column and by the side that leaves the path, the easiest to leave by first.

    A row that stays on the hot path at one stays on at the rest of its group, and can `skip` to the next group.
    """
    expected_steps: float
    """Of a row like those of training: one for each group of exits, and those that it takes off the hot paths."""
    unions: Unions
    """The splits that have bounds. Their thresholds in `steps` are NaN."""


def plan_traversal(nodes: Nodes, bounds: Bounds | None = None) -> TraversalPlan:
    count = len(nodes.value)
    order, right = np.empty((2, count), np.int32)
    traffic, on_hot_path = np.empty(count), np.empty(count, np.bool_)
    is_plain = nodes.feature != LEAF
    if bounds:
        is_plain[bounds.bound_node] = False
    _visit_by_level(nodes.roots, nodes.left, nodes.right, nodes.value, is_plain, order, right, traffic, on_hot_path)
    feature = nodes.feature[order]
    is_leaf, is_plain = feature == LEAF, is_plain[order]
    steps = _records(count, nodes.threshold.dtype, STEP_FIELDS)
    steps["column"] = np.where(is_leaf, 0, 2 * feature + nodes.missing_left[order])
    steps["threshold"] = np.where(is_plain, nodes.threshold[order], np.nan)
    steps["right"] = right

    hot_splits = np.flatnonzero(on_hot_path & is_plain)
    exits = _records(len(hot_splits), nodes.threshold.dtype, EXIT_FIELDS)
    exits["column"], exits["threshold"] = steps["column"][hot_splits], steps["threshold"][hot_splits]
    exits["left"], exits["node"] = on_hot_path[right[hot_splits]], hot_splits
    exits["tree"] = np.searchsorted(nodes.roots, hot_splits, side="right") - 1
    group = 2 * exits["column"] + exits["left"]
    in_order = np.lexsort((np.where(exits["left"], -exits["threshold"], exits["threshold"]), group))
    exits, group = exits[in_order], group[in_order]
    exits["skip"] = np.searchsorted(group, group, side="right")

    hot_path_ends = np.flatnonzero(on_hot_path & ~is_plain).astype(np.int32)
    expected_steps = len(np.unique(group)) + len(nodes.roots) + float(traffic[~on_hot_path].sum())
    unions = find_unions(nodes, bounds, order)
    return TraversalPlan(nodes.roots, steps, nodes.value[order], hot_path_ends, exits, expected_steps, unions)


def _records(count: int, threshold: np.dtype, fields: tuple[str, ...]) -> np.ndarray:
    return np.empty(count, np.dtype([("threshold", threshold), *((name, "u4") for name in fields)], align=True))


@compiled
def _visit_by_level(
    roots: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    value: np.ndarray,
    is_plain: np.ndarray,
    order: np.ndarray,
    new_right: np.ndarray,
    traffic: np.ndarray,
    on_hot_path: np.ndarray,
) -> None:
    """Fills the last four arrays, by each node's new place. Traffic is the share of training weight that reached it."""
    for root in roots:
        order[root], traffic[root], on_hot_path[root] = root, 1.0, True
        index = last = root
        while index <= last:
            node = order[index]
            new_right[index] = index
            if left[node] != LEAF:
                last += 2
                new_right[index] = last
                order[last - 1], order[last] = left[node], right[node]
                # A node's value is the weighted mean of its children's, so it lies nearer to the busier one.
                to_left, to_right = abs(value[left[node]] - value[node]), abs(value[right[node]] - value[node])
                left_share = to_right / (to_left + to_right) if to_left != to_right else 0.5
                traffic[last - 1], traffic[last] = traffic[index] * left_share, traffic[index] * (1 - left_share)
                on_hot_path[last - 1] = on_hot_path[index] & is_plain[node] & (left_share >= 0.5)
                on_hot_path[last] = on_hot_path[index] & is_plain[node] & (left_share < 0.5)
            index += 1
