"""Cross-validation folds."""

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from ..datasets.table import Table
from ..domain.transactions import hash_ids
from .rows import Indexes

FOLDS = 5

Fold = tuple[Indexes, Indexes]
"""Rows to fit and rows to score."""


def stratified_folds(frauds: NDArray[np.bool_], seed: int) -> list[Fold]:
    return list(StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(frauds, frauds))


def forward_folds(times: NDArray[np.float64]) -> list[Fold]:
    """Each fold is fitted on all that came before it."""
    edges = np.quantile(times, np.arange(1, FOLDS + 1) / (FOLDS + 1), method="higher")
    block = np.searchsorted(edges, times, side="right")
    return [(np.flatnonzero(block < fold), np.flatnonzero(block == fold)) for fold in range(1, FOLDS + 1)]


def folds_by_entity(table: Table, frauds: NDArray[np.bool_], seed: int) -> list[Fold]:
    """Every fold spans all of time, so each has seen the newest patterns.

    A card's rows stay together, or one fraud of a burst would give the others away.
    """
    entities = table.entities()
    if entities is None:
        return stratified_folds(frauds, seed)
    cards = hash_ids(f"{seed} {entity or f'row {row}'}" for row, entity in enumerate(entities))
    _, card = np.unique(cards, return_inverse=True)
    # Cards are dealt out in order of their frauds, so that every fold gets its share.
    turn = np.argsort(np.argsort(-np.bincount(card, frauds), kind="stable"))
    fold = (turn % FOLDS)[card]
    return [(np.flatnonzero(fold != held), np.flatnonzero(fold == held)) for held in range(FOLDS)]
