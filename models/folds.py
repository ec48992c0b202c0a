"""Cross-validation folds."""

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from ..datasets.repeats import originals
from ..datasets.table import Table
from ..domain.transactions import hash_ids
from .options import TrainingOptions
from .rows import Indexes

FOLDS = 5

Fold = tuple[Indexes, Indexes]
"""Rows to fit and rows to score."""


def folds_for(options: TrainingOptions, table: Table, frauds: NDArray[np.bool_]) -> list[Fold]:
    """Unless the split is random or rows have copies, each fold is fitted on all that came before it."""
    if originals(table) is not None:
        return folds_by_entity(table, frauds, options.seed)
    if options.split == "random":
        return list(StratifiedKFold(FOLDS, shuffle=True, random_state=options.seed).split(frauds, frauds))
    edges = np.quantile(table.times, np.arange(1, FOLDS + 1) / (FOLDS + 1), method="higher")
    block = np.searchsorted(edges, table.times, side="right")
    return [(np.flatnonzero(block < fold), np.flatnonzero(block == fold)) for fold in range(1, FOLDS + 1)]


def folds_by_entity(table: Table, frauds: NDArray[np.bool_], seed: int) -> list[Fold]:
    """Every fold spans all of time, so each has seen the newest patterns.

    A card's rows stay together, or one fraud of a burst would give the others away. So do the copies of a row.
    """
    entities = table.entities() or [""] * len(table)
    copied = originals(table)
    rows = np.arange(len(table)) if copied is None else copied
    cards = hash_ids(f"{seed} {entity or f'row {row}'}" for row, entity in zip(rows.tolist(), entities, strict=True))
    _, card = np.unique(cards, return_inverse=True)
    if np.count_nonzero(np.bincount(card, frauds)) < FOLDS:
        card = np.random.default_rng(seed).permutation(len(table))[rows]
    # Cards are dealt out in order of their frauds, so that every fold gets its share.
    turn = np.argsort(np.argsort(-np.bincount(card, frauds), kind="stable"))
    fold = (turn % FOLDS)[card]
    return [(np.flatnonzero(fold != held), np.flatnonzero(fold == held)) for held in range(FOLDS)]
