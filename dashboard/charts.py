"""The charts that the dashboard and the backtest's report share. Each is None while there is nothing to draw."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from ..domain import Deployment, Flag, Schema, Snapshot
from ..domain.backtest import Injected
from ..domain.schema import bucket_seconds
from ..domain.snapshot import Period
from ..domain.times import DAY, HOUR, MINUTE
from .figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, plain
from .wording import FLAG_TITLES, Wording

Json = dict[str, Any]

_FLAG_COLOURS = {"refit": ORANGE, "retrain": RED, "labels_stale": PURPLE, "drift": GREY}
_PALE_BLUE, _BAND, _GRID = "#c3d0e6", "rgba(37, 99, 235, 0.16)", "#edf0f4"
_TREND_PERIODS = 7
_DRIFT_SIGNALS = 8
_MOST_TICKS = 6


class _Event(NamedTuple):
    time: float
    text: str


@dataclass(frozen=True)
class Charts:
    snapshot: Snapshot
    schema: Schema | None
    flags: Sequence[Flag] = ()
    history: Sequence[Deployment] = ()
    scenarios: Sequence[Injected] = ()

    @property
    def _say(self) -> Wording:
        return Wording(self.schema)

    @property
    def _unit(self) -> tuple[float, str]:
        """Periods differ in length, so what they hold is drawn per day, or per hour where they are short."""
        return (HOUR, "hour") if self.schema and self.schema.horizon < 7 * DAY else (DAY, "day")

    def cost_over_time(self) -> Json | None:
        periods = self.snapshot.periods
        if not periods:
            return None
        say, unit = self._say, self._unit[1]
        cost = {
            name: self._rates([getattr(period.performance.cost, name) for period in periods])
            for name in ("booked", "estimate", "low", "high")
        }
        texts = [
            f"From {say.time(period.start)}<br>{plain(say.money(estimate))} per {unit} ({low:,.0f} to {high:,.0f})<br>"
            f"{booked:,.0f} booked, {period.performance.cost.matured:.0%} matured"
            for period, booked, estimate, low, high in zip(periods, *cost.values(), strict=True)
        ]
        line = {"x": self._middles(periods), "mode": "lines", "hoverinfo": "skip"}
        edge = line | {"line": {"width": 0}}
        estimate = {"name": "Estimate", "y": cost["estimate"], "line": {"color": BLUE, "width": 1}} | _hover(texts)
        data = [
            self._bars("Booked so far", cost["booked"]) | {"hoverinfo": "skip"},
            edge | {"y": cost["low"], "showlegend": False},
            edge | {"name": "90% interval", "y": cost["high"], "fill": "tonexty", "fillcolor": _BAND},
            line | estimate | {"mode": "lines" if len(periods) > 1 else "markers"},
        ]
        if len(periods) > 3 * _TREND_PERIODS:
            window = np.ones(_TREND_PERIODS)
            trend = np.convolve(cost["estimate"], window, "same") / np.convolve(np.ones(len(periods)), window, "same")
            data.append(line | {"name": "Trend", "y": trend.round(2), "line": {"color": BLUE, "width": 3}})
        marks, rules = self._marks()
        return _figure(
            data + marks,
            self._time_axis(),
            _axis(f"{self._cost_title} per {unit}", rangemode="tozero", domain=[0, 0.9]),
            yaxis2={"domain": [0.9, 1], "visible": False, "fixedrange": True, "range": [-1, 1]},
            shapes=rules,
        )

    def cost_by_threshold(self) -> Json | None:
        curve = self.snapshot.cost_curve
        if not curve or not self.history:
            return None
        thresholds, costs = [point.threshold for point in curve], [point.cost_per_day for point in curve]
        texts = [
            f"τ = {point.threshold:.3g}<br>{plain(self._say.money(point.cost_per_day))} and "
            f"{point.alerts_per_day:,.0f} alerts a day"
            for point in curve
        ]
        data = [{"x": thresholds, "y": costs, "mode": "lines", "line": {"width": 2.5}, "showlegend": False}]
        data[0] |= _hover(texts)
        chosen = [("Now", self.history[-1].active.policy.threshold, ORANGE, "circle")]
        for flag in self.snapshot.open_flags:
            if flag.recommended_threshold is not None:
                chosen.append(("Recommended", flag.recommended_threshold, GREEN, "diamond"))
        heights = np.interp([threshold for _, threshold, *_ in chosen], thresholds, costs)
        for (name, threshold, colour, symbol), height in zip(chosen, heights.tolist(), strict=True):
            marker = {"color": colour, "symbol": symbol, "size": 13, "line": {"color": "#fff", "width": 2}}
            point = {"x": [threshold], "y": [height], "mode": "markers", "marker": marker, "hoverinfo": "skip"}
            data.append(point | {"name": f"{name}: τ = {threshold:.3g}"})
        # The lowest thresholds cost many times more, and would flatten the part that matters.
        top = 1.1 * max(min(max(costs), max(costs[-1], 2 * min(costs))), *heights.tolist(), 1e-9)
        cost_axis = _axis(f"{self._cost_title} per day", range=[0, top])
        return _figure(data, _axis("Threshold τ", range=[0, 1]), cost_axis, showlegend=True)

    def drift(self) -> Json | None:
        readings = sorted(self.snapshot.drift, key=lambda reading: reading.shift)[-_DRIFT_SIGNALS:]
        if not readings:
            return None
        shifts = [reading.shift for reading in readings]
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": shifts,
            "y": [plain(reading.signal) for reading in readings],
            "marker": {"color": [ORANGE if reading.drifting else _PALE_BLUE for reading in readings]},
        }
        return _figure(
            [bars | _hover([f"{shift:.2f} times what raises a notice" for shift in shifts])],
            _axis("Shift (1 raises a notice)", range=[0, 1.1 * max(1, *shifts)]),
            _axis("", type="category", ticklabelstandoff=6),
            shapes=[_rule(1, GREY)],
        )

    def traffic(self) -> Json | None:
        periods = self.snapshot.periods
        if not periods:
            return None
        counts = self._rates([period.performance.transactions for period in periods])
        rates = [period.performance.alert_rate for period in periods]
        texts = [
            f"From {self._say.time(period.start)}<br>{period.performance.transactions:,} transactions, "
            f"{period.performance.alerts:,} alerts"
            for period in periods
        ]
        alerts = {"name": "Alert rate", "x": self._middles(periods), "y": rates, "yaxis": "y2", "hoverinfo": "skip"}
        return _figure(
            [self._bars("Transactions", counts) | _hover(texts), alerts | {"line": {"color": ORANGE}}],
            self._time_axis(),
            _axis(f"Transactions per {self._unit[1]}"),
            yaxis2=_axis("Alert rate", overlaying="y", side="right", tickformat=".2~%", rangemode="tozero")
            | {"tickmode": "auto", "showgrid": False},
        )

    def label_delays(self) -> Json | None:
        shares = self.snapshot.labels.arrived_by_age
        if not shares or self.schema is None:
            return None
        seconds, unit = self._unit
        ages = np.arange(len(shares)) * bucket_seconds(self.schema.horizon) / seconds
        hover = f"%{{y:.0%}} after %{{x:.1f}} {unit}s<extra></extra>"
        return _figure(
            [{"x": ages, "y": shares, "mode": "lines", "hovertemplate": hover}],
            _axis(f"Age of the transaction in {unit}s"),
            _axis("Chargebacks arrived", tickformat=".0%", range=[0, 1.02]),
        )

    @property
    def _cost_title(self) -> str:
        return f"Cost in {plain(self._say.currency)}" if self._say.currency else "Cost"

    def _rates(self, totals: Sequence[float]) -> np.ndarray:
        lengths = np.array([period.end - period.start for period in self.snapshot.periods])
        return (np.array(totals) * self._unit[0] / lengths).round(2)

    def _bars(self, name: str, heights: np.ndarray) -> Json:
        periods = self.snapshot.periods
        # A date axis counts in milliseconds.
        widths = [(period.end - period.start) * (1000 if self._say.has_calendar else 1) for period in periods]
        marker = {"color": _PALE_BLUE, "line": {"width": 0}}
        return {
            "type": "bar",
            "name": name,
            "x": self._middles(periods),
            "y": heights,
            "width": widths,
            "marker": marker,
        }

    def _marks(self) -> tuple[list[Json], list[Json]]:
        """Symbols above the cost for flags, changes and scenarios, and a line down from each that matters most."""
        changes = [
            _Event(change.event_time, f"{self._say.action(change.action)}: τ = {change.active.policy.threshold:.3g}")
            for change in self.history
            if change.event_time is not None
        ]
        kinds = [
            (f"Flag: {title.lower()}", _FLAG_COLOURS[kind], "triangle-down", kind != "drift", self._raised(kind))
            for kind, title in FLAG_TITLES.items()
        ]
        kinds.append(("Change", GREEN, "diamond", False, changes))
        kinds.append(("Injected", "#1c2330", "x", True, [_Event(one.start, one.name) for one in self.scenarios]))
        marks, rules = [], []
        for name, colour, symbol, ruled, events in kinds:
            if events:
                x = [self._x(event.time) for event in events]
                texts = [
                    "<br>".join(map(plain, [self._say.time(event.time), *textwrap.wrap(event.text, 45)]))
                    for event in events
                ]
                marker = {"color": colour, "symbol": symbol, "size": 11}
                marks.append({"name": name, "x": x, "y": [0] * len(x), "yaxis": "y2", "mode": "markers"})
                marks[-1] |= {"marker": marker} | _hover(texts)
                rules += [_rule(place, colour, top=0.93) for place in x if ruled]
        return marks, rules

    def _raised(self, kind: str) -> list[_Event]:
        return [_Event(flag.event_time, flag.message) for flag in self.flags if flag.kind == kind]

    def _middles(self, periods: Sequence[Period]) -> list[float | str]:
        return [self._x((period.start + period.end) / 2) for period in periods]

    def _x(self, seconds: float) -> float | str:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}" if self._say.has_calendar else seconds

    def _time_axis(self) -> Json:
        if self._say.has_calendar:
            return _axis("", type="date", showgrid=False, ticks="outside")
        start, end = self.snapshot.periods[0].start, self.snapshot.periods[-1].end
        least = (end - start) / _MOST_TICKS
        steps = (MINUTE, 10 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR)
        step = next((step for step in steps if step >= least), np.ceil(least / DAY) * DAY)
        ticks = np.arange(np.ceil(start / step) * step, end + 1, step).tolist()
        names = [self._say.time(tick).removesuffix(" 00:00" if step >= DAY else "") for tick in ticks]
        return _axis("", tickvals=ticks, ticktext=names, showgrid=False, ticks="outside")


def _figure(data: list[Json], xaxis: Json, yaxis: Json, **more: Any) -> Json:
    # `uirevision` keeps what a person has hidden through the legend when the page refreshes.
    layout = {"height": 300, "margin": {"l": 10, "r": 10, "t": 10, "b": 10}, "hovermode": "closest", "uirevision": 1}
    return {"data": data, "layout": layout | {"xaxis": xaxis, "yaxis": yaxis, **more}}


def _axis(title: str, **more: Any) -> Json:
    # A fixed range lets a finger scroll the page.
    plain_axis = {"fixedrange": True, "automargin": True, "gridcolor": _GRID, "zerolinecolor": _PALE_BLUE}
    return plain_axis | {"title": {"text": title, "standoff": 8}, **more}


def _hover(texts: list[str]) -> Json:
    return {"hovertext": texts, "hoverinfo": "text"}


def _rule(x: float | str, colour: str, top: float = 1) -> Json:
    line = {"color": colour, "width": 1.5, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": top, "line": line}
