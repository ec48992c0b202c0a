import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tauwatch.domain import Calibration, Costs, Policy, TauwatchError
from tauwatch.domain.times import format_time, parse_duration, parse_time


@given(st.floats(0, 1), st.floats(-1e6, 1e6).map(lambda amount: amount + 0.0), st.floats(0.1, 100))
def test_by_amount_an_alert_is_raised_when_passing_is_expected_to_cost_more(score, amount, false_alert):
    policy = Policy(0.5, Costs(fp=false_alert, by_amount=True), Calibration(1.3, -1))
    probability = 1 / (1 + np.exp(1 - 1.3 * np.log((score + 0.005) / (1.005 - score))))
    passing, alerting = probability * abs(amount), (1 - probability) * false_alert
    if passing != pytest.approx(alerting):
        assert policy.decide(np.array([score]), np.array([amount]))[0] == (passing > alerting)


def test_a_score_at_the_threshold_alerts():
    assert Policy(0.25).decide(np.array([0.2499, 0.25]), np.zeros(2)).tolist() == [False, True]


@pytest.mark.parametrize(
    "bad",
    [
        lambda: Policy(float("nan")),
        lambda: Costs(fn=0),
        lambda: Costs(fp=float("inf")),
        lambda: parse_duration("30"),
        lambda: parse_time("nan"),
        lambda: parse_time("01/02/2024"),
    ],
)
def test_nonsense_is_refused(bad):
    with pytest.raises(TauwatchError):
        bad()


def test_data_without_a_calendar_is_never_shown_as_1970():
    assert format_time(parse_duration("1.5d"), has_calendar=False) == "day 2 12:00"
