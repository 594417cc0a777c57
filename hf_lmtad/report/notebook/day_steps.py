"""A day's steps, expected against seen: a row for each visit and a column for each predicted field."""

import numpy as np
import pandas as pd

from hf_lmtad.report.notebook.style import FLAGGED, INK, Spec, axis, figure, margin, plain, rounded
from hf_lmtad.report.notebook.track import PlottedTrack

MOST_STEPS = 30
_ROW_PIXELS, _ROW_CHARS, _FEWEST_CHARS = 36, 160, 10
_FULL_COLOUR_NATS = 10
_COLOURS = [[0, "#f4f6f9"], [0.15, "#f4f6f9"], [0.5, "#fbdf9b"], [1, "#f08a8f"]]
_EXPECTED = "exp. "
_FIRST_FIELDS = ("user", "weekday", "move", "place", "visit")


def steps_figure(track: PlottedTrack, tokens: pd.DataFrame) -> Spec:
    """`tokens` holds the trajectory's rows of `step_table`, in any order."""
    end = len(track.surprisal)
    point = tokens["point"].to_numpy()
    step = np.where(point < 0, end, point)
    steps, row = np.unique(step, return_inverse=True)
    kept = np.sort(np.argsort(-np.bincount(row, tokens["surprisal"]), kind="stable")[:MOST_STEPS])
    tokens, row, steps = tokens[np.isin(row, kept)], kept.searchsorted(row[np.isin(row, kept)]), steps[kept].tolist()
    named = set(tokens["field"])
    fields = [name for name in _FIRST_FIELDS if name in named] + sorted(named.difference(_FIRST_FIELDS))
    nats = np.full((len(steps), len(fields)), np.nan)
    text, hover = (np.full(nats.shape, "", object) for _ in range(2))
    widths = _widths_in_chars(tokens, fields)
    edges = np.cumsum([0, *widths])
    for i, token in zip(row, tokens.itertuples(), strict=True):
        column = fields.index(token.field)
        cell, chars = (i, column), widths[column]
        nats[cell], text[cell] = token.surprisal, plain(token.seen, chars)
        if token.seen != token.expected:
            text[cell] += f"<br><i>{_EXPECTED}{plain(token.expected, chars - len(_EXPECTED))}</i>"
        hover[cell] = (
            f"seen: {plain(token.seen)}<br>expected: {plain(token.expected)}, {token.expected_probability:.0%}"
        )
    grid = {
        "type": "heatmap",
        "x": edges.tolist(),
        "z": rounded(nats),
        "text": text.tolist(),
        "hovertext": hover.tolist(),
        "texttemplate": "%{text}",
        "textfont": {"size": 10, "color": INK},
        "hovertemplate": "<b>%{z} nats</b><br>%{hovertext}<extra></extra>",
        "hoverongaps": False,
        "colorscale": _COLOURS,
        "zmin": 0,
        "zmax": _FULL_COLOUR_NATS,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    bare: Spec = {"showgrid": False, "fixedrange": True, "ticks": ""}
    return figure(
        [grid],
        xaxis=axis(
            side="top",
            tickvals=rounded((edges[1:] + edges[:-1]) / 2),
            ticktext=list(map(plain, fields, widths, strict=False)),
            **bare,
        ),
        yaxis=axis(
            autorange="reversed", tickvals=list(range(len(steps))), ticktext=[_label(track, s) for s in steps], **bare
        ),
        margin=margin(l=60, t=26, b=4),
        height=30 + _ROW_PIXELS * max(len(steps), 1),
    )


def _widths_in_chars(tokens: pd.DataFrame, fields: list[str]) -> list[int]:
    """What each column needs, with the widest cut down until the row fits."""
    chars = np.maximum(tokens["seen"].map(len), tokens["expected"].map(len) + len(_EXPECTED))
    needed = chars.groupby(tokens["field"].to_numpy()).max()[fields].to_numpy()
    fitting = (cap for cap in range(_ROW_CHARS, _FEWEST_CHARS, -1) if np.minimum(needed, cap).sum() <= _ROW_CHARS)
    return np.clip(needed, _FEWEST_CHARS, next(fitting, _FEWEST_CHARS)).tolist()


def _label(track: PlottedTrack, step: int) -> str:
    if not 0 <= step < len(track.surprisal):
        return "start" if step < 0 else "end"
    clock_s = track.points.time_s[step] + track.points.utc_offset_s[step]
    label = f"point {step}" if np.isnan(clock_s) else f"{pd.Timestamp(clock_s, unit='s'):%H:%M}"
    in_span = any(span["start"] <= step < span["end"] for span in track.spans)
    return f'<span style="color:{FLAGGED}"><b>{label}</b></span>' if in_span else label
