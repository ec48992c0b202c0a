"""The threshold that a `refit` flag recommends: whether it still holds, and applying it."""

import msgspec

from ...domain import Deployment, Flag, Snapshot, TauwatchError
from ...util.text import threshold_text
from .client import Store
from .deployments import Deployments
from .monitor_state import event_time_now, read_checkpoint, read_snapshot
from .workers import WATCHING, live_workers

# A monitor this share of a month behind the scorers speaks of old traffic.
_MOST_BEHIND = 1 / 30


def recommendation(store: Store, current: Deployment) -> Flag:
    """The open `refit` flag. Raises, with the reason, if there is none that can be trusted now."""
    snapshot, checkpoint = read_snapshot(store) or Snapshot(), read_checkpoint(store)
    flags = {flag.kind: flag for flag in snapshot.open_flags}
    if checkpoint is None or "refit" not in flags:
        raise TauwatchError("there is no recommendation to apply: no refit flag is open")
    if snapshot.revision != current.revision or flags["refit"].threshold != current.active.policy.threshold:
        raise TauwatchError("the recommendation is stale: the model, threshold or costs have changed since")
    if "labels_stale" in flags and flags["labels_stale"].evidence.get("cause") != "no_chargebacks":
        raise TauwatchError("the recommendation is stale: labels have stopped arriving")
    if checkpoint.reading.held:
        raise TauwatchError("the recommendation is stale: many labels cannot be read")
    behind = event_time_now(store) - (snapshot.clock or 0) > _MOST_BEHIND * checkpoint.month
    # In a fast replay, even a monitor that saves every second is days behind.
    if behind and all(worker.state != WATCHING for worker in live_workers(store)):
        raise TauwatchError("the recommendation is stale: the monitor is behind the scorers, and not running")
    return flags["refit"]


def apply_recommendation(store: Store, reason: str = "", seen: float | None = None) -> Deployment:
    """``seen`` is the threshold that the person was shown, so that nothing else is applied in its name."""
    deployments = Deployments(store)
    current = deployments.current()
    flag = recommendation(store, current)
    assert flag.recommended_threshold is not None
    if seen is not None and seen != flag.recommended_threshold:
        raise TauwatchError(f"the recommendation is stale: it is now {threshold_text(flag.recommended_threshold)}")
    active = current.active.at(flag.recommended_threshold)
    return deployments.change(current, "apply", reason or flag.finding, msgspec.to_builtins(flag), active=active)
