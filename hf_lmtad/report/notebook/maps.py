"""A trajectory over the normal traffic, on bare axes or on a street map."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.positions import EARTH_RADIUS_M
from hf_lmtad.reading.columns import axis_names
from hf_lmtad.report.background import near_lon, traffic_pieces
from hf_lmtad.report.notebook.style import (
    FLAGGED,
    INK,
    MUTED,
    SURPRISAL_COLOURS,
    Spec,
    axis,
    figure,
    in_words,
    margin,
    rounded,
)
from hf_lmtad.report.notebook.track import PlottedTrack
from hf_lmtad.words import metres

_DEGREE_M = EARTH_RADIUS_M * np.pi / 180
_TRAFFIC_POINTS, _MOST_PLACES = 40_000, 1500
_LEAST_VIEW_M, _LEAST_PLAIN_VIEW_M = 600, 5
_MAP_PIXELS, _TILE_PIXELS = 380, 512


@dataclass(frozen=True)
class Canvas:
    """Where positions are drawn. Longitudes are kept within 180 degrees of the data's middle, so no line is torn."""

    geographic: bool
    middle_lon: float
    basemap: bool

    @property
    def axes(self) -> tuple[str, str]:
        return axis_names(self.basemap)

    def east(self, x: np.ndarray) -> np.ndarray:
        return near_lon(x, self.middle_lon) if self.geographic else x

    def trace(self, x: np.ndarray, y: np.ndarray, mode: str, **settings: object) -> Spec:
        kind, (east, north) = "scattermap" if self.basemap else "scatter", self.axes
        decimals = 5 if self.geographic else 2
        usual = {"type": kind, east: rounded(x, decimals), north: rounded(y, decimals), "mode": mode}
        return usual | ({} if "hovertemplate" in settings else {"hoverinfo": "skip"}) | settings


def traffic_lines(canvas: Canvas, routes: Trajectories) -> Spec:
    """As many of `routes`, from the first on, as draw quickly."""
    pieces = traffic_pieces(routes, _TRAFFIC_POINTS)
    x = np.concatenate([[], *(np.append(canvas.east(routes.x[piece]), np.nan) for piece in pieces)])
    y = np.concatenate([[], *(np.append(routes.y[piece], np.nan) for piece in pieces)])
    # The fewer the lines, the darker each, so that busy ways stand out in data of any size.
    opacity = np.clip(6 / np.sqrt(len(pieces) + 1), 0.25, 0.7)
    line = {"color": f"rgba(120,136,158,{opacity:.2f})", "width": 1}
    return canvas.trace(x[:-1], y[:-1], "lines", line=line, opacity=0.55)


def place_dots(canvas: Canvas, visits: Trajectories, own: bool) -> Spec:
    """Everyone's places, faintly; or one user's own, sized by their visits."""
    counts = pd.DataFrame({"x": visits.x, "y": visits.y}).value_counts()
    places = counts.head(_MOST_PLACES // 10 if own else _MOST_PLACES).reset_index()
    x, y, count = (places[name].to_numpy() for name in ("x", "y", "count"))
    x = canvas.east(x)
    if not own:
        return canvas.trace(x, y, "markers", marker={"size": 4, "color": "#d3d9e1"})
    marker = {"size": rounded(7 + 20 * np.sqrt(count / count.max(initial=1)), 0), "color": "rgba(90,112,143,0.4)"}
    hover = "%{customdata} visits on their normal days<extra></extra>"
    return canvas.trace(x, y, "markers", marker=marker, customdata=count.tolist(), hovertemplate=hover)


def map_figure(
    canvas: Canvas, track: PlottedTrack, background: list[Spec], nats_range: tuple[float, float]
) -> Spec | None:
    """None if the trajectory has no positions."""
    located = ~np.isnan(track.points.x[track.shown])
    point, hover = track.shown[located], track.hover[located]
    if not len(point):
        return None
    x, y, nats = canvas.east(track.points.x[point]), track.points.y[point], track.surprisal[point]
    halos, labels = [], dict[str, int]()
    for span in track.spans:
        first, last = track.ends_of(span)
        if len(inside := np.flatnonzero((point >= first) & (point <= last))):
            halos.append(_halo(canvas, x[inside], y[inside]))
            labels.setdefault(in_words(span["kind"]), inside[np.nan_to_num(nats[inside]).argmax()])
    order = np.argsort(nats)[: np.count_nonzero(~np.isnan(nats))]  # the most surprising on top
    size = 7 if track.is_route else 12
    marker = {
        "color": rounded(nats[order]),
        "size": size,
        "colorscale": SURPRISAL_COLOURS,
        "cmin": nats_range[0],
        "cmax": nats_range[1],
        "colorbar": {"title": {"text": "surprisal (nats)", "side": "right"}, "thickness": 8, "outlinewidth": 0, "x": 1},
    }
    template = "<b>%{marker.color} nats</b><br>%{text}<extra></extra>"
    ends = [0, -1][: len(x)]
    traces = [
        *background,
        *halos,
        canvas.trace(x, y, "lines", line={"color": "#34435a", "width": 1.5}),
        canvas.trace(
            x[ends],
            y[ends],
            "markers+text",
            text=["start", "end"][: len(x)],
            textposition="bottom center",
            textfont={"color": INK},
            marker={"size": size + 5, "color": INK},
        ),
        canvas.trace(x[order], y[order], "markers", marker=marker, text=hover[order].tolist(), hovertemplate=template),
    ]
    if not track.is_route:  # a day is odd for where it went, or did not, among the user's usual places
        usual = background[-1]
        x, y = (np.append(v, usual[name][:8]) for v, name in zip((x, y), canvas.axes, strict=True))
    left = 4 if canvas.basemap else 68 if canvas.geographic else 92  # for labels such as 3,738,000 m
    return figure(traces, margin=margin(l=left, r=64, t=6, b=20), **_view(canvas, x, y, labels))


def _halo(canvas: Canvas, x: np.ndarray, y: np.ndarray) -> Spec:
    line, marker = {"color": FLAGGED, "width": 16}, {"color": FLAGGED, "size": 16 if len(x) > 1 else 30}
    return canvas.trace(x, y, "lines+markers", line=line, marker=marker, opacity=0.2, name="span")


def _view(canvas: Canvas, x: np.ndarray, y: np.ndarray, labels: dict[str, int]) -> Spec:
    """The layout that frames these positions. `labels` name some of them."""
    east, north = float(x.min() + x.max()) / 2, float(y.min() + y.max()) / 2
    north_m = _DEGREE_M if canvas.geographic else 1.0
    east_m = north_m * max(float(np.cos(np.radians(north))), 0.01) if canvas.geographic else 1.0
    least_m = _LEAST_VIEW_M if canvas.geographic else _LEAST_PLAIN_VIEW_M
    width_m, height_m = (max(1.3 * float(np.ptp(v)) * unit_m, least_m) for v, unit_m in ((x, east_m), (y, north_m)))
    if canvas.basemap:
        zoom = float(np.log2(360 * east_m / max(width_m, height_m) * _MAP_PIXELS / _TILE_PIXELS))
        return {"map": {"style": "carto-positron", "center": {"lon": east, "lat": north}, "zoom": zoom}}
    half_x, half_y = width_m / east_m / 2, height_m / north_m / 2
    ticks: Spec = {
        "ticksuffix": "°" if canvas.geographic else " m",
        "showgrid": False,
        "nticks": 6,
        "exponentformat": "none",
    }
    bar_m = 10 ** float(np.floor(np.log10(max(width_m, height_m) / 2)))
    bar_x = east - 0.45 * max(width_m, height_m) / east_m
    bar = {"x0": bar_x, "x1": bar_x + bar_m / east_m, "y0": 0.03, "y1": 0.03}
    pointer = {
        "arrowhead": 0,
        "arrowwidth": 1,
        "arrowcolor": FLAGGED,
        "standoff": 4,
        "bgcolor": "rgba(255,255,255,0.6)",
    }
    return {
        "xaxis": axis(range=[east - half_x, east + half_x], **ticks),
        "yaxis": axis(range=[north - half_y, north + half_y], scaleanchor="x", scaleratio=north_m / east_m, **ticks),
        "plot_bgcolor": "#f8f9fb",
        "dragmode": "pan",
        "shapes": [{"type": "line", **bar, "yref": "paper", "line": {"color": MUTED, "width": 2}}],
        "annotations": [
            {"x": bar_x, "y": 0.03, "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
            | {"text": metres(bar_m), "showarrow": False},
            *(
                {"x": float(x[i]), "y": float(y[i]), "text": text, "font": {"color": FLAGGED}, **pointer}
                # Away from the middle, where the rest of the trajectory is.
                | {"ax": 46 if x[i] > east else -46, "ay": (16 + 18 * k) * (-1 if y[i] > north else 1)}
                for k, (text, i) in enumerate(labels.items())
            ),
        ],
    }
