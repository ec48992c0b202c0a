"""The look that the dashboard's charts share."""

from typing import Any

Json = dict[str, Any]

PALE_BLUE, INK = "#b9cbec", "#1c2330"


def figure(data: list[Json], xaxis: Json, yaxis: Json, **more: Any) -> Json:
    # `uirevision` keeps what a person has hidden through the legend when the page refreshes.
    layout = {"height": 290, "margin": {"l": 10, "r": 10, "t": 10, "b": 10}, "hovermode": "closest", "uirevision": 1}
    return {"data": data, "layout": layout | {"xaxis": xaxis, "yaxis": yaxis, **more}}


def axis(title: str, **more: Any) -> Json:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 13}},
        "fixedrange": True,  # lets a finger scroll the page
        "automargin": True,
        "gridcolor": "#edf0f4",
        "zerolinecolor": "#c3c9d4",
        "ticklabelstandoff": 4,
        "separatethousands": True,
        **more,
    }


def hover(texts: list[str]) -> Json:
    return {"hovertext": texts, "hoverinfo": "text"}


def rule(x: float | str, colour: str, top: float = 1) -> Json:
    """A vertical line."""
    line = {"color": colour, "width": 1.5, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": top, "line": line}
