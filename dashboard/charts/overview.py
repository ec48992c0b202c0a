"""The charts that the dashboard and the backtest's report share. Each is None while there is nothing to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...domain import Deployment, Flag, Snapshot
from ...domain.policy import USUAL_CANDIDATES
from ...domain.reports import Injected
from ...util.text import threshold_text
from ..formatting import Wording
from .figures import GREEN, GREY, ORANGE, PALE_BLUE, Json, axis, figure, hover, plain, rule
from .timeline import Timeline

_DRIFT_SIGNALS = 8
_THRESHOLD_TICKS = [0.002, 0.02, 0.1, 0.3, 0.6, 0.95]


@dataclass(frozen=True)
class Charts:
    snapshot: Snapshot
    say: Wording
    flags: Sequence[Flag] = ()
    history: Sequence[Deployment] = ()
    scenarios: Sequence[Injected] = ()
    horizon: float | None = None
    """The monitor's, where it may differ from the model's."""

    def cost_over_time(self) -> Json | None:
        periods = self.snapshot.periods
        return Timeline(periods, self.say).cost(self.flags, self.history, self.scenarios) if periods else None

    def traffic(self) -> Json | None:
        return Timeline(self.snapshot.periods, self.say).traffic() if self.snapshot.periods else None

    def cost_by_threshold(self) -> Json | None:
        """Thresholds stand at the square roots of a forest's, since the low ones are those that matter."""
        curve = self.snapshot.cost_curve
        if not curve or not self.history:
            return None
        policy = self.history[-1].active.policy

        def place(thresholds: Sequence[float]) -> list[float]:
            return np.sqrt(policy.as_usual(thresholds)).tolist()

        indexes, costs = place([point.threshold for point in curve]), [point.cost_per_day for point in curve]
        ticks = [policy.candidates[USUAL_CANDIDATES.index(tick)] for tick in _THRESHOLD_TICKS]
        texts = [
            f"τ = {threshold_text(point.threshold)}<br>{plain(self.say.money(point.cost_per_day))} and "
            f"{point.alerts_per_day:,.0f} alerts a day"
            for point in curve
        ]
        data = [{"x": indexes, "y": costs, "mode": "lines", "line": {"width": 2.5}, "showlegend": False} | hover(texts)]
        chosen = [("Now", policy.threshold, ORANGE, "circle")]
        if self.snapshot.revision == self.history[-1].revision:
            advised = (flag.recommended_threshold for flag in self.snapshot.open_flags)
            chosen += [("Recommended", threshold, GREEN, "diamond") for threshold in advised if threshold is not None]
        # The lowest thresholds cost many times more, and would flatten the rest.
        top = max(costs[-1], 2 * min(costs))
        for name, threshold, colour, symbol in chosen:
            height = float(np.interp(place([threshold])[0], indexes, costs))
            top = max(top, 1.5 * height)
            marker = {"color": colour, "symbol": symbol, "size": 14, "line": {"color": "#fff", "width": 2}}
            point = {"x": place([threshold]), "y": [height], "mode": "markers", "marker": marker, "cliponaxis": False}
            data.append(point | {"name": f"{name}: τ = {threshold_text(threshold)}", "hoverinfo": "skip"})
        return figure(
            data,
            axis(
                "Threshold τ (uneven scale)",
                range=[0, 1],
                tickvals=place(ticks),
                ticktext=list(map(threshold_text, ticks)),
            ),
            axis(f"{plain(self.say.cost_title)} per day", range=[0, 1.1 * min(top, max(costs)) or 1]),
            showlegend=True,
        )

    def drift(self) -> Json | None:
        readings = sorted(self.snapshot.drift, key=lambda reading: -reading.shift)[:_DRIFT_SIGNALS]
        if not readings:
            return None
        shifts = [reading.shift for reading in readings]
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": shifts,
            "y": [plain(reading.signal) for reading in readings],
            "marker": {"color": [ORANGE if reading.drifting else PALE_BLUE for reading in readings]},
            "text": [f"{shift:.2f}" for shift in shifts],
            "textposition": "outside",
            "hoverinfo": "skip",
        }
        return figure(
            [bars],
            axis("Shift (1 raises a flag)", range=[0, 1.2 * max(1, *shifts)]),
            axis("", type="category", autorange="reversed"),
            shapes=[rule(1, GREY)],
        )

    def label_delays(self) -> Json | None:
        shares, unit = self.snapshot.labels.arrived_by_age, self.say.unit
        if not shares or self.say.schema is None:
            return None
        ages = np.linspace(0, self.horizon or self.say.schema.horizon, len(shares)) / unit.seconds
        text = f"%{{y:.0%}} after %{{x:.1f}} {unit.name}s<extra></extra>"
        return figure(
            [{"x": ages, "y": shares, "mode": "lines", "hovertemplate": text}],
            axis(f"Age of the transaction in {unit.name}s"),
            axis("Chargebacks arrived", tickformat=".0%", range=[0, 1.02]),
        )
