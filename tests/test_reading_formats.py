"""The same points, saved in every way that is read, give the same trajectories."""

import csv
import gzip
import json
import random
import sys
from types import SimpleNamespace

import datasets
import geopandas
import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest
import shapely

from hf_lmtad.corpus import cut_of, load_corpus, notes_of
from hf_lmtad.errors import InputError

IDS = ["7", "007", "1372636853620000381"]
START = pd.Timestamp("2024-03-13 08:00")
LAT = [[41.15, 41.151, 41.1525], [41.16, 41.161], [41.17]]
LON = [[-8.61, -8.612, -8.6135], [-8.62, -8.621], [-8.63]]
TIME = [[START + pd.Timedelta(seconds=15 * i) for i in range(len(lat))] for lat in LAT]
TRIPS = pd.DataFrame({"trip_id": IDS, "time": TIME, "lat": LAT, "lon": LON})
POINTS = TRIPS.explode(["time", "lat", "lon"], ignore_index=True).infer_objects()
TEXT = POINTS.assign(time=POINTS.time.astype(str))
CSV = POINTS.to_csv(index=False)
GEO = geopandas.GeoDataFrame(TEXT[["trip_id", "time"]], geometry=shapely.points(POINTS.lon, POINTS.lat), crs=4326)


def check(corpus, timed=True):
    assert list(corpus["trajectory_id"]) == IDS
    for row, lat, lon, time in zip(corpus, LAT, LON, TIME, strict=True):
        assert row["lat"] == pytest.approx(lat, abs=1e-9)
        assert row["lon"] == pytest.approx(lon, abs=1e-9)
        assert [moment and moment.replace(tzinfo=None) for moment in row["time"]] == (
            time if timed else [None] * len(lat)
        )


def behind_a_cover_sheet(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Read me", index=False)
        POINTS.to_excel(book, sheet_name="Points", index=False)


def with_clock_cells(path):
    book = openpyxl.Workbook()
    book.active.append(["trip_id", "Date", "Time", "lat", "lon"])
    for point in POINTS.itertuples():
        book.active.append([point.trip_id, point.time.date(), point.time.time(), point.lat, point.lon])
    book.save(path)


WRITERS = {
    "a.tsv": lambda path: POINTS.to_csv(path, sep="\t"),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "it's [a]*.csv": lambda path: path.write_text(CSV),
    "german.csv": lambda path: POINTS.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"),
    "american.csv": lambda path: POINTS.to_csv(path, date_format="%m/%d/%y %I:%M:%S %p"),
    "windows.csv": lambda path: path.write_bytes(CSV.replace("\n", "\r\n").encode("utf-8-sig")),
    "title.csv": lambda path: path.write_text(
        "Trips of March,,,\nexported today\n\n" + CSV.replace("\n", "\n\n") + ",,,\n"
    ),
    "header.csv": lambda path: POINTS.set_axis([" Trip ID", "TIME ", "Latitude (deg)", "LNG"], axis=1).to_csv(path),
    "apart.csv": lambda path: POINTS.assign(date="13/03/2024", time=POINTS.time.dt.time).to_csv(path),
    "lists.csv": lambda path: TRIPS.assign(time=[list(map(str, time)) for time in TIME]).to_csv(path),
    "wkt.csv": lambda path: GEO.to_csv(path),
    "a.parquet": POINTS.to_parquet,
    "lists.parquet": TRIPS.to_parquet,
    "geo.parquet": GEO.to_crs(32629).to_parquet,
    "a.json": lambda path: TEXT.to_json(path, orient="records"),
    "columns.json": TEXT.to_json,
    "a.jsonl": lambda path: TEXT.to_json(path, orient="records", lines=True),
    "lists.jsonl": lambda path: TRIPS.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.xlsx": lambda path: POINTS.to_excel(path, index=False, startrow=2),
    "apart.xlsx": with_clock_cells,
    "cover.xlsx": behind_a_cover_sheet,
    "a.geojson": GEO.to_file,
    "a.geojson.gz": lambda path: path.write_bytes(gzip.compress(GEO.to_json().encode())),
    "features.json": lambda path: path.write_text(GEO.to_json()),
    "a.gpkg": GEO.to_crs(3857).to_file,
}


@pytest.mark.parametrize("name", WRITERS)
def test_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    check(load_corpus(tmp_path / name))


@pytest.mark.parametrize(
    "make",
    [
        lambda: POINTS.set_index("time"),
        lambda: POINTS.astype({"trip_id": "category"}),
        lambda: POINTS.astype(object),
        lambda: TRIPS,
        lambda: POINTS.to_dict("records"),
        lambda: TRIPS.to_dict("records"),
        lambda: polars.from_pandas(POINTS).lazy(),
        lambda: polars.from_pandas(TEXT).cast({"trip_id": polars.Categorical}),
        lambda: pa.table(POINTS),
        lambda: datasets.Dataset.from_pandas(POINTS).shuffle(seed=0),
        lambda: GEO.to_crs(32629),
    ],
)
def test_objects(make):
    check(load_corpus(make()))


def test_movingpandas_collections():
    tracks = [
        SimpleNamespace(id=name, to_point_gdf=lambda rows=rows, **_: rows.set_index("time").drop(columns="trip_id"))
        for name, rows in GEO.groupby("trip_id")
    ]
    check(load_corpus(SimpleNamespace(trajectories=tracks, to_point_gdf=None)))


@pytest.mark.parametrize("seed", range(20))
def test_random_resavings_give_the_same_points(tmp_path, seed):
    rng = random.Random(seed)
    separator = rng.choice(",;\t|")
    date_format = rng.choice(["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S"])
    frame = pd.concat([POINTS, POINTS.sample(2, random_state=seed)]).sample(frac=1, random_state=seed)
    frame = frame.assign(note='a "quoted", odd;\ttext|').sample(frac=1, axis=1, random_state=seed)
    text = frame.rename(columns=rng.choice([str, str.upper, " {} ".format])).to_csv(
        index=False,
        sep=separator,
        decimal=rng.choice(".,"),
        date_format=date_format,
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    text = rng.choice(["", "Export of trips\n", "\n\n"]) + text.replace("\n", "\n\n", rng.randrange(4))
    (tmp_path / "a.csv").write_text(text, rng.choice(["utf-8", "utf-8-sig"]), newline=rng.choice(["\n", "\r\n"]))
    check(load_corpus(tmp_path / "a.csv"))


def test_polyline_keeps_an_empty_trip(tmp_path):
    lines = [json.dumps(list(zip(lon, lat, strict=True))) for lon, lat in zip(LON, LAT, strict=True)]
    trips = pd.DataFrame({"TRIP_ID": [*IDS, "9" * 20], "TIMESTAMP": int(START.timestamp()), "POLYLINE": [*lines, "[]"]})
    trips.to_csv(tmp_path / "porto.csv")
    corpus = load_corpus(tmp_path / "porto.csv")
    check(corpus.select(range(3)))
    assert list(corpus["row"]) == [[0, 0, 0], [1, 1], [2], []]
    assert "Rows with an empty list of points: 1 (first at data row 4)" in notes_of(corpus)


def test_lines_are_trajectories():
    lines = [shapely.multipoints(np.column_stack(pair)) for pair in zip(LON, LAT, strict=True)]
    check(load_corpus(geopandas.GeoDataFrame({"id": IDS}, geometry=lines, crs=4326)), timed=False)


def test_folders_and_patterns_join_files_of_different_spellings(tmp_path):
    POINTS[::2].to_csv(tmp_path / "one.csv")
    POINTS[1::2].rename(columns={"lat": "Latitude"}).to_csv(tmp_path / "two.csv")
    check(load_corpus(tmp_path))
    check(load_corpus(str(tmp_path / "*.csv")))


def test_partition_folders_hold_a_column(tmp_path):
    POINTS.to_parquet(tmp_path / "parts", partition_cols=["trip_id"])
    check(load_corpus(tmp_path / "parts"))


def test_files_without_ids_stay_apart(tmp_path):
    for name in "ab":
        POINTS[:3].drop(columns="trip_id").to_csv(tmp_path / f"{name}.csv")
    assert list(load_corpus(tmp_path)["user_id"]) == ["a", "b"]


def test_gpx_files_of_one_name_stay_apart(tmp_path):
    fixes = "".join(
        f'<trkpt lat="{p.lat}" lon="{p.lon}"><time>{p.time.isoformat()}Z</time></trkpt>'
        for p in POINTS[:3].itertuples()
    )
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "run.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{fixes}</trkseg></trk></gpx>')
    corpus = load_corpus(tmp_path)
    assert list(corpus["trajectory_id"]) == ["a/run", "b/run"]
    assert corpus[1]["lat"] == LAT[0]
    assert corpus[1]["start_time"] == START.tz_localize("UTC")


def test_geolife(tmp_path):
    folder = tmp_path / "Data" / "010" / "Trajectory"
    folder.mkdir(parents=True)
    head = "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n0,2,255,My Track,0,0,2,8421376\n0\n"
    rows = "39.98,116.31,0,492,39744.12,2008-10-23,02:53:04\n39.99,116.32,0,492,39744.12,2008-10-23,02:53:10\n"
    (folder / "20081023025304.plt").write_text(head + rows, newline="\r\n")
    (folder.parent / "labels.txt").write_text("Start Time\tEnd Time\tTransportation Mode\n")
    (row,) = load_corpus(tmp_path)
    assert (row["trajectory_id"], row["user_id"], row["lat"]) == ("20081023025304", "010", [39.98, 39.99])
    assert (row["start_time"], row["utc_offset_s"]) == (pd.Timestamp("2008-10-23 02:53:04Z"), [8 * 3600] * 2)


def test_hub_dataset_gives_its_train_split(tmp_path, monkeypatch):
    POINTS.to_csv(tmp_path / "train.csv")
    POINTS.assign(trip_id="other").to_csv(tmp_path / "test.csv")
    asked = []
    monkeypatch.setattr(
        "hf_lmtad.reading.paths.snapshot_download", lambda name, **_: asked.append(name) or str(tmp_path)
    )
    check(load_corpus("some-owner/trips"))
    assert list(load_corpus("hf://datasets/some-owner/trips/test.csv")["trajectory_id"]) == ["other"]
    with pytest.raises(InputError, match="no such file"):
        load_corpus("no-folder/trips.csv")
    assert asked == ["some-owner/trips"] * 2


@pytest.mark.parametrize(
    ("header", "roles"),
    [
        ("MMSI,BaseDateTime,LAT,LON,VesselName,IMO,ETA", "user_id time lat lon mover_name"),
        ("MMSI,# Timestamp,Latitude,Longitude,Callsign,IMO,ETA", "user_id time lat lon mover_name"),
        (
            "individual-local-identifier,timestamp,location-lat,location-long,tag-local-identifier",
            "user_id time lat lon",
        ),
        ("icao24,time,lat,lon,callsign,lastcontact", "user_id time lat lon mover_name"),
        ("uid,datetime,lat,lng,tid", "user_id time lat lon trajectory_id"),
        ("UserId,CheckinTime,X,Y,VenueId,VenueType,label", "user_id time x y venue_id place"),
    ],
)
def test_usual_spellings(tmp_path, header, roles):
    names = header.split(",")
    (tmp_path / "a.csv").write_text(f"{header}\n1,2024-03-13 08:00,41,8{',5' * (len(names) - 4)}\n")
    assert dict(cut_of(load_corpus(tmp_path / "a.csv")).columns) == dict(zip(roles.split(), names, strict=False))


def test_a_column_called_id_is_an_id_only_if_points_share_it():
    log = POINTS[:3].drop(columns="trip_id")
    assert list(load_corpus(log.assign(id=5))["user_id"]) == ["5"]
    numbered = log.assign(id=[1, 2, 3])
    assert list(load_corpus(pd.concat([numbered, numbered]))["n_points"]) == [3]


def test_named_columns_and_features():
    german = POINTS.set_axis(["Fahrt", "Zeit", "Breite", "Länge"], axis=1).assign(Typ=60.0, label="odd", Mode="bus")
    columns = {"trajectory_id": "Fahrt", "time": "Zeit", "lat": "Breite", "lon": "Länge"}
    corpus = load_corpus(german, columns=columns, features=["Typ"])
    check(corpus)
    assert (corpus[2]["Typ"], corpus[2]["mode"], "label" in corpus.column_names) == (["60"], ["bus"], False)
    check(load_corpus(german, like=cut_of(corpus)))
    check(load_corpus(POINTS, like=cut_of(corpus)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "lat,lon\n", "no data rows"),
        ("a.csv", "a,b\n1,2\n", "--column lat=NAME"),
        ("a.csv", "lat,b\n1,2\n", "--column lon=NAME"),
        ("a.csv", "lat,lon,lat\n1,2,3\n", "could be lat"),
        ("a.csv", "lat,lon,pickup_time,dropoff_time\n1,2,3,4\n", "--column time=pickup_time"),
        ("a.csv", "lat,lon\n41,15,-8,61\n", "line 2 .* more values"),
        ("a.csv", "lat,lon\nnorth,west\n", "'north' at data row 1"),
        ("a.csv", "lat,lon\n,\n0,0\n", "no usable points"),
        ("a.csv", "trip_id,lat,lon\n1.37264E+18,1,2\n", "rounded by a spreadsheet"),
        ("a.csv", 'POLYLINE\n"[[1,2],[3,"\n', "cut off"),
        ("a.csv", "lat,lon,place\n1,2,кафе\n".encode("cp1251"), "--encoding"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], "cut short"),
        ("a.parquet", "lat,lon\n", "cannot read"),
        ("a.xlsx", "lat,lon\n", "damaged"),
        ("a.gpx", "<gpx", "cannot read"),
        ("a.json", '{"lat": [1, 2], "lon": [1]}', "differ in length"),
        ("a.gpx", '<gpx version="1.1"><wpt lat="1" lon="2"/></gpx>', "no tracks"),
        ("a.zip", "PK", "damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_one_line(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=cause) as caught:
        load_corpus(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_the_1904_date_system_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    book.active.append(["time", "lat", "lon"])
    book.active.append([START, 41, -8])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="1904"):
        load_corpus(tmp_path / "a.xlsx")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.gpkg").write_text("SQLite")
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(InputError, match="gis extra: pip install pyogrio"):
        load_corpus(tmp_path / "a.gpkg")
