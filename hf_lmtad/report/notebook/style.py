"""What all figures share. A figure is plotly's plain JSON, which is far quicker to make than its objects."""

import html
from typing import Any

import numpy as np

Spec = dict[str, Any]

INK, MUTED, GRID = "#1c2430", "#667085", "#eaedf1"
USUAL, FLAGGED, SPAN, EPISODE = "#8fa3bb", "#d1283f", "#f9dfe2", "#fcecd0"
SURPRISAL_COLOURS = [[0, "#2f6fb5"], [0.25, "#7fb2dc"], [0.5, "#f3c24f"], [0.75, "#ec7f32"], [1, FLAGGED]]


def plain(text: str, most_chars: int = 80) -> str:
    """Users' text, which plotly would otherwise read as HTML or TeX."""
    return html.escape(text if len(text) <= most_chars else text[: most_chars - 1] + "…", quote=False).replace(
        "$", "&#36;"
    )


def in_words(name: str) -> str:
    return name.replace("_", " ")


def rounded(values: np.ndarray, decimals: int = 2) -> list[float | None]:
    """With None, which breaks a line, for NaN."""
    values = np.asarray(values, float).round(decimals)
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def axis(title: str = "", **settings: Any) -> Spec:
    return {"title": {"text": title, "standoff": 6}, "gridcolor": GRID, "zeroline": False} | settings


def margin(**pixels: int) -> Spec:
    """Fixed, since plotly draws a figure again each time that it fits a margin to the labels."""
    return {"l": 52, "r": 12, "t": 20, "b": 38, "pad": 3, "autoexpand": False} | pixels


def figure(traces: list[Spec], **layout: Any) -> Spec:
    usual = {
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": MUTED},
        "margin": margin(),
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": USUAL, "font": {"color": INK}, "align": "left"},
        "showlegend": False,
    }
    return {"data": traces, "layout": usual | layout}


def band(first: Any, last: Any, colour: str) -> Spec:
    """A shaded stretch of the x axis. Its outline keeps a very short one in sight."""
    box = {"x0": first, "x1": last, "y0": 0, "y1": 1, "yref": "paper"}
    return {"type": "rect", **box, "fillcolor": colour, "line": {"color": colour, "width": 3}, "layer": "below"}


def caption(x: Any, text: str, colour: str, **settings: Any) -> Spec:
    """A label above the plot, at a place on the x axis."""
    place = {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom"}
    return {**place, "text": text, "showarrow": False, "font": {"color": colour}} | settings
