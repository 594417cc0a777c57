"""Times and positions, as files, dicts and live points give them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyproj
import pytest

from hf_lmtad.corpus import Cut, cut_of, from_records, load_corpus, notes_of, parse_points, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.reading.zones import offsets_at

MOMENTS = pd.to_datetime(["2024-07-13 14:30:00", "2024-07-13 14:30:07", "2024-07-14 00:01:00"], utc=True)
SECONDS = [1720881000.0, 1720881007.0, 1720915260.0]


def trip(**columns):
    size = len(next(iter(columns.values())))
    steps = np.arange(size) / 1000
    return pd.DataFrame({"trajectory_id": "a", "lat": 41.15 + steps, "lon": -8.61 + steps} | columns)


def read(frame, **options):
    return to_trajectories(load_corpus(frame, **options))


@pytest.mark.parametrize(
    "times",
    [
        SECONDS,
        [int(s) * 10**3 for s in SECONDS],
        [int(s) * 10**6 for s in SECONDS],
        [str(int(s) * 10**9) for s in SECONDS],
        [round(s / 86400 + 25569, 6) for s in SECONDS],
        [int(m.strftime("%Y%m%d%H%M%S")) for m in MOMENTS],
        [int(m.strftime("%y%m%d%H%M%S")) for m in MOMENTS],
        list(MOMENTS.tz_convert("Europe/Rome").strftime("%a %b %d %Y %H:%M:%S GMT%z (Central European Summer Time)")),
        list(MOMENTS.tz_convert("America/Lima").strftime("%d %b %Y %H:%M:%S UTC%z")),
        list(MOMENTS),
        list(MOMENTS.tz_convert("Asia/Kolkata").to_pydatetime()),
        list(MOMENTS.tz_localize(None).to_numpy()),
        ["2024-07-13T16:30:00+02:00", "2024-07-13T09:30:07-0500", "2024-07-14T00:01Z"],
        *(
            list(MOMENTS.strftime(form))
            for form in (
                "%Y-%m-%d %H:%M:%S UTC",
                "%Y/%m/%d %H:%M:%S+00",
                "%d/%m/%Y %H:%M:%S",
                "%m-%d-%Y %I:%M:%S %p",
                "%d-%b-%Y %H:%M:%S",
                "%a %b %d %H:%M:%S +0000 %Y",
                "%Y%m%dT%H%M%SZ",
            )
        ),
    ],
    ids=lambda times: str(times[0]),
)
def test_forms_of_time(times):
    corpus = load_corpus(trip(time=times))
    assert to_trajectories(corpus).time_s.tolist() == SECONDS
    record = {"lat": [41.1, 41.2, 41.3], "lon": [8, 8, 8], "time": times}
    assert from_records([record], Cut()).time_s.tolist() == SECONDS
    assert from_records([record] * 30, cut_of(corpus)).time_s.tolist() == SECONDS * 30
    assert parse_points({"lat": 41, "lon": 8, "time": times[2]}, cut_of(corpus)).time_s.tolist() == SECONDS[2:]


def test_a_time_in_a_column_for_each_part():
    parts = {name.title(): getattr(MOMENTS, name) for name in ("year", "month", "day", "hour", "minute", "second")}
    frame = pd.DataFrame({"trajectory_id": "a", "lat": [41.1, 41.2, 41.3], "lon": 8} | parts)
    assert to_trajectories(load_corpus(frame[::-1])).time_s.tolist() == SECONDS


def test_a_two_digit_year_between_dashes_needs_the_order():
    frame = trip(time=list(MOMENTS.strftime("%y-%m-%d %H:%M:%S")))
    with pytest.raises(InputError, match="year-first"):
        load_corpus(frame)
    assert to_trajectories(load_corpus(frame, date_order="year-first")).time_s.tolist() == SECONDS


def test_hemispheres_in_their_own_columns():
    frame = pd.DataFrame({"lat": [0.2, 0.1, 0.3], "N/S": ["N", "S", "s"], "lon": 78.5, "E/W": "W"})
    (track,) = load_corpus(frame)
    assert (track["lat"], track["lon"]) == ([0.2, -0.1, -0.3], [-78.5] * 3)


def test_an_id_under_an_unknown_name_is_asked_about(town):
    visits = town[["user_id", "time", "place"]].rename(columns={"user_id": "Who"})
    with pytest.raises(InputError, match="--column user_id=Who"):
        load_corpus(visits)
    assert set(load_corpus(visits, columns={"user_id": None})["user_id"]) == {None}
    assert any("one of 'Who'" in line for line in notes_of(load_corpus(visits[visits["Who"] == "person-01"])))


def test_times_written_as_digits_without_seconds():
    assert read(trip(time=[202407131430, 202407140001])).time_s.tolist() == SECONDS[::2]


def test_seconds_of_the_day_are_not_serial_dates():
    seconds = [30_000, 30_000.04, 30_000.08]
    assert read(trip(time=seconds)).time_s.tolist() == seconds
    assert np.diff(read(trip(time=[45_000, 45_000.25])).time_s).tolist() == [6 * 3600]


def test_the_night_the_clocks_go_forward():
    points = read(trip(time=["2024-03-31 00:59", "2024-03-31 02:00"]), timezone="Europe/Lisbon")
    assert (np.diff(points.time_s).tolist(), points.utc_offset_s.tolist()) == ([60], [0, 3600])


def test_numbers_as_people_write_them():
    x = ["740655.5", "740.655,5", "740,655.5", "740\N{NARROW NO-BREAK SPACE}655,5", "\uff1740655\uff0e5"]
    assert read(pd.DataFrame({"x": x, "y": 3e6})).x.tolist() == [740655.5] * 5


def test_the_whole_column_settles_the_date_order(tmp_path):
    days = ["01/02/2024"] * 40_000 + ["01/13/2024"]
    pd.DataFrame({"trajectory_id": range(len(days)), "time": days, "lat": 1, "lon": 2}).to_csv(tmp_path / "a.csv")
    assert load_corpus(tmp_path / "a.csv")[0]["start_time"] == datetime(2024, 1, 2)


def test_unsettled_dates_need_the_option_or_a_model():
    doubtful = trip(time=["01/02/2024 10:00"])
    with pytest.raises(InputError, match="--date-order"):
        load_corpus(doubtful)
    with pytest.raises(InputError, match="--date-order"):
        from_records([doubtful.to_dict("list")], Cut())
    cut = cut_of(load_corpus(doubtful, date_order="day-first"))
    assert load_corpus(doubtful, like=cut)[0]["start_time"] == datetime(2024, 2, 1, 10)
    assert load_corpus(trip(time=["01/13/2024"]), like=cut)[0]["start_time"] == datetime(2024, 1, 13)


def test_a_zone_abbreviation_is_not_dropped():
    with pytest.raises(InputError, match="EST"):
        load_corpus(trip(time=["2024-01-05 10:00:00 EST"]))


@pytest.mark.parametrize("step", [1, -1])
def test_the_night_the_clocks_go_back(step):
    instants = pd.date_range("2024-10-27 00:00", periods=10, freq="15min", tz="UTC")
    clock = instants.tz_convert("Europe/Lisbon").tz_localize(None)
    points = read(trip(time=clock)[::step], timezone="Europe/Lisbon")
    assert points.time_s.tolist() == [moment.timestamp() for moment in instants]
    assert points.utc_offset_s.tolist() == [3600] * 4 + [0] * 6
    assert (np.diff(points.y) > 0).all()


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia"])
def test_offsets_agree_with_zoneinfo(zone):
    instants = np.random.default_rng(0).uniform(0, 2.5e9, 3000)
    expected = [datetime.fromtimestamp(s, ZoneInfo(zone)).utcoffset().total_seconds() for s in instants]
    assert offsets_at(zone, instants).tolist() == expected


def test_every_dropped_point_is_counted_by_cause():
    rows = [
        (0, 41.1, -8.6, "true", ""),
        (10, None, -8.6, "true", ""),
        (20, 91, 181, "true", ""),
        (30, 0, 0, "true", ""),
        (40, 41.2, -8.6, "false", ""),
        (50, 41.2, -8.6, "", "TRUE"),
        (None, 41.2, -8.6, "true", ""),
        (60, 41.101, -8.6, "true", ""),
        (60, 41.101, -8.6, "true", ""),
        (60, 40, -8.6, "true", ""),
        (70, 41.102, -8.6, "true", ""),
    ]
    frame = pd.DataFrame(rows, columns=["time", "lat", "lon", "visible", "manually-marked-outlier"])
    corpus = load_corpus(frame)
    assert (corpus[0]["lat"], corpus[0]["row"]) == ([41.1, 41.101, 41.102], [0, 7, 10])
    assert {line.removeprefix("Dropped ") for line in notes_of(corpus) if line.startswith("Dropped")} == {
        "points with no position: 1 (first at data row 2)",
        "points with a position out of range, such as AIS's 91 and 181: 1 (first at data row 3)",
        "points with the position (0, 0): 1 (first at data row 4)",
        "points marked invisible or outlier: 2 (first at data row 5)",
        "points with no time: 1 (first at data row 7)",
        "exact repeats: 1 (first at data row 9)",
        "points at the same time as another of their track: 1 (first at data row 10)",
    }
    assert from_records([frame.to_dict("list")], cut_of(corpus)).row.tolist() == [0, 7, 10]
    assert parse_points(frame, cut_of(corpus)).valid.tolist() == [True] + [False] * 5 + [True] * 5


@pytest.mark.parametrize("times", [None, ["2024-01-01"] * 4, ["2024-01-01", None, None, None]])
def test_without_usable_times_row_order_holds(times):
    lat = [41.3, 41.1, 41.1, 41.2]
    points = read(trip(lat=lat, time=times))
    assert points.y.tolist() == lat
    assert np.isnan(points.time_s).all()


def test_longitudes_up_to_360():
    assert read(trip(lon=[179.9, 180, 180.1, 351.39])).x.tolist() == [179.9, -180, -179.9, -8.61]


@pytest.mark.parametrize(
    ("lat", "lon", "cause"), [([-122.4, -122.5], [37.7, 37.8], "swapped"), ([4.5e6, 4.6e6], [5e5, 5e5], "--crs")]
)
def test_impossible_degrees_are_refused(lat, lon, cause):
    with pytest.raises(InputError, match=cause):
        load_corpus(trip(lat=lat, lon=lon))
    with pytest.raises(InputError, match=cause):
        from_records([{"lat": lat, "lon": lon}], Cut())


def test_a_swap_that_lands_in_the_antarctic_is_pointed_out():
    corpus = load_corpus(trip(lat=[-74.0, -74.1], lon=[40.7, 40.7]))
    assert any("swapped" in line for line in notes_of(corpus))
    assert corpus[0]["lat"] == [-74.0, -74.1]


def test_a_swap_within_range_shows_against_a_model():
    frame = trip(time=SECONDS)
    with pytest.raises(InputError, match="swapped"):
        load_corpus(frame.rename(columns={"lat": "lon", "lon": "lat"}), like=cut_of(load_corpus(frame)))


@pytest.mark.parametrize("names", [("x", "y"), ("lon", "lat")])
def test_projected_positions(names):
    frame = trip(time=SECONDS)
    metres = pyproj.Transformer.from_crs(4326, 32629, always_xy=True).transform(frame.lon, frame.lat)
    projected = frame.drop(columns=["lat", "lon"]).assign(**dict(zip(names, metres, strict=True)))
    corpus = load_corpus(projected, crs="EPSG:32629")
    cut = cut_of(corpus)
    for points in (
        to_trajectories(corpus),
        read(projected, like=cut),
        read(frame, like=cut),
        from_records([projected.to_dict("list")], cut),
        from_records([corpus[0]], cut),
        parse_points(projected, cut),
    ):
        np.testing.assert_allclose([points.x, points.y], [frame.lon, frame.lat], atol=1e-9)


def test_plain_metres():
    far = load_corpus(pd.DataFrame({"x": [7e5, 0, 7.1e5], "y": [3e6, 0, 3e6]}))
    assert (far[0]["x"], cut_of(far).geographic) == ([7e5, 7.1e5], False)
    assert load_corpus(pd.DataFrame({"x": [0, 50, 100], "y": [0, 20, 40]}))[0]["x"] == [0, 50, 100]
    assert load_corpus(pd.DataFrame({"X": [-8.61, -8.62], "Y": [41.1, 41.2]}))[0]["lon"] == [-8.61, -8.62]
    with pytest.raises(InputError, match="plain metres"):
        load_corpus(trip(time=SECONDS), like=cut_of(far))
    with pytest.raises(InputError, match="plain metres"):
        from_records([{"lat": [41], "lon": [8]}], cut_of(far))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"lat": [1, 2], "lon": [1]}, "equally long"),
        ({"lat": [1, 2], "lon": 1}, "lists"),
        ({"time": [1, 2]}, "needs lat and lon"),
        ({"lat": [1, 2], "lon": [1, 2], "trajectory_id": ["a", "b"]}, "one trajectory"),
        ({"lat": [1], "lon": [1], "time": ["soon"]}, "soon"),
        ({"lat": ["north"], "lon": ["west"]}, "numbers"),
        ([1, 2], "dict of lists"),
    ],
)
def test_bad_dicts(record, cause):
    with pytest.raises(InputError, match=cause):
        from_records([record], Cut())


def test_dicts_of_different_shapes_in_one_call():
    records = [
        {"lat": np.array([1.0, 2]), "lon": (3, 4), "user_id": 7},
        {"lat": [], "lon": [], "trajectory_id": "none"},
        {"TIMESTAMP": 1372636853, "POLYLINE": "[[5,6],[7,8]]"},
        {"Latitude": pd.Series([2.0, 1]), "lng": pd.Series([5.0, 5]), "time": pd.Series(MOMENTS[1::-1])},
    ]
    trips = from_records(records, Cut())
    assert trips.trajectory_id.tolist() == ["trajectory", "none", "trajectory", "trajectory"]
    assert (trips.y.tolist(), trips.row.tolist()) == ([1, 2, 6, 8, 1, 2], [0, 1, 0, 1, 1, 0])
    assert trips.time_s[2:].tolist() == [1372636853, 1372636868, *SECONDS[:2]]
    assert len(from_records([], Cut())) == 0


def test_one_bad_live_point_spares_the_others():
    good = {"trajectory_id": 7, "lat": 41.1, "lon": -8.6, "time": SECONDS[0]}
    bad = [good | {"lat": "x"}, good | {"lat": [1]}, good | {"time": "soon"}, good | {"time": {}}, {"trajectory_id": 7}]
    points = parse_points([good, *bad, None, good], Cut())
    assert points.valid.tolist() == [True] + [False] * 6 + [True]
    assert points.trajectory_id.tolist() == ["7"] * 6 + [None, "7"]
    assert len(parse_points([], Cut())) == 0


@pytest.mark.parametrize(
    ("mark", "written", "meant"),
    [
        (".", ["950", "1,200", "35,000"], [950, 1200, 35_000]),
        (".", ["1,200.5", "1,200", "1,200,000"], [1200.5, 1200, 1_200_000]),
        (".", ["9,5", "1,200", "0,125"], [9.5, 1.2, 0.125]),
        (".", ["9,5", "1.200", "12.345"], [9.5, 1.2, 12.345]),
        (",", ["950", "1,200", "35,000"], [950, 1.2, 35]),
        (",", ["950", "1.200", "35.000,5"], [950, 1200, 35_000.5]),
    ],
)
def test_the_other_numbers_tell_thousands_from_decimals(mark, written, meant, tmp_path):
    frame = trip(time=SECONDS, altitude=written)
    frame[["lat", "lon"]] = frame[["lat", "lon"]].map(lambda degrees: f"{degrees:.4f}".replace(".", mark))
    frame.to_csv(tmp_path / "trip.csv", sep=";", index=False)
    corpus = load_corpus(tmp_path / "trip.csv")
    for points in (to_trajectories(corpus), parse_points(frame.to_dict("records"), cut_of(corpus))):
        assert points.numbers["altitude"].tolist() == meant


def test_a_digest_follows_every_value():
    frames = [trip(time=SECONDS, altitude=[1, 2, top]) for top in (3, 3, 4)]
    same, again, other = (to_trajectories(load_corpus(frame)).digest() for frame in frames)
    assert same == again != other


def test_a_row_of_totals_is_no_trajectory():
    frame = trip(time=SECONDS)
    frame.loc[3] = ["Total", frame["lat"].sum(), frame["lon"].sum(), np.nan]
    assert load_corpus(frame)["trajectory_id"][:] == ["a"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,125", *["0"] * 300, "2,5"], 1.125),
        (["2,5", *["0"] * 300, "1,125"], 1.125),
        (["1,125", *["0"] * 300, "n/a, no signal"], 1125),
        (["1,125", "2,5", *["0"] * 299, "err, see log."], 1.125),
    ],
)
def test_any_number_of_a_file_tells_its_thousands_mark_and_no_remark_does(tmp_path, monkeypatch, written, meant):
    monkeypatch.setattr("hf_lmtad.reading.reader._BATCH_BYTES", 2000)
    frame = pd.DataFrame({"id": "a", "time": 1.7e9 + np.arange(302), "lat": 41.5, "lon": -8.5, "knots": written})
    frame.to_csv(tmp_path / "trip.csv", sep=";", index=False)
    for data in (tmp_path / "trip.csv", frame):
        corpus = load_corpus(data, numbers=["knots"])
        assert to_trajectories(corpus).numbers["knots"][written.index("1,125")] == meant
        live = frame.iloc[written.index("1,125")].to_dict()
        assert parse_points(live, cut_of(corpus)).numbers["knots"].tolist() == [meant]


def test_times_that_lost_their_seconds_are_named_as_the_cause():
    times = pd.date_range("2024-03-04 08:00", periods=40, freq="15s")
    fixes = pd.DataFrame({"time": times.floor("min"), "lat": [41 + 0.001 * i for i in range(40)], "lon": -8.6})
    corpus = load_corpus(fixes.assign(user_id="van"))
    assert corpus[0]["n_points"] == 10 and any("Times have no seconds" in line for line in notes_of(corpus))
    with pytest.raises(InputError, match="lost their seconds"):
        load_corpus(fixes)
    with_seconds = fixes.assign(user_id="van", time=fixes["time"] + pd.Timedelta("7s"))
    assert not any("no seconds" in line for line in notes_of(load_corpus(with_seconds)))
