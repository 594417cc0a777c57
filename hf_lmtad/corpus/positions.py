"""Which positions are real, in the one form that later stages take."""

from functools import lru_cache
from typing import Any

import numpy as np
lazy import pyproj

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.errors import InputError

EARTH_RADIUS_M = 6_371_000.0
METRES = "metres"
_LARGEST_M = 1e9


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


def unproject(x: np.ndarray, y: np.ndarray, named_xy: bool | np.ndarray, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
    """Apply the cut's projection. Columns named for degrees are projected only where they cannot be degrees."""
    if cut.crs is None:
        return x, y
    chosen = np.where(named_xy, (x != 0) | (y != 0), (np.abs(x) > 360) | (np.abs(y) > 360))
    lon, lat = projection(cut.crs).transform(x.tolist(), y.tolist())
    return np.where(chosen, lon, x), np.where(chosen, lat, y)


def locate(x: np.ndarray, y: np.ndarray, cut: Cut) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x and y with longitudes in [-180, 180) and NaN for what is no position, and which are real."""
    if cut.geographic:
        real = np.abs(y) <= 90
        beyond = (x >= 180) | (x < -180)
        if np.count_nonzero(beyond):
            real &= ~beyond | ((x >= 180) & (x <= 360))
            x = np.where(beyond, np.round(x - 360, 11), x)  # rounded, so that 351.4 gives the same number as -8.6
        real &= x == x
    else:
        real = (np.abs(x) < _LARGEST_M) & (np.abs(y) < _LARGEST_M)
    if not cut.origin_is_real:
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


def require_degrees(lon: np.ndarray, lat: np.ndarray) -> None:
    """Refuse columns that are out of range too often for stray fixes to explain it."""
    stated = np.isfinite(lon) & np.isfinite(lat) & (lat != 91) & (lon != 181)
    lon, lat = lon[stated], lat[stated]
    wrong = np.flatnonzero((np.abs(lat) > 90) | (np.abs(lon) > 360))
    if len(wrong) <= len(lat) / 2 and len(wrong) <= max(2, len(lat) / 5):
        return
    example = f"lat {lat[wrong[0]]:.10g}, lon {lon[wrong[0]]:.10g}"
    if np.median(np.abs(lon[wrong])) <= 90 and np.median(np.abs(lat[wrong])) <= 360:
        raise InputError(
            f"latitude and longitude look swapped ({example}); set them with --column lat=... --column lon=..."
        )
    raise InputError(
        f"positions such as {example} are not degrees; if they are metres, pass --crs EPSG:CODE or --crs {METRES}"
    )


def in_space(x: np.ndarray, y: np.ndarray, geographic: bool) -> np.ndarray:
    """(n, 3) metres, in which straight distances hold at the poles and across longitude 180."""
    if not geographic:
        return np.column_stack([x, y, np.zeros(len(x))])
    lon, lat = np.radians(x), np.radians(y)
    across = EARTH_RADIUS_M * np.cos(lat)
    return np.column_stack([across * np.cos(lon), across * np.sin(lon), EARTH_RADIUS_M * np.sin(lat)])
