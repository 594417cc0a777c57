"""Surprisal along a trajectory, the scores of all of them, and one user's days."""

import numpy as np
import pandas as pd

from hf_lmtad.reading.times import DAY_S
from hf_lmtad.report.notebook.style import (
    EPISODE,
    FLAGGED,
    INK,
    MUTED,
    SPAN,
    SURPRISAL_COLOURS,
    USUAL,
    Spec,
    axis,
    band,
    caption,
    figure,
    in_words,
    rounded,
)
from hf_lmtad.report.notebook.track import PlottedTrack

_BINS = 60
_DASHED = {"color": MUTED, "width": 1, "dash": "dash"}


def surprisal_figure(track: PlottedTrack, nats_range: tuple[float, float]) -> Spec:
    along, title = _progress(track)
    nats = track.surprisal[track.shown]
    known = ~np.isnan(nats)
    heights = rounded(nats[known])
    trace = {
        "type": "scatter",
        "x": rounded(along[track.shown][known], 3),
        "y": heights,
        "mode": "lines+markers",
        "line": {"color": USUAL, "width": 1},
        "marker": {"color": heights, "colorscale": SURPRISAL_COLOURS, "cmin": nats_range[0], "cmax": nats_range[1]},
        "text": track.hover[known].tolist(),
        "hovertemplate": "<b>%{y} nats</b><br>%{text}<extra></extra>",
    }
    spans = track.spans if len(along) else []
    stretches = [along[list(track.ends_of(span))].tolist() for span in spans]
    return figure(
        [trace],
        xaxis=axis(title, showgrid=False),
        yaxis=axis("surprisal (nats)", rangemode="tozero"),
        shapes=[band(first, last, SPAN) for first, last in stretches],
        # Only the strongest is named, since spans often overlap.
        annotations=[caption(sum(stretches[0]) / 2, in_words(span["kind"]), FLAGGED) for span in spans[:1]],
    )


def _progress(track: PlottedTrack) -> tuple[np.ndarray, str]:
    elapsed_s = track.points.time_s - track.points.time_s[:1]
    if np.isnan(elapsed_s).any() or not elapsed_s.any():
        return np.arange(len(elapsed_s)), "point"
    units = (("days", DAY_S), ("hours", 3600), ("minutes", 60))
    unit, size_s = next((pair for pair in units if elapsed_s[-1] >= 3 * pair[1]), ("seconds", 1))
    return elapsed_s / size_s, f"{unit} from the start"


def score_bars(score: np.ndarray, flagged: np.ndarray) -> list[Spec]:
    edges = np.histogram_bin_edges(score[np.isfinite(score)], _BINS)
    return [
        {
            "type": "bar",
            "name": name,
            "x": rounded((edges[1:] + edges[:-1]) / 2, 4),
            "y": np.histogram(score[chosen], edges)[0].tolist(),
            "marker": {"color": colour},
            "hovertemplate": f"%{{y:,}} {name}, near %{{x:.2f}}<extra></extra>",
        }
        for name, chosen, colour in (("not flagged", ~flagged, USUAL), ("flagged", flagged, FLAGGED))
    ]


def distribution_figure(bars: list[Spec], threshold: float | None, selected: float | None) -> Spec:
    marks = [(threshold, _DASHED), (selected, {"color": INK, "width": 1.5})]
    captions = [] if threshold is None else [caption(threshold, "threshold", MUTED, xanchor="right")]
    if selected is not None:
        captions.append(caption(selected, "this one", INK, yanchor="top", xanchor="right", bgcolor="white"))
    highest = max(max(bar["y"]) for bar in bars)
    return figure(
        bars,
        barmode="stack",
        bargap=0.1,
        xaxis=axis("score", showgrid=False),
        # Logarithmic, or the few flagged would not show beside the rest.
        yaxis=axis("trajectories", type="log", dtick=1, range=[-0.3, float(np.log10(2 * highest + 10))]),
        shapes=[
            {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": line}
            for x, line in marks
            if x is not None
        ],
        annotations=captions,
    )


def day_traces(dates: np.ndarray, score: np.ndarray, flagged: np.ndarray) -> list[Spec]:
    """One user's days, in order."""
    usual = {"type": "scatter", "hovertemplate": "%{x|%a %Y-%m-%d}<br>score %{y}<extra></extra>"}
    return [
        usual
        | {"x": dates.tolist(), "y": rounded(score), "mode": "lines+markers", "name": "days"}
        | {"line": {"color": USUAL, "width": 1}, "marker": {"size": 4}},
        usual
        | {"x": dates[flagged].tolist(), "y": rounded(score[flagged]), "mode": "markers", "name": "flagged"}
        | {"marker": {"color": FLAGGED, "size": 7}},
    ]


def timeline_figure(days: list[Spec], episodes: pd.DataFrame, threshold: float | None) -> Spec:
    half_day = pd.Timedelta(hours=12)
    stretches = [(str(row.start - half_day), str(row.end + half_day)) for row in episodes.itertuples()]
    shapes = [band(first, last, EPISODE) for first, last in stretches]
    captions = [caption(first, "episode", "#a56a00", xanchor="left") for first, _ in stretches[:1]]
    if threshold is not None:
        level = {"x0": 0, "x1": 1, "xref": "paper", "y0": threshold, "y1": threshold}
        shapes.append({"type": "line", **level, "line": _DASHED})
        captions.append(caption(0, "threshold", MUTED, xref="paper", xanchor="left", y=threshold, yref="y"))
    return figure(
        days, xaxis=axis(type="date", showgrid=False), yaxis=axis("score"), shapes=shapes, annotations=captions
    )
