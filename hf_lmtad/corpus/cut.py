"""The record of how data was read and cut, which a model keeps so that later data is treated alike.

It has four parts, and each stage takes only its own: `Schema`, `Frame`, `Clock` and `TripRules`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.reading.mover_kinds import mover_of
from hf_lmtad.reading.schema import Schema

VERSION = 2


@dataclass(frozen=True, kw_only=True)
class Frame:
    """What x and y mean."""

    geographic: bool = True  # else plain metres
    crs: str | None = None  # of x and y, if they are projected or are degrees in other units
    centre: tuple[float, float] | None = None  # a typical position, to notice swapped coordinates in later data
    origin_is_real: bool = False  # (0, 0) is a place in this data, not a failed fix


@dataclass(frozen=True, kw_only=True)
class Clock:
    """What the local time is."""

    timezone: str | None = None
    # "given": the user named the zone, so it also applies to times that state no offset.
    # "zone": it decides local time. "offsets": a time's own offset decides, and the zone stands in where that is zero.
    local_time: str = "zone"
    day_start_hour: float = 0


@dataclass(frozen=True, kw_only=True)
class TripRules:
    """Where a trip ends; the rules for gaps and stops also find staypoints."""

    split_by: str | None = None
    max_gap_s: float | None = None
    max_still_gap_s: float | None = None  # the longest silence that does not split a track which stays in one place
    stop_duration_s: float | None = None
    stop_radius_m: float | None = None
    period_s: float | None = None  # a trip ends with each such span of the local clock, such as a day


SPLIT_RULES = tuple(field.name for field in fields(TripRules))
_COMPARED_RULES = [rule for rule in SPLIT_RULES if rule != "max_still_gap_s"]  # it is no option of its own


@dataclass(frozen=True, kw_only=True)
class Cut(Schema, Frame, Clock, TripRules):
    kind: str = "route"  # or "routine"
    own_ids: bool = True  # the data named its trajectories; the rules then apply only if the user set them
    staypoints: bool = False  # visits are found in raw fixes
    interval_s: float | None = None  # the usual time between points, from which the rules for a log follow

    def to_dict(self) -> dict[str, Any]:
        plain = {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}
        return {"version": VERSION} | plain | {"columns": dict(self.columns), "centre": list(self.centre or ())}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Cut:
        """What an older version did not store takes its default."""
        if stored["version"] > VERSION:
            raise InputError("this was saved by a newer hf_lmtad; upgrade hf_lmtad")
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
        values["columns"] = tuple(sorted(stored["columns"].items()))
        values["centre"] = values["centre"] or None
        values.setdefault("mover", mover_of(list(stored["columns"].values())))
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
