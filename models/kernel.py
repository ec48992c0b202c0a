"""Scores rows by walking the trees."""

import numpy as np
from numba import njit

from .forest_nodes import LEAF, Nodes


@njit(cache=True, nogil=True)
def walk(nodes: Nodes, rows: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> None:
    for root in nodes.roots:
        for row in range(len(rows)):
            node = root
            while nodes.feature[node] != LEAF:
                feature = nodes.feature[node]
                x = rows[row, feature]
                goes_left = (x <= nodes.threshold[node]) | (np.isnan(x) & nodes.missing_left[node])
                child = nodes.right[node]
                if goes_left:
                    child = nodes.left[node]
                if len(shares):
                    shares[row, feature] += nodes.value[child] - nodes.value[node]
                node = child
            scores[row] += nodes.value[node]
