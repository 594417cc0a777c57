"""What GDAL reads: GPX, GeoJSON, GeoPackage, shapefiles and spreadsheets. It comes with the `gis` extra."""

import importlib
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading.tables import HEADER_SEARCH_ROWS, Table, from_arrow, header_score
from hf_lmtad.reading.values import is_text

_POINT, _LINE, _MULTIPOINT, _MULTILINE = 0, 1, 4, 5


def _extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"this format needs {module}, from the gis extra: pip install pyogrio shapely") from None


@contextmanager
def _gdal(path: Path) -> Iterator[tuple[Any, str]]:
    pyogrio = _extra("pyogrio")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield pyogrio, ("/vsigzip/" if path.suffix.lower() == ".gz" else "") + str(path.absolute())
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, pa.ArrowException, OSError) as error:
        raise InputError(
            f"cannot read {path}: {str(error).splitlines()[0].split('; It might help')[0][:200]}"
        ) from None


def from_gpx(path: Path, name: str) -> Table:
    """Each track is a trajectory; a file without tracks gives its routes."""
    with _gdal(path) as (pyogrio, source):
        for kind in ("track", "route"):
            _, points = pyogrio.read_arrow(source, layer=f"{kind}_points", datetime_as_string=True)
            if len(points):
                break
        else:
            raise InputError(f"{path} has no tracks or routes")
    numbers = points[f"{kind}_fid"]
    ids = pa.repeat(name, len(points))
    if len(pc.unique(numbers)) > 1:
        ids = pc.binary_join_element_wise(ids, pc.add(numbers, 1).cast(pa.string()), "#")
    table = pa.table({"trajectory_id": ids, "time": points["time"], "geometry": points["wkb_geometry"]})
    if points["ele"].null_count < len(points):
        table = table.append_column("ele", points["ele"])
    return from_arrow(str(path), table, crs="EPSG:4326")


def from_layer(path: Path) -> Table:
    with _gdal(path) as (pyogrio, source):
        layers = [name for name, geometry in pyogrio.list_layers(source) if geometry]
        if len(layers) != 1:
            raise InputError(
                f"{path} has {len(layers)} layers with geometry; save the one to read in a file of its own"
            )
        keep_text = {"DATE_AS_STRING": "YES"} if "json" in "".join(path.suffixes[-2:]).lower() else {}
        details, table = pyogrio.read_arrow(source, layer=layers[0], datetime_as_string=True, **keep_text)
    geometry = details["geometry_name"] or "wkb_geometry"
    names = ["geometry" if name == geometry else name for name in table.column_names]
    return from_arrow(str(path), table.rename_columns(names), crs=details["crs"])


def from_spreadsheet(path: Path, named: Sequence[str]) -> Table:
    """The one sheet that has a row of known column names near its top."""
    found = []
    with _gdal(path) as (pyogrio, source):
        for name, _ in pyogrio.list_layers(source):
            _, sheet = pyogrio.read_arrow(source, layer=name, HEADERS="DISABLE", FIELD_TYPES="STRING")
            # After the first sheet, GDAL takes a header for the column names although told not to.
            rows = [sheet.column_names, *(row.values() for row in sheet[:HEADER_SEARCH_ROWS].to_pylist())]
            for skip, row in enumerate(rows):
                header = [str(cell or "").strip() for cell in row]
                found.append((header_score(header, named), name, sheet[skip:].rename_columns(header)))
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as workbook, workbook.open("xl/workbook.xml") as settings:
            if re.search(rb'date1904="(1|true)"', settings.read(100_000)):  # GDAL would be four years out
                raise InputError(f"{path} uses the 1904 date system; save it as CSV")
    if not found:
        raise InputError(f"{path} is empty")
    score, _, table = max(found, key=lambda candidate: candidate[0])
    if score > 1 and len(sheets := {name for other, name, _ in found if other == score}) > 1:
        raise InputError(f"{path} has points on several sheets ({', '.join(sorted(sheets))}); keep one to a file")
    return from_arrow(str(path), table)


def coordinates_of(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """x and y of WKB or WKT geometries: numbers if all are points, else a list for each."""
    shapely = _extra("shapely")
    values = column.to_numpy(zero_copy_only=False)
    if not is_text(column):
        shapes = shapely.from_wkb(values, on_invalid="ignore")
    else:  # PostGIS exports WKB as hexadecimal text
        shapes = shapely.from_wkt(values, on_invalid="ignore")
        unread = shapely.is_missing(shapes)
        shapes[unread] = shapely.from_wkb(values[unread], on_invalid="ignore")
    kinds = shapely.get_type_id(shapes)
    if not np.isin(kinds, (-1, _POINT, _LINE, _MULTIPOINT, _MULTILINE)).all():
        raise InputError("the geometry column holds areas; give points or lines")
    if (kinds <= _POINT).all():
        shapes[shapely.is_empty(shapes)] = None
        return pa.array(shapely.get_x(shapes)), pa.array(shapely.get_y(shapes))
    offsets = np.append(0, shapely.get_num_coordinates(shapes).cumsum())
    x, y = shapely.get_coordinates(shapes).T
    return pa.LargeListArray.from_arrays(offsets, x), pa.LargeListArray.from_arrays(offsets, y)
