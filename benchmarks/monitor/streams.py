"""Ten scenarios, each one change to a stream of real scores, with the diagnosis that is right for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from clock import PER_DAY, STEP
from population import population
from worlds import World, rung_costs

from tauwatch.datasets.chargebacks import chargeback_delays
from tauwatch.domain import Costs, ModelMetadata, Policy, Schema
from tauwatch.domain.times import DAY
from tauwatch.models.rows import LabelledScores
from tauwatch.models.thresholds.calibration import fit_calibration
from tauwatch.models.thresholds.validation_sample import make_reference
from tauwatch.monitor.aggregates.grid import candidate_thresholds

LONGEST_DELAY = 30 * DAY
WARM_UP, END = 40 * PER_DAY, 70 * PER_DAY
"""Scenarios set in during the day after the warm-up. Times here count buckets."""
OUTAGE, RAMP = 7 * PER_DAY, 10 * PER_DAY
COSTS = Costs(20, 1)

LADDER = candidate_thresholds(Policy(0.5))
"""All policies choose among these, so a score matters only by the rungs it lies between."""
SCORES = ((np.append(0, LADDER) + np.append(LADDER, 1)) / 2).astype(np.float32)

# Legitimate traffic follows ULB's day, and is a fifth higher at weekends. Fraud keeps no hours.
_DAILY = np.array([0.36, 0.34, 1.27, 1.34, 1.41, 1.28])
_WEEKLY = np.array([1, 1, 1, 1, 1, 1.2, 1.2]) / (7.4 / 7)

_SCHEMA = Schema(name="resampled ULB", time_column="Time", label_column="Class", numeric=("Amount",))
_VALIDATION_FRAUDS, _VALIDATION_LEGITIMATE = 74, 42_647


class Setting(NamedTuple):
    volume: int
    median_days: int
    burst: int
    """Frauds on each stolen card. They share their bucket, score and chargeback time, which is the worst case."""


class Mix(NamedTuple):
    """The expected transactions in each bin, for each transaction of ordinary traffic."""

    legitimate: np.ndarray
    frauds: np.ndarray


def _shares(scores: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(LADDER, scores, side="right"), minlength=len(SCORES)) / len(scores)


def _between(low: float, high: float) -> np.ndarray:
    return _shares(np.linspace(low, high, 10_000, endpoint=False))


@cache
def usual() -> Mix:
    """ULB's scores, each blurred by a quarter on the log-odds scale: 492 frauds alone would leave gaps."""
    scores, frauds = population()
    random = np.random.default_rng(0)

    def blurred(rows: np.ndarray) -> np.ndarray:
        drawn = random.choice(scores[rows], 2_000_000).clip(1e-6, 1 - 1e-3)
        odds = drawn / (1 - drawn) * random.lognormal(0, 0.25, len(drawn))
        return _shares(odds / (1 + odds)) * rows.mean()

    return Mix(blurred(~frauds), blurred(frauds))


@cache
def first_rung() -> int:
    """Streams start at the best threshold, so any `refit` on a quiet one is false."""
    return int(rung_costs(*usual(), COSTS).argmin())


def _harmless(mix: Mix, tau: float) -> Mix:
    """Legitimate scores triple where that leaves them under half the threshold, and volume rises by 30%."""
    tripled = np.searchsorted(LADDER, np.where(tau / 2 > 3 * SCORES, 3 * SCORES, SCORES), side="right")
    return Mix(1.3 * np.bincount(tripled, mix.legitimate, len(SCORES)), 1.3 * mix.frauds)


def _slide(mix: Mix, tau: float) -> Mix:
    sliding = 0.4 * mix.frauds * (tau <= SCORES)
    return Mix(mix.legitimate, mix.frauds - sliding + sliding.sum() * _between(0.4 * tau, 0.95 * tau))


def _under(mix: Mix, tau: float) -> Mix:
    """As many frauds just under the threshold as in a slide, but new ones: none go missing above it."""
    return Mix(mix.legitimate, np.maximum(_slide(mix, tau).frauds, mix.frauds))


def _flood(mix: Mix, tau: float) -> Mix:
    return Mix(0.995 * mix.legitimate + 0.005 * _between(tau, 2 * tau), mix.frauds)


def _prevalence(mix: Mix, _: float) -> Mix:
    return Mix(mix.legitimate, 5 * mix.frauds)


def _pattern(mix: Mix, _: float) -> Mix:
    return Mix(mix.legitimate, mix.frauds + 0.5 * mix.frauds.sum() * _shares(np.zeros(1)))


class Scenario(NamedTuple):
    answer: str | None
    """The right first diagnosis: "lower", "raise", "retrain", or None for no flag of those kinds."""
    change: Callable[[Mix, float], Mix] = lambda mix, _: mix
    gradual: bool = False


SCENARIOS = {
    "seasons": Scenario(None),
    "harmless": Scenario(None, _harmless),
    "outage": Scenario(None),
    "slide": Scenario("lower", _slide),
    "flood": Scenario("raise", _flood),
    "prevalence": Scenario("lower", _prevalence),
    "pattern": Scenario("retrain", _pattern),
    "gradual slide": Scenario("lower", _slide, gradual=True),
    "gradual flood": Scenario("raise", _flood, gradual=True),
    "new, under τ": Scenario("lower", _under),
}


@dataclass(frozen=True)
class Stream(World):
    """A world of 70 days in which reviewers judge every alert, and are always right."""

    change: int
    season: np.ndarray
    """The volume by bucket, relative to the mean."""


@cache
def draw_metadata(volume: int, seed: int) -> ModelMetadata:
    """A bundle whose calibration and reference come from as few rows as the paper's validation set."""
    random, mix = np.random.default_rng([seed, 74]), usual()
    legitimate = random.multinomial(_VALIDATION_LEGITIMATE, mix.legitimate / mix.legitimate.sum())
    frauds = random.multinomial(_VALIDATION_FRAUDS, mix.frauds / mix.frauds.sum())
    scores = np.concatenate([np.repeat(SCORES, frauds), np.repeat(SCORES, legitimate)]).astype(np.float64)
    ones = np.ones(len(scores))
    rows = LabelledScores(scores, np.arange(len(scores)) < _VALIDATION_FRAUDS, ones.astype(np.float32), ones, volume)
    policy = Policy(float(LADDER[first_rung()]), COSTS, fit_calibration(rows))
    return ModelMetadata("model", _SCHEMA, policy, make_reference(rows, policy))


@cache
def _arrived(median_days: int) -> np.ndarray:
    ids = np.random.default_rng(0).integers(2**64, size=50_000, dtype=np.uint64)
    delays = np.sort(chargeback_delays(ids, 0, LONGEST_DELAY, median_days * DAY) / STEP + 0.5)
    shares = np.searchsorted(delays, np.arange(END + 1), side="right") / len(delays)
    return np.repeat(shares[:, None], len(SCORES), axis=1)


def draw_stream(setting: Setting, name: str, seed: int) -> Stream:
    """With one seed, all scenarios share their warm-up."""
    scenario, buckets = SCENARIOS[name], np.arange(END)
    randoms = [np.random.default_rng([seed, *setting, part]) for part in (99, list(SCENARIOS).index(name))]
    change = WARM_UP + int(randoms[1].integers(PER_DAY))
    strength = np.clip((buckets - change + 1) / (RAMP if scenario.gradual else 1), 0, 1)[:, None]
    before, after = usual(), scenario.change(usual(), LADDER[first_rung()])
    volume = _DAILY[buckets % PER_DAY] * _WEEKLY[buckets // PER_DAY % 7]
    legitimate, frauds = (
        (old + strength * (new - old)) * setting.volume / PER_DAY for old, new in zip(before, after, strict=True)
    )
    legitimate *= volume[:, None]

    counts, cards = [], []
    for random, part in zip(randoms, (slice(WARM_UP), slice(WARM_UP, END)), strict=True):
        counts.append(random.poisson(legitimate[part]))
        stolen = random.poisson(frauds[part] / setting.burst)
        bucket, cell = np.divmod(np.repeat(np.arange(stolen.size), stolen.ravel()), len(SCORES))
        card = random.integers(2**64, size=len(cell), dtype=np.uint64)
        delays = chargeback_delays(card, seed, LONGEST_DELAY, setting.median_days * DAY) / STEP
        bucket += part.start or 0
        cards.append((bucket, cell, card, bucket + 0.5 + delays))
    fraud_buckets, bins, fraud_cards, charged_back = (
        np.repeat(np.concatenate(column), setting.burst) for column in zip(*cards, strict=True)
    )
    honest, complete = np.vstack(counts), np.arange(END + 1)
    if name == "outage":
        complete[change + 1 : change + 1 + OUTAGE] = change
    return Stream(
        metadata=draw_metadata(setting.volume, seed),
        thresholds=LADDER,
        scores=SCORES,
        honest=honest,
        fraud_buckets=fraud_buckets,
        fraud_bins=bins,
        fraud_cards=fraud_cards,
        charged_back=charged_back,
        # Odd seeds hide the card, so that bursts must be found from the counts alone.
        cards_shown=seed % 2 == 0,
        expected_honest=legitimate,
        expected_frauds=frauds,
        review_share=1,
        review_error=0,
        honest_judged=honest,
        honest_misjudged=np.zeros_like(honest),
        fraud_verdicts=np.ones(len(bins), int),
        arrived=_arrived(setting.median_days),
        complete=complete,
        changing=(np.diff(strength[:, 0], prepend=0) > 0) & (scenario.answer is not None),
        delays=f"{setting.median_days} days",
        volume=setting.volume,
        quiet=scenario.answer is None,
        change=change,
        season=volume,
    )
