"""Turns evidence into `refit` and `retrain` flags, and into automatic moves."""

import math

import numpy as np
from msgspec import Struct, field

from ..domain import Choice, ModelCard, Move
from .board import Board
from .evidence import LIMIT
from .rates import Outlook, outlook
from .refit import Finding, RefitTest
from .retrain import Share, find_decline, stream_share, tolerated, validation_share
from .settings import BUCKETS_PER_PERIOD, MonitorSettings
from .slide import Slide, find_slide
from .window import EXPOSURE, FRAUDS, Window
from .wording import Wording

# An automatic move must promise this share of the cost, or the threshold would twitch with every label.
_WORTH_A_MOVE = 0.0075
_FRAUDS_TO_MOVE = 20


class JudgeState(Struct):
    choice: Choice | None = None
    not_before: dict[str, int] = {}
    """For each test, the bucket before which evidence is spent."""
    baseline: Share = field(default_factory=Share)
    """How the model did in its first half horizon on this stream."""
    learning_until: int | None = None


class Judge:
    def __init__(self, settings: MonitorSettings, state: JudgeState, board: Board) -> None:
        self._settings, self._state, self._board = settings, state, board

    def use(self, choice: Choice, card: ModelCard, wording: Wording, clock: int) -> None:
        state, old, time = self._state, self._state.choice, float(clock * self._settings.step)
        state.choice, self._model, self._wording = choice, choice.model, wording
        self._validation = validation_share(card.reference, choice.policy)
        if old is None:
            return
        if old.model != choice.model or old.policy.costs != choice.policy.costs:
            state.baseline, state.learning_until = Share(), None
        if old.model != choice.model:
            state.not_before = {}
            for kind in ("refit", "retrain"):
                self._board.clear(kind, time, f"Model {old.model} was replaced by {choice.model}.")
        elif old.policy.threshold != choice.policy.threshold:
            self._moved(old.policy.threshold, choice.policy.threshold, clock)

    def judge(self, window: Window, clock: int, may_move: bool) -> Move | None:
        """Raise, update and clear flags. Returns a move if one may be made and is worth making."""
        time = float(clock * self._settings.step)
        if clock % BUCKETS_PER_PERIOD == 0:
            self._learn_baseline(window, clock)
        self._judge_model(window, time)
        slide = find_slide(window)
        view = self._judge_threshold(window, slide, time)
        return self._move(window, view or outlook(window, slide), time) if may_move else None

    def _moved(self, old: float, new: float, clock: int) -> None:
        # What came before the change that led to this move would argue for moving back.
        done, back = ("lower", "raise") if new < old else ("raise", "lower")
        flag = self._board.open.get("refit")
        if self._settings.auto:
            self._state.not_before[back] = clock
        elif flag is not None and flag.evidence["direction"] == done:
            self._state.not_before[back] = int(flag.evidence["since"]) // self._settings.step + BUCKETS_PER_PERIOD
        self._board.clear("refit", float(clock * self._settings.step), f"τ was moved from {old:.3g} to {new:.3g}.")

    def _learn_baseline(self, window: Window, clock: int) -> None:
        state, span = self._state, self._settings.span
        if state.learning_until is None:
            state.learning_until = max(int(window.starts[0]) + span, clock)
        if clock <= state.learning_until and "retrain" not in self._board.open:
            state.baseline = stream_share(window, int(np.searchsorted(window.starts, clock - span // 2)))

    def _judge_model(self, window: Window, time: float) -> None:
        usual = self._validation.pooled(self._state.baseline)
        limit = tolerated(usual, window.bursts.frauds)
        decline = find_decline(window, limit, self._state.not_before.get("retrain", 0))
        is_open = "retrain" in self._board.open
        if decline.recovered is not None:
            self._state.not_before["retrain"] = int(window.starts[decline.recovered])
        if decline.recovered is not None or decline.strongest <= 0:
            self._board.clear("retrain", time, "The model does well enough again.")
        elif is_open or decline.evidence >= LIMIT:
            since = float(window.starts[decline.period] * window.step)
            evidence = {
                "since": since,
                "loss_share": decline.share,
                "usual_loss_share": usual.value,
                "tolerated_loss_share": limit,
                **_strength(decline.evidence, window),
            }
            message = self._wording.retrain(decline.share, usual.value, since)
            self._board.hold("retrain", self._model, time, message, evidence=evidence)

    def _judge_threshold(self, window: Window, slide: Slide | None, time: float) -> Outlook | None:
        """Returns the outlook if it had to be worked out, which most boundaries are spared."""
        test, limits = RefitTest(window, slide), window.policy.limits
        view = outlook(window, slide) if limits.min_precision or limits.max_alerts_per_day is not None else None
        allowed = np.ones(len(window.thresholds), np.bool_) if view is None else view.allowed
        findings = [test.find(way, self._state.not_before.get(way, 0), allowed) for way in ("lower", "raise")]
        flag = self._board.open.get("refit")
        held = flag.evidence["direction"] if flag else None
        # A flag is raised on strong evidence and kept on any, so it does not flap.
        findings = [one for one in findings if one.evidence >= LIMIT or (one.direction == held and one.strongest > 0)]
        for finding in sorted(findings, key=lambda one: (one.direction != held, -one.evidence)):
            view = view or outlook(window, slide)
            if self._advise(window, test, finding, view, time):
                return view
        self._board.clear("refit", time, "Moving τ would no longer save money within the limits.")
        return view

    def _advise(self, window: Window, test: RefitTest, finding: Finding, view: Outlook, time: float) -> bool:
        advice = test.advise(finding, view)
        if advice is None:
            return False
        if (ended := test.ended(finding, advice.candidate)) is not None:
            self._state.not_before[finding.direction] = int(window.starts[ended])
            return False
        if (flag := self._board.open.get("refit")) and flag.evidence["direction"] != finding.direction:
            self._board.clear("refit", time, "τ should now move the other way.")
        wording, since = self._wording, float(window.starts[finding.period] * window.step)
        old, new = window.policy.threshold, float(window.thresholds[advice.candidate])
        savings = [value * wording.saving_days for value in (advice.saving, advice.low, advice.high)]
        before, after = float(view.alerts[window.current]), float(view.alerts[advice.candidate])
        self._board.hold(
            "refit",
            self._model,
            time,
            wording.refit(old, new, savings, after - before, since),
            evidence={
                "direction": finding.direction,
                "since": since,
                "transactions": advice.transactions,
                "frauds": advice.frauds,
                "fraud_rate": advice.fraud_rate,
                **_strength(finding.evidence, window),
            },
            threshold=old,
            recommended_threshold=new,
            saving=savings[0],
            saving_low=savings[1],
            saving_high=savings[2],
            saving_unit=wording.saving_unit,
            alerts_per_day_before=before,
            alerts_per_day_after=after,
        )
        return True

    def _move(self, window: Window, view: Outlook, time: float) -> Move | None:
        settings, thresholds, current = self._settings, window.thresholds, window.current
        if window.below[FRAUDS, 0, -1] < _FRAUDS_TO_MOVE:
            return None
        # Never onto a guess: some of the transactions that would change must have had the chance of a label.
        informed = window.between()[EXPOSURE, 0] >= 1
        allowed = view.allowed & (thresholds >= settings.min_threshold) & (thresholds <= settings.max_threshold)
        costs = np.where(allowed & (informed | ~view.allowed[current]), view.cost, np.inf)
        best = int(costs.argmin())
        saving = float(view.cost[current] - costs[best])
        if math.isinf(saving) or (view.allowed[current] and saving <= _WORTH_A_MOVE * view.cost[current]):
            return None
        old, new, since = window.policy.threshold, float(thresholds[best]), float(window.starts[view.since])
        reason = self._wording.automatic(old, new, saving, since * window.step)
        if not view.allowed[current]:
            reason = f"τ = {old:.3g} breaks the limits on alerts, and {new:.3g} is the cheapest that keeps them."
        evidence = {
            "since": since * window.step,
            "cost_per_day_before": float(view.cost[current]),
            "cost_per_day_after": float(view.cost[best]),
            "alerts_per_day_before": float(view.alerts[current]),
            "alerts_per_day_after": float(view.alerts[best]),
        }
        return Move(new, time, reason, evidence)


def _strength(evidence: float, window: Window) -> dict[str, float]:
    return {"log10_evidence": round(evidence / math.log(10), 2), "burstiness": round(float(window.bursts.frauds), 2)}
