"""Live points -> arrays, by the rules for files, with nothing dropped or sorted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hf_lmtad.corpus.cleaning import usable
from hf_lmtad.corpus.clock import gives_instants, local_times
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.fields import id_keys_for, keys_for, lacks_zone
from hf_lmtad.corpus.positions import locate, unproject
from hf_lmtad.errors import InputError
from hf_lmtad.reading.planning import LABEL
from hf_lmtad.reading.sequences import SEQUENCES, hidden_of, numbers_of, texts_of, times_of
from hf_lmtad.reading.times import restate_offsets
from hf_lmtad.reading.values import to_category, to_text


@dataclass
class Points:
    """Flat arrays in input order, with the meanings that they have in `Trajectories`."""

    trajectory_id: np.ndarray  # str objects or None
    user_id: np.ndarray
    x: np.ndarray
    y: np.ndarray
    time_s: np.ndarray
    utc_offset_s: np.ndarray
    labels: dict[str, np.ndarray]
    valid: np.ndarray  # False for what a file would drop
    is_instant: np.ndarray  # whether its time is known in UTC, and not only on the local clock

    def __len__(self) -> int:
        return len(self.valid)


def parse_points(points: Mapping[str, Any] | Sequence[Mapping[str, Any]] | pd.DataFrame | pa.Table, cut: Cut) -> Points:
    """From one point, a dict of lists, a list of points or a table. A bad value spoils only its own point."""
    fields, named_xy, size = _columns(points, cut)
    if "x" in fields:
        x, y = unproject(numbers_of(fields["x"]), numbers_of(fields["y"]), named_xy, cut)
        x, y, located = locate(x, y, cut)
    else:
        x, y, located = np.full(size, np.nan), np.full(size, np.nan), np.zeros(size, bool)
    labels = {
        name.removeprefix(LABEL): texts_of(fields[name], to_category) for name in fields if name.startswith(LABEL)
    }
    if "time" in fields:
        time_s, stated_s = times_of(fields["time"], cut.date_order, cut.serial_dates)
        if "utc_offset_s" in fields:
            stated_s = restate_offsets(stated_s, numbers_of(fields["utc_offset_s"]))
        if lacks_zone(cut):
            time_s = np.where(stated_s == 0, np.inf, time_s)
        # Point by point, so that nothing depends on which points arrive together.
        is_instant = np.isfinite(stated_s) | gives_instants(False, cut)
        utc_s, offset_s = local_times(time_s, stated_s, bool(np.count_nonzero(is_instant)), cut)
        time_s, offset_s = np.where(is_instant, utc_s, time_s), np.where(is_instant, offset_s, 0)
    else:
        is_instant, time_s, offset_s = np.zeros(size, bool), np.full(size, np.nan), np.zeros(size)
    valid = usable(located, time_s, labels, cut)
    if (hidden := hidden_of(fields)) is not None:
        valid &= ~hidden
    trajectory_id = texts_of(fields["trajectory_id"], to_text) if "trajectory_id" in fields else np.empty(size, object)
    user_id = texts_of(fields["user_id"], to_text) if "user_id" in fields else np.empty(size, object)
    if cut.kind == "routine":  # a visit needs a day
        valid &= ~np.isnan(time_s) | trajectory_id.astype(bool)
    return Points(trajectory_id, user_id, x, y, time_s, offset_s, labels, valid, is_instant & ~np.isnan(time_s))


def is_table(points: Any) -> bool:
    """Of pandas, polars or Arrow."""
    return hasattr(points, "__arrow_c_stream__")


def _columns(points: Any, cut: Cut) -> tuple[dict[str, Any], bool | np.ndarray, int]:
    """A sequence for each field, whether positions are named x and y, and the number of points."""
    if isinstance(points, dict | Mapping):
        fields = {name: points[key] for name, key in keys_for(tuple(points), cut).items()}
        sizes = {len(values) for values in fields.values() if isinstance(values, SEQUENCES)}
        if not sizes:
            return {name: [value] for name, value in fields.items()}, "xy" in fields, 1
        if len(sizes) > 1:
            raise InputError(f"the points' lists must be equally long; these have the lengths {sorted(sizes)}")
        size = sizes.pop()
        return {n: v if isinstance(v, SEQUENCES) else [v] * size for n, v in fields.items()}, "xy" in fields, size
    if is_table(points):
        points = points if isinstance(points, pd.DataFrame) else pa.table(points)
        names = points.columns if isinstance(points, pd.DataFrame) else points.column_names
        fields = {name: points[key] for name, key in keys_for(tuple(names), cut).items()}
        return fields, "xy" in fields, len(points)
    if not isinstance(points, Sequence) or isinstance(points, str):
        raise InputError(f"points are a dict, a list of dicts or a table, not a {type(points).__name__}")
    shapes = [tuple(point) if isinstance(point, dict | Mapping) else () for point in points]
    plans = {shape: _keys_of_point(shape, cut) for shape in set(shapes)}
    pairs = [(point, plans[shape]) for point, shape in zip(points, shapes, strict=True)]
    names = sorted(set().union(*plans.values()))
    fields = {name: [point[keys[name]] if name in keys else None for point, keys in pairs] for name in names}
    return fields, np.array(["xy" in keys for _, keys in pairs], bool), len(points)


def _keys_of_point(shape: tuple[Any, ...], cut: Cut) -> dict[str, Any]:
    with suppress(InputError):
        return keys_for(shape, cut)
    return id_keys_for(shape, cut)
