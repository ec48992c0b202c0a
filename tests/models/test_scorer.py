import json
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace as with_fields

from tauwatch.datasets import ColumnChoices, read_table, write_table
from tauwatch.datasets.catalog.synthetic import synthetic_chunks
from tauwatch.datasets.history import with_history
from tauwatch.domain import TauwatchError
from tauwatch.models import Bundle, Scorer, TrainingOptions
from tauwatch.models.model import MODEL_KINDS
from tauwatch.models.options import Hyperparameters
from tauwatch.models.training import train
from tauwatch.stream.serde.mapping import TopicMapping
from tauwatch.stream.serde.transactions import TransactionDecoder

SMALL = TrainingOptions(forest=Hyperparameters(trees=10))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Fraud comes at night, local time, and from merchant code 5411. Dates and clock times stand in two columns."""
    random, rows = np.random.default_rng(0), 3000
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.sort(random.integers(0, 20 * 86400, rows)), "s")
    code = random.choice(["5411", "5812", "web shop", "true", "1", "a", "b", "c", "d"], rows)
    frame = pd.DataFrame(
        {
            "id": [f"t{row}" for row in range(rows)],
            "date": times.strftime("%Y-%m-%d"),
            "time": times.strftime("%H:%M:%S"),
            "amount": random.lognormal(3, 1, rows).round(2),
            "code": code,
            "is_fraud": ((times.hour < 6) & np.isin(code, ["5411", "true"])).astype(int),
        }
    )
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    frame.to_csv(path, index=False)
    table = read_table(path, choices=ColumnChoices(timezone="Asia/Tokyo"))
    bundle = train(table, SMALL).bundle
    assert bundle.schema.categorical == ("code",)
    return frame, table, Scorer(bundle)


def payment(**fields):
    return {"transaction_id": "t", "event_time": "2024-03-05T03:00:00+09:00", "amount": 20.0, "code": "5411"} | fields


def test_frames_dicts_and_topic_records_get_the_decisions_of_the_file(shop):
    frame, table, scorer = shop
    scores = scorer.bundle.score(table.transactions())
    actions = np.where(scores >= scorer.policy.threshold, "review", "approve")
    assert set(actions) == {"review", "approve"}
    records = [
        {"transaction_id": row.id, "event_time": f"{row.date}T{row.time}", "amount": row.amount, "code": row.code}
        for row in frame.itertuples()
    ]
    for decided in (
        scorer.decide(frame),
        *(pd.DataFrame(scorer.decide(r)) for r in (records, frame.to_dict("records"))),
    ):
        assert decided.to_dict("list") == {
            "transaction_id": frame["id"].tolist(),
            "event_time": table.times.tolist(),
            "score": scores.tolist(),
            "action": actions.tolist(),
            "threshold": [scorer.policy.threshold] * len(frame),
            "model": [scorer.bundle.metadata.id] * len(frame),
        }
    decoded = TransactionDecoder(table.schema, TopicMapping("topic")).decode([json.dumps(r).encode() for r in records])
    assert decoded.transactions.times.tolist() == table.times.tolist()
    assert scorer.score(decoded.transactions).scores.tolist() == scores.tolist()
    assert [scorer.decide(record) for record in records[:50]] == json.loads(json.dumps(scorer.decide(records[:50])))


@pytest.mark.parametrize("shape", ["ulb", "paysim", "cards"])
def test_the_known_data_sets_as_pandas_reads_them(shape, tmp_path):
    write_table(synthetic_chunks(4000, shape=shape, fraud_rate=0.03), path := tmp_path / "rows.csv")
    table, frame = read_table(path), pd.read_csv(path)
    scorer = Scorer(train(table, SMALL).bundle)
    scores = scorer.bundle.score(with_history(replace(table, frauds=None)).transactions()).tolist()
    assert scorer.decide(frame)["score"].tolist() == scores
    assert [scorer.decide(row)["score"] for row in frame[::500].to_dict("records")] == scores[::500]


def test_a_frame_keeps_its_index_and_its_ids_and_labels_are_not_checked(shop):
    frame, _, scorer = shop
    odd = frame.iloc[[7, 3, 3]].assign(is_fraud="pending", notes=[[1], {"a": 2}, None])
    assert scorer.decide(odd).equals(scorer.decide(frame).iloc[[7, 3, 3]])
    assert scorer.decide(frame[:0]).columns.tolist() == scorer.decide(odd).columns.tolist()
    assert scorer.decide([]) == []
    by_id = scorer.decide(frame[:2].assign(id=[7, 8]).set_index("id"))
    assert (by_id.index.tolist(), by_id["transaction_id"].tolist()) == ([7, 8], ["7", "8"])


def test_unseen_categories_are_warned_of_once(shop, caplog):
    scorer = Scorer(shop[2].bundle)
    for code in ("5411", "new", "newer"):
        scorer.decide(payment(code=code))
    assert [record.getMessage().split(".")[0][-3:] for record in caplog.records] == [": 1"]


def test_python_values_count_as_their_plain_forms(shop):
    scorer = shop[2]
    plain = scorer.decide(payment())
    local = datetime(2024, 3, 5, 3)
    for fields in (
        {"event_time": local},
        {"event_time": np.datetime64(local)},
        {"event_time": pd.Timestamp(local, tz="Asia/Tokyo")},
        {"event_time": np.int64(plain["event_time"])},
        {"event_time": plain["event_time"] * 1000},
        {"amount": Decimal("20.00"), "code": np.int64(5411)},
        {"amount": "20", "code": "5411"},
    ):
        assert scorer.decide(payment(**fields)) == plain
    assert scorer.decide(pd.Series(payment())) == plain
    missing = scorer.decide(payment(amount=None, code=None))
    assert [scorer.decide(payment(amount=blank, code=blank)) for blank in ("", pd.NA, np.nan)] == [missing] * 3
    assert plain["action"] == "review"
    assert scorer.decide(payment(event_time="2024-03-05T03:00:00Z"))["action"] == "approve"


SPELLINGS = [5411, 5411.0, "5411", "5411.0", " 5411 ", "5411\0", True, "TRUE", 1, 1.0, "Web-Shop", "", None, "new"]


@given(st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=6))
def test_a_category_scores_alike_from_a_file_a_topic_and_python(shop, tmp_path_factory, codes):
    scorer = shop[2]
    records = [payment(transaction_id=f"t{row}", code=code) for row, code in enumerate(codes)]
    path = tmp_path_factory.getbasetemp() / "spellings.parquet"
    pd.DataFrame(records).assign(code=[None if code is None else str(code) for code in codes]).to_parquet(path)
    from_file = read_table(path, scorer.bundle.schema).transactions()
    values = [json.dumps(record).encode() for record in records]
    from_topic = TransactionDecoder(scorer.bundle.schema, TopicMapping("topic")).decode(values).transactions
    scores = [decision["score"] for decision in scorer.decide(records)]
    assert scorer.score(from_file).scores.tolist() == scorer.score(from_topic).scores.tolist() == scores
    assert scorer.bundle.reasons(from_file) == scorer.bundle.reasons(from_topic)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"event_time": 1.7e9, "amount": 1}, "row 2 has no field 'code'"),
        (payment(amount="Jane Secret"), "row 2, column 'amount'.* is not a number"),
        (payment(amount=[1, 2]), "row 2, column 'amount'.* is not a number"),
        (payment(amount=1e39), "row 2, column 'amount'.* too large"),
        (payment(amount=10**400), "row 2, column 'amount'.* too large"),
        (payment(event_time="Jane Secret"), "row 2, column 'event_time'.* is not a time"),
        (payment(event_time=None), "row 2, column 'event_time'.* is not a time"),
        ("Jane Secret", "row 2 is a str"),
    ],
)
def test_a_bad_record_is_named_and_not_quoted(shop, record, cause):
    with pytest.raises(TauwatchError, match=cause) as error:
        shop[2].decide([payment(), record])
    assert "Secret" not in str(error.value)


def test_a_frame_that_lacks_a_feature_is_refused(shop):
    frame, _, scorer = shop
    with pytest.raises(TauwatchError, match="'code', which the model needs"):
        scorer.decide(frame.drop(columns="code"))
    rows = frame[:2].to_dict("records")
    del rows[1]["code"]
    with pytest.raises(TauwatchError, match="row 2 has no field 'code'"):
        scorer.decide(rows)


def test_a_saved_bundle_under_another_threshold(shop, tmp_path):
    scorer = shop[2]
    scorer.bundle.save(tmp_path / "model.tauwatch")
    daytime = payment(event_time="2024-03-05T12:00:00")
    assert Scorer(tmp_path / "model.tauwatch").decide(daytime) == scorer.decide(daytime)
    eager = Scorer(scorer.bundle, with_fields(scorer.policy, threshold=0.0)).decide(daytime)
    assert (scorer.decide(daytime)["action"], eager["action"], eager["threshold"]) == ("approve", "review", 0)


class LargeAmounts:
    """A model that is no forest."""

    kind, base_rate = "large amounts", 0.0

    def __init__(self, arrays):
        self._arrays, self.n_features = dict(arrays), len(arrays["weights"])

    def contributions(self, inputs):
        return np.clip(inputs * self._arrays["weights"], 0, 1)

    def score(self, inputs):
        return self.contributions(inputs).sum(axis=1)

    def arrays(self):
        return self._arrays


def test_a_bundle_holds_any_kind_of_model(shop, monkeypatch):
    bundle = shop[2].bundle
    weights = np.eye(bundle.features.width)[0] / 128
    data = replace(bundle, model=LargeAmounts({"weights": weights})).to_bytes()
    with pytest.raises(TauwatchError, match="no model of kind 'large amounts'"):
        Bundle.from_bytes(data)
    monkeypatch.setitem(MODEL_KINDS, LargeAmounts.kind, LargeAmounts)
    decided = Scorer(Bundle.from_bytes(data)).decide([payment(amount=0), payment(amount=128)])
    assert [(one["score"], one["action"]) for one in decided] == [(0, "approve"), (1, "review")]
