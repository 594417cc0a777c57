"""Everything that a token can describe. A new representation is one more entry in `_built_in`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.tokenization import geometry
from hf_lmtad.tokenization.geometry import MISSING, gaps_s, moves_m
from hf_lmtad.tokenization.scheme import CELL_LEVELS, SLOWEST_THINNING, Scheme
from hf_lmtad.words import clock, compass, metres, place, span_of_time

WEEKDAYS = np.array(["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday", None], object)
_LONGEST_STAY_H = 48


@dataclass(frozen=True)
class Field:
    name: str
    values: Callable[[Trajectories], np.ndarray]  # for each point: codes (or MISSING), or text (or None)
    words: Callable[[int], str] | None = None  # for a code; a field without it holds text
    usual_codes: range = range(0)  # these get a token even if the training data lacks them
    per_trajectory: bool = False  # `values` gives one for each trajectory instead
    is_sparse: bool = False  # so many values that training meets most of them rarely


def field_named(name: str, scheme: Scheme) -> Field:
    """A built-in field, or else the data's categorical column of that name."""
    if name == "h3" and not scheme.geographic:
        raise InputError("H3 needs longitude and latitude; give the data's projection with --crs, or use cell")
    return _built_in(scheme).get(name) or Field(name, partial(_label, name), is_sparse=name == "venue_id")


def is_built_in(name: str) -> bool:
    return name in _built_in(Scheme("route", "default", geographic=True))


def _built_in(scheme: Scheme) -> dict[str, Field]:
    arrival_s = 60 * scheme.arrival_minutes
    arrival = Field(
        "arrival",
        lambda points: _codes((points.time_s + points.utc_offset_s) % DAY_S / arrival_s),
        lambda code: f"{clock(code * arrival_s)}-{clock(min(DAY_S, (code + 1) * arrival_s))}",
        usual_codes=range(int(np.ceil(DAY_S / arrival_s))),
    )
    fields = [
        Field("user", lambda points: points.user_id, per_trajectory=True),
        Field("weekday", lambda points: WEEKDAYS[weekday_numbers(points)], per_trajectory=True),
        Field("move", partial(_moves, scheme), partial(_move_words, scheme), usual_codes=range(geometry.MOVES)),
        *(cell_field(name, scheme, scheme.cell_m * 2**level) for level, name in enumerate(CELL_LEVELS)),
        Field("h3", partial(_hexagons, scheme.h3_resolution), "H3 cell {:x}".format, is_sparse=True),
        Field("gap", partial(_gaps, scheme), partial(_gap_words, scheme), usual_codes=_slower_gap_codes(scheme)),
        arrival,
        Field("visit", partial(_visits, arrival)),
        Field(
            "duration",
            lambda points: _codes(np.clip(points.duration_s / 3600, 0, _LONGEST_STAY_H)),
            lambda code: f"a stay of {code}-{code + 1} h" if code < _LONGEST_STAY_H else f"a stay of over {code} h",
        ),
        Field(
            "distance",
            lambda points: _codes(np.log2(np.hypot(*moves_m(points)) / 100 + 1)),
            lambda code: f"{metres(100 * (2**code - 1))} to {metres(100 * (2 ** (code + 1) - 1))} away",
        ),
    ]
    return {field.name: field for field in fields}


def _codes(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, MISSING).astype(np.int64)


def _label(name: str, points: Trajectories) -> np.ndarray:
    return points.labels[name] if name in points.labels else np.empty(len(points.x), object)


def _visits(arrival: Field, points: Trajectories) -> np.ndarray:
    """Place and arrival as one value, since a usual place and a usual hour can make an odd pair."""
    assert arrival.words
    kind, places = pd.factorize(_label("place", points))
    hour = arrival.values(points)
    known = (kind >= 0) & (hour != MISSING)
    index, pairs = pd.factorize(kind[known] * len(arrival.usual_codes) + hour[known])
    texts = [
        f"{places[p]} at {arrival.words(h)}"
        for p, h in (divmod(pair, len(arrival.usual_codes)) for pair in pairs.tolist())
    ]
    values = np.empty(len(kind), object)
    values[known] = np.array(texts, object)[index]
    return values


def weekday_numbers(points: Trajectories) -> np.ndarray:
    """Of each trajectory's start by the local clock: 0 for Monday, 7 if unknown."""
    start_s = points.start_time.astype("datetime64[s]").astype(np.int64)
    if points.start_is_utc:
        start_s = start_s + np.append(points.utc_offset_s, 0)[points.offsets[:-1]].astype(np.int64)
    return np.where(np.isnat(points.start_time), 7, (start_s // DAY_S + 3) % 7)  # 1970 began on a Thursday


def _moves(scheme: Scheme, points: Trajectories) -> np.ndarray:
    east, north = moves_m(points)
    return geometry.move_codes(east / scheme.move_m, north / scheme.move_m)


def _move_words(scheme: Scheme, code: int) -> str:
    length, turns = geometry.move_centre(code)
    return f"{metres(length * scheme.move_m)} {compass(turns)}" if length else "no move"


def cell_field(name: str, scheme: Scheme, size_m: float) -> Field:
    def words(code: int) -> str:
        return place(*geometry.cell_centre(code, scheme.geographic, size_m), scheme.geographic)

    return Field(name, lambda p: geometry.cell_codes(p.x, p.y, p.geographic, size_m), words, is_sparse=True)


def _hexagons(resolution: int, points: Trajectories) -> np.ndarray:
    from h3.api.basic_int import latlng_to_cell  # only this field needs it

    index, places = pd.factorize(points.y + 1j * points.x)  # visits repeat their places
    cells = [latlng_to_cell(place.real, place.imag, int(resolution)) for place in places.tolist()]
    return np.array([*cells, MISSING], np.int64)[index]


USUAL_GAP_CODE = 1000


def _gaps(scheme: Scheme, points: Trajectories) -> np.ndarray:
    doublings = np.log2(np.maximum(gaps_s(points) / (scheme.gap_s or 1), 1e-3))
    return _codes(np.rint(doublings * scheme.time_bins) + USUAL_GAP_CODE)


def _slower_gap_codes(scheme: Scheme) -> range:
    """A model that reads strides is also trained on thinned copies of its data, whose gaps need tokens."""
    doublings = np.log2(SLOWEST_THINNING) + 1 if scheme.strides else 0
    return range(USUAL_GAP_CODE, USUAL_GAP_CODE + int(doublings * scheme.time_bins))


def _gap_words(scheme: Scheme, code: int) -> str:
    return span_of_time((scheme.gap_s or 1) * 2 ** ((code - USUAL_GAP_CODE) / scheme.time_bins))
