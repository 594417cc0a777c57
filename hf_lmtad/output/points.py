"""Results of trajectories -> a row for each of their points."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from hf_lmtad.corpus import Trajectories, to_trajectories
from hf_lmtad.corpus.trips import as_datetimes
from hf_lmtad.reading.columns import axis_names
from hf_lmtad.scoring.results import nullable


def with_points(tables: Iterable[pa.Table], corpus: Dataset) -> Iterator[tuple[pa.Table, Trajectories]]:
    start = 0
    for table in tables:
        yield table, to_trajectories(corpus, slice(start, start + len(table)))
        start += len(table)


def point_table(results: pa.Table, points: Trajectories) -> pa.Table:
    east, north = axis_names(points.geographic)
    verdicts = [name for name in ("score", "is_anomaly", "in_episode") if name in results.column_names]
    owners = results.select(["trajectory_id", "user_id", *verdicts]).take(points.owner)
    return pa.table(
        {
            "trajectory_id": owners["trajectory_id"],
            "user_id": owners["user_id"],
            "row": pc.list_flatten(results["rows"]),
            north: nullable(points.y),
            east: nullable(points.x),
            "time": pa.array(as_datetimes(points.time_s), results["start_time"].type),
            **{name: pa.array(values, pa.string()) for name, values in points.labels.items() if name == "place"},
            "surprisal": pc.list_flatten(results["surprisal"]),
            "span_kind": _span_kinds(results["spans"], points),
            **{name: owners[name] for name in verdicts},
        }
    )


def _span_kinds(spans: pa.ChunkedArray, points: Trajectories) -> pa.Array:
    """Where spans overlap, the first one, which is the strongest, names the point."""
    kinds = np.empty(len(points.x), object)
    firsts = points.offsets[pc.list_parent_indices(spans).to_numpy()]
    for first, span in zip(firsts[::-1], pc.list_flatten(spans).to_pylist()[::-1], strict=True):
        kinds[first + span["start"] : first + span["end"]] = span["kind"]
    return pa.array(kinds, pa.string())
