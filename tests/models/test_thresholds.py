import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import expit

from support.training import scored
from tauwatch.domain import Costs, Limits, Policy, TauwatchError
from tauwatch.domain.calibration import log_odds
from tauwatch.models.thresholds.calibration import fit_calibration
from tauwatch.models.thresholds.selection import choose_policy
from tauwatch.models.thresholds.validation_sample import make_reference, transactions_per_day

SCORES = st.sampled_from([0.0, 0.1, np.nextafter(0.1, 1), 0.5, 1.0]) | st.floats(0, 1)
ROW = st.tuples(SCORES, st.booleans(), st.integers(0, 500), st.sampled_from([1.0, 0.25]))
COSTS = st.builds(Costs, st.sampled_from([1.0, 3.0, 20.0]), st.sampled_from([1.0, 5.0]), st.booleans())


@st.composite
def validation_rows(draw):
    scores, frauds, amounts, weights = zip(*draw(st.lists(ROW, min_size=2, max_size=30)), strict=True)
    assume(any(frauds) and not all(frauds))
    return scored(scores, frauds, amounts, np.where(frauds, 1, weights))


def outcome(rows, costs, alerts):
    false = rows.weights[alerts & ~rows.frauds].sum()
    caught = (alerts & rows.frauds).sum()
    cost = costs.of_missing(rows.amounts)[rows.frauds & ~alerts].sum() + costs.fp * false
    return cost, caught / (caught + false) if alerts.any() else 0, alerts.mean() * rows.per_day


def every_outcome(rows, policy):
    risks = policy.risk(rows.scores, rows.amounts)
    return [outcome(rows, policy.costs, risks >= threshold) for threshold in (*risks, 1.0)]


@given(validation_rows(), COSTS)
def test_argmin_costs_no_more_than_any_threshold(rows, costs):
    policy = choose_policy(rows, "argmin", costs, Limits())
    cost, _, _ = outcome(rows, costs, policy.decide(rows.scores, rows.amounts))
    assert cost == pytest.approx(min(every_outcome(rows, policy))[0])


@given(validation_rows(), COSTS, st.sampled_from(["argmin", "calibrated"]), st.floats(0.05, 1), st.floats(100, 1000))
def test_limits_hold_or_are_refused_as_out_of_reach(rows, costs, rule, precision, per_day):
    unlimited = choose_policy(rows, rule, costs, Limits())
    allowed = [each for each in every_outcome(rows, unlimited) if each[1] >= precision and each[2] <= per_day]
    if not allowed:
        with pytest.raises(TauwatchError, match="no threshold"):
            choose_policy(rows, rule, costs, Limits(precision, per_day))
        return
    policy = choose_policy(rows, rule, costs, Limits(precision, per_day))
    chosen = outcome(rows, costs, policy.decide(rows.scores, rows.amounts))
    assert chosen in allowed
    assert rule == "calibrated" or chosen[0] == pytest.approx(min(allowed)[0])


def test_the_threshold_lies_between_scores_and_a_tie_goes_to_fewer_alerts():
    rows = scored([0.9, 0.5, 0.4, 0.1], [1, 0, 1, 0])
    assert choose_policy(rows, "argmin", Costs(1, 1), Limits()).threshold == pytest.approx(0.7)


def drawn_from_a_known_curve(rows=200_000):
    random = np.random.default_rng(0)
    scores = random.beta(0.3, 4, rows)
    return scores, random.random(rows) < expit(1.5 * log_odds(scores) - 1)


def test_the_calibrated_threshold_is_where_the_true_probability_breaks_even():
    policy = choose_policy(scored(*drawn_from_a_known_curve()), "calibrated", Costs(20, 1), Limits())
    assert expit(1.5 * log_odds(np.array(policy.threshold)) - 1) == pytest.approx(1 / 21, rel=0.05)


def test_sure_frauds_at_the_top_do_not_bend_the_curve_at_break_even():
    random = np.random.default_rng(0)
    scores = np.append(random.beta(0.3, 4, 200_000), random.uniform(0.95, 1, 4000))
    odds = np.interp(log_odds(scores), [-5.3, -3, 1, 5.3], [-10, -3.5, -1, 1])
    policy = choose_policy(scored(scores, random.random(len(scores)) < expit(odds)), "calibrated", Costs(), Limits())
    assert log_odds(policy.threshold) == pytest.approx(np.interp(-np.log(20), [-3.5, -1], [-3, 1]), abs=0.12)


def test_exposure_restores_the_probabilities_that_missing_chargebacks_would_lower():
    scores, frauds = drawn_from_a_known_curve()
    arrived = frauds & (np.random.default_rng(1).random(len(frauds)) < 0.25)
    weighted = fit_calibration(scored(scores, arrived, weights=np.where(arrived, 1, 0.25)))
    plain = fit_calibration(scored(scores, arrived))
    at = np.array([0.15])
    truth = expit(1.5 * log_odds(at) - 1)
    assert weighted.probability(at) == pytest.approx(truth, rel=0.15)
    assert plain.probability(at) < truth / 3


@pytest.mark.parametrize("scores", [[0, 0, 1, 1], [0.3] * 4, [1, 1, 0, 0]], ids=["separated", "constant", "reversed"])
def test_degenerate_scores_give_a_finite_rising_calibration(scores):
    calibration = fit_calibration(scored(scores, [0, 0, 1, 1]))
    low, high = calibration.log_odds([0, 1])
    assert -10 < low < high < 10


def test_the_reference_stands_for_all_legitimate_rows_at_every_threshold():
    scores, frauds = drawn_from_a_known_curve()
    reference = make_reference(scored(scores, frauds), Policy(0.1))
    assert sorted(reference.fraud_scores) == sorted(scores[frauds])
    assert len(reference.legitimate_scores) < 5000
    for threshold in (0, 0.01, 0.1, 0.3, 0.7):
        above = np.array(reference.legitimate_weights)[np.array(reference.legitimate_scores) >= threshold].sum()
        assert above == pytest.approx((scores[~frauds] >= threshold).sum(), rel=0.002)


def test_a_hole_between_two_files_does_not_thin_the_daily_rate():
    month = np.arange(0, 30 * 86400, 864.0)
    times = np.append(month, month + 400 * 86400)
    assert transactions_per_day(times, times) == pytest.approx(100, rel=0.06)
