"""Streams tables of results into the format that a file's name asks for."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset

from hf_lmtad.corpus import cut_of
from hf_lmtad.errors import InputError
from hf_lmtad.files import staged
from hf_lmtad.output.destinations import require_format
from hf_lmtad.output.geojson import feature_collection, point_features, trajectory_features
from hf_lmtad.output.json_text import json_lines
from hf_lmtad.output.points import point_table, with_points
from hf_lmtad.output.spreadsheet import csv_text

_ROW_GROUP_BYTES = 8 << 20


def write_scores(
    tables: Iterable[pa.Table], corpus: Dataset, out: str | os.PathLike[str], per_point: bool = False
) -> None:
    """`tables` hold the results of `corpus`, in its order. `-` prints CSV."""
    require_format(out)
    suffix = Path(out).suffix.lower()
    if suffix == ".geojson" and not cut_of(corpus).geographic:
        raise InputError(
            "GeoJSON needs longitude and latitude, but this data is in plain metres;"
            " write .parquet or .csv, or train with its projection: --crs EPSG:CODE"
        )
    if per_point:
        tables = (point_table(table, points) for table, points in with_points(tables, corpus))
    if out == "-":
        sys.stdout.writelines(csv_text(tables))
    elif suffix == ".parquet":
        _write_parquet(tables, out)
    elif suffix == ".csv":
        _write_text(csv_text(tables), out)
    elif suffix == ".jsonl":
        _write_text(map(json_lines, tables), out)
    elif per_point:
        _write_text(feature_collection(map(point_features, tables)), out)
    else:
        _write_text(feature_collection(trajectory_features(*pair) for pair in with_points(tables, corpus)), out)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    frame = frame.infer_objects()
    mixed = {name: "str" for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")}
    _write_text(csv_text([pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)]), path)


def _write_text(pieces: Iterable[str], out: str | os.PathLike[str]) -> None:
    with staged(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def _write_parquet(tables: Iterable[pa.Table], out: str | os.PathLike[str]) -> None:
    groups = _row_groups(tables)
    first = next(groups)
    # Dictionaries of scores and row numbers, which never repeat, would only cost time.
    repeating = [field.name for field in first.schema if pa.types.is_string(field.type)]
    with staged(out) as draft, pq.ParquetWriter(draft, first.schema, use_dictionary=repeating) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Scoring yields small tables, and a file of small row groups is slow to read."""
    held, size_bytes = [], 0
    for table in tables:
        held.append(table)
        size_bytes += table.nbytes
        if size_bytes >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held, size_bytes = [], 0
    if held:
        yield pa.concat_tables(held)
