"""Nested JSON, KML, archives, GIS files and Hub datasets. All rows here are invented."""

import json
import zipfile

import geopandas
import numpy as np
import pytest
import shapely

from hf_lmtad.corpus import cut_of, load_corpus, notes_of
from hf_lmtad.errors import InputError
from tests.invented_trip import CSV, FIXES, ISO, LAT, LON, ONE, WHEN, N, check, saved


def feature(time, lat, lon, **members):
    return {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [lon, lat]},
        "properties": {"time": time},
    } | members


VISIT = {"startTime": ISO[0], "endTime": ISO[1], "visit": {"topCandidate": {"placeLocation": "geo:1,2"}}}
ACTIVITY = [{"timestamp": ISO[0], "activity": [{"type": "STILL"}]}]
DOCUMENTS = {
    "records": {
        "locations": [
            {"latitudeE7": round(y * 1e7), "longitudeE7": round(x * 1e7), "timestamp": t, "activity": ACTIVITY}
            for t, y, x in FIXES
        ]
    },
    "android": {
        "semanticSegments": [VISIT, {"timelinePath": [{"point": f"{y}°, {x}°", "time": t} for t, y, x in FIXES]}],
        "rawSignals": [{"position": {"LatLng": "1°, 2°", "timestamp": ISO[3]}}],
    },
    "ios": [
        VISIT,
        {
            "startTime": "2024-03-14T10:00:00.000+01:00",
            "timelinePath": [
                {"point": f"geo:{y},{x}", "durationMinutesOffsetFromStartTime": str(i)}
                for i, (_, y, x) in enumerate(FIXES)
            ],
        },
    ],
    "attributes": [feature(t, y, x, properties={"time": t, "latitude": y, "longitude": x}) for t, y, x in FIXES],
    "overland": {"locations": [feature(*fix) for fix in FIXES]},
    "envelope": {"time": "2025-01-01", "data": {"items": [{"ts": t, "at": {"lat": y, "lng": x}} for t, y, x in FIXES]}},
    "aisstream": [
        {"Message": {"Report": {"Latitude": 0, "Timestamp": 7}}, "Meta": {"latitude": y, "longitude": x, "time_utc": t}}
        for t, y, x in FIXES
    ],
    "line": feature(ISO, 0, 0, geometry={"type": "LineString", "coordinates": [[x, y] for _, y, x in FIXES]}),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_nested_json(tmp_path, monkeypatch, name):
    monkeypatch.setattr("hf_lmtad.reading.json_records._CHUNK_CHARS", 7)
    check(load_corpus(saved(tmp_path, "a.json", DOCUMENTS[name])))


@pytest.mark.parametrize("name", ["records", "overland"])
def test_a_long_list_in_an_object_is_read_piece_by_piece(tmp_path, monkeypatch, name):
    monkeypatch.setattr("hf_lmtad.reading.json_records._CHUNK_CHARS", 50)
    monkeypatch.setattr("hf_lmtad.reading.json_records.MAX_LINE_BYTES", 400)
    check(load_corpus(saved(tmp_path, "a.json", DOCUMENTS[name] | {"count": N})))
    with pytest.raises(InputError, match="cut short"):
        load_corpus(saved(tmp_path, "a.json", json.dumps(DOCUMENTS[name])[:-2]))


def test_json_lines_whose_types_change(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_lmtad.reading.json_records.HEAD_ROWS", 3)
    monkeypatch.setattr("hf_lmtad.reading.json_records.BLOCK_CHARS", 100)
    rows = [{"uid": 2**62 + 1, "time": t, "lat": y, "lon": x, "pad": "." * 10_000} for t, y, x in FIXES]
    rows[-2]["lat"] = str(rows[-2]["lat"])
    text = "".join(json.dumps(row) + "\n" for row in rows)
    assert check(load_corpus(saved(tmp_path, "a.jsonl", text))).user_id.tolist() == [str(2**62 + 1)]
    with pytest.raises(InputError, match="line 12"):
        load_corpus(saved(tmp_path, "a.jsonl", text[:-9]))


def test_listed_points_belong_to_their_parent(tmp_path):
    points = ONE.to_dict("records")
    vans = [{"vehicle_id": name, "points": points} for name in "ab"]
    assert check(load_corpus(saved(tmp_path, "a.json", vans)), 2).user_id.tolist() == ["a", "b"]
    assert check(load_corpus(saved(tmp_path, "a.json", {"a": points, "b": points})), 2).trajectory_id.tolist() == [
        "a",
        "b",
    ]
    features = {"features": [feature(*fix, id=number) for fix in FIXES for number in (7, 20)]}
    assert check(load_corpus(saved(tmp_path, "a.geojson", features)), 2).user_id.tolist() == ["7", "20"]


def test_a_dotted_path_can_be_chosen(tmp_path):
    rows = [{"t": t, "raw": {"lat": 1, "lon": 1}, "snapped": {"lat": y, "lon": x}} for t, y, x in FIXES]
    check(load_corpus(saved(tmp_path, "a.json", rows), columns={"lat": "snapped.lat", "lon": "snapped.lon"}))


TRACK = "".join(f"<when>{t}</when>" for t in ISO) + "".join(f"<gx:coord>{x} {y} 9</gx:coord>" for _, y, x in FIXES)
MARK = "<Placemark><TimeStamp><when>{}</when></TimeStamp><Point><coordinates>{2},{1}</coordinates></Point></Placemark>"


@pytest.mark.parametrize(
    "body",
    [
        f"<Placemark><gx:MultiTrack><gx:Track>{TRACK}</gx:Track></gx:MultiTrack></Placemark>",
        "<Folder>" + "".join(MARK.replace("{}", "{0}").format(*fix) for fix in FIXES) + "</Folder>",
    ],
)
def test_kml(tmp_path, body):
    text = f' <?xml version="1.0"?><kml xmlns="urn:kml" xmlns:gx="urn:gx"><Document>{body}</Document></kml>'
    check(load_corpus(saved(tmp_path, "a.kml", text)))
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    check(load_corpus(tmp_path / "a.kmz"))


def test_zips_are_folders(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("x/a.csv", "x/b.csv", "__MACOSX/x/._a.csv", "README.txt"):
            archive.writestr(name, ONE.to_csv())
        archive.writestr("x/empty.csv", "")
    corpus = load_corpus(tmp_path / "a.zip")
    assert check(corpus, 2).user_id.tolist() == ["x/a", "x/b"]
    assert any("empty.csv" in line for line in notes_of(corpus))


@pytest.mark.parametrize("separator", [",", " ", "\t", "   "])
def test_files_with_no_header(tmp_path, separator):
    text = "# time lat lon\n" + "".join(separator.join(map(str, fix)) + "\n" for fix in FIXES)
    for name in ("a.txt", "b.txt"):
        saved(tmp_path, name, text)
    corpus = load_corpus(tmp_path, names="time,lat,lon")
    check(corpus, 2)
    bare = saved(tmp_path, "c.txt", text.partition("\n")[2])
    check(load_corpus(bare, like=cut_of(corpus)))
    check(load_corpus(saved(tmp_path, "d.csv", ONE[["lon", "lat", "time"]].to_csv(index=False)), like=cut_of(corpus)))
    with pytest.raises(InputError, match="--names"):
        load_corpus(bare)
    with pytest.raises(InputError, match="--names gives 2 columns"):
        load_corpus(bare, names=["lat", "lon"])


@pytest.mark.parametrize(("name", "content"), [("a.TCX", "<x/>"), ("a.fit", "\x0e"), ("a.log", "$GPRMC,090000.00,A")])
def test_formats_to_convert(tmp_path, name, content):
    with pytest.raises(InputError, match=r"is not read; .*gpsbabel"):
        load_corpus(saved(tmp_path, name, content))


GEO = geopandas.GeoDataFrame({"time": ISO}, geometry=shapely.points(LON, LAT), crs=4326)


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_geoparquet(tmp_path, encoding):
    frame = GEO.to_crs(3857).rename_geometry("where").assign(geometry=geopandas.points_from_xy(LAT, LAT, crs=4326))
    frame = frame.set_geometry("where")
    check(load_corpus(frame))
    frame.to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding)
    check(load_corpus(tmp_path / "a.parquet"))
    line = np.column_stack([LON, LAT])
    shapes = [shapely.MultiLineString([line[:5], line[5:]])] * 2
    lines = geopandas.GeoDataFrame({"time": [ISO] * 2, "lat": 1, "lon": 1}, geometry=shapes, crs=4326)
    lines.to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding)
    check(load_corpus(tmp_path / "a.parquet"), 2)


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized")
def test_a_shapefiles_short_names_and_row_numbers(tmp_path):
    frame = GEO.assign(OBJECTID=range(N), BaseDateTime=WHEN.astype(str), fahrzeugnummer="v").drop(columns="time")
    frame.to_file(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for part in ("shp", "shx", "dbf", "prj"):
            archive.write(tmp_path / f"a.{part}", f"a.{part}")
    assert check(load_corpus(tmp_path / "a.zip")).start_is_utc
    assert check(load_corpus(tmp_path / "a.shp", columns={"user_id": "fahrzeugnummer"})).user_id.tolist() == ["v"]


CARD = """---
configs:
- config_name: default
  data_files: [{split: train, path: 2023/*}, {split: test, path: train.csv}]
---
"""


@pytest.mark.parametrize(
    ("wanted", "other", "card"),
    [("training/a.csv", "test/a.csv", ""), ("train0.csv", "dev0.csv", "A card"), ("2023/a.csv", "train.csv", CARD)],
)
def test_a_hub_datasets_train_split(tmp_path, monkeypatch, wanted, other, card):
    for name, content in ((wanted, CSV), (other, CSV.replace(",t,", ",u,")), ("README.md", card)):
        saved(tmp_path, name, content)
    monkeypatch.setattr("hf_lmtad.reading.paths.snapshot_download", lambda name, **_: str(tmp_path))
    assert list(load_corpus("some-owner/trips")["trajectory_id"]) == ["t"]
