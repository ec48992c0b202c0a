"""Hourly histograms of the signals that may drift: the score, the alert rate and each feature."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...domain import LedgerBlock, ModelMetadata
from ...domain.ledger import FEATURE_BINS, drift_sample
from ...domain.policy import USUAL_CANDIDATES
from ...domain.times import HOUR
from ...util.jit import compiled
from ..join.columns import Columns, run_ends

_SCORE, ALERT_RATE, FIRST_FEATURE = range(3)
"""The order of the signals. Bin 1 of `ALERT_RATE` counts the alerts, and bin 0 the other transactions."""
_SCORE_EDGES = np.array([0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9])
"""On a forest's scale."""


class HourlyCounts:
    """Histograms of each signal by model and hour of event time, until the clock passes the hour."""

    def __init__(self) -> None:
        self._hours: dict[int, dict[str, np.ndarray]] = {}
        self._passed = 0
        self._edges: dict[str, np.ndarray] = {}

    def use(self, models: Mapping[str, ModelMetadata]) -> None:
        for model, metadata in models.items():
            self._edges[model] = np.interp(_SCORE_EDGES, USUAL_CANDIDATES, metadata.policy.candidate_scores)

    def add(self, blocks: Sequence[LedgerBlock], rows: Columns) -> None:
        bins = np.concatenate([block.feature_bins for block in blocks], dtype=np.uint8)
        features = bins.shape[1]
        sampled = drift_sample(rows["id"], features) if len(bins) else np.zeros(len(rows["id"]), np.bool_)
        hours = rows["time"] // np.uint32(HOUR)
        ends = run_ends(hours)
        present = np.array(sorted(set(hours[ends].tolist())), np.uint32)
        indexes = present.searchsorted(hours[ends])
        counts = np.zeros((len(present), FIRST_FEATURE + features, FEATURE_BINS), np.int32)
        edges = self._edges.get(blocks[0].model, _SCORE_EDGES)
        _histograms(counts, ends, indexes, edges, rows["score"], rows["action"], sampled, bins)
        for hour, histograms in zip(present.tolist(), counts, strict=True):
            if hour >= self._passed:  # a latecomer's hour is over
                models = self._hours.setdefault(hour, {})
                models[blocks[0].model] = models.get(blocks[0].model, 0) + histograms

    def take(self, since: float, until: float, model: str) -> dict[int, np.ndarray]:
        """One model's counts for each hour that ended between two times. Older hours are dropped."""
        first, end = int(since // HOUR), int(until // HOUR)
        if first == end:
            return {}
        if first > self._passed:
            self._hours = {hour: models for hour, models in self._hours.items() if hour >= first}
        self._passed = end
        passed = {hour: self._hours.pop(hour, {}) for hour in range(first, end)}
        return {hour: models[model] for hour, models in passed.items() if model in models}


@compiled
def _histograms(
    counts: np.ndarray,
    ends: np.ndarray,
    indexes: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
    actions: np.ndarray,
    sampled: np.ndarray,
    bins: np.ndarray,
) -> None:
    start = sample = 0
    for run in range(len(ends)):
        hour = counts[indexes[run]]
        for row in range(start, ends[run] + 1):
            edge = 0
            while edge < len(edges) and scores[row] >= edges[edge]:
                edge += 1
            hour[_SCORE, edge] += 1
            hour[ALERT_RATE, min(actions[row], 1)] += 1
            if sampled[row] and sample < len(bins):
                for feature in range(bins.shape[1]):
                    hour[FIRST_FEATURE + feature, bins[sample, feature] & (FEATURE_BINS - 1)] += 1
                sample += 1
        start = ends[run] + 1
