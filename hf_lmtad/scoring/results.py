"""Scored trajectories, and the forms that users get them in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trajectories import offsets_of, ranges
from hf_lmtad.reading.columns import axis_names


def span_type(time: pa.DataType) -> pa.StructType:
    """An odd stretch. Its place is `lat` and `lon`, or `x` and `y` for data in plain metres."""
    return pa.struct(
        {"start": pa.int32(), "end": pa.int32()}
        | dict.fromkeys(("kind", "text", "category"), pa.string())
        | dict.fromkeys(("score", "p_value"), pa.float64())
        | dict.fromkeys(("start_time", "end_time"), time)
        | dict.fromkeys(("lat", "lon", "x", "y"), pa.float64())
    )


def moments(points: Trajectories, at: np.ndarray) -> np.ndarray:
    """The times of these points, on the same clock as `start_time`. Position -1 stands for no point."""
    seconds = points.time_s if points.start_is_utc else points.time_s + points.utc_offset_s
    return np.rint(np.append(seconds, np.nan)[at] * 1e6).astype("datetime64[us]")


def as_python(times: np.ndarray, is_utc: bool) -> list[datetime | None]:
    return [time and time.replace(tzinfo=UTC if is_utc else None) for time in times.tolist()]


def whereabouts(points: Trajectories, first: int, last: int, beyond_s: float = 0) -> dict[str, Any]:
    """When the stretch between these points began and ended, and where its middle lies."""
    start_time, end_time = as_python(moments(points, np.array([first, last])), points.start_is_utc)
    if end_time and beyond_s:
        end_time += timedelta(seconds=round(beyond_s, 3))
    found: dict[str, Any] = {"start_time": start_time, "end_time": end_time} | dict.fromkeys(("lat", "lon", "x", "y"))
    middle = (first + last) // 2
    if middle >= 0 and np.isfinite(points.x[middle]):
        east, north = axis_names(points.geographic)
        found[east], found[north] = float(points.x[middle]), float(points.y[middle])
    return found


class Verdicts(NamedTuple):
    """One value for each trajectory. NaN stands for null, and a flag is 0 or 1."""

    perplexity: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    flag: np.ndarray
    status: np.ndarray
    behaviour_score: np.ndarray
    position_score: np.ndarray
    category: np.ndarray

    def to_dicts(self, flag_name: str) -> list[dict[str, Any]]:
        rows = zip(*(values.tolist() for values in self), strict=True)
        return [
            {
                "perplexity": perplexity if perplexity == perplexity else None,
                "score": score if score == score else None,
                "p_value": p_value if p_value == p_value else None,
                flag_name: bool(flag) if flag == flag else None,
                "status": status,
                "behaviour_score": behaviour if behaviour == behaviour else None,
                "position_score": position if position == position else None,
                "category": category,
            }
            for perplexity, score, p_value, flag, status, behaviour, position, category in rows
        ]


@dataclass(frozen=True)
class Results:
    points: Trajectories
    verdicts: Verdicts
    surprisal: np.ndarray  # for each point
    spans: dict[int, list[dict[str, Any]]]  # of the flagged trajectories
    rarities: dict[str, np.ndarray]  # for each statistic, roughly the share of held-out trajectories as odd in it
    odd_kinds: np.ndarray  # of behaviour, in which each is among the oddest few in 100; apart by commas, or None

    def reason(self, i: int) -> str | None:
        """The first span of each kind."""
        first: dict[str, str] = {}
        for span in self.spans.get(i, ()):
            first.setdefault(span["kind"], span["text"])
        return ". ".join(text[0].upper() + text[1:] for text in first.values()) or None

    @property
    def end_time(self) -> np.ndarray:
        return moments(self.points, np.where(self.points.lengths > 0, self.points.offsets[1:] - 1, -1))

    def to_dicts(self) -> list[dict[str, Any]]:
        points, bounds = self.points, self.points.offsets.tolist()
        surprisal = np.where(np.isnan(self.surprisal), None, self.surprisal).tolist()  # type: ignore[call-overload]
        rows = points.row.tolist()
        starts, ends = (as_python(times, points.start_is_utc) for times in (points.start_time, self.end_time))
        return [
            {
                "trajectory_id": points.trajectory_id[i],
                "user_id": points.user_id[i],
                "start_time": starts[i],
                "end_time": ends[i],
                "n_points": bounds[i + 1] - bounds[i],
                **verdict,
                "odd_kinds": self.odd_kinds[i],
                "reason": self.reason(i) if i in self.spans else None,
                "spans": self.spans.get(i, []),
                "surprisal": surprisal[bounds[i] : bounds[i + 1]],
                "rows": rows[bounds[i] : bounds[i + 1]],
            }
            for i, verdict in enumerate(self.verdicts.to_dicts("is_anomaly"))
        ]

    def to_table(self) -> pa.Table:
        points, verdicts, offsets = self.points, self.verdicts, pa.array(self.points.offsets, pa.int32())
        explained, counts, reasons = (
            sorted(self.spans),
            np.zeros(len(points) + 1, np.int32),
            np.empty(len(points), object),
        )
        for i in explained:
            counts[i + 1], reasons[i] = len(self.spans[i]), self.reason(i)
        time = pa.timestamp("us", "UTC" if points.start_is_utc else None)
        spans = pa.array([span for i in explained for span in self.spans[i]], span_type(time))
        return pa.table(
            {
                "trajectory_id": pa.array(points.trajectory_id, pa.string()),
                "user_id": pa.array(points.user_id, pa.string()),
                "start_time": pa.array(points.start_time, time),
                "end_time": pa.array(self.end_time, time),
                "n_points": points.lengths,
                **{name: nullable(getattr(verdicts, name)) for name in ("perplexity", "score", "p_value")},
                "is_anomaly": pa.array(verdicts.flag > 0, mask=np.isnan(verdicts.flag)),
                "status": pa.array(verdicts.status, pa.string()),
                **{name: nullable(getattr(verdicts, name)) for name in ("behaviour_score", "position_score")},
                "category": pa.array(verdicts.category, pa.string()),
                "odd_kinds": pa.array(self.odd_kinds, pa.string()),
                "reason": pa.array(reasons, pa.string()),
                "spans": pa.ListArray.from_arrays(pa.array(counts.cumsum(), pa.int32()), spans),
                "surprisal": pa.ListArray.from_arrays(offsets, nullable(self.surprisal.astype(np.float32))),
                "rows": pa.ListArray.from_arrays(offsets, pa.array(points.row)),
            }
        )


def joined(points: Trajectories, parts: Sequence[Results], order: np.ndarray | None = None) -> Results:
    """The results of `points` from those of its parts. `order` gives the position in `points` of each part's rows."""
    if len(parts) == 1 and (order is None or (np.diff(order) > 0).all()):
        return parts[0]
    order = np.arange(len(points)) if order is None else order
    back, starts = np.argsort(order), offsets_of(np.array([len(part.points) for part in parts]))
    surprisal = np.empty(len(points.x))
    surprisal[ranges(points.offsets[order], points.lengths[order])] = np.concatenate([part.surprisal for part in parts])
    return Results(
        points,
        Verdicts(*(np.concatenate(values)[back] for values in zip(*(part.verdicts for part in parts), strict=True))),
        surprisal,
        {
            int(order[start + i]): spans
            for part, start in zip(parts, starts, strict=False)
            for i, spans in part.spans.items()
        },
        {name: np.concatenate([part.rarities[name] for part in parts])[back] for name in parts[0].rarities},
        np.concatenate([part.odd_kinds for part in parts])[back],
    )


def is_only_ranked(scores: pd.DataFrame) -> bool:
    """Too few trajectories were held out to flag behaviour. Impossible fixes are flagged even then."""
    return bool((scores["is_anomaly"].isna() & scores["score"].notna()).any())


def nullable(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def to_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
