"""Synthetic card payments with a trained model, and what any pipeline must make of them."""

import json
from functools import cached_property
from itertools import compress

from tauwatch.datasets import read_table, write_table
from tauwatch.datasets.catalog.synthetic import synthetic_chunks
from tauwatch.datasets.history import table_chargebacks
from tauwatch.datasets.options import ColumnChoices
from tauwatch.domain.times import DAY
from tauwatch.domain.transactions import hash_ids
from tauwatch.models import TrainingOptions
from tauwatch.models.options import Hyperparameters
from tauwatch.models.training.trainer import train

from .independent import SCHEMA, independent_payments


def quick_bundle(table, **options):
    options = {"engine": "xgboost", "forest": Hyperparameters(trees=30, depth=10), "fractions": (30, 20, 50)} | options
    return train(table, TrainingOptions(**options)).bundle


class Cards:
    def __init__(self, folder, rows=40_000, days=120, seed=1, horizon=30 * DAY, history=False, **training):
        """With a short horizon, most of the rows mature before the file ends."""
        self.file, self.model = folder / "cards.parquet", folder / "cards.tauwatch"
        chunks = synthetic_chunks(rows, seed, "cards", days, 0.015) if history else None
        write_table(chunks or independent_payments(rows, seed, days, 0.015), self.file)
        self.table = read_table(self.file, None if history else SCHEMA, ColumnChoices(horizon=horizon))
        self.bundle = quick_bundle(self.table, **training)
        self.bundle.save(self.model)
        transactions = self.table.transactions()
        self.ids = self.table.ids()
        self.scores = self.bundle.score(transactions)
        self.alerts = self.scores >= self.bundle.policy.threshold

    @cached_property
    def records(self):
        """Each row as another program would send it."""
        rows = zip(self.ids, self.table.times.tolist(), self.table.columns.to_pylist(), strict=True)
        return [{"transaction_id": id, "event_time": time, **columns} for id, time, columns in rows]

    @cached_property
    def chargebacks(self):
        """At the times that the history of `scores` counts them from."""
        ids = list(compress(self.ids, self.table.frauds))
        times = table_chargebacks(self.table, hash_ids(self.ids))["time"].tolist()
        return [{"transaction_id": id, "is_fraud": True, "event_time": at} for id, at in zip(ids, times, strict=True)]

    def alerted(self, rows=None):
        """The ids that must raise an alert among the first rows."""
        return sorted(id for id, alert in zip(self.ids[:rows], self.alerts, strict=False) if alert)

    def first(self, alert, fraud):
        """The first record of a kind."""
        return self.records[int(((self.alerts == alert) & (self.table.frauds == fraud)).argmax())]

    @property
    def cost(self):
        frauds = self.table.frauds
        return 20 * int((frauds & ~self.alerts).sum()) + int((~frauds & self.alerts).sum())


def encoded(record):
    return json.dumps(record).encode() if isinstance(record, dict) else record
