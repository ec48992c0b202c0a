import dataclasses
import json
import shlex
import sys

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from support.browser import chromium
from support.command import tauwatch
from support.training import payments, quick, saved
from tauwatch.cli.main import tauwatch as command
from tauwatch.dashboard.reports.evaluation import write_evaluation
from tauwatch.datasets import read_table, synthetic_table
from tauwatch.domain import Costs, Limits, TauwatchError
from tauwatch.models.evaluation.baselines import BASELINES
from tauwatch.models.evaluation.learners import compare_learners, noise_of
from tauwatch.models.options import BoostingParameters, Hyperparameters
from tauwatch.models.training.data import prepare
from tauwatch.models.training.trainer import train
from tauwatch.workflows.evaluate import evaluate

OPTIONS = quick(engine="xgboost", boosting=BoostingParameters(trees=10))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    frame = payments(days=365)
    frame.loc[::97, "amount"] = np.nan
    return read_table(saved(frame, tmp_path_factory.mktemp("evaluate") / "year.csv"))


@pytest.fixture(scope="module")
def result(table):
    with threadpool_limits(1):
        return evaluate(table, OPTIONS)


def test_the_headline_is_what_train_gives(result, table):
    assert result.training == train(table, OPTIONS).report


def test_the_learners_are_compared_as_train_ships_them(result, table):
    reports = {learner: train(table, replace(OPTIONS, learner=learner)).report for learner in ("forest", "boosting")}
    costs, found = sorted(report.test.cost for report in reports.values()), result.learners
    assert found.reports == reports
    assert (reports[found.cheaper].test.cost, found.saving) == (costs[0], costs[1] - costs[0])


def test_a_difference_counts_only_if_many_cards_show_it(table):
    done = train(table, OPTIONS)
    blind = dataclasses.replace(done, test=dataclasses.replace(done.test, scores=0 * done.test.scores))
    cost = done.report.test.cost_without_model
    blind = dataclasses.replace(blind, report=replace(done.report, test=replace(done.report.test, cost=cost)))
    trained = {"forest": blind, "boosting": done}
    clear, one_card = (compare_learners(trained, {}, cards) for cards in (None, ["a"] * len(done.test)))
    assert (clear.cheaper, clear.within_noise, one_card.within_noise) == ("boosting", False, True)
    assert "within noise" in one_card.verdict and "within noise" not in clear.verdict
    assert "Both learners cost" in compare_learners({"forest": done, "boosting": done}, {}, None).verdict
    # The sum of 400 fair signs has a standard deviation of 20.
    assert noise_of(np.ones(400), [""] * 400) == pytest.approx(1.96 * 20, abs=3)


def test_boosting_can_be_the_headline_and_a_learner_that_misses_the_limits_is_named(table):
    stump = Hyperparameters(trees=1, depth=1)
    options = replace(OPTIONS, learner="boosting", forest=stump, limits=Limits(min_precision=0.7))
    result = evaluate(table, options, ["cs-rf"])
    assert (result.training.learner, result.learners.cheaper) == ("boosting", "boosting")
    assert "With the forest, no threshold reaches" in result.learners.verdict
    assert not result.splits[0].models


def test_every_model_runs_and_beats_chance_and_four_run_on_every_split(result):
    first, *others = result.splits
    assert [model.name for model in first.models] == list(BASELINES)
    for model in first.models:
        assert model.at_threshold.roc_auc > 0.75
        assert model.hindsight_cost <= min(model.at_half.cost, model.at_threshold.cost)
    assert [[model.name for model in split.models] for split in others] == [
        ["cs-rf", "logistic", "xgboost", "lightgbm"]
    ] * 4


def test_a_rivals_figures_are_those_of_fitting_it_directly(result, table):
    data = prepare(table, OPTIONS)
    fitted, test = data.examples.take(data.split.train), data.examples.take(data.split.test)
    fitted_inputs, test_inputs = (
        np.where(np.isnan(rows.inputs), np.nanmean(fitted.inputs, axis=0), rows.inputs) for rows in (fitted, test)
    )
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(fitted_inputs, fitted.frauds)
    scores = model.predict_proba(test_inputs)[:, 1]
    reported = next(model.at_half for model in result.splits[0].models if model.name == "logistic")
    assert reported.pr_auc == pytest.approx(average_precision_score(test.frauds, scores), abs=1e-3)
    assert reported.cost == Costs().total(scores >= 0.5, test.frauds, scores)


def test_event_types_add_up_to_the_whole(result):
    assert sum(each.frauds for each in result.event_types.values()) == result.frauds
    for split in result.splits:
        for model in split.models:
            assert sum(each.cost for each in split.event_types[model.name].values()) == model.at_threshold.cost
    assert "normal" not in result.splits[-1].event_types["cs-rf"]


def test_the_cost_curve_passes_through_the_reported_cost_and_dearer_misses_lower_the_threshold(result):
    curve = result.cost_curves["test"]
    assert curve.total[curve.thresholds.index(result.training.threshold)] == result.training.test.cost
    ratios = result.cost_ratios
    assert (ratios[0].ratio, ratios[-1].ratio, len(ratios[0].argmin_by_fold)) == (2, 60, 5)
    for rule in ("argmin", "calibrated"):
        thresholds = [getattr(each, rule) for each in ratios]
        assert thresholds == sorted(thresholds, reverse=True) and thresholds[0] > thresholds[-1]


def test_a_missing_library_leaves_its_model_out_and_says_so(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    result = evaluate(table, OPTIONS, ["lightgbm"])
    assert "tauwatch[lightgbm]" in result.left_out["LightGBM"]
    assert [model.name for model in result.splits[0].models] == ["cs-rf"]


def test_mistakes_are_refused_before_any_fitting(table):
    with pytest.raises(TauwatchError, match="no model 'svm'"):
        evaluate(table, OPTIONS, ["svm"])
    with pytest.raises(TauwatchError, match="0 frauds in 450 test rows"):
        evaluate(dataclasses.replace(table, frauds=table.frauds & (np.arange(3000) < 2550)), OPTIONS)


def test_a_file_without_a_calendar_gets_two_splits_and_night_and_day():
    result = evaluate(synthetic_table(4000, shape="paysim", fraud_rate=0.05), OPTIONS, ["logistic"])
    assert [bool(split.unavailable) for split in result.splits] == [False, False, True, True, True]
    assert set(result.event_types) == {"night", "day"}


def test_the_command_writes_both_reports_and_says_how_to_train_the_cheaper_learner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = saved(payments(), tmp_path / "my payments.csv")
    options = ["--trees", "8", "--models", "logistic", "--cost-fn", "amount", "--fractions=60/20/20", "--no-history"]
    done = tauwatch("evaluate", file, "--out", tmp_path / "out", *options)
    report, page = json.loads((tmp_path / "out/report.json").read_text()), (tmp_path / "out/report.html").read_text()
    test, learners = report["training"]["test"], report["learners"]
    assert f"{test['cost']:,.0f}" in done.stdout and f"{test['tp']} of {test['frauds']}" in page
    assert learners["verdict"] in page and learners["verdict"] in done.stdout and learners["command"] in done.stdout
    trained = CliRunner().invoke(command, [*shlex.split(learners["command"])[1:], "--json"])
    assert json.loads(trained.stdout) == learners["reports"][learners["cheaper"]]


def test_the_page_draws_every_chart_offline_and_keeps_text_as_text(result, tmp_path):
    name = "<script>alert(1)</script>"
    write_evaluation(tmp_path / "report.html", msgspec.to_builtins(result), name)
    with chromium() as browser:
        page = browser.new_page()
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator(".figure.js-plotly-plot").count() == page.locator(".figure").count() == 8
        assert name in page.inner_text("h1")
    assert not errors
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [(tmp_path / "report.html").as_uri()]
