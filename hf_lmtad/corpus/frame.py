"""The user's options, a model's cut and a sample of the data -> what its x and y mean."""

from dataclasses import replace

import numpy as np

from hf_lmtad.corpus.cut import Cut, mixed_units
from hf_lmtad.corpus.options import Options
from hf_lmtad.corpus.positions import (
    DEGREE_UNITS,
    METRES,
    in_space,
    locate,
    projection,
    require_degrees,
    swap_remedy,
    unproject,
)
from hf_lmtad.errors import InputError
from hf_lmtad.reading.parsing import Batch
from hf_lmtad.reading.reader import Reader

_ANTARCTIC_LAT = -60


def fit_positions(cut: Cut, sample: Batch, reader: Reader, options: Options, like: Cut | None) -> Cut:
    """Decide whether positions are degrees, projected or plain metres, and refuse those that cannot be right."""
    if "x" not in sample:
        return cut
    stated = np.isfinite(sample["x"]) & np.isfinite(sample["y"])
    x, y = sample["x"][stated], sample["y"][stated]
    if not len(x):
        return cut
    crs = options.crs or reader.crs or _likely_crs(x, y, reader, like)
    cut = replace(
        cut,
        geographic=crs != METRES,
        crs=crs if crs and crs != METRES and (crs in DEGREE_UNITS or projection(crs)) else None,
    )
    if cut.geographic:
        x, y = unproject({"x": x, "y": y}, reader.names_xy, cut).values()
        if cut.crs and not np.isfinite(x).any():
            raise InputError("no position fits that coordinate system; check --crs")
        require_degrees(x, y, reader.roles)
        if cut.crs is None and (wrapped := stated & (sample["x"] > 181) & (sample["x"] <= 360)).any():
            reader.notes.say(
                f"Moved longitudes above 180 into -180 to 180, as at data row {sample['row'][wrapped].min() + 1}"
            )
    elif not (like and like.centre):
        away_m = np.hypot(x, y)[(x != 0) | (y != 0)]
        cut = replace(cut, origin_is_real=not len(away_m) or bool(away_m.min() < 10_000))
    x, y, real = locate(x, y, cut)
    if not real.any():
        return cut
    centre = (quick_quantile(x[real]), quick_quantile(y[real]))
    if like and like.centre and like.geographic and cut.geographic:
        _require_unswapped(centre, like.centre, reader)
    if cut.geographic and centre[1] < _ANTARCTIC_LAT:
        reader.notes.say("These positions lie in the Antarctic; if that is wrong, latitude and longitude are swapped")
    return replace(cut, centre=centre)


def _likely_crs(x: np.ndarray, y: np.ndarray, reader: Reader, like: Cut | None) -> str | None:
    """Where neither the user nor the file says. None stands for degrees."""
    could_be_degrees = np.mean((np.abs(x) <= 360) & (np.abs(y) <= 91)) > 0.5
    if like and like.centre:
        if not like.geographic and (reader.names_xy or not could_be_degrees):
            return METRES
        if not could_be_degrees and reader.names_xy and not like.crs:
            raise InputError(mixed_units(like))
        return None if could_be_degrees else like.crs
    if not reader.names_xy:
        return None
    # As metres, these would all lie in one room.
    are_degrees = could_be_degrees and np.hypot(*(np.subtract(*np.quantile(v, [0.9, 0.1])) for v in (x, y))) < 10
    taken, other = ("longitude and latitude", METRES) if are_degrees else ("plain metres", "EPSG:CODE")
    reader.notes.say(f"Took x and y as {taken}; otherwise pass --crs {other}")
    return None if are_degrees else METRES


def quick_quantile(values: np.ndarray, share: float = 0.5) -> float:
    """A quantile that is one of the values, at a tenth of numpy's fixed cost."""
    place = int(share * (len(values) - 1))
    return float(np.partition(values, place)[place])


def _require_unswapped(centre: tuple[float, float], usual: tuple[float, float], reader: Reader) -> None:
    lon, lat = np.array([usual, centre, centre[::-1]]).T
    there, here, swapped = in_space(lon, lat, geographic=True)
    if np.linalg.norm(swapped - there) < min(200_000, np.linalg.norm(here - there) / 10):
        raise InputError(
            f"latitude and longitude look swapped: the data lies at lat {centre[1]:.2f}, lon {centre[0]:.2f}, the"
            f" model's at lat {usual[1]:.2f}, lon {usual[0]:.2f}; {swap_remedy(reader.roles)}"
        )
