"""Which of the data's columns holds what."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from hf_lmtad.errors import InputError

# Spellings are compared in lower case with all but letters and digits removed. Each string is a rank:
# a match in an earlier one wins, and two matches in the same one are a question for the user.
SPELLINGS = {
    "trajectory_id": (
        "trajectoryid",
        "trajectory trajid traj tid tripid trip trackid journeyid voyageid flightid rideid",
    ),
    "user_id": (
        "userid",
        "user uid personid agentid participantid vehicleid vehicle taxiid taxi cabid cab carid busid truckid bikeid"
        " mmsi vesselid shipid icao24 aircraftid individuallocalidentifier individualid animalid objectid",
        "deviceid device driverid driver person agent animal individual vessel ship taglocalidentifier tagid collarid"
        " staff staffid employee employeeid member memberid participant respondent respondentid bird birdid"
        " registration licenseplate licenceplate numberplate",
        "imo vesselname shipname callsign",
    ),
    "time": (
        "time timestamp datetime basedatetime trackedat checkintime recordedat timeutc utctime timestamputc"
        " datetimeutc utctimestamp",
        "startedat arrivaltime arrival localtime",
        "t ts epoch unixtime starttime",
    ),
    "date": ("date", "dateutc utcdate localdate"),
    "end_time": ("finishedat leavingdatetime checkouttime departuretime endtime",),
    "duration_s": ("durations durationseconds",),
    "utc_offset_s": ("utcoffsets",),
    "lat": ("lat latitude locationlat", "latdeg latitudedeg latitudedegrees gpslat gpslatitude decimallatitude lats"),
    "lon": (
        "lon lng long longitude locationlong",
        "londeg longitudedeg longitudedegrees gpslon gpslng gpslongitude decimallongitude lons",
    ),
    "north_south": ("ns",),
    "east_west": ("ew",),
    "x": ("x", "easting utmeasting xm xcoord utmx"),
    "y": ("y", "northing utmnorthing ym ycoord utmy"),
    "polyline": ("polyline",),
    "geometry": ("geometry", "geom wkt wkbgeometry thegeom"),
    "place": ("place", "venuetype venuecategory placetype placecategory poicategory", "placename category purpose"),
    "venue_id": ("venueid", "placeid locationid poiid venue"),
    "activity": ("activity", "activitytype"),
    "area": ("area functionalarea", "landuse"),
    "mode": ("mode transportmode transportationmode travelmode",),
    "visible": ("visible",),
    "outlier": ("manuallymarkedoutlier",),
    "computed_outlier": ("algorithmmarkedoutlier",),
    "imported_outlier": ("importmarkedoutlier",),
}
# Welcome but never needed, so of several matches the earliest spelling wins and nothing is asked.
_ALTITUDES = "altitude alt baroaltitude altbaro geoaltitude altgeom gpsaltitude elevation ele elev heightabovemsl"
EXTRAS = {
    "altitude": [
        word + unit
        for word in (*_ALTITUDES.split(), "heightaboveellipsoid", "height")
        for unit in ("", "m", "meters", "metres", "ft", "feet")
    ],
    "mover_class": [
        "moverclass",
        "vesseltype",
        "shiptype",
        "shipandcargotype",
        "vesselclass",
        "aircrafttype",
        "typecode",
        "species",
        "individualtaxoncanonicalname",
        "taxon",
        "scientificname",
        "vehicletype",
        "vehicleclass",
    ],
    "mover_name": [
        "movername",
        "vesselname",
        "shipname",
        "animalname",
        "individualname",
        "nickname",
        "vehiclename",
        "devicename",
        "callsign",
    ],
}
MOVER_LABELS = ("mover_class", "mover_name")
IDS = ("trajectory_id", "user_id")
LABELS = ("place", "venue_id", "activity", "area", "mode")
VISIT_LABELS = ("place", "venue_id", "activity")
# Movebank's marks, each with the value that hides a row.
MARKS = {"visible": "false", "outlier": "true", "computed_outlier": "true", "imported_outlier": "true"}
AXES = {"lon": "x", "lat": "y"}
# Some loggers give unsigned degrees, with the hemisphere beside them: the axis, and the letter of its negative half.
HEMISPHERES = {"north_south": ("y", "S"), "east_west": ("x", "W")}
DANISH_TIME = "# Timestamp"  # Danish AIS: day first, in UTC

_POSITIONS = (("lon", "lat"), ("geometry",), ("polyline",), ("x", "y"))
_KNOWN = {word for ranks in SPELLINGS.values() for rank in ranks for word in rank.split()}
_OTHER_ID = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$")
_OTHER_TIME = re.compile(r"timestamp|datetime|(?<!travel)(?<!wait)(?<!dwell)(?<!elapsed)time(utc|ms|s)?$")


@lru_cache(maxsize=4096)
def spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_known(name: str) -> bool:
    return spelling(name) in _KNOWN


def looks_like_id(name: str) -> bool:
    """Such as id, BoatID or tracker_id, but not valid or grid."""
    return _OTHER_ID.search(name.strip()) is not None


def holds_utc(name: str, movebank: bool) -> bool:
    """Whether a time column's publisher defines it as UTC, although its values do not say so."""
    word = spelling(name)
    return "utc" in word or word == "basedatetime" or name == DANISH_TIME or (movebank and word == "timestamp")


def find(name: str, names: Sequence[str]) -> str | None:
    """The column that the user means by `name`."""
    return name if name in names else next((other for other in names if spelling(other) == spelling(name)), None)


def listing(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30]) + (", ..." if len(names) > 30 else "")


def only(role: str, matches: Sequence[str]) -> str:
    if len(matches) > 1:
        raise InputError(f"any of {listing(matches)} could be {role}; choose with --column {role}={matches[0]}")
    return matches[0]


def choose_columns(
    names: Sequence[str], given: Mapping[str, str | None], stored: Mapping[str, str], projected: bool = False
) -> dict[str, str]:
    """Role -> column. `given` choices must fit (an empty one leaves a role out); `stored` ones apply where they do."""
    chosen = {}
    for role, name in given.items():
        if role not in SPELLINGS and role not in EXTRAS:
            raise InputError(f"--column {role}=... names no known role; the roles are {', '.join(SPELLINGS | EXTRAS)}")
        if name:
            chosen[role] = require(name, names)
    for role, name in stored.items():
        if role not in given and name and (match := find(name, names)) and match not in chosen.values():
            chosen[role] = match
    preferred = set(chosen)
    for role, ranks in SPELLINGS.items():
        if role in chosen or role in given:
            continue
        free = [name for name in names if name not in chosen.values()]
        for rank in ranks:
            if matches := [name for name in free if spelling(name) in rank.split()]:
                chosen[role] = only(role, matches)
                break
    if "time" not in chosen and "time" not in given:
        free = [name for name in names if name not in chosen.values()]
        if matches := [name for name in free if _OTHER_TIME.search(spelling(name))]:
            chosen["time"] = only("time", matches)
        elif "date" in chosen:
            chosen["time"] = chosen.pop("date")
    if "time" not in chosen:
        chosen.pop("date", None)
    unused = {spelling(name): name for name in reversed(names) if name not in chosen.values()}
    for role, words in EXTRAS.items():
        if role not in chosen and role not in given and (word := next((w for w in words if w in unused), None)):
            chosen[role] = unused[word]
    return _with_one_position(chosen, [set(given), {"x"} if projected else set(), preferred], names)


def _with_one_position(chosen: dict[str, str], preferences: list[set[str]], names: Sequence[str]) -> dict[str, str]:
    whole = [roles for roles in _POSITIONS if all(role in chosen for role in roles)]
    if not whole and (half := next((role for role in ("lat", "lon", "x", "y") if role in chosen), None)):
        other = {"lat": "lon", "lon": "lat", "x": "y", "y": "x"}[half]
        raise InputError(f"no {other} column among {listing(names)}; name it with --column {other}=NAME")
    best = min(whole, key=lambda roles: [wanted.isdisjoint(roles) for wanted in preferences], default=())
    unused = {role for roles in _POSITIONS if roles != best for role in roles}
    return {role: name for role, name in chosen.items() if role not in unused}


def has_position(chosen: Mapping[str, str]) -> bool:
    return any(roles[0] in chosen for roles in _POSITIONS)


def require(name: str, names: Sequence[str]) -> str:
    if (match := find(name, names)) is None:
        raise InputError(f"no column {name!r}; the columns are {listing(names)}")
    return match
