"""Which of the data's columns holds what."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from hf_lmtad.errors import InputError
from hf_lmtad.reading.spellings import EXTRAS, LAST_RESORTS, PUBLISHERS, SPELLINGS, ranks_of, spelling

IDS = ("trajectory_id", "user_id")
LABELS = ("place", "venue_id", "activity", "area", "mode")
VISIT_LABELS = ("place", "venue_id", "activity")
MOVER_LABELS = ("mover_class", "mover_name")
DATE_PARTS, CLOCK_PARTS = ("year", "month", "day"), ("hour", "minute", "second")
POSITIONS = (("lon", "lat"), ("geometry",), ("polyline",), ("x", "y"), ("lat_lon",), ("lon_lat",))
ROLES = (*SPELLINGS, "lat_lon", "lon_lat", *EXTRAS)

_PLAIN_TIME_RANKS = 3
_OTHER_ID = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$|^(id|Id|ID)[\W_A-Z]|^(?i:objectid)$")


def is_known(name: str) -> bool:
    word = spelling(name.rpartition(".")[2])
    return bool(ranks_of(spelling(name)) or ranks_of(word) or ranks_of(word, last_resort=True))


def looks_like_id(name: str) -> bool:
    """Such as id, BoatID or id_tracker, but not valid or grid."""
    return _OTHER_ID.search(name.strip()) is not None


def find(name: str, names: Sequence[str]) -> str | None:
    """The column that the user means by `name`."""
    return name if name in names else next((other for other in names if spelling(other) == spelling(name)), None)


def require(name: str, names: Sequence[str]) -> str:
    if (match := find(name, names)) is None:
        raise InputError(f"no column {name!r}; the columns are {listing(names)}")
    return match


def listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30]) + (", ..." if len(names) > 30 else "")


def option(role: str, name: str) -> str:
    """Ready to be pasted into a shell."""
    return f"--column {shlex.quote(f'{role}={name}')}"


def only(role: str, matches: Sequence[str]) -> str:
    if len(matches) > 1:
        choices = " or ".join(option(role, name) for name in matches[:5])
        raise InputError(f"any of {listing(matches)} could be {role}; choose with {choices}")
    return matches[0]


def has_position(roles: Collection[str]) -> bool:
    return any(position[0] in roles for position in POSITIONS)


def has_time(roles: Collection[str]) -> bool:
    return "time" in roles or "date" in roles or "year" in roles


@lru_cache(maxsize=64)
def _candidates(names: tuple[str, ...], last_resort: bool) -> dict[str, list[list[str]]]:
    """For each role, its ranks of columns, the best first. `a.b.lat` counts as `lat`, after all less nested names."""
    meanings: dict[str, str] = {}
    for name in names:
        meanings |= PUBLISHERS.get(spelling(name), {})
    ranked: dict[str, dict[tuple[int, int], list[str]]] = {}
    for name in names:
        if name.lower() == "objectid":  # ArcGIS numbers its rows so
            continue
        parts, found = name.split("."), set()
        for start in range(len(parts)):
            word = spelling("".join(parts[start:]))
            for role, rank in ranks_of(meanings.get(word, word), last_resort).items():
                # The loosest patterns match a whole path, and must not beat its last part.
                is_loose = role == "time" and rank >= len(SPELLINGS["time"]) - 2
                if role not in found and not (is_loose and start < len(parts) - 1):
                    found.add(role)
                    depth = len(parts) if start or last_resort else 1
                    ranked.setdefault(role, {}).setdefault((depth + 100 * is_loose, rank), []).append(name)
    return {role: [ranks[key] for key in sorted(ranks)] for role, ranks in ranked.items()}


def best_named(role: str, names: Sequence[str], taken: Collection[str]) -> str | None:
    ranks = _candidates(tuple(names), False).get(role, ())
    return next((name for rank in ranks for name in rank if name not in taken), None)


def choose_columns(
    names: Sequence[str],
    given: Mapping[str, str | None],
    stored: Mapping[str, str],
    preferred: Collection[str] = (),
    fits: Callable[[str, str], bool] = lambda role, name: True,
) -> dict[str, str]:
    """Role -> column.

    `given` choices must be there, and an empty one leaves its role out. `stored` ones apply where they are there.
    `preferred` roles win among several kinds of position. `fits` can rule a column out of a role by its values.
    """
    if unknown := [role for role in given if role not in ROLES]:
        raise InputError(f"--column {unknown[0]}=... names no known role; the roles are {', '.join(ROLES)}")
    choice = _Choice(tuple(names), given, fits, {role: require(name, names) for role, name in given.items() if name})
    choice.take_stored(SPELLINGS | LAST_RESORTS, stored)
    wishes = [set(given), set(preferred), set(choice.chosen)]
    choice.take([role for role in SPELLINGS if role != "time"])
    choice.take(["time"])  # last, as its loose patterns would take an end time
    choice.take_any_position()
    choice.take_stored(EXTRAS, stored)
    choice.take(EXTRAS)
    chosen = choice.chosen
    if "trajectory_id" in chosen or "user_id" not in chosen:
        chosen.pop("device_id", None)
    if "trajectory_id" not in chosen:
        chosen.pop("trip_date", None)
    return _with_one_position(_with_one_time(chosen, given, names), wishes, names)


@dataclass
class _Choice:
    """The roles that have a column so far. No column gets two."""

    names: tuple[str, ...]
    given: Mapping[str, str | None]
    fits: Callable[[str, str], bool]
    chosen: dict[str, str]

    def take_stored(self, roles: Collection[str], stored: Mapping[str, str]) -> None:
        for role, name in stored.items():
            match = find(name, self.names) if name and role in roles and role not in self.given else None
            if match and match not in self.chosen.values():
                self.chosen[role] = match

    def take(self, roles: Collection[str], last_resort: bool = False) -> None:
        """Each gets its best named free column. Several that are named equally well are asked about."""
        candidates = _candidates(self.names, last_resort)
        for role in roles:
            if role in self.chosen or role in self.given:
                continue
            for rank in candidates.get(role, ()):
                if free := [name for name in rank if name not in self.chosen.values() and self.fits(role, name)]:
                    self.chosen[role] = free[0] if role in EXTRAS or _is_guess(role, free[0]) else only(role, free)
                    break

    def take_any_position(self) -> None:
        """By loose names, if there is neither a position nor a place. Half a position is given back."""
        for roles in (("lat", "lon"), ("lon_lat",), ("lat_lon",)):
            is_located = any(self.chosen.keys() >= set(position) for position in POSITIONS)
            if is_located or not self.chosen.keys().isdisjoint(VISIT_LABELS):
                return
            before = dict(self.chosen)
            self.take(roles, last_resort=True)
            if not self.chosen.keys() >= set(roles):
                self.chosen = before


def _is_guess(role: str, name: str) -> bool:
    """A mover's id that has only the loosest of its spellings."""
    return role == "user_id" and ranks_of(spelling(name)).get(role) == len(SPELLINGS[role]) - 1


def _with_one_time(chosen: dict[str, str], given: Mapping[str, str | None], names: Sequence[str]) -> dict[str, str]:
    """A day comes from `date` or its parts, and a time of day from `time` or its parts; or `time` holds both."""
    unused: tuple[str, ...] = ()
    if "time" in given and not given["time"]:
        unused = ("date", *DATE_PARTS, *CLOCK_PARTS)
    elif "time" in chosen:
        word = spelling(chosen["time"])
        is_plain = "time" in given or ranks_of(word).get("time", 0) < _PLAIN_TIME_RANKS
        unused = ("time",) if not is_plain and chosen.keys() >= {*DATE_PARTS, "hour"} else CLOCK_PARTS
        # "GPS Time" goes with "GPS Date", whatever other dates there are.
        if "date" not in given and "time" in word and (twin := find(word.replace("time", "date"), names)):
            chosen["date"] = twin
    if "date" in chosen or not chosen.keys() >= set(DATE_PARTS):
        unused += DATE_PARTS
        unused += () if "date" in chosen and "hour" in chosen else CLOCK_PARTS
    return {role: name for role, name in chosen.items() if role not in unused}


def _with_one_position(chosen: dict[str, str], wishes: list[set[str]], names: Sequence[str]) -> dict[str, str]:
    whole = [roles for roles in POSITIONS if all(role in chosen for role in roles)]
    if not whole and (half := next((role for role in ("lat", "lon", "x", "y") if role in chosen), None)):
        other = {"lat": "lon", "lon": "lat", "x": "y", "y": "x"}[half]
        raise InputError(f"no {other} column among {listing(names)}; name it with --column {other}=NAME")
    best = min(whole, key=lambda roles: [wished.isdisjoint(roles) for wished in wishes], default=())
    unused = {role for roles in POSITIONS if roles != best for role in roles}
    return {role: name for role, name in chosen.items() if role not in unused}


def axis_names(geographic: bool) -> tuple[str, str]:
    """The columns that we write for east and for north."""
    return ("lon", "lat") if geographic else ("x", "y")
