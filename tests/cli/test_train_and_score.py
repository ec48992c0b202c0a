import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from support.command import tauwatch, tauwatch_json
from support.training import payments, saved
from tauwatch.cli.main import tauwatch as command
from tauwatch.datasets import read_table
from tauwatch.domain import Limits, TauwatchError
from tauwatch.models import Bundle


def run(*arguments):
    """In this process, which saves the imports."""
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    file, model = saved(payments(), folder / "payments.csv"), folder / "model.tauwatch"
    options = ("--trees", 10, "--cost-fn", "amount", "--cost-fp", 5, "--min-precision", 0.4)
    return file, model, tauwatch_json("train", file, "--out", model, *options)


def test_score_agrees_with_the_report_and_prints_scores_exactly(trained):
    file, model, report = trained
    text = tauwatch("score", file, "--model", model).stdout
    assert text.startswith("row,transaction_id,score,alert\n0,")
    scored, frame, bundle = pd.read_csv(io.StringIO(text), converters={"score": float}), payments(), Bundle.load(model)
    assert scored["row"].tolist() == list(range(3000))
    assert np.array_equal(scored["score"], bundle.score(read_table(file).transactions()))
    assert report["threshold"] == bundle.policy.threshold
    assert report["train"] == {"rows": 2100, "frauds": frame["is_fraud"][:2100].sum()}
    for part, rows in (("validation", slice(2100, 2550)), ("test", slice(2550, None))):
        alerts, frauds = scored["alert"][rows] == 1, frame["is_fraud"][rows] == 1
        counts = [(alerts & frauds).sum(), (alerts & ~frauds).sum(), (~alerts & frauds).sum()]
        assert [report[part][name] for name in ("tp", "fp", "fn")] == counts
        assert report[part]["cost"] == pytest.approx(
            frame["amount"][rows][frauds & ~alerts].sum() + 5 * counts[1], abs=0.01
        )
    assert report["validation"]["precision"] >= 0.4


@pytest.mark.parametrize("name", ["scores.csv", "scores.csv.gz"])
def test_odd_ids_stay_text(trained, tmp_path, name):
    ids = ["=cmd()", 'a,"b"', "<script>", "007"]
    file = saved(payments()[:4].assign(transaction_id=ids), tmp_path / "odd.csv")
    run("score", file, "--model", trained[1], "--out", tmp_path / name)
    assert pd.read_csv(tmp_path / name, dtype=str)["transaction_id"].tolist() == ["'=cmd()", *ids[1:]]


def test_like_keeps_the_columns_costs_and_limits_that_are_not_given(trained, tmp_path):
    file, model, _ = trained
    newer = saved(payments(seed=1).assign(noise=np.arange(3000) % 7 / 3), tmp_path / "newer.csv")
    out = tmp_path / "new.tauwatch"
    text = run("train", newer, file, "--like", model, "--all-rows", "--trees", 5, "--cost-fp", 2, "--out", out)
    assert "6,000 rows" in text and "out of fold" in text
    new = Bundle.load(out)
    assert new.schema == Bundle.load(model).schema
    assert (new.policy.costs.by_amount, new.policy.costs.fp, new.policy.limits) == (True, 2, Limits(0.4))


def test_a_failed_training_leaves_the_old_bundle_and_the_input_alone(trained, tmp_path):
    file, out = trained[0], tmp_path / "model.tauwatch"
    out.write_text("old")
    with pytest.raises(TauwatchError, match="alerts a day"):
        run("train", file, "--out", out, "--trees", 5, "--max-alerts-per-day", 0.001)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.tauwatch", "old")]
    with pytest.raises(TauwatchError, match="overwrite"):
        run("train", file, "--out", file)


def test_a_path_that_cannot_be_written_fails_before_the_file_is_read(tmp_path):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(TauwatchError, match="cannot write"):
        run("train", tmp_path / "empty.csv", "--out", tmp_path / "empty.csv" / "model.tauwatch")


def test_the_papers_split_and_cost_on_ulb(real_data, tmp_path):
    options = ("--split", "random", "--rule", "argmin", "--engine", "xgboost", "--trees", 100)
    report = json.loads(run("train", real_data / "creditcard.csv.gz", "--out", tmp_path / "ulb", "--json", *options))
    parts = [(report[part]["rows"], report[part]["frauds"]) for part in ("train", "validation", "test")]
    assert parts == [(199_364, 344), (42_721, 74), (42_722, 74)]
    assert 220 <= report["test"]["cost"] <= 300


@pytest.mark.parametrize("name", ["paysim_head", "paysim_uniform"])
def test_small_paysim_samples_train_without_the_columns_that_leak(real_data, tmp_path, name):
    text = run("train", real_data / f"{name}.csv.gz", "--out", tmp_path / "paysim.tauwatch", "--trees", 3)
    assert "Features: amount, hour of day, type.\n" in text
