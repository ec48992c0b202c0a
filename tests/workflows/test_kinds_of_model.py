"""A forest, a boosted model and a vendor's score take turns in one pipeline."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from tauwatch.datasets import ColumnChoices
from tauwatch.domain import Costs
from tauwatch.domain.times import DAY
from tauwatch.models import Scorer, TrainingOptions
from tauwatch.models.adoption import adopt

COLUMNS = ColumnChoices(horizon=30 * DAY)
NAMES = ["distance_km", "category", "amount", "device_trust"]
PART = 6000


@pytest.fixture(scope="module")
def frame(cards):
    frame = pd.DataFrame(cards.records).assign(is_fraud=cards.table.frauds).astype({"category": "category"})
    return frame.assign(vendor=np.rint(999 * cards.scores**0.3))


def test_shadow_promote_and_rollback_across_kinds(pipeline, cards, frame, tmp_path):
    fitted, validation = frame[-2 * PART : -PART], frame[-PART:]
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(fitted[NAMES], fitted.is_fraud)
    by_amount = TrainingOptions(costs=Costs(fp=5, by_amount=True))
    boosted = adopt(model, validation, COLUMNS, by_amount).bundle
    vendor = adopt(None, validation, COLUMNS, score_column="vendor", threshold=600).bundle
    deployments, records = pipeline.deployments, frame.drop(columns="is_fraud").to_dict("records")
    expected = {}

    def score_part(number, bundle):
        part, policy = records[number * PART : (number + 1) * PART], deployments.current().active.policy
        pipeline.send(part)
        pipeline.score_all()
        expected.update((one["transaction_id"], one) for one in Scorer(bundle, policy).decide(part))

    pipeline.deploy()
    forest = deployments.set_decline_above(0.8, "").active.policy
    deployments.shadow(vendor.metadata, vendor.to_bytes(), "")
    score_part(0, cards.bundle)
    shadow = pipeline.monitor_all().monitor.shadow
    assert shadow.shadow.alerts == (frame.vendor[: shadow.shadow.transactions] >= 600).sum() > 0

    promoted = deployments.promote("", {}).active.policy
    assert promoted.threshold == 600
    sure = forest.calibration.probability(0.8)
    assert promoted.calibration.probability(promoted.decline_above) == pytest.approx(sure)
    score_part(1, vendor)
    assert pipeline.monitor_all().monitor.revision == deployments.current().revision

    boosted.save(tmp_path / "boosted.tauwatch")
    assert 0.5 < pipeline.json("model", "deploy", tmp_path / "boosted.tauwatch")["decline_above"] < 1
    score_part(2, boosted)
    assert deployments.roll_back_model("").active.policy == promoted
    deployments.set_decline_above(None, "")
    assert deployments.roll_back_model("").active.policy == cards.bundle.policy

    alerts = {id: one for id, one in expected.items() if one["action"] != "approve"}
    assert {one["action"] for one in alerts.values()} == {"review", "decline"}
    assert {
        one["transaction_id"]: (float(one["score"]), one["action"], one["model"]) for one in pipeline.stream("alerts")
    } == {id: (pytest.approx(one["score"]), one["action"], one["model"]) for id, one in alerts.items()}
    assert pipeline.monitor_all().monitor.overall.alerts == len(alerts)
