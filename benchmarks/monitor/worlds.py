"""Worlds drawn at random: a shop, a story of changes, seasons and noise, and labels. Expected costs are exact."""

import dataclasses
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import set_aside
import tuning
from changes import Levels, Story
from clock import PER_DAY, WORLD_BUCKETS, WORLD_DAYS
from msgspec.structs import replace
from shops import CELLS, Shop, histogram, mixture, validated

from tauwatch.domain import Costs, ModelMetadata
from tauwatch.models.options import Learner
from tauwatch.monitor.aggregates.grid import candidate_thresholds

FAMILIES = tuning.FAMILIES | set_aside.FAMILIES
TUNING, SET_ASIDE = list(tuning.FAMILIES), list(set_aside.FAMILIES)

VOLUMES = (2_000, 5_000, 14_000, 45_000, 142_000)
MISS_COSTS = (8, 20, 20, 50)
REVIEW_SHARES, REVIEW_ERROR = (0, 0, 0.3, 0.6, 0.9), 0.02
FRAUDS_A_CARD = (1, 1.5, 3)
NO_VERDICT = -1
REVIEW_DELAY = 1
"""In buckets."""

_DAILY = np.array([0.36, 0.34, 1.27, 1.34, 1.41, 1.28])
_WEEKEND = np.arange(WORLD_BUCKETS) // PER_DAY % 7 >= 5
_LAGS = np.array([0.5, 0.2, 0.1, 0.06, 0.05, 0.05, 0.04])
"""How many buckets after a card's first fraud each of its others comes."""
_SAME_BIN = 0.5
"""The share of a card's later frauds that score as its first did."""


@dataclass(frozen=True)
class World:
    """`draw_world` describes the fields."""

    metadata: ModelMetadata
    thresholds: np.ndarray
    scores: np.ndarray
    honest: np.ndarray
    fraud_buckets: np.ndarray
    fraud_bins: np.ndarray
    fraud_cards: np.ndarray
    charged_back: np.ndarray
    cards_shown: bool
    expected_honest: np.ndarray
    expected_frauds: np.ndarray
    review_share: float
    review_error: float
    honest_judged: np.ndarray
    honest_misjudged: np.ndarray
    fraud_verdicts: np.ndarray
    arrived: np.ndarray
    complete: np.ndarray
    changing: np.ndarray
    delays: str
    volume: int
    quiet: bool

    @property
    def first_rung(self) -> int:
        return int(np.searchsorted(self.thresholds, self.metadata.policy.threshold))

    @cached_property
    def costs(self) -> np.ndarray:
        """Expected, by bucket and rung."""
        return rung_costs(self.expected_honest, self.expected_frauds, self.metadata.policy.costs)

    @cached_property
    def realised_costs(self) -> np.ndarray:
        """Of the rows that were drawn, by bucket and rung."""
        return rung_costs(self.honest, self.tally(), self.metadata.policy.costs)

    def cost(self, rungs: np.ndarray, first: int = 0) -> np.ndarray:
        """The expected cost, from a bucket on, of a rung for each bucket along the last axis."""
        return self.costs[np.arange(first, len(self.costs)), rungs[..., first:]].sum(axis=-1)

    def oracle_cost(self, first: int = 0) -> float:
        """The oracle knows the expected counts, and sets the best rung each day."""
        return float(self.costs[first:].reshape(-1, PER_DAY, len(self.thresholds)).sum(axis=1).min(axis=1).sum())

    def tally(self, wanted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Counts of the frauds, or of some of them, by bucket and bin."""
        cells = np.ravel_multi_index((self.fraud_buckets[wanted], self.fraud_bins[wanted]), self.honest.shape)
        return np.bincount(cells, minlength=self.honest.size).reshape(self.honest.shape)

    def released(self, due: np.ndarray) -> np.ndarray:
        """When labels come that are due at some times: then, unless an outage holds them back."""
        boundaries = np.searchsorted(self.complete, due)
        return np.where(boundaries > np.ceil(due), boundaries, due)


def rung_costs(honest: np.ndarray, frauds: np.ndarray, costs: Costs) -> np.ndarray:
    """From counts by bin to costs by rung, along the last axis."""
    false_alerts = honest[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return costs.fn * frauds.cumsum(axis=-1)[..., :-1] + costs.fp * false_alerts


def draw_world(family: str, seed: int, learner: Learner = "forest") -> World:
    """150 days, in 900 buckets. Times count buckets, and a bucket's rows all come at its middle.

    metadata          what training gave: τ, the costs, the calibration and the validation sample
    thresholds        (35,) the rungs, `candidate_thresholds`. Rung r alerts the bins above r
    scores            (36,) the score that stands for each bin
    honest            (900, 36) counts of honest rows by bucket and bin
    fraud_buckets     one row for each fraud, in order of bucket, as are the next three
    fraud_bins
    fraud_cards       from 0 up; the frauds of a burst share one
    charged_back      when its chargeback comes, in buckets and their fractions; it may be after the end
    cards_shown       whether the monitor is told the cards
    expected_honest   (900, 36), with the day's noise in it
    expected_frauds   (900, 36), likewise
    review_share      the share of alerts that get a verdict, one bucket later; 0 with no reviewers
    review_error      the share of verdicts that are wrong
    honest_judged     (900, 36) how many of the honest rows get a verdict if they raise an alert
    honest_misjudged  (900, 36) how many of those are called fraud
    fraud_verdicts    for each fraud if it raises an alert: 1 for fraud, 0 for honest, or `NO_VERDICT`
    arrived           (901, 36) the true share of a bucket's chargebacks that has come, by boundaries since its start
    complete          (901,) at each boundary, the one through which all labels that were due have come
    changing          (900,) whether the story, seasons and noise apart, differs from that of the bucket before
    delays, volume    the name of the family of delays, and the transactions a day at the start
    quiet             whether nothing happens that calls for action; τ then starts at the best rung

    The properties `first_rung` and `costs` give τ's rung, and the expected cost by bucket and rung.
    """
    tell, shops, all_delays, quiet = FAMILIES[family]
    key = zlib.crc32(family.encode())
    random = np.random.default_rng([key, seed])
    # In turn, so that a few seeds cover them all and meet in every combination.
    turn = key + seed
    delays, volume = all_delays[turn % len(all_delays)], VOLUMES[turn % len(VOLUMES)]
    shop = dataclasses.replace(shops[(turn + turn // len(all_delays)) % len(shops)], learner=learner)
    story = Story(shop, random)
    tell(story)
    honest, frauds = _with_seasons(story, volume)
    disputes = {segment: level * story.disputes for segment, level in honest.items()}

    costs = Costs(float(story.one_of(MISS_COSTS)), 1.0)
    # Up to two weeks of a small shop, or days of a large one. The validation part of ULB holds 74 frauds.
    rows = int(np.clip(volume * story.between(4, 14), 30 / shop.fraud_rate, story.factor(70, 300) / shop.fraud_rate))
    metadata = validated(shop, rows, volume, costs, random)
    policy, threshold = metadata.policy, metadata.policy.threshold
    if learner == "forest":
        threshold = min(max(round(threshold, 3), 1 / CELLS), 1 - 1 / CELLS)
    if quiet:
        grid = np.array(policy.candidates)
        good, bad, disputed = (_expected(shop, levels, grid).sum(axis=0) for levels in (honest, frauds, disputes))
        threshold = float(grid[rung_costs(good, bad + disputed, costs).argmin()])
    thresholds = candidate_thresholds(policy := replace(policy, threshold=threshold))
    scores = _bin_scores(shop, thresholds)
    # Delays go by a forest's scale, so that they are alike under either learner.
    levelled = policy.as_usual(scores)

    expected_honest = _expected(shop, honest, thresholds)
    counts = random.poisson(expected_honest)
    expected_frauds, buckets, bins, cards = _draw_frauds(story, frauds, disputes, thresholds)
    # A cardholder disputes all of a card's frauds at about the same time.
    lateness = random.random(cards.max() + 1)[cards]
    share = story.one_of(REVIEW_SHARES)
    judged = random.binomial(counts, share)
    verdicts = np.where(random.random(len(cards)) < share, random.random(len(cards)) >= REVIEW_ERROR, NO_VERDICT)
    levels = np.array([*story.honest.values(), *story.frauds.values(), story.disputes])
    return World(
        metadata=replace(metadata, policy=policy),
        thresholds=thresholds,
        scores=scores,
        honest=counts,
        fraud_buckets=buckets,
        fraud_bins=bins,
        fraud_cards=cards,
        charged_back=buckets + 0.5 + delays.quantiles(lateness, bins, levelled),
        cards_shown=story.one_of((True, False)),
        expected_honest=expected_honest,
        expected_frauds=expected_frauds,
        review_share=share,
        review_error=REVIEW_ERROR,
        honest_judged=judged,
        honest_misjudged=random.binomial(judged, REVIEW_ERROR),
        fraud_verdicts=verdicts,
        arrived=delays.arrived(np.arange(WORLD_BUCKETS + 1) - 0.5, levelled),
        complete=np.arange(WORLD_BUCKETS + 1),
        changing=np.append(False, (np.abs(np.diff(levels)) > 1e-12).any(axis=0)) & (not quiet),
        delays=delays.name,
        volume=volume,
        quiet=quiet,
    )


def _with_seasons(story: Story, volume: int) -> tuple[Levels, Levels]:
    """The expected rows of each honest population and of each kind of fraud, by bucket."""
    random = story.random

    def noise(size: float) -> np.ndarray:
        """A factor for each day, which takes after the day before."""
        walk = random.normal(0, size, WORLD_DAYS)
        for day in range(1, WORLD_DAYS):
            walk[day] = 0.5 * walk[day - 1] + 0.75**0.5 * walk[day]
        return np.repeat(np.exp(walk - size**2 / 2), PER_DAY)

    def season(hours: np.ndarray, weekend: float) -> np.ndarray:
        factors = np.tile(hours, WORLD_DAYS) * np.where(_WEEKEND, weekend, 1)
        return factors / factors.mean()

    trade = season(_DAILY ** story.between(0.6, 1.2), story.factor(0.75, 1.35)) * noise(story.between(0.04, 0.12))
    # Each segment keeps hours of its own, so the mix of scores has seasons too.
    honest = {
        segment: level * trade * season(random.lognormal(0, 0.1, PER_DAY), story.factor(0.87, 1.15)) * noise(0.06)
        for segment, level in story.honest.items()
    }
    # Fraud keeps to the clock, follows the trade, or does some of each.
    pace = trade ** story.one_of((0, 0.5, 1))
    pace *= noise(story.between(0.05, 0.15)) / pace.mean()
    frauds = {kind: level * pace * noise(0.15) for kind, level in story.frauds.items()}
    honest, frauds = ({one: level * volume / PER_DAY for one, level in side.items()} for side in (honest, frauds))
    return honest, frauds


def _by_bin(shop: Shop, cells: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(thresholds, shop.cell_scores, side="right"), cells, len(thresholds) + 1)


def _expected(shop: Shop, levels: Levels, thresholds: np.ndarray) -> np.ndarray:
    shares = np.array([_by_bin(shop, histogram(shop, population), thresholds) for population in levels])
    return np.array(list(levels.values())).T @ shares


def _bin_scores(shop: Shop, thresholds: np.ndarray) -> np.ndarray:
    """Each bin's mean in the first conditions, or its middle if it is empty."""
    cells = np.add(*(mixture(shop, side) for side in shop.first_conditions()))
    middles = (np.append(0, thresholds) + np.append(thresholds, 1)) / 2
    sums, shares = (_by_bin(shop, values, thresholds) for values in (cells * shop.cell_scores, cells))
    return np.divide(sums, shares, out=middles, where=shares > 0)


def _draw_frauds(story: Story, frauds: Levels, disputes: Levels, thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
    """The expected frauds by bucket and bin, and each fraud's bucket, bin and card. Disputes come one to a card."""
    random, burst = story.random, story.one_of(FRAUDS_A_CARD)
    expected, parts, first_card = np.zeros((WORLD_BUCKETS, len(thresholds) + 1)), [], 0
    for levels, size in ((frauds, burst), (disputes, 1)):
        for population, level in levels.items():
            shares = _by_bin(story.shop, histogram(story.shop, population), thresholds)
            stolen = np.maximum(level, 0) / size
            expected += np.outer(stolen + (size - 1) * np.convolve(stolen, _LAGS)[:WORLD_BUCKETS], shares)
            starts = np.repeat(np.arange(WORLD_BUCKETS), random.poisson(stolen))
            cards = np.repeat(np.arange(len(starts)), random.geometric(1 / size, len(starts)))
            later = np.diff(cards, prepend=-1) == 0
            buckets = starts[cards] + later * random.choice(len(_LAGS), len(cards), p=_LAGS)
            first_bins, own_bins = (random.choice(len(shares), len(rows), p=shares) for rows in (starts, cards))
            bins = np.where(later & (random.random(len(cards)) >= _SAME_BIN), own_bins, first_bins[cards])
            parts.append(np.array([buckets, bins, first_card + cards]))
            first_card += len(starts)
    rows = np.hstack(parts)
    rows = rows[:, rows[0] < WORLD_BUCKETS]
    return expected, *rows[:, np.argsort(rows[0], kind="stable")]
