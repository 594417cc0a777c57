"""What the model is given about a stride, and what it predicts of it."""

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.route.bins import NO_BIN, Bins, Forecast
from hf_lmtad.recipes.route.movers import Movers
from hf_lmtad.recipes.route.strides import CARRIED, FARTHEST, FIRST, LAST, LENGTHS, LONG, MIDDLE, SHORT, Strides
from hf_lmtad.tokenization.fields import Field, cell_field
from hf_lmtad.tokenization.geometry import offset_m
from hf_lmtad.tokenization.scheme import CELL_LEVELS, Scheme, StrideScales
from hf_lmtad.tokenization.vocabulary import OURS, PAD, FieldIds, Vocabulary, tokens_of

HEADINGS = 24
_RINGS = 6  # around a trip's origin, each twice as far as the one before
_HOURS = 12  # bins of the local day
_CELL_SIZES, _MOST_CELLS = 6, 10_000
_FOR_FIXES_ALONE = (*CELL_LEVELS, "gap", "distance")  # of the scheme's context
_CELLS_HIDDEN, _OWN_HIDDEN, _OTHERS_HIDDEN = 0.35, 0.5, 0.1  # shares of the training sequences


def bins_of(scheme: Scheme, length: int) -> dict[str, Bins]:
    """The ordered heads. Their outer bins lie thousands of usual durations, or 27 spreads, from the middle."""
    scales, bins = scheme.stride_scales, {}
    if scales.took_s:
        bins["took"] = Bins(scales.took_s[length], 1, 8, below=20, size=48, is_log=True)
        bins["silence"] = Bins(scheme.gap_s or scales.took_s[SHORT], 2, 5, below=8, size=24, is_log=True)
    for number in scales.numbers:
        bins[f"value of {number.name}"] = Bins(number.centre, number.spread, 4, below=16, size=33)
        bins[f"change in {number.name}"] = Bins(0, number.change, 2, below=10, size=21)
    return bins


def forecasts_of(chances: np.ndarray, scheme: Scheme, length: int) -> dict[str, Forecast]:
    """From (strides, tokens) chances, in which the ordered heads follow the headings."""
    forecasts, first = {}, HEADINGS
    for name, bins in bins_of(scheme, length).items():
        forecasts[name] = Forecast(bins, chances[:, first : first + bins.size])
        first += bins.size
    return forecasts


def _families(scheme: Scheme) -> dict[str, int]:
    """How many tokens each kind has. A predicted one has a twin for inputs, with one more token for "none"."""
    heads = {"heading": HEADINGS} | {name: bins.size for name, bins in bins_of(scheme, SHORT).items()}
    sizes = heads | {f"last {name}": size + 1 for name, size in heads.items()}
    sizes["last heading"] *= len(LENGTHS)  # which also tells the model a stride's length
    return sizes | {"length": len(LENGTHS), "hour": _HOURS + 1, "origin": _RINGS * HEADINGS}


def _cell_fields(scheme: Scheme) -> list[Field]:
    """From a short stride's length up. The cells of fixes may be far coarser, where trips are few."""
    finest_m = scheme.stride_scales.extent_m * LENGTHS[SHORT]
    return [cell_field(f"{OURS}cell{2**k}", scheme, finest_m * 2**k) for k in range(_CELL_SIZES)]


def stride_tokens(points: Trajectories, scheme: Scheme) -> list[str]:
    tokens = [f"{OURS}{name}:{code}" for name, size in _families(scheme).items() for code in range(size)]
    return tokens + [token for field in _cell_fields(scheme) for token in tokens_of(field, points, _MOST_CELLS, 2)]


def heading_codes(east: np.ndarray, north: np.ndarray, headings: int = HEADINGS) -> np.ndarray:
    return np.rint(np.arctan2(east, north) * (headings / (2 * np.pi))).astype(np.int32) % headings


def quantities(strides: Strides, scales: StrideScales) -> dict[str, np.ndarray]:
    """The value behind each ordered head; NaN where a stride has none."""
    rows = strides.rows
    values = {"took": rows["took_s"], "silence": rows["silence_s"]} if scales.took_s else {}
    for k, number in enumerate(scales.numbers):
        own = strides.numbers[:, k]
        values[f"value of {number.name}"] = own[:, FARTHEST]
        # As if over a stride of the middle length, since a slow logger's strides overshoot their circles.
        covered = np.hypot(rows["east_m"], rows["north_m"]) / (scales.extent_m * LENGTHS[MIDDLE])
        values[f"change in {number.name}"] = (own[:, LAST] - own[:, FIRST]) / np.where(rows["is_open"], np.nan, covered)
    return {name: np.where(rows["is_unseen"], np.nan, own) for name, own in values.items()}


class StrideTokens:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._scheme, self.movers = vocabulary.scheme, Movers(vocabulary)
        self._sizes = _families(self._scheme)
        self._first = {name: vocabulary.ids[f"{OURS}{name}:0"] for name in self._sizes}
        self.heads = ["heading", *bins_of(self._scheme, SHORT)]
        self._context = [vocabulary.columns[name] for name in self._scheme.context if name not in _FOR_FIXES_ALONE]
        self._context += [FieldIds(field, vocabulary.ids) for field in _cell_fields(self._scheme)]

    def ids(self, head: str) -> np.ndarray:
        return self._first[head] + np.arange(self._sizes[head])

    def codes(self, strides: Strides, length: int, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For each head, the bin that each stride falls in."""
        rows = strides.rows
        heading = np.where(rows["is_open"] | rows["is_unseen"], NO_BIN, heading_codes(rows["east_m"], rows["north_m"]))
        return {"heading": heading} | {
            name: own.codes(values[name]) for name, own in bins_of(self._scheme, length).items()
        }

    def targets(self, strides: Strides, codes: dict[str, np.ndarray]) -> np.ndarray:
        """An open stride takes at least as long as it has so far, which a negative id stands for."""
        ids = {name: np.where(own == NO_BIN, PAD, own + self._first[name]) for name, own in codes.items()}
        if "took" in ids:
            ids["took"] = np.where(strides.rows["is_open"], -ids["took"], ids["took"])
        return np.column_stack(list(ids.values())).astype(np.int32)

    def inputs(self, points: Trajectories, strides: Strides, length: int, codes: dict[str, np.ndarray]) -> np.ndarray:
        """(strides, fields) ids, for the strides that begin among these points."""
        is_new = strides.rows["start"] != CARRIED
        rows, owner = strides.rows[is_new], strides.owner[is_new]
        own = {"length": np.full(len(rows), length), "origin": self._from_origin(rows, length)}
        local_s = rows["time_s"] + points.utc_offset_s[rows["start"]]
        own["hour"] = np.nan_to_num(local_s % DAY_S // (DAY_S / _HOURS), nan=_HOURS)
        for name, values in codes.items():
            before = np.roll(values, 1)
            before[strides.offsets[:-1][points.lengths > 0]] = NO_BIN
            # Long strides are not told a column's earlier values, or one that drifts far would never surprise.
            is_withheld = length == LONG and name.startswith("value of")
            own[f"last {name}"] = np.zeros(len(rows)) if is_withheld else before[is_new] - NO_BIN
        own["last heading"] += length * (HEADINGS + 1)
        starts = points.with_points(rows["start"], np.bincount(owner, minlength=len(points)))
        columns = [self.movers.own(points)[owner], self.movers.classes(points)[owner]]
        for column in self._context:
            ids = column.or_unknown(column.encode(points if column.field.per_trajectory else starts))
            columns.append(ids[owner] if column.field.per_trajectory else ids)
        columns += [values + self._first[name] for name, values in own.items()]
        return np.array(columns, np.int32).T.copy()

    def _from_origin(self, rows: np.ndarray, length: int) -> np.ndarray:
        east, north = offset_m(rows["origin_x"], rows["origin_y"], rows["x"], rows["y"], self._scheme.geographic)
        unit_m = self._scheme.stride_scales.extent_m * LENGTHS[max(length, MIDDLE)]
        ring = np.log2(np.hypot(east, north) / unit_m + 0.5).clip(0, _RINGS - 1).astype(np.int32)
        return ring * HEADINGS + heading_codes(east, north)

    def hide(self, inputs: np.ndarray, owner: np.ndarray, rng: np.random.Generator) -> None:
        """For whole sequences. The model then serves a newcomer too, and learns the pace of places but not by heart."""

        def some(share: float) -> np.ndarray:
            return (rng.random(owner.max(initial=0) + 1) < share)[owner]

        hidden = [(self.movers.newcomer, _OWN_HIDDEN), (self.movers.no_class, _OTHERS_HIDDEN)]
        hidden += [(c.unknown, _CELLS_HIDDEN if c.field.is_sparse else _OTHERS_HIDDEN) for c in self._context]
        for k, (unknown, share) in enumerate(hidden):
            inputs[some(share), k] = unknown
        if "took" in self.heads:
            is_own_pace = np.isin(inputs, self.ids("last took"))
            inputs[is_own_pace & some(_OWN_HIDDEN)[:, None]] = self._first["last took"]
