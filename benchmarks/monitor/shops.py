"""Made-up shops: populations in feature space, and a model that tauwatch has trained on their first conditions.

A population is scored once, and its histogram is then read from a cache.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from clock import START
from population import CACHE

from tauwatch.datasets.io.parquet import memory_table
from tauwatch.datasets.read import read_raw_table
from tauwatch.domain import Costs, Limits, ModelMetadata, Schema, Transactions
from tauwatch.domain.calibration import logistic
from tauwatch.domain.times import DAY
from tauwatch.models import Bundle, TrainingOptions
from tauwatch.models.options import BoostingParameters, Hyperparameters, Learner
from tauwatch.models.rows import LabelledScores
from tauwatch.models.thresholds.selection import choose_policy
from tauwatch.models.thresholds.validation_sample import make_reference
from tauwatch.models.training.trainer import train

FEATURES = 10
CELLS = 1000
"""Histograms count a forest's scores to three decimals, which tells all candidate thresholds apart."""
_CELL_EDGES = {"forest": np.arange(CELLS + 1) / CELLS, "boosting": logistic(np.linspace(-12, 8, CELLS + 1))}

_TRAINING_ROWS, _TREES = 120_000, 100
_POOL_ROWS = 100_000
_NAMES = tuple(f"x{feature}" for feature in range(FEATURES))
SCHEMA = Schema(name="made-up shop", time_column="time", label_column="is_fraud", numeric=_NAMES)


class Population(NamedTuple):
    """Transactions that scatter around a centre, by so much in each feature."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]

    def moved(self, offset: np.ndarray) -> Population:
        return Population(_rounded(self.centre + offset), self.spread)

    def towards(self, other: Population, share: float) -> Population:
        return Population(*map(_rounded, (1 - share) * np.array(self) + share * np.array(other)))


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple((values.round(4) + 0.0).tolist())


@dataclass(frozen=True)
class Shop:
    seed: int
    fraud_rate: float
    distance: float
    """How far a typical kind of fraud lies from the honest segment that it hides in, in spreads."""
    disputes: float
    """The share of frauds that are customers disputing their own purchases, which no score foresees."""
    segments: int = 4
    kinds: int = 3
    tails: float = 6
    """The degrees of freedom of the scatter, which follows Student's t."""
    learner: Learner = "forest"

    @cached_property
    def cell_scores(self) -> np.ndarray:
        edges = _CELL_EDGES[self.learner]
        return (edges[:-1] + edges[1:]) / 2

    @cached_property
    def honest(self) -> dict[Population, float]:
        """Each segment's share of the honest traffic, the largest first."""
        random = np.random.default_rng([self.seed, 0])
        shares = np.sort(random.dirichlet(np.full(self.segments, 2.0)))[::-1]
        centres, spreads = random.normal(0, 0.6, (2, self.segments, FEATURES))
        segments = map(Population, map(_rounded, centres), map(_rounded, np.exp(spreads / 4)), strict=True)
        return dict(zip(segments, shares.tolist(), strict=True))

    @cached_property
    def frauds(self) -> dict[Population, float]:
        """Each kind's share of the frauds that are no disputes, the largest first."""
        shares = np.sort(np.random.default_rng([self.seed, 1]).dirichlet(np.full(self.kinds, 3.0)))[::-1]
        return {self.fraud(kind): share for kind, share in enumerate(shares.tolist())}

    def host(self, kind: int) -> Population:
        """The honest segment that a kind of fraud hides in."""
        return list(self.honest)[kind % self.segments]

    def fraud(self, kind: int) -> Population:
        """Training has met those numbered under ``kinds``. Any other number gives a new kind."""
        random = np.random.default_rng([self.seed, 2, kind])
        centre = self.host(kind).moved(self.distance * random.uniform(0.75, 1.25) * self.direction(kind)).centre
        return Population(centre, _rounded(random.lognormal(0, 0.2, FEATURES)))

    def direction(self, number: int) -> np.ndarray:
        """One of endlessly many unit vectors, each along four features."""
        random = np.random.default_rng([self.seed, 3, number])
        vector = random.choice([-1, 1], FEATURES) * random.uniform(0.5, 1, FEATURES)
        vector *= random.permutation(FEATURES) < 4
        return vector / np.linalg.norm(vector)

    def rows(self, population: Population, count: int, random: np.random.Generator) -> np.ndarray:
        # One scale for a whole row, since an odd customer is odd in several ways.
        scatter = random.normal(size=(count, FEATURES)) / np.sqrt(random.chisquare(self.tails, (count, 1)) / self.tails)
        return (population.centre + scatter * population.spread).astype(np.float32)

    def first_conditions(self) -> tuple[dict[Population, float], dict[Population, float]]:
        """Each honest and each fraudulent population's share of all traffic."""
        honest = {segment: share * (1 - self.fraud_rate) for segment, share in self.honest.items()}
        frauds = {kind: share * self.fraud_rate * (1 - self.disputes) for kind, share in self.frauds.items()}
        disputes = {segment: share * self.fraud_rate * self.disputes for segment, share in self.honest.items()}
        return honest, frauds | disputes


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _cached(shop: Shop, name: str, make: Callable[[], bytes]) -> Path:
    path = CACHE / "shops" / _digest(shop, shop.first_conditions(), _TRAINING_ROWS, _TREES, _POOL_ROWS) / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(make())
        unfinished.replace(path)
    return path


def _train(shop: Shop) -> Bundle:
    random, (honest, frauds) = np.random.default_rng([shop.seed, 4]), shop.first_conditions()
    counts = random.multinomial(_TRAINING_ROWS, [*honest.values(), *frauds.values()])
    rows = np.vstack([shop.rows(*part, random) for part in zip([*honest, *frauds], counts, strict=True)])
    order = random.permutation(_TRAINING_ROWS)
    columns = {
        "time": np.linspace(START - 60 * DAY, START, _TRAINING_ROWS),
        "is_fraud": order >= counts[: len(honest)].sum(),
        **dict(zip(_NAMES, rows[order].T.astype(np.float64), strict=True)),
    }
    table = read_raw_table(memory_table(SCHEMA.name, pa.table(columns)), SCHEMA, need_labels=True)
    trees = {"forest": Hyperparameters(trees=_TREES), "boosting": BoostingParameters(trees=_TREES)}
    options = TrainingOptions(learner=shop.learner, engine="xgboost", fractions=(85, 15, 0), **trees)
    return train(table, options).bundle


@cache
def _bundle(shop: Shop) -> Bundle:
    return Bundle.load(_cached(shop, "model.tauwatch", lambda: _train(shop).to_bytes()))


@cache
def histogram(shop: Shop, population: Population) -> np.ndarray:
    """The share of a population's scores in each cell."""
    name = _digest(population)

    def score() -> bytes:
        # The first segments make most false alerts, from far out in their tails.
        count = _POOL_ROWS * (4 if population in shop.honest else 1)
        rows = shop.rows(population, count, np.random.default_rng(int(name, 16)))
        scores = _bundle(shop).score(Transactions(np.full(count, float(START)), rows, (), np.ones(count, np.float32)))
        cells = np.searchsorted(_CELL_EDGES[shop.learner][1:-1], scores, side="right")
        return (np.bincount(cells, minlength=CELLS) / count).tobytes()

    return np.fromfile(_cached(shop, name, score))


def mixture(shop: Shop, shares: dict[Population, float]) -> np.ndarray:
    return np.sum([share * histogram(shop, population) for population, share in shares.items()], axis=0)


def validated(shop: Shop, rows: int, per_day: float, costs: Costs, random: np.random.Generator) -> ModelMetadata:
    """Training's last step, on a fresh validation set: the calibration, the threshold and the validation sample."""
    honest, frauds = (
        np.repeat(shop.cell_scores, random.poisson(rows * mixture(shop, side))) for side in shop.first_conditions()
    )
    scores = np.append(frauds, honest)
    ones = np.ones(len(scores))
    is_fraud, scale = np.arange(len(scores)) < len(frauds), "forest" if shop.learner == "forest" else "probability"
    labelled = LabelledScores(scores, is_fraud, ones.astype(np.float32), ones, per_day, scale)
    policy = choose_policy(labelled, TrainingOptions().rule, costs, Limits())
    return ModelMetadata("model", SCHEMA, policy, make_reference(labelled, policy))
