"""Whatever the user hands over -> tables."""

import glob
import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import datasets
import pandas as pd
import pyarrow as pa
lazy from huggingface_hub import snapshot_download

from hf_lmtad.errors import InputError
from hf_lmtad.reading import gis, tables
from hf_lmtad.reading.tables import Table

logger = logging.getLogger(__name__)

_TEXT = (".csv", ".tsv", ".tab")
_JSON = (".json", ".jsonl", ".ndjson")
_LAYERS = (".geojson", ".gpkg", ".shp", ".fgb")
_SUFFIXES = (*_TEXT, *_JSON, *_LAYERS, ".parquet", ".pq", ".xlsx", ".ods", ".gpx", ".plt")
_GEOLIFE_COLUMNS = ["lat", "lon", "zero", "altitude_ft", "days", "date", "time_utc"]
_HUB = "hf://datasets/"


def open_tables(data: Any, named: Sequence[str]) -> list[Table]:
    """`named` are column names that the user gave, which help to find a header."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        paths = list(dict.fromkeys(path for item in data for path in _paths(os.fspath(item))))
        names = _names(paths)
        opened = [_open_file(path, name, named) for path, name in zip(paths, names, strict=True)]
        return opened if len(paths) == 1 else list(map(_named_after, opened, names, strict=False))
    return [_open_object(data)]


def _open_object(data: Any) -> Table:
    if hasattr(data, "to_point_gdf"):
        return _from_movingpandas(data)
    if isinstance(data, pd.DataFrame):
        return tables.from_pandas(data)
    if isinstance(data, datasets.Dataset):
        return tables.from_arrow("the dataset", data.with_format("arrow")[:])
    if isinstance(data, datasets.DatasetDict):
        raise InputError(f"this dataset has the splits {', '.join(map(str, data))}; pass one of them")
    if hasattr(data, "collect_schema"):  # polars
        return tables.from_arrow("the data frame", data.lazy().collect().to_arrow())
    if hasattr(data, "__arrow_c_stream__"):
        return tables.from_arrow("the table", pa.table(data))
    if isinstance(data, Mapping):
        data = [data]
    if isinstance(data, list | tuple) and all(isinstance(item, Mapping) for item in data):
        rows = [{key: list(v) if pd.api.types.is_list_like(v) else v for key, v in item.items()} for item in data]
        return tables.from_pandas(pd.DataFrame(rows, dtype=object))
    raise InputError(f"cannot read a {type(data).__name__}; give a path, a data frame, a Dataset or a dict of lists")


def _from_movingpandas(data: Any) -> Table:
    tracks = getattr(data, "trajectories", [data])
    frames = [track.to_point_gdf(return_orig_tz=True).assign(trajectory_id=track.id) for track in tracks]
    return tables.from_pandas(pd.concat(frames).rename_axis("time") if frames else pd.DataFrame())


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


def _paths(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        return _files_in(path)
    if name.startswith(_HUB) or (re.fullmatch(r"\w[\w.-]*/\w[\w-]*", name) and not path.parent.exists()):
        return _download(name.removeprefix(_HUB))
    if matches := sorted(glob.glob(str(path), recursive=True)):
        return [file for match in map(Path, matches) for file in (_files_in(match) if match.is_dir() else [match])]
    raise InputError(f"{name}: no such file or folder")


def _files_in(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if _suffix(path) in _SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "_", "~$", "dataset_info")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f"{folder} holds no files of a known format ({', '.join(_SUFFIXES)})")
    if len(kinds := sorted({_suffix(path) for path in files})) > 1:
        pattern = folder / "**" / f"*{kinds[0]}"
        raise InputError(f"{folder} mixes {' and '.join(kinds)} files; choose with a pattern such as '{pattern}'")
    return files


def _download(name: str) -> list[Path]:
    """A Hub dataset's own files, so that they are read by the same rules as local ones."""
    parts = name.split("/", 2)
    repository, pattern = "/".join(parts[:2]), "".join(parts[2:])
    patterns = [pattern] if pattern else [f"*{suffix}*" for suffix in _SUFFIXES]
    try:
        folder = snapshot_download(repository, repo_type="dataset", allow_patterns=patterns)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        cause = type(error).__name__
        raise InputError(f"{name} is neither a local path nor a Hub dataset that can be fetched ({cause})") from error
    paths = _paths(os.path.join(folder, pattern))
    train = [path for path in paths if re.search(r"(^|[\W_])train([\W_]|$)", str(path.relative_to(folder)))]
    if train and train != paths and not pattern:
        logger.info("Reading the train split; name other files as %s%s/PATTERN", _HUB, repository)
        return train
    return paths


def _names(paths: list[Path]) -> list[str]:
    """A different name for each file: its path below their common folder."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    return [path.absolute().relative_to(root).with_suffix("").as_posix() for path in paths]


def _named_after(table: Table, name: str) -> Table:
    """Folders such as mmsi=123 hold a column's value. Files with no ids at all must not be mixed into one track."""
    partitions = {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", name)}
    return replace(tables.with_constants(table, partitions), ids=table.ids or {"user_id": name})


def _open_file(path: Path, name: str, named: Sequence[str]) -> Table:
    suffix = _suffix(path)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    if suffix in (".parquet", ".pq"):
        return tables.from_parquet(path)
    if suffix in (".xlsx", ".ods"):
        return gis.from_spreadsheet(path, named)
    if suffix == ".gpx":
        return gis.from_gpx(path, name)
    if suffix in _LAYERS or (suffix in _JSON and re.search(r'"type"\s*:\s*"Feature', tables.head_of(path))):
        return gis.from_layer(path)
    if suffix in _JSON:
        return tables.from_json(path)
    if suffix == ".plt":
        folder = path.absolute().parent
        user = folder.parent.name if folder.name == "Trajectory" else folder.name
        return tables.delimited(path, _GEOLIFE_COLUMNS, ",", 6, ids={"trajectory_id": path.stem, "user_id": user})
    if suffix in (".zip", ".xls", ".bz2", ".xz", ".7z", ".tar", ".kml", ".kmz", ".arrow", ".feather", ".pkl"):
        raise InputError(f"{path}: {suffix} files are not read; unpack or save it as one of {', '.join(_SUFFIXES)}")
    return tables.from_csv(path, named)
