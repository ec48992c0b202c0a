"""The kernel for a few rows, and for reasons: one row goes down all the trees at once.

A walk down one tree waits for memory and mispredicts at every node. Taking one step in each tree in turn, with no
branch, keeps the processor busy with the other trees meanwhile.
"""

import math
from typing import NamedTuple

import numpy as np

from .forest_nodes import LEAF, Nodes
from .kernel_compile import compiled

STEP = np.dtype([("column", "u4"), ("threshold", "f4"), ("right", "u4")])


class WalkPlan(NamedTuple):
    """The nodes of each tree level by level, so that a left child stands just before its sibling."""

    roots: np.ndarray
    steps: np.ndarray
    """The column is 2 × feature, plus 1 if missing values go left. A leaf sends every row right, to itself."""
    values: np.ndarray


def plan_walk(nodes: Nodes) -> tuple[WalkPlan, float]:
    """The plan, and the steps that a row would take if each leaf of a tree were as likely as another."""
    order, right, depth = np.empty((3, len(nodes.value)), np.int32)
    _order_by_level(nodes.roots, nodes.left, nodes.right, order, right, depth)
    feature = nodes.feature[order]
    is_leaf = feature == LEAF
    steps = np.empty(len(order), STEP)
    steps["column"] = np.where(is_leaf, 0, 2 * feature + nodes.missing_left[order])
    steps["threshold"] = np.where(is_leaf, np.nan, nodes.threshold[order])
    steps["right"] = right
    leaf_depths, leaves = (np.add.reduceat(a, nodes.roots, dtype=np.int64) for a in (depth * is_leaf, is_leaf))
    return WalkPlan(nodes.roots, steps, nodes.value[order]), float((leaf_depths / leaves + 1).sum())


@compiled
def _order_by_level(
    roots: np.ndarray, left: np.ndarray, right: np.ndarray, order: np.ndarray, new_right: np.ndarray, depth: np.ndarray
) -> None:
    for root in roots:
        order[root], depth[root] = root, 0
        place = last = root
        while place <= last:
            node = order[place]
            new_right[place] = place
            if left[node] != LEAF:
                last += 2
                order[last - 1], order[last] = left[node], right[node]
                depth[last - 1] = depth[last] = depth[place] + 1
                new_right[place] = last
            place += 1


@compiled
def walk(
    roots: np.ndarray, steps: np.ndarray, values: np.ndarray, rows: np.ndarray, totals: np.ndarray, moves: np.ndarray
) -> None:
    """Takes the fields of a WalkPlan, and puts the sum of each row's leaves in `totals`.

    Unless `moves` is empty, the change in value at each split is added to it, by row and feature.
    """
    n_trees, n_features = len(roots), rows.shape[1]
    columns = np.empty(2 * n_features, np.float32)
    nodes = np.empty(n_trees, np.uint32)
    walking = np.empty(n_trees, np.uint32)
    for row in range(len(rows)):
        for feature in range(n_features):
            x = rows[row, feature]
            columns[2 * feature] = x
            columns[2 * feature + 1] = -np.inf if math.isnan(x) else x
        for tree in range(n_trees):
            nodes[tree], walking[tree] = roots[tree], tree

        n_walking = n_trees
        while n_walking:
            kept = 0
            for place in range(n_walking):
                tree = walking[place]
                node = nodes[tree]
                step = steps[node]
                child = np.uint32(step["right"] - (columns[step["column"]] <= step["threshold"]))
                if len(moves):
                    moves[row, np.uint32(step["column"] >> 1)] += values[child] - values[node]
                nodes[tree] = child
                walking[np.uint32(kept)] = tree
                kept += child != node
            n_walking = kept

        total = 0.0
        for node in nodes:  # In the order of the trees, as scikit-learn adds them.
            total += values[node]
        totals[row] = total
