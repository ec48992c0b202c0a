"""Pages, charts, reports and metrics, drawn from snapshots."""
