"""The threshold monitor: the label join, cost under late labels, flags and drift. No I/O and no wall clock."""

from .join import join_labels
from .monitor import Monitor, saved_labels
from .settings import AlertAction, MonitorSettings

__all__ = ["AlertAction", "Monitor", "MonitorSettings", "join_labels", "saved_labels"]
