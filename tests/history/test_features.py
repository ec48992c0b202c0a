"""The history against a slow and obvious implementation, and in any batches."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tauwatch.domain.labels import LABEL_ROW
from tauwatch.domain.times import DAY, HOUR
from tauwatch.history import columns as at
from tauwatch.history.events import EVENT
from tauwatch.history.state import History

START = 20_000 * DAY


def slow_history(event, earlier, labels):
    """From every earlier event, each time anew."""
    row, now = at.BLANK.astype(float), event["time"]
    own, newest = [], now
    for other in reversed([other for other in earlier if event["card"] and other["card"] == event["card"]]):
        if newest - other["time"] >= 90 * DAY:
            break
        own.append(other)
        newest = other["time"]
    if own:
        amounts = [0 if math.isnan(other["amount"]) else abs(float(other["amount"])) for other in own]
        for scale, seconds in enumerate((HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY)):
            weights = np.array([math.exp(-(now - other["time"]) / seconds) for other in own])
            row[at.COUNT + scale], row[at.SPENT + scale] = weights.sum(), weights @ amounts
            row[at.LARGEST + scale] = max(weights * amounts)
        logs = np.log1p(amounts)
        row[at.LOG_MEAN] = np.average(logs, weights=weights)
        row[at.LOG_SPREAD] = math.sqrt(np.average((logs - row[at.LOG_MEAN]) ** 2, weights=weights))
        turns = [math.cos(2 * math.pi * (now - other["time"]) / DAY) for other in own]
        row[at.HOUR_FIT] = np.average(turns, weights=weights)
        row[at.GAP], row[at.LAST_AMOUNT] = now - own[0]["time"], amounts[0]
        if len(own) > 1:
            row[at.GAP_BEFORE], row[at.AMOUNT_BEFORE] = own[0]["time"] - own[1]["time"], amounts[1]
        row[at.CATEGORY_SHARE] = np.mean([other["category"] == event["category"] for other in own])
        row[at.DAYS_KNOWN], row[at.TRANSACTIONS] = (now - own[-1]["time"]) / DAY, len(own)

    today = (now - HOUR) // DAY

    def is_known_fraud(other):
        known = [(time, not fraud) for id, time, fraud, _ in labels if id == other["id"] and time < today * DAY]
        return bool(known) and not max(known)[1]

    def ages(key, days, frauds_only=True):
        alike = [other for other in earlier if event[key] and other[key] == event[key]]
        found = [today - other["time"] // DAY for other in alike if not frauds_only or is_known_fraud(other)]
        return [age for age in found if 0 < age <= days]

    if frauds := ages("card", 37):
        row[at.CARD_FRAUDS], row[at.CARD_FRAUD_AGE] = len(frauds), min(frauds)
    if frauds := ages("merchant", 37):
        row[at.MERCHANT_FIRST_AGE], row[at.MERCHANT_LAST_AGE] = max(frauds), min(frauds)
    for window, days in enumerate((9, 14, 37)):
        row[at.MERCHANT_FRAUDS + window] = count = len(ages("merchant", days))
        row[at.MERCHANT_RATE + window] = count / (len(ages("merchant", days, frauds_only=False)) + 1)
    return row


def world(seed, size, cards=4, mean_gap=None):
    """Events in order of time, from bursts to long silences. Some lack a card, a merchant or an amount."""
    random = np.random.default_rng(seed)
    gaps = random.choice([0, 60, HOUR, DAY, 5 * DAY, 95 * DAY], size, p=[0.1, 0.2, 0.25, 0.3, 0.14, 0.01])
    events = np.zeros(size, EVENT)
    events["time"] = START + np.cumsum(((mean_gap or gaps) * random.uniform(0.5, 1.5, size)).round())
    keys = np.append(0, random.integers(1, 2**63, cards)).astype(np.uint64)
    events["id"], events["card"] = random.integers(1, 2**63, size), random.choice(keys, size)
    events["merchant"], events["category"] = random.choice(keys[:4], size), random.integers(0, 3, size)
    events["amount"] = random.lognormal(3, 1.5, size) * random.choice([1, -1, np.nan], size, p=[0.9, 0.05, 0.05])
    events["score"] = np.nan
    charged = events[random.random(size) < 0.4]
    charged = np.append(charged, reversed_ := charged[::5])
    labels = np.ones(len(charged), LABEL_ROW)
    labels["id"], labels["time"] = charged["id"], charged["time"] + random.exponential(4 * DAY, len(charged))
    labels["is_fraud"][len(charged) - len(reversed_) :] = False
    return events, labels


def with_labels(labels):
    (history := History()).add_labels(labels)
    return history


@given(st.integers(0, 2**32), st.integers(1, 70))
def test_the_features_are_those_of_a_slow_implementation(seed, size):
    events, labels = world(seed, size)
    expected = np.array([slow_history(events[row], events[:row], labels.tolist()) for row in range(size)])
    found, spread = with_labels(labels).observe_all(events), at.LOG_SPREAD
    np.testing.assert_allclose(np.delete(found, spread, 1), np.delete(expected, spread, 1), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(found[:, spread], expected[:, spread], atol=5e-3)  # a root of 32-bit sums


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_batches_resends_undoing_and_saving_change_nothing(seed):
    events, labels = world(seed, 120)
    expected, random = with_labels(labels).observe_all(events), np.random.default_rng(seed)
    history, found, known_until = History(), [], -np.inf
    for batch in np.split(events, np.unique(random.integers(1, 120, 12))):
        due = (labels["time"] > known_until) & (labels["time"] <= batch["time"][-1])
        early = np.isin(labels["id"], labels["id"][due]) & labels["is_fraud"]  # a reversal's chargeback
        history.add_labels(labels[due | early])
        known_until = batch["time"][-1]
        history.observe(np.append(batch, world(seed + 1, 5)[0]), tentatively=True)
        history.undo()
        found.append(history.observe(batch, tentatively=True).history)
        history.confirm(1)
        history.add(batch[::2])
        if random.random() < 0.3:
            history = History(list(map(np.copy, history.arrays())))
    np.testing.assert_array_equal(np.concatenate(found), expected)


@given(st.integers(0, 2**32))
def test_a_late_event_counts_as_if_it_had_come_in_order(seed):
    events, _ = world(seed, 30, mean_gap=6 * HOUR)
    shuffled = np.append(np.random.default_rng(seed).permutation(events[:-1]), events[-1:])
    sums = [*range(at.GAP + 1), at.LAST_AMOUNT, at.LOG_MEAN, at.CATEGORY_SHARE, at.HOUR_FIT, at.TRANSACTIONS]
    late, in_order = (History().observe(each).history[-1, sums] for each in (shuffled, events))
    np.testing.assert_allclose(late, in_order, rtol=1e-4, atol=1e-5)


def test_forgetting_bounds_memory_and_changes_no_feature():
    events, labels = world(1, 40_000, cards=20_000, mean_gap=HOUR)
    history = with_labels(labels)
    found = np.concatenate([history.observe(batch).history for batch in np.array_split(events, 100)])
    np.testing.assert_array_equal(found, with_labels(labels).observe(events).history)
    assert history.cards < 4000 < len(np.unique(events["card"])) / 4
    assert sum(map(len, history.arrays())) < 200 * 4000


def test_a_date_far_ahead_wipes_out_nothing():
    events, _ = world(2, 3000, mean_gap=60)
    stray = events[:1].copy()
    stray["id"], stray["card"], stray["time"] = 7, 7, START + 1000 * DAY
    history = History()
    for batch in (events[:-1], stray):
        history.add(batch)
    np.testing.assert_array_equal(history.observe(events[-1:]).history[0], History().observe(events).history[-1])
