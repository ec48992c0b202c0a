import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score

from support.training import NO_HISTORY, START, payments, quick, saved
from tauwatch.datasets import ColumnChoices, read_table, synthetic_table
from tauwatch.domain import Costs, TauwatchError
from tauwatch.domain.times import DAY
from tauwatch.models import Bundle
from tauwatch.models.adoption import bundle_from_sklearn
from tauwatch.models.options import Hyperparameters
from tauwatch.models.rows import Examples
from tauwatch.models.training.data import prepare
from tauwatch.models.training.engines import fit_sklearn
from tauwatch.models.training.label_maturity import known_labels
from tauwatch.models.training.splits import folds_for
from tauwatch.models.training.trainer import train

ENGINES = ["sklearn", "xgboost"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return read_table(saved(payments(), tmp_path_factory.mktemp("training") / "payments.csv"), None, NO_HISTORY)


def test_the_forest_is_the_one_that_scikit_learn_fits_in_one_go(table):
    options = quick(forest=Hyperparameters(trees=23))
    data = prepare(table, options)
    rows = data.examples.take(data.split.train)
    plain = RandomForestClassifier(23, max_depth=20, class_weight={False: 1, True: 20}, random_state=42)
    expected = plain.fit(rows.inputs, rows.frauds).predict_proba(data.examples.inputs)[:, 1]
    assert train(table, options).bundle.score(table.transactions()) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("noise", "leaf"), [(1.0, 5), (0.0, 1)])
def test_leaves_are_larger_only_where_single_rows_mislead(noise, leaf):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(11_000, 2)).astype(np.float32)
    risk = inputs.sum(axis=1) + noise * random.normal(size=11_000)
    examples = Examples(inputs, risk > np.quantile(risk, 0.9), np.ones(11_000))
    assert fit_sklearn(examples, Hyperparameters(trees=10), 0, lambda _: None).min_samples_leaf == leaf


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("more", [{}, {"rule": "argmin", "search": 2}, {"costs": Costs(by_amount=True)}])
def test_the_test_rows_labels_change_nothing_in_the_model_or_its_threshold(table, engine, more):
    options = quick(engine=engine, forest=Hyperparameters(trees=4), **more)
    is_test = np.arange(len(table)) >= 2550
    honest, flipped = train(table, options), train(dataclasses.replace(table, frauds=table.frauds ^ is_test), options)
    assert honest.bundle.metadata == flipped.bundle.metadata
    assert np.array_equal(honest.test.scores, flipped.test.scores)
    assert honest.report.test.frauds + flipped.report.test.frauds == 450


def test_another_seed_gives_another_model(table):
    assert train(table, quick(seed=1)).bundle.metadata.id != train(table, quick(seed=2)).bundle.metadata.id


def test_thinning_easy_rows_leaves_the_xgboost_forest_as_good_as_scikit_learns():
    table = synthetic_table(70_000, fraud_rate=0.01)
    slow, fast = (
        train(table, quick(engine=engine, forest=Hyperparameters(trees=30), fractions=(60, 5, 35))).test
        for engine in ENGINES
    )
    assert average_precision_score(fast.frauds, fast.scores) > average_precision_score(slow.frauds, slow.scores) - 0.03


def test_a_search_ships_the_shape_that_did_best(table):
    done = train(table, quick(engine="xgboost", search=3))
    trials = done.report.search
    assert len({trial.forest for trial in trials}) == 3
    best = max(trials, key=lambda trial: trial.average_precision).forest
    assert done.bundle.metadata == train(table, quick(engine="xgboost", forest=best)).bundle.metadata


@pytest.mark.parametrize("engine", ENGINES)
def test_missing_values_train_and_can_themselves_signal_fraud(engine, tmp_path):
    frame = payments()
    frame.loc[(frame["is_fraud"] == 1) | (frame.index % 50 == 0), "distance"] = np.nan
    report = train(read_table(saved(frame, tmp_path / "holes.csv")), quick(engine=engine)).report
    assert report.test.recall > 0.9


def test_too_few_frauds_is_an_error_that_counts_them(table):
    with pytest.raises(TauwatchError, match=r"too few frauds.* has 4 in 3,000 rows"):
        train(dataclasses.replace(table, frauds=np.arange(3000) % 750 == 0), quick())
    with pytest.raises(TauwatchError, match=r"validation part has 0 .* has 50 in all"):
        train(dataclasses.replace(table, frauds=np.arange(3000) < 50), quick())


def test_a_thin_validation_part_is_helped_out_by_the_training_rows(table):
    frauds = table.frauds & (np.arange(3000) < 2100)
    frauds[2200] = True
    done = train(dataclasses.replace(table, frauds=frauds), quick())
    assert done.report.validation.frauds == 1
    assert len(done.bundle.metadata.reference.fraud_scores) == frauds.sum()


def test_all_rows_learns_the_newest_pattern_and_reports_no_score_of_a_fitted_row(tmp_path):
    frame = payments()
    new = (frame.index > 2800) & (frame.index % 5 == 0)
    frame.loc[new, ["amount", "distance", "kind", "is_fraud"]] = (0.5, -4.0, "PAY", 1)
    table = read_table(saved(frame, tmp_path / "new.csv"), None, NO_HISTORY)
    transactions = table.transactions()
    held_back, done = train(table, quick()).bundle, train(table, quick(all_rows=True))
    scores = done.bundle.score(transactions)
    assert not held_back.policy.decide(held_back.score(transactions), transactions.amounts)[new].any()
    assert done.bundle.policy.decide(scores, transactions.amounts)[new].all()
    assert (done.report.train.rows, done.report.test.rows) == (3000, 0)
    assert done.report.validation.pr_auc < 0.999 < average_precision_score(table.frauds, scores)
    assert done.bundle.seen_rows(table).all()


def test_labels_as_of_hides_later_labels_and_weighs_young_rows_by_the_delays_seen():
    table = synthetic_table(40_000, days=120, fraud_rate=0.05)
    delays = np.random.default_rng(0).uniform(0, 20 * DAY, len(table))
    table = dataclasses.replace(table, label_times=np.where(table.frauds, table.times + delays, np.nan))
    ages = START + 100 * DAY - table.times
    frauds, weights = known_labels(table, START + 100 * DAY)
    assert np.array_equal(frauds, table.frauds & (delays <= ages))
    assert (weights[frauds] == 1).all() and (weights[ages < 0] == 0).all()
    assert weights[~frauds] == pytest.approx((ages / (20 * DAY)).clip(0, 1)[~frauds], abs=0.04)


def test_young_rows_count_less_even_when_labels_have_no_dates(table):
    _, weights = known_labels(table, table.times.max())
    young = weights[~table.frauds & (table.times > table.times.max() - 20 * DAY)]
    assert (np.diff(young) <= 0).all() and 0.4 < young[0] < 0.6 and young[-1] < 0.01


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_with_little_exposure_are_not_taken_for_legitimate(engine, tmp_path):
    frame = payments().assign(label_exposure=1.0)
    # Of a new kind of fraud, one chargeback in fifty has come.
    new = frame.index % 6 == 0
    frame.loc[new, ["amount", "distance", "kind", "is_fraud", "label_exposure"]] = (0.5, -4.0, "PAY", 0, 0.02)
    frame.loc[frame.index % 300 == 0, "is_fraud"] = 1
    table = read_table(saved(frame, tmp_path / "export.csv"), None, NO_HISTORY)
    weighted, plain = (
        train(each, quick(engine=engine, all_rows=True)).bundle
        for each in (table, dataclasses.replace(table, label_maturity=None))
    )
    rows = table.transactions().take(new)
    assert weighted.policy.decide(weighted.score(rows), rows.amounts).mean() > 0.9
    assert weighted.score(rows).mean() > plain.score(rows).mean() + 0.4


def test_a_users_own_forest_becomes_a_bundle(tmp_path):
    frame = payments().rename(columns={"event_time": "at", "is_fraud": "bad"})
    frame = pd.concat([frame, pd.get_dummies(frame["kind"], dtype=int)], axis=1)
    names = ["distance", "CASH_OUT", "amount"]
    fitted, validation = frame[:2000], frame[2000:]
    forest = RandomForestClassifier(10, random_state=0).fit(fitted[names], fitted["bad"])
    columns = ColumnChoices(time_column="at", label_column="bad")
    bundle = Bundle.from_bytes(bundle_from_sklearn(forest, validation, columns, quick(rule="argmin")).to_bytes())
    expected = forest.predict_proba(validation[names])[:, 1]
    table = read_table(saved(validation, tmp_path / "validation.csv"), bundle.schema)
    assert bundle.score(table.transactions()) == pytest.approx(expected)
    costs = [
        Costs().total(expected >= cut, table.frauds, expected) for cut in (bundle.policy.threshold, *set(expected))
    ]
    assert costs[0] == min(costs)
    with pytest.raises(TauwatchError, match="pass the names"):
        bundle_from_sklearn(forest.fit(fitted[names].to_numpy(), fitted["bad"]), validation, columns)


def looped_export(tmp_path, rows, mark="~"):
    """The first rows of endless passes over 1,000 payments whose labels no feature tells."""
    once = payments(1000, fraud_rate=0.1).drop(columns="card_id")
    once["is_fraud"] = np.random.default_rng(1).permutation(once.is_fraud)
    passes = [
        once.assign(
            transaction_id=once.index.astype(str) + (f"{mark}{number + 1}" if number else ""),
            event_time=once.event_time + 126 * DAY * number,
            label_exposure=1.0,
        )
        for number in range(rows // 1000 + 1)
    ]
    return read_table(saved(pd.concat(passes)[:rows], tmp_path / "export.csv"))


def test_copies_from_a_looped_replay_do_not_vouch_for_each_other(tmp_path):
    def precision(mark):
        rows = train(looped_export(tmp_path, 4000, mark), quick(all_rows=True)).validation
        return average_precision_score(rows.frauds, rows.scores)

    assert precision("~") < 0.2
    assert precision("-") > 0.9


@pytest.mark.parametrize("split", ["temporal", "random"])
def test_cross_validation_keeps_a_rows_copies_in_one_fold(tmp_path, split):
    table = looped_export(tmp_path, 3000)
    folds = folds_for(quick(split=split), table, table.frauds)
    assert [np.intersect1d(fitted % 1000, held % 1000).size for fitted, held in folds] == [0] * 5


def test_copies_of_training_rows_are_not_held_out(tmp_path):
    split = prepare(looped_export(tmp_path, 1200), quick()).split
    assert (split.train.max(), split.validation.max(), len(split.test)) == (839, 999, 0)
    with pytest.raises(TauwatchError, match=r"looped replay.*--all-rows"):
        prepare(looped_export(tmp_path, 4000), quick())


def test_ids_that_only_look_like_a_loops_are_rows_of_their_own(tmp_path):
    frame = payments().assign(transaction_id=[f"shop~{row}" for row in range(3000)], label_exposure=1.0)
    assert sum(map(len, prepare(read_table(saved(frame, tmp_path / "export.csv")), quick()).split)) == 3000
