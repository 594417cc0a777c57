"""What was learnt about a source's columns, and what follows from it for one set of column names."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hf_lmtad.reading.columns import LABELS, MOVER_LABELS, find
from hf_lmtad.reading.mover_kinds import altitude_unit_of
from hf_lmtad.reading.spellings import spelling
from hf_lmtad.reading.times import Notation, offset_at_end

# Prefixes that tell the fields of categorical and numeric columns from roles.
LABEL, NUMBER = "label:", "number:"
_FOOT_M = 0.3048


@dataclass(frozen=True, kw_only=True)
class Schema(Notation):
    columns: tuple[tuple[str, str], ...] = ()  # (role, the data's name for it, or "" if it is left out)
    names: tuple[str, ...] = ()  # of the columns of files that have no header
    features: tuple[str, ...] = ()  # further categorical columns
    numbers: tuple[str, ...] = ()  # the keys of `Trajectories.numbers`
    altitude_unit: str | None = None  # "ft" or "m", where the data says
    mover: str | None = None  # "ship", "aircraft" or "animal", where the columns' names say
    naive_is_utc: bool = False  # times that state no offset are in UTC


@dataclass(frozen=True)
class Layout:
    roles: dict[str, str]  # role -> column
    fields: dict[str, str]  # a role, LABEL + name or NUMBER + name -> column
    implied_offset_s: float  # of times that state none, where their columns' names do; else NaN
    degree_unit: float  # 1e-7 for a column such as latitudeE7
    altitude_scale: float  # from the column's unit to the schema's

    @property
    def names_xy(self) -> bool:
        """Whether positions may be in any coordinate system, and not just degrees."""
        return "x" in self.roles or "geometry" in self.roles


def layout_of(roles: Mapping[str, str], names: Sequence[str], schema: Schema, labels: Sequence[str]) -> Layout:
    """`labels` are the further categorical columns to keep."""
    fields = {LABEL + role if role in (*LABELS, *MOVER_LABELS) else role: name for role, name in roles.items()}
    fields |= {LABEL + label: name for label in labels if (name := roles.get(label) or find(label, names))}
    altitude = fields.pop("altitude", None)
    fields |= {NUMBER + key: name for key in schema.numbers if (name := find(key, names)) and name != altitude}
    if altitude and "altitude" not in labels:
        fields[NUMBER + "altitude"] = altitude
    exponent = re.search(r"e([567])$", spelling(roles.get("lat", "")))
    units = (altitude_unit_of(altitude or ""), schema.altitude_unit)
    return Layout(
        roles=dict(roles),
        fields=fields,
        implied_offset_s=_implied_offset_s(roles, names, schema),
        degree_unit=10.0 ** -int(exponent[1]) if exponent else 1,
        altitude_scale={("ft", "m"): _FOOT_M, ("m", "ft"): 1 / _FOOT_M}.get(units, 1),  # type: ignore[arg-type]
    )


def is_danish_ais(names: Sequence[str]) -> bool:
    """Its dates come day first, in UTC."""
    return "# Timestamp" in names or find("Type of mobile", names) is not None


def _implied_offset_s(roles: Mapping[str, str], names: Sequence[str], schema: Schema) -> float:
    title = " ".join(roles.get(role, "") for role in ("time", "date")).lower()
    if match := re.search(r"(?:utc|gmt|zulu) ?([-+]\d[\d:]*)?", title):
        return offset_at_end(match[1])
    if re.search("local|lmt", title):
        return math.nan
    is_movebank = spelling(roles.get("lat", "")) == "locationlat" and spelling(title) == "timestamp"
    is_noaa = spelling(title).startswith("basedateti")
    return 0 if schema.naive_is_utc or is_movebank or is_noaa or is_danish_ais(names) else math.nan
