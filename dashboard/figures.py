"""Plotly figures in pages. A figure is a plain dict with "data" and "layout", drawn by static/figures.js."""

from html import escape
from typing import Any

import msgspec
from markupsafe import Markup

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#2563eb", "#ea7c17", "#15803d", "#c62828", "#7c3aed", "#6b7280"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, GREY)

_LAYOUT = {
    "colorway": COLOURS,
    "font": {"family": "system-ui, sans-serif", "size": 13},
    "height": 340,
    "margin": {"l": 60, "r": 20, "t": 30, "b": 50},
    "legend": {"orientation": "h", "x": 0, "y": 1.03, "yanchor": "bottom", "traceorder": "normal"},
}


def plain(text: str) -> str:
    """Plotly reads tags in labels and %{...} in hover text. This keeps users' text as text."""
    return escape(text, quote=False).replace("%{", "%&#123;")


def figure_html(figure: dict[str, Any]) -> Markup:
    styled = {"data": figure["data"], "layout": _LAYOUT | figure.get("layout", {})}
    encoded = msgspec.json.encode(styled, enc_hook=lambda array: array.tolist()).decode()
    return Markup('<div class="figure" data-figure="{}"></div>').format(encoded)
