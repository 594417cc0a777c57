"""The names that exports give their columns."""

import re
from functools import lru_cache

_MOVER = "collar|tag|device|unit|tracker|transmitter|logger|asset|boat|van|truck|tram|train|bike|scooter|drone|buoy"
_NUMBER = "id|no|nr|num|number|serial|code|name|tag"
_ZONE = "(utc|gmt|zulu)"
_MOMENT = "(timestamp|datetime|time)"
_UPLOAD = "server|receiv|upload|insert|creat|updat|process|import|download|sync"

# Names are compared in lower case, with all but letters and digits removed. Each string is a rank of patterns:
# a match in an earlier one wins, and two matches in the same one are a question for the user.
SPELLINGS = {
    "trajectory_id": (
        "trajectoryid",
        "trajectory trajid traj tid tripid trip trackid journeyid voyageid flightid rideid",
    ),
    "user_id": (
        "userid",
        "individuallocalidentifier",
        "user uid personid agentid participantid vehicleid vehicle taxiid taxi cabid cab carid busid truckid bikeid"
        " mmsi vesselid shipid icao24 aircraftid individualid animalid objectid",
        "taglocalidentifier",
        "deviceid device driverid driver person agent animal individual vessel ship tagid collarid"
        " staff staffid employee employeeid member memberid participant respondent respondentid bird birdid"
        " registration licenseplate licenceplate numberplate",
        "imo vesselname shipname callsign",
        rf"id({_MOVER}|vehicle|animal|user) ({_MOVER}|vehicle|animal|car|bus)({_NUMBER}) collar imei ptt vin plate",
    ),
    "time": (
        "lastposupdate timeposition",  # OpenSky repeats a stale position under ever newer times
        "time timestamp datetime basedatetime trackedat checkintime recordedat",
        rf"{_MOMENT}{_ZONE}\d* {_ZONE}{_MOMENT}",
        rf"(gps)?(fix|acquisition|position|gps){_MOMENT}{_ZONE}?",
        "startedat arrivaltime arrival localtime",
        "t ts tst epoch unixtime starttime times coordtimes utc gmt",
        rf"(?!.*({_UPLOAD}|travel|wait|dwell|elapsed)).*(timestamp.*|datetime.*|time({_ZONE}|local|lmt|ms|s)?)",
        rf".*({_UPLOAD}).*{_MOMENT}.*",
    ),
    "date": ("date", rf"date{_ZONE}\d* {_ZONE}date", "localdate"),
    **{part: (part,) for part in ("year", "month", "day", "hour", "minute", "second")},
    "end_time": ("finishedat leavingdatetime checkouttime departuretime endtime",),
    "duration_s": ("durations durationseconds",),
    "utc_offset_s": ("utcoffsets",),
    "trip_date": ("tripstartdate servicedate operatingday",),  # a timetable uses its trip ids again each day
    "lat": ("lat latitude locationlat", "(gps|decimal)?lat(itude)?(deg|degrees|dd|ns|n|e[567]|wgs84|s)?"),
    "lon": (
        "lon lng long longitude locationlong",
        "(gps|decimal)?(long?|lng|longitude)(deg|degrees|dd|ew?|e[567]|wgs84|s)?",
    ),
    "north_south": ("ns", "lat(itude)?(dir|direction|hem|hemisphere|ref)"),
    "east_west": ("ew", "lon(g|gitude)?(dir|direction|hem|hemisphere|ref)"),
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
    "not_outlier": ("manuallymarkedvalid",),
}
# Looked for only if the data has no other position and no place.
LAST_RESORTS = {
    "lat": (".*lat(itude)?(e[567]|deg|dd)?",),
    "lon": (".*(lon|lng|long|longitude)(e[567]|deg|dd)?",),
    "lon_lat": ("(lon|lng|long)lat",),
    "lat_lon": (
        ".*lat(lon|lng|long) latitudelongitude",
        "position coordinates coords geolocation",
        "location point gps pos",
    ),
}
_HEIGHTS = "altitude alt baroaltitude altbaro geoaltitude altgeom gpsaltitude elevation ele elev heightabovemsl"
_HEIGHTS += " heightaboveellipsoid height"
# Welcome but never needed, so each pattern is a rank of its own, and the first match is taken without a question.
EXTRAS = {
    "device_id": "collarid deviceid tagid idcollar iddevice collar device imei",  # stands in for a blank user_id
    "valid": "valid gpsvalid fixvalid validfix positionvalid fixquality",
    "fix": "fixtype fixstatus gpsstatus gpsfix fixmode fix",
    "station": "typeofmobile",
    "altitude": " ".join(f"{word}(m|meters|metres|ft|feet)?" for word in _HEIGHTS.split()),
    "mover_class": "moverclass vesseltype shiptype shipandcargotype vesselclass aircrafttype typecode species"
    " individualtaxoncanonicalname taxon scientificname vehicletype vehicleclass",
    "mover_name": "movername vesselname shipname animalname individualname nickname vehiclename devicename callsign",
}
# Beside a column that gives its publisher away, some names mean something else; "" is nothing that is read.
PUBLISHERS = {
    "tst": {"tid": "trackerid"},  # OwnTracks
    "prevtripid": {"tripid": ""},  # trackintel gives a trip id only to the staypoints that interrupt a trip
    "isactivity": {"tripid": ""},
    "typeofmobile": {"name": "vesselname"},  # Danish AIS
    "individuallocalidentifier": {"tagid": ""},  # Movebank: a fix without an animal is from a tag that none wore
}


@lru_cache(maxsize=16_384)
def spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _compiled(table: dict[str, tuple[str, ...]]) -> dict[str, re.Pattern[str]]:
    """For each role, one pattern whose matching group is named after its rank."""
    return {
        role: re.compile("|".join(f"(?P<r{i}>{rank.replace(' ', '|')})" for i, rank in enumerate(ranks)))
        for role, ranks in table.items()
    }


_USUAL = _compiled(SPELLINGS | {role: tuple(words.split()) for role, words in EXTRAS.items()})
_LAST = _compiled(LAST_RESORTS)


@lru_cache(maxsize=16_384)
def ranks_of(word: str, last_resort: bool = False) -> dict[str, int]:
    """The roles that a spelling could fill, each with its rank."""
    matches = {role: pattern.fullmatch(word[:100]) for role, pattern in (_LAST if last_resort else _USUAL).items()}
    return {role: int(str(match.lastgroup)[1:]) for role, match in matches.items() if match}
