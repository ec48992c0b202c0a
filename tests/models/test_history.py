"""Training, `score` and the Python scorer with history."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.cards import quick_bundle
from support.command import tauwatch, tauwatch_json
from support.training import payments, saved
from tauwatch.datasets import ColumnChoices, read_table, synthetic_table
from tauwatch.datasets.history import table_chargebacks, table_events, with_history
from tauwatch.domain import TauwatchError
from tauwatch.domain.times import DAY
from tauwatch.models import Bundle, Scorer


def cost(bundle, table, rows):
    transactions = table.transactions().take(rows)
    alerts = Scorer(bundle).score(transactions).alerts
    return bundle.policy.costs.total(alerts, table.frauds[rows], transactions.amounts)


def test_history_is_on_where_cards_repeat(tmp_path):
    frame = payments().assign(terminal_id=lambda frame: "T" + (frame.index % 700).astype(str))
    schema = read_table(file := saved(frame, tmp_path / "cards.csv")).schema
    assert (schema.history, schema.merchant_column, schema.habit_column) == (True, "terminal_id", "kind")
    assert not read_table(file, None, ColumnChoices(history=False)).schema.history
    once = frame.assign(card_id=[f"4929{row:012}" for row in frame.index])
    assert not read_table(saved(once, tmp_path / "once.csv")).schema.history
    assert not synthetic_table(2000, shape="paysim").schema.history
    with pytest.raises(TauwatchError, match="history needs a card or a merchant"):
        read_table(saved(frame.drop(columns=["card_id", "terminal_id"]), file), None, ColumnChoices(history=True))


def test_a_named_merchant_is_no_feature_and_must_be_there(tmp_path):
    frame, named = payments().assign(till=lambda frame: frame.index % 30), ColumnChoices(merchant_column="till")
    schema = read_table(file := saved(frame, tmp_path / "cards.csv"), None, named).schema
    assert (schema.merchant_column, schema.numeric) == ("till", ("amount", "distance"))
    with pytest.raises(TauwatchError, match="no merchant in any row"):
        read_table(saved(frame.assign(till=None), file), None, named)
    with pytest.raises(TauwatchError, match="no column 'card_id', which the model's history needs"):
        read_table(saved(frame.drop(columns="card_id"), file), schema)


def test_the_command_line_chooses_and_like_follows(tmp_path):
    file = saved(payments().assign(where=lambda frame: "T" + (frame.index % 700).astype(str)), tmp_path / "cards.csv")

    def features(name, *options):
        return tauwatch_json("train", file, "--out", tmp_path / name, "--trees", 5, *options)["features"]

    assert "card's spending" not in features("plain", "--no-history")
    assert "card's spending" not in features("again", "--like", tmp_path / "plain")
    upgraded = features("new", "--like", tmp_path / "plain", "--history", "--merchant-column", "where")
    assert {"card's spending", "merchant's frauds"} <= set(upgraded)


def test_history_lowers_the_cost_and_a_cold_start_is_safe(shop):
    plain = quick_bundle(read_table(shop.file, None, ColumnChoices(history=False)))
    held_out = np.flatnonzero(~shop.bundle.seen_rows(shop.table))
    without = cost(plain, shop.table, held_out)
    assert cost(shop.bundle, shop.table, held_out) < 0.7 * without
    assert cost(shop.bundle, with_history(shop.table.take(held_out)), np.arange(len(held_out))) < without
    blank = replace(shop.table, history=None).transactions()
    differs = Scorer(shop.bundle).score(blank).alerts != Scorer(plain).score(blank).alerts
    assert differs.mean() < 1e-3


def test_changing_a_label_that_was_not_yet_known_changes_no_score(shop):
    table = shop.table
    known_at = np.full(len(table), np.nan)
    known_at[table.frauds] = table_chargebacks(table, table_events(table)["id"])["time"]
    now = table.times[0] + 50 * DAY
    changed = (table.times < now) & ~(known_at < now) & (np.arange(len(table)) % 3 == 0)
    label_times = np.where(changed, now, known_at)
    other = with_history(replace(table, frauds=table.frauds ^ changed, label_times=label_times))
    differs = shop.bundle.score(other.transactions()) != shop.scores
    assert (changed & table.frauds).any() and not differs[table.times < now].any()
    assert differs[table.times > now + 2 * DAY].mean() > 0.1


def test_score_reads_a_file_in_any_order(shop, tmp_path):
    frame = pd.read_parquet(shop.file)
    shuffled = pd.concat(
        group for _, group in sorted(frame.groupby(frame.event_time.dt.date), key=lambda day: -day[0].day)
    )
    shuffled.to_parquet(file := tmp_path / "shuffled.parquet")
    tauwatch("score", file, "--model", shop.model, "--out", out := tmp_path / "scores.parquet")
    assert pd.read_parquet(out).set_index("transaction_id").score[shop.ids].tolist() == shop.scores.tolist()


def test_a_python_scorer_keeps_the_same_history(shop):
    scorer, half = Scorer(Bundle.load(shop.model)), len(shop.ids) // 2
    for label in shop.chargebacks:
        scorer.add_chargeback(label["transaction_id"], label["event_time"])
    found = scorer.decide(pd.DataFrame(shop.records[:half])).score.tolist()
    found += [scorer.decide(record)["score"] for record in shop.records[half : half + 50]]
    found += [decision["score"] for decision in scorer.decide(shop.records[half + 50 :])]
    assert found == shop.scores.tolist()

    last = shop.records[-1]
    assert scorer.decide(last)["score"] == found[-1]
    assert scorer.decide(last | {"amount": 5000, "device_trust": 0.01})["score"] > found[-1] + 0.05


@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_a_python_scorer_starts_warm(shop, tmp_path, read):
    half = len(shop.ids) // 2
    pd.read_parquet(shop.file)[:half].drop(columns="is_fraud").to_csv(file := tmp_path / "past.csv", index=False)
    scorer = Scorer(shop.bundle)
    scorer.warm(read(file))
    for label in shop.chargebacks:
        scorer.add_chargeback(label["transaction_id"], pd.Timestamp(round(label["event_time"]), unit="s"))
    assert [decision["score"] for decision in scorer.decide(shop.records[half:])] == shop.scores[half:].tolist()


def test_contributions_add_up_with_history_and_without(shop):
    transactions = shop.table.transactions().take(slice(0, 1000, 4))
    assert 0.1 < shop.bundle.model.is_cold(shop.bundle.features.matrix(transactions)).mean() < 0.9
    explained = shop.bundle.explain(transactions)
    np.testing.assert_allclose(explained.base_rate + explained.contributions.sum(1), shop.scores[:1000:4], atol=1e-6)


def test_reasons_read_as_an_analyst_would_say_them(shop):
    scorer, start = Scorer(shop.bundle), shop.records[0]["event_time"]
    usual = [
        shop.records[0] | {"transaction_id": day, "event_time": start + day * DAY, "amount": 90} for day in range(60)
    ]
    spree = [usual[-1] | {"transaction_id": f"s{n}", "event_time": start + 60 * DAY, "amount": 400} for n in range(3)]
    frame = pd.DataFrame([*usual, *spree])
    table = with_history(read_table(saved(frame, shop.file.with_name("spree.csv")), scorer.bundle.schema))
    said = {reason.feature: reason.value for reason in shop.bundle.reasons(table.transactions(), 20)[-1]}
    assert said["card's spending"] == "spent 1,250 in about a day; usually 90"


def test_a_missing_amount_is_not_taken_for_a_payment_of_nothing(shop):
    features, rows = shop.bundle.features, shop.table.transactions().take(np.flatnonzero(shop.table.frauds))
    rows = replace(rows, amounts=rows.amounts * np.nan)
    inputs = features.matrix(rows)
    assert np.isnan(inputs).all(axis=0).sum() == 3
    asked = [(features.names.index(f"amount for the {whose}"), 1.0) for whose in ("card", "category")]
    said = features.reasons(rows, inputs, [asked])[0]
    assert [reason.value.split(";")[0] for reason in said] == ["the amount is missing"] * 2
