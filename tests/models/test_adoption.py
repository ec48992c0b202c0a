import json
import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from support.command import tauwatch, tauwatch_json
from support.training import payments, saved, scored
from tauwatch.datasets import ColumnChoices, read_table
from tauwatch.domain import BadRecord, Costs, Limits, TauwatchError
from tauwatch.models import Bundle, Scorer, TrainingOptions
from tauwatch.models.adoption import adopt, bundle_from_sklearn
from tauwatch.models.thresholds.selection import choose_policy
from tauwatch.stream.serde.mapping import TopicMapping
from tauwatch.stream.serde.transactions import TransactionDecoder

NAMES = ["kind", "km from home", "amount"]


def rows(seed):
    frame = payments(seed=seed).rename(columns={"distance": "km from home"})
    frame.loc[frame.index % 9 == 0, "km from home"] = np.nan
    frame.loc[frame.index % 50 == 0, "kind"] = None
    return frame.astype({"kind": "category"})


def by_every_route(bundle, frame, path):
    """The scores of a file, of a topic's records, of a DataFrame and of dicts."""
    bundle = Bundle.from_bytes(bundle.to_bytes())
    records = frame.astype(object).where(frame.notna(), None).assign(transaction_id=frame.index).to_dict("records")
    decoded = TransactionDecoder(bundle.schema, TopicMapping("t")).decode([json.dumps(one).encode() for one in records])
    return [
        bundle.score(read_table(saved(frame, path), bundle.schema).transactions()),
        bundle.score(decoded.transactions),
        Scorer(bundle).decide(frame).score.to_numpy(),
        np.array([decision["score"] for decision in Scorer(bundle).decide(records)]),
    ]


def fitted(library, labels=None):
    frame = rows(0)
    model = {
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, verbose=-1, n_jobs=1),
        "xgboost": xgboost.XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1),
        "sklearn": HistGradientBoostingClassifier(max_iter=20),
    }[library]
    return model.fit(frame[NAMES], frame.is_fraud if labels is None else frame.is_fraud.map(labels))


@pytest.mark.parametrize("source", ["lightgbm.txt", "xgboost.json", "xgboost.ubj", "lightgbm", "xgboost", "sklearn"])
def test_an_adopted_model_scores_as_its_library_does_by_every_route(source, tmp_path):
    model, frame = fitted(source.split(".")[0]), rows(1)
    if "." in source:
        getattr(model, "booster_", model).save_model(tmp_path / source)
    bundle = adopt(tmp_path / source if "." in source else model, saved(frame, tmp_path / "validation.csv")).bundle
    for scores in by_every_route(bundle, frame, tmp_path / "rows.csv"):
        assert scores == pytest.approx(model.predict_proba(frame[NAMES])[:, 1], abs=1e-6)

    transactions = read_table(tmp_path / "rows.csv", bundle.schema).transactions()
    names, contributions, base_rate = bundle.explain(transactions)
    assert base_rate + contributions.sum(axis=1) == pytest.approx(bundle.score(transactions))
    raised = contributions[:, names.index("kind")]
    assert raised[frame.kind == "CASH_OUT"].mean() > 0 > raised[frame.kind == "PAY"].mean()
    top = int(bundle.score(transactions).argmax())
    shown = {reason.feature: reason.value for reason in bundle.reasons(transactions)[top]}
    assert shown["amount"] == frame.amount[top]
    assert not any(b"CASH_OUT" in array.tobytes() for array in bundle.model.arrays().values())


def test_values_on_lightgbms_splits_go_its_way_from_a_file(tmp_path):
    model = fitted("lightgbm")
    cuts = model.booster_.trees_to_dataframe().query("split_feature == 'amount'").threshold.to_numpy(float)
    frame = rows(1)
    frame["amount"] = np.resize(np.concatenate([cuts, np.nextafter(cuts, np.inf), cuts.round(3)]), len(frame))
    for scores in by_every_route(adopt(model, rows(2)).bundle, frame, tmp_path / "rows.csv"):
        assert scores == pytest.approx(model.predict_proba(frame[NAMES])[:, 1], abs=1e-6)


@pytest.mark.parametrize("library", ["forest", "sklearn"])
def test_fraud_is_found_by_its_name_and_not_by_its_place(library):
    words, frame = {1: "fraud", 0: "legit"}, rows(1)
    names = NAMES if library == "sklearn" else NAMES[1:]
    forest = RandomForestClassifier(10, random_state=0).fit(rows(0)[NAMES[1:]], rows(0).is_fraud.map(words))
    model = fitted(library, words) if library == "sklearn" else forest
    decided = Scorer(bundle_from_sklearn(model, frame.assign(is_fraud=frame.is_fraud.map(words)))).decide(frame)
    assert decided.score.to_numpy() == pytest.approx(model.predict_proba(frame[names])[:, 0], abs=1e-6)
    assert (decided.action == "review").mean() < 0.3


def test_a_model_may_take_the_time_and_the_card_as_numbers(tmp_path):
    frame = rows(0).rename(columns={"event_time": "Time"})
    frame["Time"], frame["card_id"] = frame.Time - frame.Time.min(), frame.card_id.str[-3:].astype(int)
    names = ["Time", "card_id", "amount"]
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(frame[names], frame.is_fraud)
    bundle = adopt(model, frame).bundle
    table = read_table(saved(frame, tmp_path / "rows.csv"), bundle.schema)
    assert bundle.score(table.transactions()) == pytest.approx(model.predict_proba(frame[names])[:, 1], abs=1e-6)
    assert table.times.tolist() == frame.Time.tolist()


def vendor(seed=0, count=3000):
    """Payments, and the true log-odds of fraud."""
    frame, random = payments(count, seed), np.random.default_rng(seed)
    odds = random.normal(-5, 2, count)
    return frame.assign(is_fraud=(random.random(count) < expit(odds)).astype(int)), odds


SCALES = {
    "0 to 999": lambda odds: np.rint(999 * expit(odds / 2 + 1)),
    "under 0.001": lambda odds: expit(odds) / 1000,
    "near 1": lambda odds: 1 - expit(-odds) / 1e7,
    "negative": lambda odds: 50 * odds - 1000,
    "1 to 10": lambda odds: np.rint(odds + 9).clip(1, 10),
}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_a_score_is_kept_exactly_and_breaks_even_where_it_should(scale, tmp_path):
    frame, odds = vendor(count=20_000)
    frame["risk"] = scale(odds)
    bundle = adopt(None, frame, score_column="risk").bundle
    for scores in by_every_route(bundle, frame[:500], tmp_path / "rows.csv"):
        assert scores.tolist() == frame.risk[:500].tolist()
    even = -np.log(20)
    assert scale(np.array(even - 0.3)) <= bundle.policy.threshold <= scale(np.array(even + 0.8))
    candidates = np.array(bundle.policy.candidates)
    assert (np.diff(candidates) > 0).all()
    assert 6 <= np.count_nonzero(candidates < bundle.policy.threshold) <= 24


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9) | st.sampled_from([0.0, 1.0, 5e-324]), st.booleans()), min_size=2),
    st.sampled_from(["calibrated", "argmin"]),
    st.booleans(),
)
def test_any_scores_give_a_policy_whose_candidates_are_in_order_and_can_be_set(pairs, rule, by_amount):
    scores, frauds = np.array([*pairs, (0, 0), (0, 1)]).T
    known = scored(scores, frauds)
    known = type(known)(**vars(known) | {"scale": "any"})
    policy = choose_policy(known, rule, Costs(by_amount=by_amount), Limits())
    assert policy.bounds[0] <= policy.candidates[0] <= policy.candidates[-1] <= policy.bounds[1]
    assert list(policy.candidates) == sorted(policy.candidates)


@pytest.mark.parametrize("costs", [Costs(), Costs(fp=5, by_amount=True)])
def test_a_given_threshold_alerts_on_the_scores_at_or_above_it(costs):
    frame, odds = vendor()
    frame["risk"] = expit(odds + 4).round(1)
    bundle, report = adopt(None, frame, options=TrainingOptions(costs=costs), score_column="risk", threshold=0.7)
    alerts = Scorer(bundle).decide(frame).action == "review"
    assert alerts.tolist() == (frame.risk >= 0.7).tolist()
    missed = frame.amount[~alerts & (frame.is_fraud == 1)]
    false_alerts = np.count_nonzero(alerts & (frame.is_fraud == 0))
    cost = missed.sum() + 5 * false_alerts if costs.by_amount else 20 * len(missed) + false_alerts
    assert report.validation.cost == pytest.approx(cost)


def test_a_transaction_with_no_score_is_never_taken_for_a_safe_one(tmp_path, caplog):
    frame, odds = vendor()
    frame["risk"] = np.where(frame.index == 4, np.nan, odds)
    bundle = adopt(None, frame, score_column="risk").bundle
    assert "Left out 1 rows" in caplog.text
    assert 4 not in read_table(saved(frame, tmp_path / "rows.csv"), bundle.schema).rows
    record = {"transaction_id": "a", "event_time": 1e9, "risk": None}
    decoded = TransactionDecoder(bundle.schema, TopicMapping("t")).decode([json.dumps(record).encode()])
    assert decoded.causes == {0: "risk is missing, and it is the score"}
    with pytest.raises(BadRecord, match="row 1: risk is missing"):
        Scorer(bundle).decide(record)


def test_what_cannot_be_adopted_is_refused_with_its_cause(tmp_path):
    frame, model = rows(1), fitted("lightgbm")
    (tmp_path / "model.txt").write_bytes(pickle.dumps(model))
    nameless = xgboost.XGBClassifier(n_estimators=2).fit(frame[NAMES[1:]].to_numpy(), frame.is_fraud)
    twins = frame.assign(kind=frame.kind.cat.rename_categories({"PAY": "debit"}))
    blank = frame.assign(kind=frame.kind.cat.rename_categories({"PAY": ""}))
    for cause, arguments, named in [
        ("blank category", (HistGradientBoostingClassifier(max_iter=2).fit(blank[NAMES], blank.is_fraud), blank), {}),
        ("pickle", (tmp_path / "model.txt", frame), {}),
        ("'amount', which the model takes", (model, frame.drop(columns="amount")), {}),
        ("names of the model's 2 columns", (nameless, frame), {}),
        ("one category", (HistGradientBoostingClassifier(max_iter=2).fit(twins[NAMES], twins.is_fraud), twins), {}),
        ("higher score must mean more risk", (None, frame.assign(trust=-frame.amount)), {"score_column": "trust"}),
        ("the label or the id", (None, frame), {"score_column": "is_fraud"}),
        ("lies between 0 and 1", (model, frame), {"threshold": 700}),
        ("either a model or", (model, frame), {"score_column": "amount"}),
    ]:
        with pytest.raises(TauwatchError, match=cause):
            adopt(*arguments, **named)
    assert adopt(nameless, frame, ColumnChoices(), None, NAMES[1:]).report.validation.pr_auc > 0.5


def test_two_commands_say_that_a_vendors_threshold_is_stale(tmp_path):
    frame, odds = vendor(count=30_000)
    frame["vendor_score"] = SCALES["0 to 999"](odds)
    file, bundle = saved(frame, tmp_path / "scores.csv"), tmp_path / "vendor.tauwatch"
    said = tauwatch(
        "adopt", "--score-column", "vendor_score", "--validation", file, "--threshold", 700, "--out", bundle
    )
    assert "Threshold 700 (given)" in said.stdout
    result = tauwatch_json("backtest", file, "--model", bundle)
    refit = next(flag for flag in result["flags"] if flag["kind"] == "refit")
    assert refit["threshold"] == 700
    assert result["monitor"]["suspicions"] == []  # the threshold was always dear, and nothing has got worse
    assert refit["recommended_threshold"] == pytest.approx(SCALES["0 to 999"](-np.log(20)), abs=60)
    keep, follow, auto, hindsight = (strategy["cost"] for strategy in result["strategies"])
    assert max(follow, auto) < hindsight + 0.2 * (keep - hindsight)
