"""The kernel for a few rows, and for reasons: one row goes down all the trees at once.

A tree's hot path always takes the busier side of a split. Most rows follow most hot paths to the end, so a row first
finds where it leaves each one, and walks on only from there.
A walk down one tree waits for memory and mispredicts at every node. Taking one step in each tree in turn, with no
branch, keeps the processor busy with the other trees meanwhile.
"""

import math
from typing import Any

import numpy as np

from ...util.jit import compiled


@compiled
def traverse(
    starts: np.ndarray,
    exits: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    tables: Any,
    rows: np.ndarray,
    totals: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Adds each row's leaves to `totals`, given a plan's hot path ends and exits, or its roots and none.

    `tables` holds the fields of UnionTables. If it is None, numba compiles none of the code for them.
    Unless `moves` is empty, the change in value at each split is added to it, by row and feature.
    """
    n_trees, n_features = len(starts), rows.shape[1]
    columns = np.empty(2 * n_features, rows.dtype)
    ranks = np.zeros(0 if tables is None else 2 * n_features, np.uint32)
    nodes = np.empty(n_trees, np.uint32)
    walking = np.empty(n_trees, np.uint32)
    for row in range(len(rows)):
        for feature in range(n_features):
            x = rows[row, feature]
            columns[2 * feature] = x
            columns[2 * feature + 1] = -np.inf if math.isnan(x) else x
        if tables is not None:
            _rank(tables[0], tables[1], tables[2], columns, ranks)
        for tree in range(n_trees):
            nodes[tree], walking[tree] = starts[tree], tree

        index = 0
        while index < len(exits):
            split = exits[np.uint32(index)]
            if (columns[split["column"]] <= split["threshold"]) == split["left"]:
                nodes[split["tree"]] = min(nodes[split["tree"]], split["node"])
                index += 1
            else:
                index = split["skip"]

        n_walking = n_trees
        while n_walking:
            kept = 0
            for slot in range(n_walking):
                tree = walking[slot]
                node = nodes[tree]
                step = steps[node]
                left = np.uint32(columns[step["column"]] <= step["threshold"])
                if tables is not None:
                    bit = np.uint32(tables[3][node] + ranks[step["column"]])
                    left = np.uint32(left | tables[4][np.uint32(bit >> 3)] >> (bit & 7) & 1)
                child = np.uint32(step["right"] - left)
                if len(moves):
                    moves[row, np.uint32(step["column"] >> 1)] += values[child] - values[node]
                nodes[tree] = child
                walking[np.uint32(kept)] = tree
                kept += child != node
            n_walking = kept

        total = totals[row]
        for node in nodes:  # In the order of the trees, as the libraries add them.
            total += values[node]
        totals[row] = total


@compiled
def _rank(features: np.ndarray, starts: np.ndarray, cuts: np.ndarray, columns: np.ndarray, ranks: np.ndarray) -> None:
    """Counts the cuts below each of these features of one row. A missing value has the rank after the last."""
    for index in range(len(features)):
        column, start, count = 2 * features[index], starts[index], starts[index + 1] - starts[index]
        x, rank, remaining = columns[column], 0, count
        while remaining > 1:
            half = remaining // 2
            rank += half * (cuts[start + rank + half - 1] < x)
            remaining -= half
        ranks[column] = ranks[column + 1] = count + 1 if math.isnan(x) else rank + (cuts[start + rank] < x)
