"""With --all-rows, the threshold is for the traffic since the last change."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from support.training import START, quick, saved, scored
from tauwatch.cli.main import tauwatch as command
from tauwatch.datasets import read_table
from tauwatch.domain import Costs
from tauwatch.domain.times import DAY
from tauwatch.models.options import Hyperparameters
from tauwatch.models.thresholds.change_point import last_change
from tauwatch.models.training.trainer import train

FOREST = Hyperparameters(trees=10, depth=4, min_leaf=50)


def shop(seed, first, last, change=np.inf):
    """From day ``change`` on, a middling distance is fraud one time in six instead of one in a hundred."""
    random, rows = np.random.default_rng(seed), 400 * (last - first)
    days, distance = np.sort(random.uniform(first, last, rows)), random.uniform(0, 10, rows).round(1)
    rates = np.select([distance > 9.8, distance > 9], [0.5, np.where(days > change, 0.16, 0.01)], 0.002)
    frauds = random.random(rows) < rates
    return pd.DataFrame({"event_time": (START + days * DAY).round(), "distance": distance, "is_fraud": frauds * 1})


def exported(frame, today):
    """Chargebacks take up to 15 days."""
    maturity = ((START + today * DAY - frame["event_time"]) / (15 * DAY)).clip(0, 1)
    known = frame["is_fraud"] * (np.random.default_rng(0).random(len(frame)) < maturity)
    return frame.assign(is_fraud=known, label_exposure=np.where(known, 1, maturity))


def test_the_threshold_suits_the_traffic_since_the_change(tmp_path):
    table = read_table(saved(exported(shop(0, 0, 100, change=85), 100), tmp_path / "export.csv"))
    done = train(table, quick(forest=FOREST, all_rows=True))
    assert done.report.threshold_since == pytest.approx(START + 85 * DAY, abs=3 * DAY)
    since = table.times >= done.report.threshold_since
    assert len(done.bundle.metadata.reference.fraud_scores) == table.frauds[since].sum()
    later = read_table(saved(shop(1, 100, 150, change=85), tmp_path / "later.csv"), table.schema)
    rows = later.transactions()
    alerts = done.bundle.policy.decide(done.bundle.score(rows), rows.amounts)
    best_before = Costs().total(rows.numbers[:, 0] > 9.85, later.frauds, rows.amounts)
    assert Costs().total(alerts, later.frauds, rows.amounts) < 0.7 * best_before


@pytest.mark.parametrize(("change", "said"), [(85, "changed at about 2025-03-2"), (np.inf, "show no change")])
def test_train_says_which_rows_the_threshold_is_for(tmp_path, change, said):
    file = saved(exported(shop(0, 0, 100, change), 100), tmp_path / "export.csv")
    arguments = ["train", file, "--all-rows", "--trees", 10, "--depth", 4, "--out", tmp_path / "new.tauwatch"]
    assert said in CliRunner().invoke(command, list(map(str, arguments))).stdout


def test_a_held_out_split_keeps_its_validation_rows(tmp_path):
    report = train(read_table(saved(shop(0, 0, 100, 78), tmp_path / "all.csv")), quick(forest=FOREST)).report
    assert (report.threshold_since, report.threshold_rows.rows) == (None, 6000)


def change_in(seed, factor, burst=1, cards=True):
    """The day that is found, where ``factor`` scales each day's fraud rates and each row comes ``burst`` times."""
    random = np.random.default_rng(seed)
    days, scores = random.uniform(0, 100, 20_000), random.beta(0.5, 12, 20_000)
    frauds = random.random(20_000) < scores * factor(days)
    each = np.repeat(np.arange(20_000), np.where(frauds, burst, 1))
    card = each if cards else np.arange(len(each))
    found = last_change(scored(scores[each], frauds[each]), days[each] * DAY, card, Costs().break_even)
    return found and found / DAY


@pytest.mark.parametrize(("burst", "cards", "most"), [(1, True, 0), (10, True, 0), (10, False, 3)])
def test_steady_traffic_seldom_shows_a_change_even_in_bursts(burst, cards, most):
    """With no cards to go by, bursts of ten pass for a change about once in 25."""
    assert sum(change_in(seed, np.ones_like, burst, cards) is not None for seed in range(30)) <= most


def test_of_a_change_that_passed_the_end_is_found():
    assert change_in(0, lambda days: np.where((days > 30) & (days < 70), 3, 1)) == pytest.approx(70, abs=2)
