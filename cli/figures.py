"""The table of figures that a new model is reported with."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..models.evaluation.metrics import Metrics

_FIGURES = (
    ("rows", "rows", ",.0f"),
    ("frauds", "frauds", ",.0f"),
    ("caught", "tp", ",.0f"),
    ("missed", "fn", ",.0f"),
    ("false alerts", "fp", ",.0f"),
    ("alerts a day", "alerts_per_day", ",.0f"),
    ("precision", "precision", ".3f"),
    ("recall", "recall", ".3f"),
    ("PR-AUC", "pr_auc", ".3f"),
    ("cost", "cost", ",.0f"),
    ("cost with no model", "cost_without_model", ",.0f"),
)


def figures_table(parts: dict[str, Metrics]) -> list[str]:
    """Its lines, with a column for each part. The intervals are those of the last."""
    header = " " * 20 + "".join(f"{name:>14}" for name in parts) + "   95% interval"
    return [header, *(f"{label:<20}" + _figures(list(parts.values()), name, form) for label, name, form in _FIGURES)]


def _figures(metrics: list[Metrics], name: str, form: str) -> str:
    values = (getattr(part, name) for part in metrics)
    text = "".join(f"{'-' if value is None else format(value, form):>14}" for value in values)
    interval = metrics[-1].intervals.get(name)
    return f"{text}   {interval[0]:{form}} to {interval[1]:{form}}" if interval else text
