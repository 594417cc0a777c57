"""GPX and KML."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pyarrow as pa

from hf_lmtad.errors import InputError
from hf_lmtad.reading.limits import MAX_XML_BYTES
from hf_lmtad.reading.streams import open_bytes
from hf_lmtad.reading.tables import NoRows, Table, from_arrow

type Fix = tuple[str | None, ...]  # time, lon, lat, altitude in metres


def from_gpx(path: Path, name: str) -> Table:
    """Each track is a trajectory; a file without tracks gives its routes."""
    root = _parsed(path)
    for group, point in (("trk", "trkpt"), ("rte", "rtept")):
        tracks: list[list[Fix]] = [
            [(p.findtext("{*}time"), p.get("lon"), p.get("lat"), p.findtext("{*}ele")) for p in _all(track, point)]
            for track in root.iterfind(f"{{*}}{group}")
        ]
        if any(tracks):
            return _table(path, name, tracks, "trajectory_id")
    raise NoRows(f"{path} has no tracks or routes")


def from_kml(path: Path, name: str) -> Table:
    """The first of these that the file has: its tracks, each folder's points that have times, or its lines."""
    root = _parsed(path)
    marks = list(_all(root, "Placemark"))
    tracks = [[fix for track in _all(mark, "Track") for fix in _timed(track)] for mark in marks]
    logs = [list(_stamped(folder)) for folder in (root, *_all(root, "Document"), *_all(root, "Folder"))]
    lines: list[list[Fix]] = [[(None, *place) for place in _places(mark, "LineString")] for mark in marks]
    for found, role in ((tracks, "trajectory_id"), (logs, "user_id"), (lines, "trajectory_id")):
        if used := [fixes for fixes in found if fixes]:
            table = _table(path, name, used, role)
            if others := len(marks) - (sum(map(len, used)) if found is logs else len(used)):
                table.remarks.append(f"Left out the placemarks of {path.name} that are of another kind: {others:,}")
            return table
    raise NoRows(f"{path} has no tracks, lines or points with times")


def _parsed(path: Path) -> Element:
    with open_bytes(path) as stream:
        content = stream.read(MAX_XML_BYTES + 1)
    if len(content) > MAX_XML_BYTES:
        raise InputError(f"{path} has over {MAX_XML_BYTES:,} bytes of XML, which is the limit; save it as CSV")
    try:
        return ElementTree.fromstring(content.lstrip())  # Strava puts spaces before the declaration
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"cannot read {path} as XML: {error}") from None


def _all(parent: Element, tag: str) -> Iterator[Element]:
    return parent.iterfind(f".//{{*}}{tag}")


def _stamped(folder: Element) -> Iterator[Fix]:
    for mark in folder.iterfind("{*}Placemark"):
        if when := mark.findtext("{*}TimeStamp/{*}when") or mark.findtext("{*}TimeSpan/{*}begin"):
            yield from ((when, *place) for place in _places(mark, "Point"))


def _timed(track: Element) -> Iterator[Fix]:
    for when, place in zip_longest(track.iterfind("{*}when"), track.iterfind("{*}coord"), fillvalue=Element("")):
        yield when.text, *(place.text or "").split()


def _places(mark: Element, shape: str) -> list[list[str]]:
    texts = (found.findtext("{*}coordinates", "").replace(", ", ",") for found in _all(mark, shape))
    return [place.split(",") for text in texts for place in text.split()]


def _table(path: Path, name: str, tracks: list[list[Fix]], role: str) -> Table:
    ids = [f"{name}#{n + 1}" for n in range(len(tracks))] if sum(map(bool, tracks)) > 1 else [name] * len(tracks)
    rows = [(track_id, *fix) for track_id, track in zip(ids, tracks, strict=True) for fix in track]
    columns = zip((role, "time", "lon", "lat", "ele"), zip_longest(*rows), strict=False)
    kept = {title: pa.array(values, pa.string()) for title, values in columns if any(values) or title in ("lon", "lat")}
    return from_arrow(str(path), pa.table(kept))
