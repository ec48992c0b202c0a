"""The threshold monitor: the label join, cost under late labels, flags and drift. No I/O and no wall clock."""

from .join import join_labels
from .monitor import Monitor
from .settings import AlertAction, MonitorSettings

__all__ = ["AlertAction", "Monitor", "MonitorSettings", "join_labels"]
