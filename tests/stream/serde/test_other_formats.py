"""A wire format only has to give columns. This one is `name=value` pairs, with a schema service that can be away."""

from dataclasses import dataclass

import numpy as np
import pytest

from tauwatch.domain import Label, Schema, ServerUnavailable
from tauwatch.domain.columns import as_numbers
from tauwatch.stream.serde import formats
from tauwatch.stream.serde.base import Deserialized
from tauwatch.stream.serde.labels import LabelDecoder
from tauwatch.stream.serde.mapping import TopicMapping
from tauwatch.stream.serde.transactions import TransactionDecoder

SCHEMA = Schema(name="shop", time_column="at", label_column="fraud", numeric=("amount",), categorical=("kind",))
TOPIC = TopicMapping("topic")


@dataclass
class Rows:
    rows: list

    def __len__(self):
        return len(self.rows)

    def take(self, rows):
        return Rows([self.rows[row] for row in rows])

    def values(self, name):
        return [row.get(name) for row in self.rows]

    def numbers(self, names, kind):
        return as_numbers([[row[name] for name in names] for row in self.rows], kind).reshape(len(self), len(names))


class Pairs:
    def __init__(self, mapping, wanted):
        self._required = wanted.required.keys()

    def deserialize(self, values):
        if b"new schema" in values:
            raise ServerUnavailable("the schema service is away")
        rows = [dict(pair.split("=") for pair in value.decode().split()) for value in values]
        rows = [{name: int(text) if text.isdigit() else text for name, text in row.items()} for row in rows]
        causes = {index: "a field is absent" for index, row in enumerate(rows) if not self._required <= row.keys()}
        sound = [index for index in range(len(rows)) if index not in causes]
        return Deserialized(Rows(rows).take(sound), np.array(sound, np.intp), causes)


@pytest.fixture(autouse=True)
def pairs(monkeypatch):
    monkeypatch.setattr(formats, "deserializer", Pairs)


def test_transactions_get_the_shared_conversion_and_checks():
    decoded = TransactionDecoder(SCHEMA, TOPIC).decode(
        [
            b"transaction_id=a",
            b"transaction_id=b event_time=yesterday amount=1 kind=web",
            b"transaction_id=c event_time=1970-01-02T00:00:00Z amount=12 kind=5411",
            b"transaction_id=d event_time=5 amount=1e39 kind=web",
        ]
    )
    assert (decoded.ids, decoded.rows.tolist(), decoded.columns.values("kind")) == (["c"], [2], [5411])
    assert (decoded.transactions.times.tolist(), decoded.transactions.numbers.tolist()) == ([86400], [[12]])
    assert {row: cause.split()[0] for row, cause in decoded.causes.items()} == {0: "a", 1: "event_time:", 3: "amount"}


def test_labels_are_read_in_it_too():
    found = LabelDecoder(TOPIC).decode([b"transaction_id=a", b"transaction_id=b is_fraud=1 event_time=5"])
    assert (found.labels, found.causes) == ([Label("b", True, 5, "chargeback")], {0: "the label has no `is_fraud`"})


@pytest.mark.parametrize("decoder", [lambda: TransactionDecoder(SCHEMA, TOPIC), lambda: LabelDecoder(TOPIC)])
def test_an_outage_is_not_taken_for_a_bad_record(decoder):
    with pytest.raises(ServerUnavailable):
        decoder().decode([b"new schema"])
