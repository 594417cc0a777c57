"""What the names of the columns say about what moves, and about the unit of its altitude."""

import re
from collections.abc import Sequence

from hf_lmtad.reading.spellings import spelling

MOVERS = ("ship", "aircraft", "animal")
_SIGNS = {
    "ship": re.compile(r"mmsi|^ais(pos|time|type|class)|^imo(no|number)?$|^sog$|vessel|^ship(id|name|type|class)?$"),
    "aircraft": re.compile(r"icao24|squawk|aircraft|^flight(id|no|number)?$|^tailnumber$"),
    "animal": re.compile(r"^(individual|tag)localidentifier$|taxon|^species|collar|^animal|^bird|^locationlat$"),
}


def mover_of(columns: Sequence[str]) -> str | None:
    words = [spelling(name.rpartition(".")[2]) for name in columns]
    for mover, sign in _SIGNS.items():
        if any(sign.search(word) for word in words):
            return mover
    # Ships have call signs too, but no altitude.
    return "aircraft" if "callsign" in words and any(re.search("^alt|altitude", word) for word in words) else None


def altitude_unit_of(column: str) -> str | None:
    """By the name's ending, or by its publisher: OpenSky's baroaltitude, GPX's ele and Movebank's heights."""
    word = spelling(column.rpartition(".")[2])
    if word.endswith(("ft", "feet")):
        return "ft"
    in_metres = word.endswith(("m", "meters", "metres")) or word.startswith("heightabove")
    return "m" if in_metres or word in ("baroaltitude", "ele") else None
