"""The layouts of real exports, and the ways in which files get damaged. All rows here are invented."""

import bz2
import gzip
import json
import lzma
import re
import shlex
import zipfile
from compression import zstd

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from hf_lmtad.cli.arguments import build_parser
from hf_lmtad.corpus import cut_of, from_records, load_corpus, notes_of, to_trajectories
from hf_lmtad.errors import InputError

N = 12
WHEN = pd.date_range("2024-03-14 09:00", periods=N, freq="min")
SECONDS = (1710406800 + 60 * np.arange(N)).tolist()
LAT, LON = np.round(47.2 + np.arange(N) / 500, 4), np.round(-2.1 - np.arange(N) / 500, 4)
ISO = list(WHEN.strftime("%Y-%m-%dT%H:%M:%SZ"))
ONE = pd.DataFrame({"time": ISO, "lat": LAT, "lon": LON})
CSV = ONE.assign(trip_id="t", note="van").to_csv(index=False)
FIXES = list(zip(ISO, LAT.tolist(), LON.tolist(), strict=True))


def saved(tmp_path, name, content):
    (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
    content = json.dumps(content) if isinstance(content, dict | list) else content
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def check(corpus, copies=1):
    points = to_trajectories(corpus)
    assert points.time_s.tolist() == SECONDS * copies
    np.testing.assert_allclose([points.y, points.x], np.tile([LAT, LON], copies), atol=1e-6)
    assert len(points) == copies
    return points


def two(name, values=("a", "b"), later_s=0):
    other = ONE.assign(lat=LAT + 0.2, time=(WHEN + pd.Timedelta(seconds=later_s)).strftime("%Y-%m-%dT%H:%M:%SZ"))
    return pd.concat([ONE.assign(**{name: values[0]}), other.assign(**{name: values[1]})]).sort_values("time")


def following_the_advice(data, match, choice=0):
    """Loads the data with the options that its error suggests, pasted into the command line."""
    with pytest.raises(InputError, match=match) as caught:
        load_corpus(data)
    advice = re.split(r"; if not, pass |,? or (?=--)", re.split("pass |choose with ", str(caught.value), maxsplit=1)[1])
    words = shlex.split(re.sub(r" \(for .*| to do without", "", advice[choice]))
    options = vars(build_parser().parse_args(["score", "model", "data", *words]))
    return load_corpus(data, **{name: options[name] for name in ("columns", "crs", "date_order") if name in options})


@pytest.mark.parametrize("module", [gzip, zstd, bz2, lzma])
def test_damaged_archives_are_refused(tmp_path, module):
    name = "A.CSV" + {gzip: ".GZ", zstd: ".zst", bz2: ".bz2", lzma: ".xz"}[module]
    packed = module.compress(CSV.encode())
    check(load_corpus(saved(tmp_path, name, packed)))
    for kept in (len(packed) // 2, len(packed) - 2):
        with pytest.raises(InputError, match="damaged or cut short"):
            load_corpus(saved(tmp_path, name, packed[:kept]))


def test_a_changed_digit_fails_the_checksum(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
    for name, packed in (("a.csv.gz", gzip.compress(CSV.encode(), 0)), ("a.zip", (tmp_path / "a.zip").read_bytes())):
        with pytest.raises(InputError, match="damaged"):
            load_corpus(saved(tmp_path, name, packed.replace(b"47.202", b"48.202")))


@pytest.mark.parametrize("block", [40, 10**6])
@pytest.mark.parametrize(
    "notes",
    [
        {3: '"BIG VAN'},
        {11: '"BIG VAN'},
        {2: '"BIG', 7: 'VAN 12"'},
        {2: '"BIG', 3: 'VAN"', 5: '"A" team'},
        {4: '"two\nlines, and ""more""\n\nof them"'},
    ],
)
@pytest.mark.parametrize("line", ["{0},{1},{2},{3}\n", "{0},{3},{1},{2}\n"])
def test_quotes_swallow_no_rows(tmp_path, monkeypatch, notes, line, block):
    monkeypatch.setattr("hf_lmtad.reading.delimited._HEAD_CHARS", block)
    monkeypatch.setattr("hf_lmtad.reading.delimited.BLOCK_CHARS", block)
    rows = [("time", "lat", "lon", "note"), *((*fix, notes.get(i, "van")) for i, fix in enumerate(FIXES))]
    check(load_corpus(saved(tmp_path, "a.csv", "".join(line.format(*row) for row in rows))))


@pytest.mark.parametrize("seed", range(40))
def test_every_row_of_a_damaged_file_is_a_point_or_counted(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("hf_lmtad.reading.delimited._HEAD_CHARS", 2000)
    monkeypatch.setattr("hf_lmtad.reading.delimited.BLOCK_CHARS", int(rng.integers(100, 3000)))
    header = "vehicle_id,time,lat,lon,valid,note"
    good = [f"v{i % 3},{1710406800 + 60 * i},{47 + i / 1000},{2 + i / 1000},true,van" for i in range(200)]
    damages = [
        lambda row: header,
        lambda row: "(200 rows)",
        lambda row: "Total,,,,,",
        lambda row: ",,,,,",
        lambda row: row[2:],
        lambda row: row[:13],
        lambda row: row.replace("true", "No fix"),
        lambda row: row.replace(",47.", ",4x."),
        lambda row: re.sub(r",2\.\d+", ",181", row),
        lambda row: re.sub(r",17\d+", ",", row),
        lambda row: re.sub(r",17\d+", ",soon", row),
        lambda row: good[0],
    ]
    harmless = [lambda row: row.replace("van", '"van'), lambda row: row + ",,", lambda row: row[:-4], "{}\r".format]
    lines, spoilt = list(good), rng.choice(range(1, 200), 30, replace=False).tolist()
    for i in spoilt[:15]:
        lines[i] = damages[rng.integers(len(damages))](good[i])
    for i in spoilt[15:]:
        lines[i] = harmless[rng.integers(len(harmless))](good[i])
    corpus = load_corpus(saved(tmp_path, "a.csv", "\n".join([header, *lines, ""])))
    points = to_trajectories(corpus)
    assert sorted(points.row) == [i for i in range(200) if i not in spoilt[:15]]
    np.testing.assert_array_equal(points.y, 47 + points.row / 1000)
    assert set(points.user_id) == {"v0", "v1", "v2"}
    assert sum(int(re.findall(r": (\d+) \(first", line)[0]) for line in notes_of(corpus) if "Dropped" in line) == 15


def test_a_file_cut_off_within_a_number_loses_that_row(tmp_path):
    text = ONE.assign(speed=3).to_csv(index=False) + "2024-03-14T09:12:00Z,47.224,-2"
    corpus = load_corpus(saved(tmp_path, "a.csv", text))
    check(corpus)
    assert "Dropped points with no position: 1 (first at data row 13)" in notes_of(corpus)


def test_joined_files_must_share_their_order_of_columns(tmp_path):
    with pytest.raises(InputError, match="second header"):
        load_corpus(saved(tmp_path, "a.csv", ONE.to_csv() + ONE[["time", "lon", "lat"]].to_csv()))


@pytest.mark.parametrize(("encoding", "given"), [("utf-16", None), ("cp1252", None), ("cp1250", "cp1250")])
def test_encodings(tmp_path, encoding, given):
    text = ONE.assign(place="Café größe").to_csv(sep="\t")
    points = check(load_corpus(saved(tmp_path, "a.txt", text.encode(encoding)), encoding=given, kind="route"))
    assert points.labels["place"][0] == "Café größe"


@pytest.mark.parametrize("name", ["idcollar", "Collar No", "IMEI", "unit_id", "tracker.serial", "id_sender"])
def test_ids_under_other_names(name):
    assert list(load_corpus(two(name, later_s=41))["user_id"]) == ["a", "b"]


@pytest.mark.parametrize("later_s", [0, 41])
@pytest.mark.parametrize("values", [("Ada", "Bo"), (3001, 3002)])
def test_an_unknown_column_that_parts_movers_is_asked_about(values, later_s):
    frame = two("Wer fährt", values, later_s)
    assert list(following_the_advice(frame, "different movers")["n_points"]) == [N, N]
    assert set(following_the_advice(frame, "different movers", 1)["user_id"]) == {None}


def test_readings_are_not_taken_for_movers():
    check(load_corpus(ONE.assign(satellites=[5, 6, 7] * 4, gear=["low", "high"] * 6)))


@pytest.mark.parametrize("ids", [{}, {"project_id": 4}, {"trip_id": 1}])
def test_movers_that_come_one_after_another_in_a_long_file_are_noticed(monkeypatch, ids):
    monkeypatch.setattr("hf_lmtad.reading.tables.HEAD_ROWS", 5)
    with pytest.raises(InputError, match="more movers"):
        load_corpus(two("Wer", later_s=41).sort_values(["Wer", "time"]).assign(**ids))


@pytest.mark.parametrize("column", ["AnimalID", "trip_id"])
@pytest.mark.parametrize("blank", ["NA", ""])
def test_files_whose_ids_are_blank_stay_apart(tmp_path, column, blank):
    for name in "ab":
        ONE.assign(**{column: blank}).to_csv(tmp_path / f"{name}.csv")
    check(load_corpus(tmp_path), 2)


@pytest.mark.parametrize("blank", ["N/A", "NA", "", "unknown", None])
def test_a_blank_animal_id_yields_to_the_collar(blank):
    frame = two("CollarID").assign(AnimalID=blank)
    assert list(load_corpus(frame)["user_id"]) == ["a", "b"]
    named = pd.concat([frame, ONE.assign(CollarID="c", AnimalID="Elsa")])
    assert list(load_corpus(named)["user_id"]) == ["Elsa", "device-a", "device-b"]


def parts(*forms):
    return [list(WHEN.strftime(form)) for form in forms]


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        (["GMT Time"], parts("%m/%d/%Y %H:%M")),
        (["Date & Time [GMT]"], parts("%d.%m.%Y %H:%M")),
        (["Date Time, GMT-05:00"], parts("%Y-%m-%d 04:%M")),
        (["UTC_Date", "UTC_Time", "LMT_Date", "LMT_Time"], parts("%d.%m.%Y", "%H:%M:%S", "%d.%m.%Y", "10:%M:%S")),
        (["Date (UTC)", "Time"], parts("%d %b %Y", "%I:%M %p")),
        (["date_utc", "hour", "minute"], parts("%Y-%m-%d", "%H", "%M")),
        (["Year", "Month", "Day", "Time UTC"], parts("%y", "%b", "%d", "%H%M%S")),
        (["serverTime", "deviceTime", "fixTime"], parts("%Y-%m-%dT11:%MZ", "%Y-%m-%dT10:%MZ", "%Y-%m-%dT%H:%MZ")),
        (["received_time", "sample_time"], parts("%Y-%m-%dT11:%MZ", "%Y-%m-%dT%H:%MZ")),
        (["time"], parts("%Y-%m-%d 10:%M:%S.000000000 +0100 CET")),
        (["tst"], [SECONDS]),
    ],
    ids=lambda value: str(value[0])[:20],
)
def test_times_in_utc(names, columns):
    frame = pd.DataFrame(dict(zip(names, columns, strict=True))).assign(lat=LAT, lon=LON)
    points = check(corpus := load_corpus(frame))
    assert points.start_is_utc
    assert from_records([frame.to_dict("list")], cut_of(corpus)).time_s.tolist() == SECONDS


@pytest.mark.parametrize("times", [ISO, SECONDS, *parts("%d/%m/%Y %H:%M")])
def test_a_column_that_looks_like_times_is_asked_about(times):
    frame = ONE.drop(columns="time").assign(**{"Zeit (neu)": times, "event_id": SECONDS})
    check(following_the_advice(frame, "may hold the times"))
    assert np.isnan(to_trajectories(following_the_advice(frame, "may hold the times", 1)).time_s).all()
    with pytest.raises(InputError, match="may hold the times"):
        from_records([frame.to_dict("list")], cut_of(load_corpus(ONE)))


def test_half_a_time_is_asked_about():
    day, clock = parts("%Y-%m-%d", "%H:%M:%S")
    check(following_the_advice(ONE.assign(time=clock, Datum=day), "need their dates"))
    check(following_the_advice(ONE.drop(columns="time").assign(date=day, Uhrzeit=clock), "may hold the times"))
    with pytest.raises(InputError, match="HHMMSS"):
        load_corpus(ONE.assign(date=day, time=parts("%H%M")[0]))


def test_six_digit_dates_need_their_order():
    day, clock = parts("%y%m%d", "%H%M%S")
    check(following_the_advice(ONE.assign(date=day, time=clock), "several ways", 2))


def test_both_date_orders_in_one_column():
    with pytest.raises(InputError, match="one order"):
        load_corpus(ONE.assign(time=[*parts("%d/%m/%Y %H:%M")[0][:-1], "03/14/2024 09:11"]))


def test_local_times_that_do_not_exist():
    times = ["2024-03-31 01:59", "2024-03-31 02:30", "2024-03-31 03:30"]
    corpus = load_corpus(ONE[:3].assign(time=times, trip_id=1), timezone="Europe/Paris")
    assert corpus[0]["row"] == [0, 2]
    assert any("do not exist" in line for line in notes_of(corpus))


@pytest.mark.parametrize(
    ("lat", "lon", "choice"),
    [
        (np.round(LAT * 1e7), np.round(LON * 1e7), 0),
        (np.round(LAT * 2**31 / 180), np.round(LON * 2**31 / 180), 1),
        (np.round(LAT * 1e6), np.round(LON * 1e6), 1),
        (4700 + (LAT - 47) * 60, -200 + (LON + 2) * 60, 0),
    ],
)
def test_degrees_in_other_units(lat, lon, choice):
    check(following_the_advice(ONE.assign(lat=lat, lon=lon), "not degrees", choice))


def test_the_advice_for_a_swap_can_be_pasted():
    frame = ONE.assign(lat=LON - 120, lon=LAT).rename(columns={"lat": "Lat (deg)"})
    assert following_the_advice(frame, "swapped")[0]["lat"] == LAT.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"lat": [f"N 47° {(v - 47) * 60:.3f}'" for v in LAT], "lon": [f"{-v} W" for v in LON]},
        {"lat": [f"47°12'{(v - 47.2) * 3600:.1f}\"N" if v < 47.215 else v for v in LAT], "lon": LON},
        {"location": [f"({lat}, {lon})" for _, lat, lon in FIXES]},
        {"location": [f"POINT ({lon} {lat})" for _, lat, lon in FIXES]},
        {"lonlat": [f"{lon};{lat}" for _, lat, lon in FIXES]},
        {"vehicle_position_latitude": LAT, "vehicle_position_longitude": LON},
    ],
)
def test_forms_of_position(columns):
    check(load_corpus(pd.DataFrame({"time": ISO} | columns)))


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("VALID", "SPS", "No fix"),
        ("valid", True, False),
        ("fix_quality", 1, 0),
        ("FixType", "GPS-3D", "NO_FIX"),
        ("Type of mobile", "Class A", "Base Station"),
        ("Type of mobile", "Class B", "AtoN"),
        ("visible", "TRUE", "FALSE"),
    ],
)
def test_rows_that_say_they_are_no_fix(column, good, bad):
    stray = ONE[:2].assign(time=["2024-03-14T08:58Z", "2024-03-14T08:59Z"], **{column: bad})
    check(load_corpus(pd.concat([stray, ONE.assign(**{column: good})])))


def test_stale_opensky_positions():
    fresh = ONE.assign(time=np.add(SECONDS, 1), lastposupdate=SECONDS, icao24="4b1")
    check(
        load_corpus(
            pd.concat([fresh, fresh[3:4].assign(time=SECONDS[3] + 11), fresh[3:4].assign(time=SECONDS[3] + 21)])
        )
    )


def test_movebank():
    study = ONE.rename(columns={"lat": "location_lat", "lon": "location_long", "time": "timestamp"}).assign(
        individual_id=91, tag_id=5, individual_local_identifier="Elsa", tag_local_identifier="T1"
    )
    overruled = study.assign(algorithm_marked_outlier=True, manually_marked_valid=True)
    assert check(load_corpus(overruled)).user_id.tolist() == ["Elsa"]
    check(load_corpus(study.assign(algorithm_marked_outlier=True, visible=True)))
    check(load_corpus(pd.concat([study, study.assign(individual_local_identifier=None, location_lat=3)])))


@pytest.mark.parametrize("columns", [{"CollarID": 1, "Activity": "resting"}, {"Activity": np.arange(N) * 7}])
def test_a_collars_activity_makes_no_visits(columns):
    sparse = ONE.assign(time=pd.date_range("2024-03-14", periods=N, freq="4h"), **columns)
    assert cut_of(load_corpus(sparse)).kind == "route"


def test_trackintel_staypoints_keep_those_outside_trips():
    starts = pd.date_range("2024-03-14", periods=N, freq="1h")
    stays = pd.DataFrame({"user_id": 1, "started_at": starts, "finished_at": starts + pd.Timedelta("30min")})
    stays = stays.assign(lat=LAT, lon=LON, purpose="work", trip_id=[None, 0, None] * 4, prev_trip_id=0, next_trip_id=1)
    assert [(day["trajectory_id"], day["n_points"]) for day in load_corpus(stays)] == [("1/2024-03-14", N)]


def test_a_timetables_trip_id_is_a_new_trip_each_day():
    days = [ONE.assign(time=np.add(SECONDS, 86_400 * n), trip_id="T", trip_start_date=20240314 + n) for n in (0, 1)]
    assert list(load_corpus(pd.concat(days))["trajectory_id"]) == ["T/20240314", "T/20240315"]


def test_altitude_follows_the_models_unit():
    cut = cut_of(load_corpus(ONE.assign(altitude_ft=1000)))
    assert load_corpus(ONE.assign(alt_m=304.8), like=cut)[0]["altitude"] == pytest.approx([1000] * N)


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
