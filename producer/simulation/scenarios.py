"""Drift, made from a file's own rows. A scenario rewrites the features of some transactions, and maybe their label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...datasets.table import Table
from ...domain import TauwatchError
from ...domain.schema import month_seconds
from ...domain.times import DAY, MINUTE, format_duration
from ...models import Bundle
from .history import traffic_history
from .options import Scenario, TrafficOptions
from .rewriting import as_frauds, blend, rewritten, with_keys_of
from .traffic import Traffic

Positions = NDArray[np.intp]

# At strength 1.
SLIDING_SHARE = 0.4
FLOODING_SHARE = 0.005
EXTRA_PREVALENCE = 4.0
EXTRA_PATTERN = 0.5
SHIFTING_SHARE = 0.3
RAMP_SHARE_OF_MONTH = 1 / 3

_SAMPLE = 20_000
_BISECTIONS = 8
_ROUNDS = 2


def with_scenarios(traffic: Traffic, bundle: Bundle | None, options: TrafficOptions) -> Traffic:
    for scenario in options.scenarios:
        if traffic.time_at(scenario.after) >= traffic.times[-1]:
            span = format_duration(traffic.times[-1] - traffic.times[0])
            raise TauwatchError(f"scenario {scenario.name} would start after the traffic's {span}; --loop lengthens it")
        if traffic.frauds is None:
            raise TauwatchError("a scenario needs a file with labels")
    for change in _changes(traffic, options.scenarios):
        if change.name == "outage":
            continue  # the label feed's doing
        if bundle is None:
            raise TauwatchError(f"scenario {change.name} is shaped by a model's scores, so it needs --model")
        stage = _Stage(traffic, bundle, change.spans, options, np.random.default_rng([options.seed, change.number]))
        traffic = stage.play(_SCENARIOS[change.name])
    return traffic


class _Change(NamedTuple):
    name: str
    number: int
    spans: list[tuple[float, float]]


def _changes(traffic: Traffic, scenarios: Sequence[Scenario]) -> list[_Change]:
    """A scenario that returns is the same change again. One that overlaps its namesake is another, on top of it."""
    changes: list[_Change] = []
    for number, scenario in enumerate(scenarios):
        start, end = traffic.span_of(scenario)
        for change in changes:
            if change.name == scenario.name and all(end <= begun or start >= over for begun, over in change.spans):
                change.spans.append((start, end))
                break
        else:
            changes.append(_Change(scenario.name, number, [(start, end)]))
    return changes


@dataclass
class _Stage:
    traffic: Traffic
    bundle: Bundle
    spans: list[tuple[float, float]]
    options: TrafficOptions
    random: np.random.Generator

    def __post_init__(self) -> None:
        frauds = self.traffic.frauds
        assert frauds is not None
        self._history = traffic_history(self.traffic, self.options) if self.bundle.schema.history else None
        self.threshold = float(self.bundle.policy.as_usual(self.bundle.policy.threshold))
        self.frauds, self.legitimate = np.flatnonzero(frauds), np.flatnonzero(~frauds)
        self.caught = self.frauds[self.risk(self.table(self.frauds)) >= self.threshold]
        sample = self.random.choice(self.legitimate, _SAMPLE) if len(self.legitimate) else self.legitimate
        self.passed = sample[self.risk(self.table(sample)) < self.threshold / 2]
        if not (len(self.caught) and len(self.passed)):
            raise TauwatchError("a scenario needs frauds that the model catches, and legitimate rows that it lets pass")

    def play(self, scenario: Callable[[_Stage], tuple[Positions, Table]]) -> Traffic:
        """Rewritten rows change the history of later ones, so those are then rewritten again, with the same draws."""
        draws = self.random.bit_generator.state
        traffic = rewritten(self.traffic, *scenario(self))
        for _ in range(0 if self._history is None else _ROUNDS):
            self._history, self.random.bit_generator.state = traffic_history(traffic, self.options), draws
            traffic = rewritten(self.traffic, *scenario(self))
        return traffic

    def table(self, positions: Positions) -> Table:
        table = self.traffic.table(positions)
        return table if self._history is None else replace(table, history=self._history[positions])

    def risk(self, table: Table) -> NDArray[np.float64]:
        """On a forest's scale, so that "half the threshold" means the same for any model."""
        transactions, policy = table.transactions(), self.bundle.policy
        return policy.as_usual(policy.risk(self.bundle.score(transactions), transactions.amounts))

    def struck(self, positions: Positions, share: float) -> Positions:
        """A share of the places at which the scenario holds."""
        times, intensity = self.traffic.times[positions], np.zeros(len(positions))
        ramp = RAMP_SHARE_OF_MONTH * month_seconds(self.traffic.pool.schema.horizon)
        for start, end in self.spans:
            inside = (times >= start) & (times < end)
            intensity[inside] = np.minimum((times[inside] - start) / ramp, 1) if self.options.gradual else 1
        return positions[self.random.random(len(positions)) < share * self.options.strength * intensity]

    def donors(self, among: Positions, count: int) -> Table:
        return self.table(self.random.choice(among, count))

    def blend_to(self, own: Table, other: Table, target: NDArray[np.float64], rising: bool) -> Table:
        """Each row moved towards another, just as far as it takes for its risk to cross the target."""
        near, far = np.zeros(len(own)), np.ones(len(own))
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            crossed = (self.risk(blend(own, other, middle)) >= target) == rising
            near, far = np.where(crossed, near, middle), np.where(crossed, middle, far)
        return blend(own, other, far)


def _slide(stage: _Stage) -> tuple[Positions, Table]:
    """Frauds learn to look ordinary enough to pass, but only just."""
    positions = stage.struck(stage.caught, SLIDING_SHARE)
    target = stage.threshold * stage.random.uniform(0.6, 0.98, len(positions))
    return positions, stage.blend_to(stage.table(positions), stage.donors(stage.passed, len(positions)), target, False)


def _flood(stage: _Stage) -> tuple[Positions, Table]:
    """Some honest customers start to look a little like frauds."""
    positions = stage.struck(stage.legitimate, FLOODING_SHARE)
    target = stage.random.uniform(
        stage.threshold, min(1.5 * stage.threshold, (1 + stage.threshold) / 2), len(positions)
    )
    return positions, stage.blend_to(stage.table(positions), stage.donors(stage.caught, len(positions)), target, True)


def _prevalence(stage: _Stage) -> tuple[Positions, Table]:
    """More of the same frauds. Each takes the place of a legitimate row at about its own hour of day.

    With history, a fraud is the same only on its own day and card, and at its own merchant.
    """
    times, random, has_history = stage.traffic.times, stage.random, stage.bundle.schema.history
    copied = np.repeat(stage.frauds, int(np.ceil(EXTRA_PREVALENCE * stage.options.strength)))
    days = 0 if has_history else min(7, int((times[-1] - times[0]) / DAY / 4))
    wanted = (
        times[copied]
        + DAY * random.integers(-days, days + 1, len(copied))
        + 30 * MINUTE * random.normal(size=len(copied))
    )
    inside = (wanted > times[0]) & (wanted < times[stage.legitimate[-1]])
    positions, first = np.unique(
        stage.legitimate[np.searchsorted(times[stage.legitimate], wanted[inside])], return_index=True
    )
    kept = np.isin(positions, stage.struck(positions, EXTRA_PREVALENCE * len(stage.frauds) / len(copied)))
    positions, donors = positions[kept], stage.table(copied[inside][first][kept])
    made = blend(stage.table(positions), donors, np.ones(len(positions)))
    return positions, as_frauds(with_keys_of(donors, made) if has_history else made)


def _pattern(stage: _Stage) -> tuple[Positions, Table]:
    """New frauds that crowd round one unusual legitimate row: the model is blind to them, but a new one can learn."""
    positions = stage.struck(stage.legitimate, EXTRA_PATTERN * len(stage.frauds) / len(stage.legitimate))
    own = stage.table(positions)
    numbers = np.nan_to_num(stage.table(stage.passed).transactions().numbers)
    rarity = -np.log(1 - np.abs(2 * (numbers.argsort(0).argsort(0) + 0.5) / len(numbers) - 1)).sum(1)
    patterns = (
        blend(own, stage.table(np.full(len(positions), anchor)), np.full(len(positions), 0.95))
        for anchor in stage.passed[np.argsort(-rarity)[:100]]
    )
    return positions, as_frauds(min(patterns, key=lambda pattern: stage.risk(pattern).sum()))


def _harmless(stage: _Stage) -> tuple[Positions, Table]:
    """Legitimate customers spend more and score higher, but stay well under the threshold."""
    passed = stage.table(stage.passed)
    rank = stage.risk(passed).argsort().argsort() + np.nan_to_num(passed.transactions().amounts).argsort().argsort()
    positions = stage.struck(stage.legitimate, SHIFTING_SHARE)
    own, donors = (
        stage.table(positions),
        stage.donors(stage.passed[rank >= np.quantile(rank, 0.9)], len(positions)),
    )
    shifted = blend(own, donors, np.ones(len(positions)))
    low = np.flatnonzero(np.maximum(stage.risk(own), stage.risk(shifted)) < stage.threshold / 2)
    return positions[low], shifted.take(low)


_SCENARIOS: dict[str, Callable[[_Stage], tuple[Positions, Table]]] = {
    "slide": _slide,
    "flood": _flood,
    "prevalence": _prevalence,
    "pattern": _pattern,
    "harmless": _harmless,
}
