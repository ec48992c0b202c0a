"""The `labels_stale` flag: the labels have stopped, or the chargebacks never began."""

import numpy as np

from ...domain import Action, DeployedModel, ModelMetadata
from ...domain.times import format_duration
from ...util.delay_prior import delay_prior
from ...util.text import rounded
from ..join.label_watermark import LabelWatermark, first_patience
from .base import BucketView, Detector, Now

_CONNECT = (
    "send the chargebacks since the first transaction to the labels topic, or with `tauwatch labels import FILE "
    "--complete-through TIME`"
)
NO_FEED_YET = (
    "No chargeback has found its transaction yet, and no progress mark has come, so it is not known whether the label "
    f"feed works, and nothing matures. If it is not connected, {_CONNECT}."
)
# So many chargebacks must be expected, even of slow delays, before having none says that something is wrong.
_EXPECTED = 5


class LabelOutageDetector(Detector[None]):
    def on_deploy(self, now: Now, old: DeployedModel | None, new: DeployedModel, metadata: ModelMetadata) -> None:
        reference = metadata.reference
        frauds = len(reference.fraud_scores)
        actions = new.policy.actions(np.array(reference.fraud_scores), np.array(reference.fraud_amounts, float))
        charged = np.sum(actions <= (Action.APPROVE if self.settings.alert_action == "decline" else Action.REVIEW))
        self._chargeback_rate = float(charged / max(frauds + sum(reference.legitimate_weights), 1))

    def on_bucket(self, now: Now, view: BucketView) -> None:
        labels = view.labels
        missing = not labels.chargebacks and self._is_too_long_for_a_first(labels)
        if not (missing or labels.stale):
            self.flags.clear("labels_stale", now.time, "Labels are arriving." if labels.connected else NO_FEED_YET)
        elif not view.is_idle:
            through = float(labels.complete * self.settings.bucket_seconds)
            overdue = self._expected(labels) if missing else labels.overdue
            message = self._never_began(labels, overdue) if missing else _stopped(now, through, overdue)
            cause = "stopped" if labels.stale else "no_chargebacks"  # only the first holds advice back
            evidence = {"cause": cause, "complete_through": through, "chargebacks_overdue": round(overdue)}
            self.flags.raise_or_update("labels_stale", now.model, now.time, message, evidence=evidence)

    def _is_too_long_for_a_first(self, labels: LabelWatermark) -> bool:
        """A feed that shows signs of life gets a month for its first chargeback."""
        alive = labels.connected or labels.heard
        patience = self.settings.month_buckets if alive else first_patience(self.settings)
        return labels.silence > patience and self._expected(labels) > _EXPECTED

    def _expected(self, labels: LabelWatermark) -> float:
        """The chargebacks so far, if fraud is as common as in validation and delays are on the prior's slow side."""
        slow = delay_prior(self.settings.horizon_buckets + 1).quantiles[0]
        arrived = slow.take(np.arange(1, labels.silence + 1), mode="clip").mean()
        return labels.transactions * self._chargeback_rate * float(arrived)

    def _never_began(self, labels: LabelWatermark, expected: float) -> str:
        found = (
            f"Chargebacks are missing: none has come for {labels.transactions:,} transactions, where even slow ones "
            f"should have numbered {rounded(expected)} by now."
        )
        if labels.heard:
            return f"{found} Those that came name no known transaction: check that both feeds spell ids alike."
        if labels.connected:
            return f"{found} Progress marks say that the labels are complete. If they are not, {_CONNECT}."
        return (
            f"{found} The label feed seems never to have been connected, so nothing matures, and only verdicts can "
            f"lead to advice. To connect it, {_CONNECT}."
        )


def _stopped(now: Now, through: float, overdue: float) -> str:
    missing = f", and about {rounded(overdue)} chargebacks are overdue" if overdue >= 1 else ""
    return (
        f"Your labels stopped: they are complete only up to {now.wording.time(through)}, which is "
        f"{format_duration(now.time - through)} behind{missing}. Advice on the threshold waits until they are back. "
        "Check the job that sends them, and have it send those that were missed."
    )
