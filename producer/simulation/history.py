"""The history that simulated traffic has: first the file's earlier rows, and then the traffic itself."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...datasets.history import table_chargebacks, table_events
from ...domain.labels import label_rows
from ...domain.transactions import hash_ids
from ...history.columns import WIDTH
from .labels import LabelSimulator
from .options import TrafficOptions
from .traffic import Traffic

if TYPE_CHECKING:
    from ...history.state import History

_CHUNK_ROWS = 32_768


def history_before(traffic: Traffic, options: TrafficOptions, secret: int = 0) -> History:
    """With the chargebacks of those rows, also the ones that come later."""
    from ...history.state import History  # loads the compiler

    earlier = traffic.pool.take(traffic.earlier)
    history, events = History(), table_events(earlier, secret=secret)
    history.add(events)
    history.add_labels(table_chargebacks(earlier, events["id"], options.seed, options.label_delay))
    return history


def traffic_history(traffic: Traffic, options: TrafficOptions) -> NDArray[np.float32]:
    """Each transaction's, if every fraud gets its chargeback."""
    history, rows = history_before(traffic, options), np.empty((len(traffic), WIDTH), np.float32)
    history.add_labels(label_rows(LabelSimulator(traffic, options).chargebacks(-np.inf, np.inf)))
    for positions in np.array_split(np.arange(len(traffic)), len(traffic) // _CHUNK_ROWS + 1):
        events = table_events(traffic.table(positions), hash_ids(traffic.ids(positions)))
        rows[positions] = history.observe_all(events)
    return rows
