"""The chain ladder's shares while the later ages are unseen."""

import numpy as np
import pytest
from scipy import stats

from tauwatch.domain.times import DAY, HOUR
from tauwatch.util.chain_ladder import ChainLadder

HORIZON, BUCKET = 120 * DAY, 4 * HOUR
DELAYS = {
    "short": stats.gamma(2, scale=2 * DAY),
    "uniform": stats.uniform(0, 20 * DAY),
    "long": stats.lognorm(0.8, scale=24 * DAY),
}


def ladder_of(delay, days, a_day, seed=0):
    random = np.random.default_rng(seed)
    times = random.uniform(0, days * DAY, a_day * days)
    return ChainLadder.of(times, times + delay.rvs(len(times), random), days * DAY, HORIZON)


@pytest.mark.parametrize(("name", "days"), [("short", 21), ("short", 40), ("uniform", 30), ("long", 45), ("long", 80)])
def test_a_young_stream_gets_a_close_estimate_with_bounds_that_hold(name, days):
    delay, age = DELAYS[name], days * 3
    truth = delay.cdf((age - 0.5) * BUCKET) / delay.cdf(HORIZON)
    low, estimate, high = np.log([ladder_of(delay, days, 40, seed).arrivals().at(age) for seed in range(30)]).T
    errors, deviations = estimate - np.log(truth), (high - low) / 2
    assert abs(errors.mean()) < 0.12
    assert np.mean(abs(errors) < 1.645 * deviations) >= 0.85
    assert deviations.mean() < 0.3


def test_a_late_hump_is_allowed_for_until_every_age_has_been_seen():
    young, old = (ladder_of(DELAYS["short"], days, 100).arrivals() for days in (40, 130))
    assert 0.7 < young.at(40 * 6).low < 0.95
    assert young.shares.low[:-1].max() < 1
    assert old.at(60 * 6).low == 1


def test_chargebacks_that_come_in_bursts_widen_the_bounds():
    ladder = ladder_of(DELAYS["long"], 60, 10)
    single, bursts = (ladder.arrivals(overdispersion).at(20 * 6) for overdispersion in (1, 10))
    assert bursts.high / bursts.low > 1.1 * single.high / single.low


@pytest.mark.parametrize(("horizon", "median"), [(120 * DAY, 20 * DAY), (30 * DAY, 10 * DAY), (12 * HOUR, 4 * HOUR)])
def test_too_few_chargebacks_give_the_prior_with_wide_bounds(horizon, median):
    arrivals = ChainLadder.empty(horizon).arrivals()
    low, estimate, high = arrivals.at(round(median / horizon * len(arrivals.shares.low)))
    assert not arrivals.usable and not arrivals.known
    assert 0.4 < estimate < 0.7 and high / low > 3


@pytest.mark.parametrize("buckets", [1, 7, 2000])
def test_a_ladder_of_any_length_ends_at_one(buckets):
    ladder = ladder_of(stats.expon(scale=HOUR), 5, 100)
    ladder.resize(buckets)
    shares = np.array(ladder.arrivals().shares)
    assert (np.diff(shares, axis=0) >= 0).all() and (np.diff(shares[1]) >= 0).all()
    assert shares[:, -1].tolist() == [1, 1, 1]


def test_a_late_burst_on_the_first_day_does_not_shrink_every_share():
    random = np.random.default_rng(0)
    times = random.uniform(1, 40, 600) * DAY
    delays = 10 * DAY * random.lognormal(0, 0.6, 600)
    times, delays = np.append(times, np.zeros(6)), np.append(delays, np.full(6, 39.9 * DAY))
    shares = ChainLadder.of(times, times + delays, 40 * DAY, 120 * DAY).arrivals().shares.estimate
    assert shares[10 * 6] == pytest.approx(0.5, abs=0.15)
