"""RFC 7946 features, with flat properties that a GIS can style and filter by."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.corpus import Trajectories
from hf_lmtad.output.destinations import GEOJSON_START
from hf_lmtad.output.json_text import as_json, concatenated, json_objects


def feature_collection(batches: Iterable[list[str]]) -> Iterator[str]:
    yield GEOJSON_START
    for number, features in enumerate(filter(None, batches)):
        yield (",\n" if number else "\n") + ",\n".join(features)
    yield "\n]}\n"


def trajectory_features(results: pa.Table, points: Trajectories) -> list[str]:
    located = points.where(~np.isnan(points.x))
    paths = np.split(np.column_stack([located.x, located.y]), located.offsets[1:-1])[: len(points)]
    geometries = pa.array([json.dumps(_geometry(path), separators=(",", ":")) for path in paths], pa.string())
    kinds = pa.array([spans[0]["kind"] if spans else None for spans in results["spans"].to_pylist()], pa.string())
    return _features(geometries, results.drop_columns(["spans", "surprisal", "rows"]).append_column("span_kind", kinds))


def point_features(table: pa.Table) -> list[str]:
    lon, lat = (table[name].combine_chunks() for name in ("lon", "lat"))
    geometries = concatenated('{"type":"Point","coordinates":[', as_json(lon), ",", as_json(lat), "]}")
    return _features(pc.if_else(lon.is_valid(), geometries, "null"), table.drop_columns(["lon", "lat"]))


def _features(geometries: pa.Array, properties: pa.Table) -> list[str]:
    features = concatenated(
        '{"type":"Feature","geometry":', geometries, ',"properties":', json_objects(properties), "}"
    )
    return features.to_pylist()


def _geometry(path: np.ndarray) -> dict[str, Any] | None:
    """`path` is (points, 2): longitude and latitude."""
    if len(path) < 2:
        return {"type": "Point", "coordinates": path[0].tolist()} if len(path) else None
    lines = _cut_at_180(path)
    if len(lines) == 1:
        return {"type": "LineString", "coordinates": lines[0]}
    return {"type": "MultiLineString", "coordinates": lines}


def _cut_at_180(path: np.ndarray) -> list[list[list[float]]]:
    """Uncut, a line across longitude 180 would be drawn the long way round the world."""
    first, *others = (line.tolist() for line in np.split(path, np.flatnonzero(np.abs(np.diff(path[:, 0])) > 180) + 1))
    lines = [first]
    for line in others:
        (lon, lat), (next_lon, next_lat) = lines[-1][-1], line[0]
        edge = 180.0 if lon > 0 else -180.0
        crossing_lat = lat + (next_lat - lat) * (edge - lon) / (next_lon + 2 * edge - lon)
        lines[-1].append([edge, crossing_lat])
        lines.append([[-edge, crossing_lat], *line])
    return lines
