"""What a person tells the monitor. Everything else it learns from the stream."""

import math
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from ..domain import Schema, TauwatchError
from ..domain.calendar import event_types, zone
from ..domain.schema import BUCKETS_PER_MONTH, DEFAULT_HORIZON, bucket_seconds
from ..domain.times import format_duration

AlertAction = Literal["review", "decline"]

BUCKETS_PER_PERIOD = 6
"""A period is a thirtieth of the month, and so usually a day. Changes are dated, and history is kept, by period."""
RECENT_BUCKETS = 7 * BUCKETS_PER_PERIOD
MAX_HORIZON_BUCKETS = 730 * BUCKETS_PER_PERIOD
"""Two years at 4 hours. The work of closing a bucket grows with their number."""


class MonitorSettings(Struct, frozen=True, kw_only=True, dict=True):
    horizon: float = DEFAULT_HORIZON
    bucket_length: int | None = None
    """In seconds. None takes it from the horizon. A saved state keeps its own, since its counts are by bucket."""
    alert_action: AlertAction = "review"
    """Where an alert declines the payment, no chargeback can follow it."""
    auto: bool = False
    min_threshold: float | None = None
    max_threshold: float | None = None
    """With ``min_threshold``, the bounds of automatic moves. None is 0.01 or 0.95, or their like on another scale."""
    timezone: str | None = None
    """For event types and seasons. None takes the bundle's."""
    country: str = "US"
    """Whose public holidays count."""
    drift: bool = True
    refit: bool = True
    retrain: bool = True
    """Whether to test for each of these flags."""
    history_since: float | None = None
    """The event time that a warm start's history goes back to. A pipeline knows its own."""
    keep_totals: bool = True
    """Whether to keep the cost counters that a snapshot needs. Neither flags nor moves depend on them."""

    def __post_init__(self) -> None:
        if not 1 <= self.horizon < math.inf:
            raise TauwatchError(f"the horizon must be at least a second, not {self.horizon:g}")
        if self.bucket_seconds < 1:
            raise TauwatchError(f"a bucket must last at least a second, not {self.bucket_seconds}")
        if self.horizon_buckets > MAX_HORIZON_BUCKETS:
            raise TauwatchError(
                f"the horizon can be at most {format_duration(MAX_HORIZON_BUCKETS * self.bucket_seconds)}, not "
                f"{format_duration(self.horizon)}: the monitor keeps up to {MAX_HORIZON_BUCKETS:,} buckets, which "
                f"here last {format_duration(self.bucket_seconds)} each"
            )
        bounds = [bound for bound in (self.min_threshold, self.max_threshold) if bound is not None]
        if bounds != sorted(bounds) or not all(map(math.isfinite, bounds)):
            given = " and ".join(f"{bound:g}" for bound in bounds)
            raise TauwatchError(f"the bounds of the threshold must be numbers, the lower one first, not {given}")
        if self.timezone is not None:
            zone(self.timezone)

    def check_country(self) -> None:
        """Separate from the other checks, since the calendar of holidays is slow to load."""
        event_types(np.zeros(1), Schema(name="", time_column="", label_column="", numeric=()), self.country)

    @cached_property
    def bucket_seconds(self) -> int:
        """Bucket i starts at ``i * bucket_seconds``."""
        return int(bucket_seconds(self.horizon)) if self.bucket_length is None else self.bucket_length

    @cached_property
    def horizon_buckets(self) -> int:
        return math.ceil(self.horizon / self.bucket_seconds)

    @cached_property
    def month_buckets(self) -> int:
        """The span that sets the pace, however long chargebacks take."""
        return min(self.horizon_buckets, BUCKETS_PER_MONTH)

    @cached_property
    def month_seconds(self) -> int:
        return self.month_buckets * self.bucket_seconds
