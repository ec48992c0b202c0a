"""Labels for the rows of an export. The live join is in `store`; this one needs no clock, and takes late labels too."""

import numpy as np
from numpy.typing import NDArray

from ...domain.reports import LabelStats
from ...util.chain_ladder import arrived_by
from .precedence import label_columns, resolve


def labels_for_export(
    ids: NDArray[np.uint64],
    times: NDArray[np.floating] | NDArray[np.integer],
    declined: NDArray[np.bool_],
    label_rows: NDArray[np.void],
    *,
    horizon: float,
    as_of: float,
    stats: LabelStats,
) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.float64]]:
    """For each transaction of an export: whether it is a known fraud, when its label came (or NaN), and its maturity.

    Label maturity is 1 with a label or past the horizon, and otherwise the share of chargebacks that would have come
    by now. Ages run only to where the labels are complete, so with no label feed every unlabelled row has 0.
    A chargeback after the horizon still marks a fraud here, so that no known fraud is trained on as legitimate.
    """
    complete_through = as_of if stats.complete_through is None else min(as_of, stats.complete_through)
    shares = stats.arrived_by_age or [0.0]  # with unknown delays, having no label says nothing until the horizon
    maturity = arrived_by(complete_through - np.asarray(times, np.float64), shares, horizon)
    maturity[declined] = 0.0

    is_fraud, label_time = np.zeros(len(ids), np.bool_), np.full(len(ids), np.nan)
    labels = resolve(label_columns(label_rows[label_rows["time"] <= as_of]))
    if len(labels["id"]):
        indexes = np.minimum(np.searchsorted(labels["id"], ids), len(labels["id"]) - 1)
        found = labels["id"][indexes] == ids
        is_fraud[found] = labels["is_fraud"][indexes[found]]
        label_time[found] = labels["label_time"][indexes[found]]
        maturity[found] = 1.0
    return is_fraud, label_time, maturity
