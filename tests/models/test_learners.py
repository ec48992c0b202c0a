"""Boosting as a learner, and what every learner must do with either engine."""

import dataclasses
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from scipy.special import expit
from threadpoolctl import threadpool_limits

from support.training import NO_HISTORY, payments, quick, saved
from tauwatch.cli.commands.train import train as train_command
from tauwatch.datasets import read_table
from tauwatch.domain import Calibration, Costs, TauwatchError
from tauwatch.models import Bundle
from tauwatch.models.cold_start import ColdStartPair
from tauwatch.models.options import BoostingParameters, Hyperparameters
from tauwatch.models.rows import Examples
from tauwatch.models.training import train
from tauwatch.models.training.bins import MOST_BINS, Bins
from tauwatch.models.training.engines import fit_trees

FOREST, BOOSTING = Hyperparameters(trees=16), BoostingParameters(trees=30, learning_rate=0.3, feature_share=1)
each_engine = pytest.mark.parametrize("engine", ["sklearn", "xgboost"])
each_learner = pytest.mark.parametrize("parameters", [FOREST, BOOSTING], ids=["forest", "boosting"])


def boosting(**options):
    return quick(**{"learner": "boosting", "boosting": BOOSTING, **options})


def examples(inputs, frauds):
    return Examples(np.asarray(inputs, np.float32).reshape(len(frauds), -1), frauds, np.ones(len(frauds)))


def rows(*values):
    return np.array(values, np.float32).reshape(len(values), -1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return saved(payments(), tmp_path_factory.mktemp("learners") / "payments.csv")


@pytest.fixture(scope="module")
def table(file):
    return read_table(file, None, NO_HISTORY)


@each_engine
@each_learner
@pytest.mark.parametrize("sign", [1, -1])
def test_a_small_tail_of_frauds_is_told_from_the_amounts_just_below_it(engine, parameters, sign):
    amounts = np.append(np.random.default_rng(0).exponential(30, 25_000) % 220, np.geomspace(221, 1000, 40))
    model = fit_trees(examples(sign * amounts, amounts > 220), parameters, engine, 0)
    scores = model.score(sign * rows(150, 200, 230, 1000, 1e6))
    assert scores[:2].max() < 0.1 and scores[2:].min() > 0.7


@each_engine
@each_learner
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_was_never_missing_scores_as_most_rows_do(engine, parameters, sign):
    amounts = np.random.default_rng(0).random(2000)
    # By their class weight, the frauds are the heavier side.
    model = fit_trees(examples(sign * amounts, amounts > 0.9), replace(parameters, fraud_weight=20), engine, 0)
    assert model.score(rows(np.nan)) < 0.05


@each_engine
@each_learner
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_was_missing_only_elsewhere_does_too(engine, parameters, sign):
    """At the till, large amounts are frauds and none is missing. Online, all payments are frauds and some have none."""
    amounts, online = np.random.default_rng(0).random(3000), np.arange(3000) % 3 == 0
    frauds = online | (amounts > 0.9)
    amounts[::300] = np.nan
    # With many copies of the channel, nearly every tree splits on it first.
    inputs = np.column_stack([sign * amounts, *[online] * 8])
    model = fit_trees(examples(inputs, frauds), replace(parameters, fraud_weight=1), engine, 0)
    at_the_till, elsewhere = model.score(rows([np.nan, *[0] * 8], [np.nan, *[1] * 8]))
    assert at_the_till < 0.3 and elsewhere > 0.9


@each_engine
@each_learner
def test_a_missing_value_that_marks_frauds_still_does(engine, parameters):
    amounts, frauds = np.random.default_rng(0).random(2000), np.arange(2000) % 20 == 0
    model = fit_trees(examples(np.where(frauds, np.nan, amounts), frauds), parameters, engine, 0)
    missing, *known = model.score(rows(np.nan, -1e9, 0.5, 1e9))
    assert missing > 0.9 and max(known) < 0.05


@pytest.mark.parametrize("seed", range(5))
def test_thresholds_divide_values_as_they_did_bin_numbers(seed):
    random = np.random.default_rng(seed)
    columns = [
        random.standard_cauchy(900),
        random.integers(0, 2, 900),
        1 + random.integers(0, 400, 900) * np.finfo(np.float32).eps,
        random.choice([-3e38, 3e38, np.nan], 900),
        np.full(900, np.nan),
    ]
    inputs = np.column_stack(columns).astype(np.float32)
    bins = Bins.of(examples(inputs[:600], random.random(600) < random.choice([0.01, 0.5])))
    features, limits = random.integers(0, 5, 2000), random.uniform(-2, 257, 2000) ** random.integers(0, 2, 2000) - 0.5
    thresholds = bins.with_values({"feature": features, "threshold": limits})["threshold"]
    numbers = bins.numbers(inputs)
    assert np.array_equal(inputs[:, features] <= thresholds, numbers[:, features] <= limits)
    assert np.nanmax(numbers) < MOST_BINS and np.array_equal(np.isnan(numbers), np.isnan(inputs))


@each_engine
def test_thinned_boosting_gives_true_probabilities_whatever_the_threads(engine):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(60_000, 2)).astype(np.float32)
    truth = expit(2 * inputs[:, 0] - 7)
    fitted = examples(inputs, random.random(60_000) < truth)
    parameters = replace(BOOSTING, trees=50, depth=2)
    scores = fit_trees(fitted, parameters, engine, 0).score(inputs)
    assert scores.sum() == pytest.approx(fitted.frauds.sum(), rel=0.05)
    assert np.corrcoef(scores, truth)[0, 1] > 0.9
    with threadpool_limits(1):
        assert np.array_equal(fit_trees(fitted, parameters, engine, 0).score(inputs), scores)


@each_engine
def test_boosting_learns_from_ten_frauds(engine, tmp_path):
    frame = payments().assign(is_fraud=lambda frame: (frame.index % 300 == 150).astype(int))
    frame["distance"] += 4 * frame.is_fraud - 2 * payments().is_fraud
    report = train(read_table(saved(frame, tmp_path / "few.csv"), None, NO_HISTORY), boosting(engine=engine)).report
    assert (report.test.tp, report.test.fn) == (2, 0) and report.test.fp < 20


@pytest.mark.parametrize(
    "more",
    [{"all_rows": True}, {"labels_as_of": 1_745_000_000}, {"costs": Costs(by_amount=True)}, {"rule": "argmin"}],
    ids=lambda more: next(iter(more)),
)
def test_boosting_pays_under_every_option(table, more):
    done = train(table, boosting(engine="xgboost", **more))
    assert done.report.validation.cost < 0.4 * done.report.validation.cost_without_model
    assert (done.report.forest, done.report.boosting, done.bundle.model.n_trees) == (None, BOOSTING, 30)


def test_a_search_ships_the_boosting_that_did_best(table):
    done = train(table, boosting(engine="xgboost", search=2))
    best, other = done.report.search
    assert best.boosting != other.boosting and best.average_precision >= other.average_precision
    assert done.bundle.metadata == train(table, boosting(engine="xgboost", boosting=best.boosting)).bundle.metadata


def test_boosting_needs_no_extra_and_has_defaults_of_its_own(file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    arguments = [str(file), "--out", str(out := tmp_path / "model"), "--learner", "boosting", "--trees", "12"]
    assert "Fitted 12 boosted trees (sklearn)" in CliRunner().invoke(train_command, arguments).output
    chosen = Bundle.load(out).provenance["options"]["boosting"]
    assert (chosen["depth"], chosen["fraud_weight"]) == (BoostingParameters().depth, 1)


def test_a_cold_start_decides_as_boosting_without_history_does(file, table):
    with_history, options = read_table(file), boosting(engine="xgboost")
    pair, plain = Bundle.from_bytes(train(with_history, options).bundle.to_bytes()), train(table, options).bundle
    blank = dataclasses.replace(with_history, history=None).transactions()
    model, scores = pair.model, pair.score(blank)
    expected = plain.policy.calibration.probability(plain.score(blank))
    assert model.warm_calibration.probability(scores) == pytest.approx(expected, abs=0.02)
    explained = pair.explain(blank)
    assert explained.base_rate + explained.contributions.sum(axis=1) == pytest.approx(scores, abs=1e-6)


def test_a_pair_holds_models_of_different_kinds():
    inputs = np.random.default_rng(0).random((500, 2), np.float32)
    warm = fit_trees(examples(inputs, inputs[:, 0] > 0.8), FOREST, "xgboost", 0)
    cold = fit_trees(examples(inputs[:, 0], inputs[:, 0] > 0.8), BOOSTING, "xgboost", 0)
    calibrations = Calibration(2, -1), Calibration(knots=((0, -4), (0.5, 0), (1, 3)))
    arrays = ColdStartPair(warm, cold, np.array([[1, 0, 0.5]]), *calibrations).arrays()
    scores, is_cold = ColdStartPair.from_arrays(arrays).score(inputs), inputs[:, 1] <= 0.5
    assert scores[~is_cold] == pytest.approx(warm.score(inputs[~is_cold]))
    expected = calibrations[1].probability(cold.score(inputs[is_cold, :1]))
    assert calibrations[0].probability(scores[is_cold]) == pytest.approx(expected, abs=1e-6)


def test_the_schema_of_an_adopted_bundle_trains_as_any_other_unless_it_is_only_a_score(table):
    def like(**changes):
        return train(dataclasses.replace(table, schema=replace(table.schema, **changes)), quick()).bundle.metadata

    assert like(doubles=True) == like()
    with pytest.raises(TauwatchError, match="'distance', so it has no features to learn from"):
        like(score_column="distance")
