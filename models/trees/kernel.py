"""Gives each batch to the kernel that is quicker for it. Both return the same bits."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...util.jit import compiled
from .bitvector import BLOCK, score_bitvector
from .bitvector_plan import BitvectorPlan, plan_bitvector
from .nodes import Bounds, Nodes
from .traversal import traverse
from .traversal_plan import plan_traversal
from .unions import tabulate

# Rough nanoseconds. Only their ratios matter, and only for batches on which the two kernels nearly tie.
TRAVERSAL_PER_STEP = 2.0
BITVECTOR_PER_NODE_AND_BLOCK = 0.7
BITVECTOR_PER_EDGE_AND_BLOCK = 0.3
BITVECTOR_PER_TREE_AND_BLOCK = 30.0
BITVECTOR_PER_TREE_AND_ROW = 0.3
BITVECTOR_PER_FEATURE_AND_ROW = 3.0

NO_MOVES = np.empty((0, 0))
ZERO = np.float64(0)


class Kernel:
    """Checks no index: the nodes are valid, and the rows are C-contiguous, of the right width and precision.

    A row's leaves are added to `start`, in its precision.
    """

    def __init__(self, nodes: Nodes, n_features: int, bounds: Bounds | None = None, start: np.floating = ZERO) -> None:
        self._n_features = n_features
        self._new_totals = np.zeros if start is ZERO else np.array([start]).repeat
        plan = plan_traversal(nodes, bounds)
        self._traversal_plan = plan._replace(values=plan.values.astype(start.dtype, copy=False))
        tables = tabulate(plan.unions)
        self._tables = tables and tuple(tables)
        steps = self._traversal_plan.expected_steps
        saved_per_row = (
            TRAVERSAL_PER_STEP * steps
            - BITVECTOR_PER_TREE_AND_ROW * len(nodes.roots)
            - BITVECTOR_PER_FEATURE_AND_ROW * n_features
        )
        per_block = (
            BITVECTOR_PER_NODE_AND_BLOCK * len(nodes.value)
            + BITVECTOR_PER_EDGE_AND_BLOCK * len(plan.unions.edges)
            + BITVECTOR_PER_TREE_AND_BLOCK * len(nodes.roots)
        )
        self._bitvector_from = per_block / saved_per_row if saved_per_row * BLOCK > per_block else math.inf

    @cached_property
    def _bitvector_plan(self) -> BitvectorPlan:
        return plan_bitvector(self._traversal_plan, self._n_features)

    def totals(self, rows: np.ndarray) -> np.ndarray:
        totals = self._new_totals(len(rows))
        if len(rows) < self._bitvector_from:
            plan = self._traversal_plan
            traverse(plan.hot_path_ends, plan.exits, plan.steps, plan.values, self._tables, rows, totals, NO_MOVES)
        else:
            score_bitvector(*self._bitvector_plan, rows, totals)
        return totals

    def probabilities(self, rows: np.ndarray) -> NDArray[np.float64]:
        """The logistic function of the totals."""
        scores = np.empty(len(rows))
        _logistic(self.totals(rows), scores)
        return scores

    def contributions(self, rows: np.ndarray) -> tuple[NDArray[np.float64], np.ndarray]:
        """How far each feature moved each row's total, and the totals."""
        plan, moves, totals = self._traversal_plan, np.zeros(rows.shape), self._new_totals(len(rows))
        traverse(plan.roots, plan.exits[:0], plan.steps, plan.values, self._tables, rows, totals, moves)
        return moves, totals


@compiled
def _logistic(margins: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(margins)):
        scores[row] = 1 / (1 + math.exp(-np.float64(margins[row])))
