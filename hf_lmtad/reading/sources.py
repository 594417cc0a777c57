"""Whatever the user hands over -> tables, opened one at a time."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import datasets
import pandas as pd
import pyarrow as pa

from hf_lmtad.errors import InputError
from hf_lmtad.reading import gis, tables
from hf_lmtad.reading.delimited import CONVERSIONS, CsvDialect, TextOptions, from_csv
from hf_lmtad.reading.json_records import from_json
from hf_lmtad.reading.nesting import records_in
from hf_lmtad.reading.paths import ARCHIVES, JSON, LAYERS, SUFFIXES, data_files, paths_of
from hf_lmtad.reading.streams import open_zip, suffix_of
from hf_lmtad.reading.tables import NoRows, Table
from hf_lmtad.reading.xml_tracks import from_gpx, from_kml

_GEOLIFE = CsvDialect(["lat", "lon", "zero", "altitude_ft", "days", "date", "time_utc"], ",", skip=6)
_NOT_READ = (".xls", ".7z", ".rar", ".tar", ".tgz", ".arrow", ".feather", ".pkl", ".xml", *ARCHIVES)
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")


def open_tables(data: Any, named: Sequence[str]) -> Iterator[Table]:
    """`named` are column names that help to find a header. Read each table before taking the next."""
    return source_of(data, TextOptions(named), lambda line: None)()


def source_of(data: Any, options: TextOptions, say: Callable[[str], None]) -> Callable[[], Iterator[Table]]:
    """A function that goes through the data's tables, as often as it is called. `say` is told of empty files."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if not (isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data)):
        table = _open_object(data)
        return lambda: iter([table])
    paths = list(dict.fromkeys(path for item in data for path in paths_of(os.fspath(item))))

    def each_table() -> Iterator[Table]:
        for path, name, is_alone in _unpacked(paths):
            try:
                table = _open_file(path, name, options)
            except NoRows as error:
                if is_alone:
                    raise
                say(f"Skipped a file: {error}")
            else:
                yield table if is_alone else _named_after(table, name)

    return each_table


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
        rows = [
            {key: list(value) if pd.api.types.is_list_like(value) else value for key, value in record.items()}
            for item in data
            for record in records_in(dict(item))
        ]
        return tables.from_pandas(pd.DataFrame(rows, dtype=object))
    raise InputError(f"cannot read a {type(data).__name__}; give a path, a data frame, a Dataset or a dict of lists")


def _from_movingpandas(data: Any) -> Table:
    tracks = getattr(data, "trajectories", [data])
    frames = [track.to_point_gdf(return_orig_tz=True).assign(trajectory_id=track.id) for track in tracks]
    return tables.from_pandas(pd.concat(frames).rename_axis("time") if frames else pd.DataFrame())


def _unpacked(paths: list[Path]) -> Iterator[tuple[Path, str, bool]]:
    """Each file with a name of its own, and whether it is the only one. An archive's files last until the next."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    for path in paths:
        name = path.absolute().relative_to(root).with_suffix("").as_posix()
        if path.suffix.lower() not in ARCHIVES:
            yield path, name, len(paths) == 1
            continue
        with tempfile.TemporaryDirectory() as scratch:
            with open_zip(path) as archive:
                members = {Path(member): member for member in archive.namelist() if not member.endswith("/")}
                wanted = data_files(members, path)
                if packed := [member for member in wanted if member.suffix.lower() != suffix_of(member)]:
                    raise InputError(f"{path} holds files that are packed again, such as {packed[0]}; unpack it first")
                sidecars = [member for member in members if member.suffix.lower() in _SHAPEFILE_PARTS]
                files = [
                    Path(archive.extract(members[member], Path(scratch, path.name))) for member in wanted + sidecars
                ]
            for member, file in zip(wanted, files, strict=False):
                inner = member.with_suffix("").as_posix()
                own_name = name if len(wanted) == 1 else inner if len(paths) == 1 else f"{name}/{inner}"
                yield file, own_name, len(paths) == len(wanted) == 1


def _named_after(table: Table, name: str) -> Table:
    """Folders such as mmsi=123 hold a column's value. Files with no ids at all must not be mixed into one track."""
    partitions = {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", name)}
    return replace(tables.with_constants(table, partitions), ids=table.ids or {"user_id": name})


def _open_file(path: Path, name: str, options: TextOptions) -> Table:
    suffix = suffix_of(path)
    if not path.stat().st_size:
        raise NoRows(f"{path} is empty")
    if suffix in CONVERSIONS:
        raise InputError(f"{path}: {CONVERSIONS[suffix]}")
    if suffix in _NOT_READ:
        raise InputError(f"{path}: {suffix} files are not read here; unpack or save it as one of {', '.join(SUFFIXES)}")
    if suffix in (".parquet", ".pq"):
        return tables.from_parquet(path)
    if suffix in (".xlsx", ".ods"):
        return gis.from_spreadsheet(path, options)
    if suffix in (".gpx", ".kml"):
        return (from_gpx if suffix == ".gpx" else from_kml)(path, name)
    if suffix in LAYERS:
        return gis.from_layer(path, options)
    if suffix in JSON:
        return from_json(path, options.encoding)
    if suffix == ".plt":
        folder = path.absolute().parent
        user = folder.parent.name if folder.name == "Trajectory" else folder.name
        return from_csv(path, options, _GEOLIFE, ids={"trajectory_id": path.stem, "user_id": user})
    return from_csv(path, options)
