"""The record of how data was read and cut, which a model keeps so that later data is treated alike."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.reading.movers import mover_of

VERSION = 2
SPLIT_RULES = ("split_by", "max_gap_s", "max_still_gap_s", "stop_duration_s", "stop_radius_m", "period_s")
_COMPARED_RULES = [rule for rule in SPLIT_RULES if rule != "max_still_gap_s"]  # it is no option of its own


@dataclass(frozen=True)
class Cut:
    kind: str = "route"  # or "routine"
    columns: tuple[tuple[str, str], ...] = ()  # (role, the data's name for it, or "" if the user left it out)
    features: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()  # the keys of `Trajectories.numbers`
    altitude_unit: str | None = None  # "ft" or "m", where the data says
    mover: str | None = None  # "ship", "aircraft" or "animal", where the columns' names say

    geographic: bool = True  # else plain metres
    crs: str | None = None  # of x and y, if they are projected
    centre: tuple[float, float] | None = None  # a typical position, to notice swapped coordinates in later data
    origin_is_real: bool = False  # (0, 0) is a place in this data, not a failed fix

    timezone: str | None = None
    # "given": the user named the zone, so it also applies to times that state no offset.
    # "zone": it decides local time. "offsets": a time's own offset decides, and the zone stands in where that is zero.
    local_time: str = "zone"
    naive_is_utc: bool = False
    date_order: str | None = None
    serial_dates: bool | None = None  # whether small numbers are spreadsheet days or seconds; None if never seen

    own_ids: bool = True  # the data named its trajectories; the rules below then apply only if the user set them
    day_start_hour: float = 0
    staypoints: bool = False  # visits are found in raw fixes
    split_by: str | None = None
    max_gap_s: float | None = None
    max_still_gap_s: float | None = None  # the longest silence that does not split a track which stays in one place
    stop_duration_s: float | None = None
    stop_radius_m: float | None = None
    period_s: float | None = None  # a trip ends with each such span of the local clock, such as a day

    def period_of(self, local_s: Any) -> Any:
        """Weeks begin on Monday, four days into 1970."""
        return (local_s - self.day_start_hour * 3600 - 4 * 86_400) // self.period_s

    def to_dict(self) -> dict[str, Any]:
        plain = {"columns": dict(self.columns), "features": list(self.features), "centre": list(self.centre or ())}
        return {"version": VERSION} | asdict(self) | plain | {"numbers": list(self.numbers)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Cut:
        if stored["version"] > VERSION:
            raise InputError("this was saved by a newer hf_lmtad; upgrade hf_lmtad")
        if stored["version"] == 1:
            mover = mover_of(list(stored["columns"].values()))
            stored = {**stored, "numbers": [], "altitude_unit": None, "mover": mover}
        values = {field.name: stored[field.name] for field in fields(cls)}
        values["columns"] = tuple(sorted(stored["columns"].items()))
        values["features"] = tuple(stored["features"])
        values["numbers"] = tuple(stored["numbers"])
        values["centre"] = tuple(stored["centre"]) or None
        return cls(**values)

    def require_like(self, model: Cut) -> None:
        """Refuse data that was cut so differently from a model's that their scores would not compare."""
        compared = ["kind"]
        if self.kind == "routine":
            compared += ["day_start_hour"]
            by_zone = all(cut.timezone and cut.local_time != "offsets" for cut in (self, model))
            compared += ["timezone"] if by_zone else []
            compared += _COMPARED_RULES if self.staypoints and model.staypoints else []
        elif self.own_ids == model.own_ids:
            compared += _COMPARED_RULES
        else:  # trips that the data names stand in for trips cut from a log, unless they were to be split further
            named = self if self.own_ids else model
            compared += [rule for rule in _COMPARED_RULES if getattr(named, rule) is not None]
        for name in compared:
            if (ours := getattr(self, name)) != (theirs := getattr(model, name)):
                raise InputError(
                    f"this data was cut with {name}={ours}, the model's with {name}={theirs};"
                    " score the file itself without that option, or load it with like=detect.cut"
                )
        if self.centre and model.centre and self.geographic != model.geographic:
            raise InputError(mixed_units(model))


def mixed_units(model: Cut) -> str:
    if model.geographic:
        return "the model knows longitude and latitude, but this data is in metres; give its projection with --crs"
    return "the model knows x and y in plain metres, but this data has longitude and latitude; give x and y"
