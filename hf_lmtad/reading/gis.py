"""What GDAL reads: GeoPackage, shapefiles, FlatGeobuf and spreadsheets. It comes with the `gis` extra."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from hf_lmtad.errors import InputError
from hf_lmtad.reading.coordinates import gis_extra
from hf_lmtad.reading.delimited import HEADER_SEARCH_ROWS, TextOptions, header_score
from hf_lmtad.reading.spellings import EXTRAS, SPELLINGS, ranks_of, spelling
from hf_lmtad.reading.streams import open_zip
from hf_lmtad.reading.tables import NoRows, Table, from_arrow

_SHAPEFILE_NAME_LENGTH = 10


@contextmanager
def _gdal(path: Path) -> Iterator[tuple[Any, str]]:
    pyogrio = gis_extra("pyogrio")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield pyogrio, ("/vsigzip/" if path.suffix.lower() == ".gz" else "") + str(path.absolute())
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0].split("; It might help")[0][:200]
        raise InputError(f"cannot read {path}: {cause}") from None


def from_layer(path: Path, options: TextOptions) -> Table:
    with _gdal(path) as (pyogrio, source):
        layers = [name for name, geometry in pyogrio.list_layers(source) if geometry]
        if len(layers) != 1:
            raise InputError(f"{path} has {len(layers)} layers with geometry; save the one to read in its own file")
        details, table = pyogrio.read_arrow(source, layers[0], options.encoding, datetime_as_string=True)
    if path.suffix.lower() == ".shp":
        table = table.rename_columns([_uncut(name, options.named) for name in table.column_names])
    return from_arrow(str(path), table, geometry=details["geometry_name"] or "wkb_geometry", crs=details["crs"])


def _uncut(name: str, named: Sequence[str]) -> str:
    """A shapefile cuts its columns' names short, so that BaseDateTime becomes BaseDateTi."""
    if len(name) != _SHAPEFILE_NAME_LENGTH or (ranks_of(spelling(name)) and name not in [n[:10] for n in named]):
        return name
    words = " ".join([*map(" ".join, SPELLINGS.values()), *EXTRAS.values()]).split()
    known = [word for word in words if word.isalnum() and word.startswith(spelling(name))]
    return next((other for other in named if other.startswith(name)), known[0] if len(known) == 1 else name)


def from_spreadsheet(path: Path, options: TextOptions) -> Table:
    """The one sheet that has a row of known column names near its top."""
    with open_zip(path) as workbook:
        if "xl/workbook.xml" in workbook.namelist():
            with workbook.open("xl/workbook.xml") as settings:
                if re.search(rb'date1904="(1|true)"', settings.read(100_000)):  # GDAL would be four years out
                    raise InputError(f"{path} uses the 1904 date system; save it as CSV")
    found = []
    with _gdal(path) as (pyogrio, source):
        for name, _ in pyogrio.list_layers(source):
            _, sheet = pyogrio.read_arrow(source, layer=name, HEADERS="DISABLE", FIELD_TYPES="STRING")
            if len(options.names) == sheet.num_columns:
                return from_arrow(str(path), sheet.rename_columns(list(options.names)))
            # After the first sheet, GDAL takes a header for the column names although told not to.
            rows = [sheet.column_names, *(row.values() for row in sheet[:HEADER_SEARCH_ROWS].to_pylist())]
            for skip, row in enumerate(rows):
                header = [str(cell or "").strip() for cell in row]
                found.append((header_score(header, options.named), name, sheet[skip:].rename_columns(header)))
    if not found:
        raise NoRows(f"{path} is empty")
    score, _, table = max(found, key=lambda candidate: candidate[0])
    if score > 1 and len(sheets := {name for other, name, _ in found if other == score}) > 1:
        raise InputError(f"{path} has points on several sheets ({', '.join(sorted(sheets))}); keep one to a file")
    return from_arrow(str(path), table)
