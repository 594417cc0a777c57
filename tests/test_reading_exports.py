"""The layouts of real exports, and the ways in which files get damaged. All rows here are invented."""

import bz2
import gzip
import lzma
import re
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest

from hf_lmtad.corpus import cut_of, from_records, load_corpus, notes_of, to_trajectories
from hf_lmtad.errors import InputError
from tests.invented_trip import (
    CSV,
    FIXES,
    ISO,
    LAT,
    LON,
    ONE,
    SECONDS,
    WHEN,
    N,
    check,
    following_the_advice,
    saved,
    two,
)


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
