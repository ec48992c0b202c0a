"""From transactions to decisions, with no I/O. `consume`, `score`, `backtest` and training all decide here."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ..domain import Categories, Decisions, Label, LedgerBlock, Policy, TauwatchError, Transactions
from ..domain.alerts import ACTION_NAMES
from ..domain.calendar import zone
from ..domain.columns import as_text
from ..domain.labels import label_rows
from ..domain.ledger import drift_sample
from ..domain.times import parse_time
from ..domain.transactions import hash_ids
from ..history.events import Events, checksums, hash_keys, make_events
from .bundle.bundle import Bundle
from .records import Keys, Record, frame_table, from_dicts, from_frame, lacking_keys

if TYPE_CHECKING:
    import pandas as pd

    from ..datasets import Table
    from ..history.state import History

log = logging.getLogger(__name__)

UNSEEN_CATEGORIES = (
    "Categories that training never met, or met on only a few cards: %s. Each scored as a rare one does."
)
_ACTION_NAMES = np.array(ACTION_NAMES, object)
# Enough rows to reach the kernel for batches, as well as the one for single rows.
_WARM_UP_ROWS = 512


class Decision(TypedDict):
    transaction_id: str | None
    event_time: float
    """Epoch seconds."""
    score: float
    action: str
    """"approve", or for an alert "review" or "decline"."""
    threshold: float
    model: str


class Scorer:
    """Decides on transactions as a running pipeline would, with no servers. Threads can share one."""

    def __init__(self, bundle: Bundle | str | PathLike[str], policy: Policy | None = None) -> None:
        """``policy`` takes the place of the bundle's own, as when the threshold has been moved since training."""
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle.load(bundle)
        self.policy = policy or self.bundle.policy
        self._has_warned = self._has_warned_of_keys = False
        self._lock = threading.Lock()
        self._unnamed = 0

    @cached_property
    def _history(self) -> History:
        from ..history.state import History  # loads the compiler

        return History()

    def warm(self, past: pd.DataFrame | Table | str | PathLike[str]) -> None:
        """Add earlier transactions, with their frauds, to the history that `decide` keeps."""
        from ..datasets import Table, read_table
        from ..datasets.history import past_of

        schema = self.bundle.schema
        if not schema.history:
            raise TauwatchError("there is nothing to warm, since this model uses no history")
        if isinstance(past, str | PathLike):
            past = read_table(Path(past), schema.for_history(), work_out_history=False)
        elif not isinstance(past, Table):
            if not hasattr(past, "iloc"):
                raise TauwatchError(f"give a file, a table or a pandas DataFrame, not a {type(past).__name__}")
            past = frame_table(past, schema.for_history())
        events, chargebacks = past_of(past)
        with self._lock:
            self._history.add(events)
            self._history.add_labels(chargebacks)

    def add_chargeback(
        self, transaction_id: str | int, event_time: str | float | datetime, is_fraud: bool = True
    ) -> None:
        """One for a transaction of the history, and when it came. One that is no fraud is a reversal."""
        time = parse_time(str(event_time), zone(self.bundle.schema.timezone))
        with self._lock:
            self._history.add_labels(label_rows([Label(str(transaction_id), is_fraud, time, "chargeback")]))

    @overload
    def decide(self, records: pd.DataFrame) -> pd.DataFrame: ...

    @overload
    def decide(self, records: Record) -> Decision: ...

    @overload
    def decide(self, records: Iterable[Record]) -> list[Decision]: ...

    def decide(self, records: Any) -> Any:
        """A decision for one dict, a list of them for several, or a DataFrame of them for a pandas DataFrame.

        A record that cannot be read raises `TauwatchError`, which names it. If the model uses history, the records
        become a part of it.
        """
        schema = self.bundle.schema
        id_names = [name for name in ("transaction_id", schema.id_column) if name]
        if isinstance(records, Mapping):
            return self.decide([records])[0]
        if hasattr(records, "iloc"):  # pandas: a DataFrame, or a Series that is one of its rows
            return self._decide_frame(records, id_names) if records.ndim == 2 else self.decide(records.to_dict())
        if isinstance(records, str | bytes | PathLike) or not isinstance(records, Iterable):
            raise TauwatchError(f"give dicts or a pandas DataFrame, not a {type(records).__name__}")
        if not (records := list(records)):
            return []
        transactions, keys = from_dicts(records, schema)
        ids = [next((as_text(record[name]) for name in id_names if name in record), None) for record in records]
        scores, actions = self._score_and_warn(transactions, ids, keys)
        threshold, model = self.policy.threshold, self.bundle.metadata.id
        return [
            Decision(transaction_id=id, event_time=time, score=score, action=action, threshold=threshold, model=model)
            for id, time, score, action in zip(
                ids, transactions.times.tolist(), scores.tolist(), _ACTION_NAMES[actions], strict=True
            )
        ]

    def score(self, transactions: Transactions) -> Decisions:
        """The same as `decide`, in columns, with the history that the transactions bring along."""
        scores = self.bundle.score(transactions)
        return Decisions(scores, self.policy.actions(scores, transactions.amounts))

    def score_after(
        self, history: History, events: Events, transactions: Transactions, tentatively: bool = False
    ) -> tuple[Transactions, Decisions]:
        """Add the transactions to a history, in their order. Their ``events`` are given the scores."""
        observed = history.observe(events, tentatively)
        transactions = replace(transactions, history=observed.history)
        scores = self.bundle.score(transactions)
        if self.bundle.schema.history:
            events["score"], events["checksum"] = scores, checksums(events, transactions)
            scores = np.where(history.keep_scores(observed, events), events["score"], scores)
        return transactions, Decisions(scores, self.policy.actions(scores, transactions.amounts))

    def ledger_block(
        self,
        revision: int,
        hashes: NDArray[np.uint64],
        entities: NDArray[np.uint32] | None,
        transactions: Transactions,
        decisions: Decisions,
    ) -> LedgerBlock:
        """What the monitor needs to know of some decisions, made under one revision of the deployment."""
        sample = transactions.take(drift_sample(hashes, len(self.bundle.schema.inputs)))
        return LedgerBlock(
            model=self.bundle.metadata.id,
            revision=revision,
            ids=hashes,
            times=transactions.times.astype(np.uint32),
            scores=decisions.scores.astype(np.float32),
            actions=decisions.actions,
            amounts=transactions.amounts,
            entities=entities,
            feature_bins=self.bundle.feature_bins(sample),
        )

    def warm_up(self) -> None:
        """Load the compiled code now, so that the first transaction does not wait for it."""
        schema, rows = self.bundle.schema, _WARM_UP_ROWS
        missing = tuple(Categories(np.zeros(rows, np.int32), [None]) for _ in schema.categorical)
        numbers = np.zeros((rows, len(schema.numeric)), schema.number_type)
        blank = Transactions(np.zeros(rows), numbers, missing, np.zeros(rows, np.float32))
        self.score(blank)
        self.bundle.feature_bins(blank)
        self.bundle.reasons(blank.take(slice(1)))
        if schema.history:
            from ..history.state import load_compiled_code

            load_compiled_code()

    def _score_and_warn(self, transactions: Transactions, ids: Sequence[str | None], keys: Keys) -> Decisions:
        if not self._has_warned and (unseen := self.bundle.unseen_categories(transactions)):
            self._has_warned = True
            log.warning(UNSEEN_CATEGORIES, f"{unseen:,}")
        if not self.bundle.schema.history:
            return self.score(transactions)
        if not self._has_warned_of_keys and (names := lacking_keys(keys, self.bundle.schema)):
            self._has_warned_of_keys = True
            log.warning("Records have no field %r, so they are scored without its history", names[0])
        cards, merchants = (None if values is None else hash_keys(values) for values in keys)
        with self._lock:
            first, self._unnamed = self._unnamed, self._unnamed + len(ids)
            hashes = hash_ids(f"\0{row}" if id is None else id for row, id in enumerate(ids, first))
            events = make_events(self.bundle.schema, transactions, hashes, cards, merchants)
            order = transactions.times.argsort(kind="stable")
            scores, actions = self.score_after(self._history, events[order], transactions.take(order))[1]
        return Decisions(scores[back := order.argsort()], actions[back])

    def _decide_frame(self, frame: pd.DataFrame, id_names: list[str]) -> pd.DataFrame:
        import pandas as pd

        if not len(frame):
            return pd.DataFrame(index=frame.index, columns=list(Decision.__annotations__))
        # The time or the id is often the index.
        table = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
        transactions, keys = from_frame(table, self.bundle.schema)
        ids = next((table[name].map(as_text, "ignore").array for name in id_names if name in table), None)
        named = [None] * len(table) if ids is None else ids.to_numpy(object, na_value=None).tolist()
        scores, actions = self._score_and_warn(transactions, named, keys)
        columns = (
            ids,
            transactions.times,
            scores,
            _ACTION_NAMES[actions],
            self.policy.threshold,
            self.bundle.metadata.id,
        )
        return pd.DataFrame(dict(zip(Decision.__annotations__, columns, strict=True)), index=frame.index)
