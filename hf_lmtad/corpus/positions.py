"""Which positions are real, in the one form that later stages take."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
lazy import pyproj

from hf_lmtad.corpus.cut import Frame
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import option
from hf_lmtad.reading.parsing import Batch

EARTH_RADIUS_M = 6_371_000.0
METRES = "metres"
_LARGEST_M, _WIDEST_PROJECTION_M = 1e9, 2.1e7
# Values of `crs` for longitude and latitude in other units. NMEA's 4712.6 is 47 degrees and 12.6 minutes.
DEGREE_UNITS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "e7": lambda values: values / 1e7,
    "e6": lambda values: values / 1e6,
    "semicircles": lambda values: values * (180 / 2**31),
    "nmea": lambda values: np.trunc(values / 100) + (values - 100 * np.trunc(values / 100)) / 60,
}


@lru_cache(maxsize=16)
def projection(crs: str) -> Any:
    """The transformer from `crs` to longitude and latitude; None if it is those already."""
    try:
        source = pyproj.CRS(crs)
        if source.equals("EPSG:4326", ignore_axis_order=True):
            return None
        return pyproj.Transformer.from_crs(source, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(f"unknown coordinate system {crs[:60]!r}; give one such as EPSG:32629, or {METRES}") from None


def unproject(batch: Batch, names_xy: bool, frame: Frame) -> Batch:
    """Apply the frame's projection. Columns named for degrees are projected only where they cannot be degrees."""
    if frame.crs is None or "x" not in batch:
        return batch
    x, y = batch["x"], batch["y"]
    if frame.crs in DEGREE_UNITS:
        chosen = (np.abs(x) > 360) | (np.abs(y) > 90)
        lon, lat = map(DEGREE_UNITS[frame.crs], (x, y))
    else:
        chosen = (x != 0) | (y != 0) if names_xy else (np.abs(x) > 360) | (np.abs(y) > 360)
        lon, lat = projection(frame.crs).transform(x.tolist(), y.tolist())
    return batch | {"x": np.where(chosen, lon, x), "y": np.where(chosen, lat, y)}


def locate(x: np.ndarray, y: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x and y with longitudes in [-180, 180) and NaN for what is no position, and which are real."""
    if frame.geographic:
        real = np.abs(y) <= 90
        beyond = (x >= 180) | (x < -180)
        if np.count_nonzero(beyond):
            real &= ~beyond | ((x >= 180) & (x <= 360) & (x != 181))  # 181 is AIS's "not available"
            x = np.where(beyond, np.round(x - 360, 11), x)  # rounded, so that 351.4 gives the same number as -8.6
        real &= x == x
    else:
        real = (np.abs(x) < _LARGEST_M) & (np.abs(y) < _LARGEST_M)
    if not frame.origin_is_real:
        real &= np.logical_or(x, y)
    if np.count_nonzero(real) < len(real):
        x, y = np.where(real, x, np.nan), np.where(real, y, np.nan)
    return x, y, real


def faults(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Why each of these is no position."""
    missing, origin = np.isnan(x) | np.isnan(y), (x == 0) & (y == 0)
    unreadable = ~missing & (np.isinf(x) | np.isinf(y))
    return {
        "no position": missing,
        "an unreadable position": unreadable,
        "the position (0, 0)": origin,
        "a position out of range, such as AIS's 91 and 181": ~(missing | origin | unreadable),
    }


def swap_remedy(roles: Mapping[str, str] | None) -> str:
    for east, north in (("lon", "lat"), ("x", "y")):
        if roles and east in roles:
            return f"pass {option(north, roles[east])} {option(east, roles[north])}"
    if pair := roles and roles.get("lat_lon"):
        return f"pass {option('lon_lat', pair)}"
    return "exchange them in the data"


def require_degrees(lon: np.ndarray, lat: np.ndarray, roles: Mapping[str, str] | None) -> None:
    """Refuse columns that are out of range too often for stray fixes to explain it. `roles` are a file's columns."""
    wrong = (np.abs(lat) > 90) | (np.abs(lon) > 360)
    stated = np.isfinite(lon) & np.isfinite(lat) & (lat != 91) & (lon != 181)
    count, size = np.count_nonzero(wrong & stated), np.count_nonzero(stated)
    if count <= size / 2 and count <= max(2, size / 5):
        return
    lon, lat = lon[wrong & stated], lat[wrong & stated]
    example = f"lat {lat[0]:.10g}, lon {lon[0]:.10g}"
    if np.median(np.abs(lon)) <= 90 and np.median(np.abs(lat)) <= 360:
        raise InputError(f"latitude and longitude look swapped ({example}); {swap_remedy(roles)}")
    choices = []
    for unit, to_degrees in DEGREE_UNITS.items():
        east, north = to_degrees(lon), to_degrees(lat)
        is_whole = not (lat % 1).any() and max(abs(east[0]), abs(north[0])) > 2
        if (is_whole or unit == "nmea") and np.mean((np.abs(east) <= 180) & (np.abs(north) <= 90)) > 0.9:
            choices.append(f"--crs {unit} (for lat {north[0]:.4f}, lon {east[0]:.4f})")
    if max(abs(lon[0]), abs(lat[0])) < _WIDEST_PROJECTION_M:
        choices += ["--crs EPSG:CODE (if projected)", f"--crs {METRES} (for a plain plane)"]
    raise InputError(f"positions such as {example} are not degrees; pass {' or '.join(choices) or 'other columns'}")


def in_space(x: np.ndarray, y: np.ndarray, geographic: bool) -> np.ndarray:
    """(n, 3) metres, in which straight distances hold at the poles and across longitude 180."""
    if not geographic:
        return np.column_stack([x, y, np.zeros(len(x))])
    lon, lat = np.radians(x), np.radians(y)
    across = EARTH_RADIUS_M * np.cos(lat)
    return np.column_stack([across * np.cos(lon), across * np.sin(lon), EARTH_RADIUS_M * np.sin(lat)])
