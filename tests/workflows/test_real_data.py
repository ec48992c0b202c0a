"""The public data sets from file to alert, through the command line, on real servers."""

import csv
import io

import pytest

from support.command import tauwatch, tauwatch_json
from support.pipeline import wait_for
from tauwatch.domain.times import DAY

FILES = {
    "ulb": ("creditcard.csv.gz", 284_807, 2 * DAY),
    "paysim": ("paysim_all_frauds_sampled_legit.csv.gz", 114_211, 31 * DAY),
}


@pytest.fixture
def data_set(request, real_data, tmp_path_factory):
    name, rows, seconds = FILES[request.param]
    file, model = real_data / name, tmp_path_factory.mktemp("model") / "model.tauwatch"
    tauwatch("train", file, "--out", model, "--engine", "xgboost", "--trees", 16)
    scored = list(csv.DictReader(io.StringIO(tauwatch("score", file, "--model", model).stdout)))
    assert len(scored) == rows
    alerts = sorted((row["transaction_id"], float(row["score"])) for row in scored if row["alert"] == "1")
    backtest = tauwatch_json("backtest", file, "--model", model, "--all-rows", "--no-compare")
    return file, model, rows, seconds, alerts, backtest


@pytest.mark.parametrize(("data_set", "pipeline"), [("ulb", "kafka-python"), ("paysim", "confluent")], indirect=True)
def test_alerts_are_exactly_those_of_score_even_after_kill_9(pipeline, data_set):
    file, model, rows, seconds, alerts, backtest = data_set
    scorer = pipeline.start("consume", "--model", model)
    wait_for(lambda: pipeline.status().workers)
    # Paced, so that no machine scores it all before the kill.
    replay = pipeline.start("replay", file, "--model", model, "--all-rows", "--speed", seconds / 5, "--partitions", 4)
    wait_for(lambda: pipeline.scored() > rows / 10)
    scorer.crash()
    assert pipeline.scored() < rows
    replay.finish()
    pipeline.run("consume", "--model", model, "--until-drained")
    assert sorted((alert["transaction_id"], float(alert["score"])) for alert in pipeline.stream("alerts")) == alerts
    status = pipeline.json("monitor", "--until-drained")
    assert (status["transactions"], status["duplicates"], status["dead_letters"]) == (rows, 0, 0)
    assert status["cost"]["booked"] == status["cost"]["estimate"] > 0
    for field in ("transactions", "alerts", "threshold", "cost", "flags"):
        assert status[field] == backtest[field]


def test_real_labels_that_come_in_lumps_bring_no_harmful_advice(real_data, tmp_path):
    file, model = real_data / "hotel_cancellations.parquet", tmp_path / "hotel.tauwatch"
    options = "--engine", "xgboost", "--trees", 100, "--fractions", "15/10/75", "--cost-fn", 3
    tauwatch("train", file, "--out", model, *options)
    result = tauwatch_json("backtest", file, "--model", model)
    keep, follow, auto, _ = (strategy["cost"] for strategy in result["strategies"])
    assert max(follow, auto) < 1.02 * keep
    assert [flag["kind"] for flag in result["flags"]].count("retrain") <= 1
