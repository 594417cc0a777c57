"""Live points -> arrays, with nothing dropped or sorted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lmtad.corpus.assembling import labels_of, numbers_of
from hf_lmtad.corpus.cleaning import usable
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.keys import by_keys, flat, layout_for, parse
from hf_lmtad.corpus.local_time import lacks_zone, local_times
from hf_lmtad.corpus.positions import locate
from hf_lmtad.corpus.spool import by_track
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import IDS, best_named
from hf_lmtad.reading.parsing import Batch, parse_ids
from hf_lmtad.reading.sources import open_tables
from hf_lmtad.reading.values import SEQUENCES


@dataclass
class Points:
    """Flat arrays in input order, with the meanings that they have in `Trajectories`."""

    trajectory_id: np.ndarray  # str objects or None
    user_id: np.ndarray
    x: np.ndarray
    y: np.ndarray
    time_s: np.ndarray
    utc_offset_s: np.ndarray
    duration_s: np.ndarray
    labels: dict[str, np.ndarray]
    numbers: dict[str, np.ndarray]
    valid: np.ndarray  # False for what a file would drop
    is_instant: np.ndarray  # whether its time is known in UTC, and not only on the local clock

    def __len__(self) -> int:
        return len(self.valid)


def parse_points(points: Any, cut: Cut) -> Points:
    """From one point, a dict of lists, a list of points or a table. A bad value spoils only its own point."""
    batch = by_track(list(_batches(points, cut)) or [{"track": np.arange(0)}])
    size = len(batch["track"])
    blank, labels = np.full(size, np.nan), labels_of(batch, cut)
    trajectory_id, user_id = (batch[role] if role in batch else np.empty(size, object) for role in IDS)
    x, y, located = locate(batch.get("x", blank), batch.get("y", blank), cut)
    stated_s = batch.get("offset_s", blank)
    times = local_times(batch.get("time_s", blank), stated_s, cut)
    valid = usable(located, times.time_s, labels, cut) & ~times.skipped
    if "fault" in batch:
        valid &= batch["fault"] == 0
    if cut.kind == "routine":  # a visit needs a local day
        valid &= (~np.isnan(times.time_s) | trajectory_id.astype(bool)) & ~((stated_s == 0) & lacks_zone(cut))
    when = times.time_s, times.utc_offset_s, batch.get("duration_s", blank)
    return Points(trajectory_id, user_id, x, y, *when, labels, numbers_of(batch, cut, blank), valid, times.is_instant)


def is_one_point(points: Any, cut: Cut) -> bool:
    """A dict with no list among the keys that are read."""
    if not isinstance(points, Mapping):
        return False
    points = flat(points)
    return not any(isinstance(points[key], SEQUENCES) for key in layout_for(tuple(points), cut).fields.values())


def is_table(points: Any) -> bool:
    """Of pandas, polars or Arrow."""
    return hasattr(points, "__arrow_c_stream__")


def _batches(points: Any, cut: Cut) -> Iterator[Batch]:
    """In each batch, `track` is the points' place in the input."""
    if isinstance(points, dict | Mapping):
        points = flat(points)
        layout = layout_for(tuple(points), cut)
        fields = {field: points[key] for field, key in layout.fields.items()}
        sizes = {len(values) for values in fields.values() if isinstance(values, SEQUENCES)} or {1}
        if len(sizes) > 1:
            raise InputError(f"the points' lists must be equally long; these have the lengths {sorted(sizes)}")
        size = sizes.pop()
        fields = {
            field: values if isinstance(values, SEQUENCES) else [values] * size for field, values in fields.items()
        }
        yield parse(fields, layout, cut, cut) | {"track": np.arange(size)}
    elif is_table(points):
        (table,) = open_tables(points, ())
        layout, done = layout_for(tuple(table.columns), cut), 0
        for rows in table.batches(list(dict.fromkeys(layout.fields.values())), 1_000_000):
            fields = {field: rows[name] for field, name in layout.fields.items()}
            yield parse(fields, layout, cut, cut) | {"track": np.arange(done, done := done + len(rows))}
    elif isinstance(points, Sequence) and not isinstance(points, str):
        records = list(map(_as_record, points))
        for keys, chosen in by_keys(records).items():
            yield _of_records([records[i] for i in chosen], keys, cut) | {"track": np.array(chosen)}
    else:
        raise InputError(f"points are a dict, a list of dicts or a table, not a {type(points).__name__}")


def _as_record(point: Any) -> Mapping[str, Any]:
    try:
        return flat(point) if isinstance(point, dict | Mapping) else {}
    except InputError:
        return {}


def _of_records(records: list[Mapping[str, Any]], keys: tuple[Any, ...], cut: Cut) -> Batch:
    try:
        layout = layout_for(keys, cut)
        return parse(
            {field: [record[key] for record in records] for field, key in layout.fields.items()}, layout, cut, cut
        )
    except InputError:  # such points are invalid, but their results should still say whose they were
        names = [key for key in keys if isinstance(key, str)]
        found = {role: key for role in IDS if (key := best_named(role, names, ()))}
        ids = parse_ids({role: [record[key] for record in records] for role, key in found.items()})
        return {role: text.decoded() for role, text in ids.items()}
