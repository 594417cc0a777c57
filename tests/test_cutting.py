"""Logs into trips, visits into days, and the corpus that holds them."""

import json
from dataclasses import fields, replace
from datetime import datetime

import datasets
import numpy as np
import pandas as pd
import pytest

from hf_lmtad.corpus import (
    Cut,
    cut_of,
    from_records,
    iter_trajectories,
    load_corpus,
    notes_of,
    parse_points,
    to_corpus,
    to_trajectories,
)
from hf_lmtad.errors import InputError

METRE = 1 / 111_195  # in degrees of latitude


def log(*legs, step_s=60, lat=41.0, lon=-8.6, **columns):
    """Each leg is (points, metres north for each, seconds of silence before it)."""
    gaps_s = np.concatenate([[silence_s + step_s] + [step_s] * (n - 1) for n, _, silence_s in legs])
    north_m = np.concatenate([[metres] * n for n, metres, _ in legs]).cumsum()
    time = pd.Timestamp("2024-03-04 08:00") + pd.to_timedelta(gaps_s.cumsum() - step_s, "s")
    return pd.DataFrame({"time": time, "lat": lat + north_m * METRE, "lon": lon} | (columns or {"vehicle_id": "v"}))


def sizes(frame, **options):
    return list(load_corpus(frame, **options)["n_points"])


def assert_same(one, other, but=()):
    for name in {field.name for field in fields(one)} - {"labels", *but}:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)
    assert {k: v.tolist() for k, v in one.labels.items()} == {k: v.tolist() for k, v in other.labels.items()}


def test_logs_split_at_gaps_and_long_stops():
    day = log((10, 400, 0), (3, 0, 0), (10, 400, 0), (20, 0, 0), (10, 400, 0), (5, 400, 7200))
    corpus = load_corpus(day)
    assert list(corpus["n_points"]) == [42, 11, 5]
    assert list(corpus["trajectory_id"]) == ["v#1", "v#2", "v#3"]
    assert sizes(day, stop_duration="never") == [53, 5]
    assert sizes(day, max_gap="3h") == [42, 16]
    assert sizes(day, max_gap="never", stop_duration="never") == [58]


def test_own_ids_are_split_only_on_request():
    trip = log((10, 400, 0), (5, 400, 3 * 365 * 86400), trajectory_id="t")
    assert sizes(trip) == [15]
    assert sizes(trip, like=cut_of(load_corpus(log((5, 400, 0))))) == [15]
    assert sizes(trip, max_gap=3600) == [10, 5]


def test_a_trip_id_that_two_vehicles_use():
    frame = pd.concat([log((3, 400, 0), trip_id=trip, vehicle_id=bus) for trip, bus in ("1a", "1b", "2a")])
    assert list(load_corpus(frame)["trajectory_id"]) == ["a/1", "b/1", "2"]


def test_rows_that_lack_the_user_stay_with_their_trip():
    corpus = load_corpus(log((4, 400, 0), trip_id=["1", "1", "1", "2"], vehicle_id=["a", None, "a", None]))
    assert [(trip["trajectory_id"], trip["user_id"], trip["row"]) for trip in corpus] == [
        ("1", "a", [0, 1, 2]),
        ("2", None, [3]),
    ]


def test_ids_may_share_their_times():
    corpus = load_corpus(
        pd.concat([log((3, 400, 0), vehicle_id=name) for name in "ab"]).sort_values(["time", "vehicle_id"])
    )
    assert list(corpus["row"]) == [[0, 2, 4], [1, 3, 5]]


def test_a_first_fix_years_early_is_a_trip_of_its_own():
    assert sizes(log((1, 0, 0), (10, 400, 20 * 365 * 86400))) == [1, 10]


def test_a_route_with_dates_only_keeps_every_point():
    frame = log((6, 400, 0)).assign(time=["2024-03-05"] * 3 + ["2024-03-04"] * 3)
    assert list(load_corpus(frame)["row"]) == [[3, 4, 5, 0, 1, 2]]


@pytest.mark.parametrize("seed", range(10))
def test_random_shifts_are_cut_into_the_trips_that_made_them(seed):
    rng = np.random.default_rng(seed)
    legs, firsts = [], [0]
    for _ in range(6):
        legs.append((rng.integers(3, 30), rng.uniform(350, 900), 0))
        legs += [(rng.integers(1, 8), 0, 0), (rng.integers(3, 30), 400, 0)]  # a halt too short to end the trip
        legs.append((rng.integers(11, 60), 0, 0))
        firsts.append(sum(leg[0] for leg in legs) - 1)  # a trip begins with the last fix of a stop
        if rng.random() < 0.5:
            legs.append((3, 400, rng.integers(2000, 10**6)))
            firsts[-1] += 1
    legs.append((5, 400, 0))
    frame = log(*legs, lat=rng.uniform(-80, 80), lon=rng.uniform(-180, 180))
    assert [rows[0] for rows in load_corpus(frame)["row"]] == firsts


def test_split_by_a_column_is_remembered():
    shift = log((9, 400, 0)).assign(occupied=[0, 0, 1, 1, 1, 0, 1, 1, 1])
    corpus = load_corpus(shift, split_by="occupied")
    cut = cut_of(corpus)
    assert list(corpus.filter(lambda trip: trip["occupied"][0] == "1")["row"]) == [[2, 3, 4], [6, 7, 8]]
    assert sizes(shift.rename(columns=str.upper), like=cut) == [2, 3, 1, 3]
    with pytest.raises(InputError, match="occupied"):
        load_corpus(shift.drop(columns="occupied"), like=cut)
    with pytest.raises(InputError, match="split_by"):
        load_corpus(load_corpus(shift), like=cut)


def test_an_id_that_was_left_out_stays_out():
    frame = log((10, 400, 0), (5, 400, 7200), trip_id="t", vehicle_id="v")
    assert sizes(frame, like=cut_of(load_corpus(frame, columns={"trajectory_id": None}))) == [10, 5]


def test_ships_at_anchor_and_gone_dark():
    swinging = log((3000, 0, 0), mmsi=1)
    swinging["lat"] += 220 * METRE * np.sin(np.arange(3000) / 60)
    moored = log(*[(1, 0, 8 * 3600)] * 20, mmsi=2)
    dark = log((50, 300, 0), (1, 30_000, 2 * 3600), (50, 300, 0), mmsi=3)
    assert sizes(pd.concat([swinging, moored, dark])) == [3000, 20, 101]


def test_a_collar_is_not_split_at_every_fix():
    assert sizes(log((40, 300, 0), (40, 300, 4 * 3600), step_s=3600)) == [80]


@pytest.mark.parametrize("lat", [0.5, 80])
def test_a_stop_across_longitude_180(lat):
    voyage = log((10, 400, 0), (20, 0, 0), (10, 400, 0), lat=lat, lon=np.tile([179.9999, -179.9999], 20))
    assert sizes(voyage) == [29, 11]


def test_mixed_tracks_with_no_id_are_refused():
    mixed = pd.concat([log((20, 400, 0), lat=lat, boat=name) for lat, name in ((41, "a"), (42, "b"))])
    with pytest.raises(InputError, match="--column user_id"):
        load_corpus(mixed)


VISITS = pd.DataFrame(
    {
        "user_id": "7",
        "time": ["2024-03-04 08:00", "2024-03-04 22:00", "2024-03-05 01:30", "2024-03-07 09:00"],
        "place": ["work", "pub", "home", "work"],
    }
)


def test_days_with_an_empty_one_and_stays_across_midnight():
    corpus = load_corpus(VISITS)
    assert list(corpus["trajectory_id"]) == [f"7/2024-03-0{day}" for day in (4, 5, 6, 7)]
    assert list(corpus["place"]) == [["work", "pub"], ["home"], [], ["work"]]
    assert corpus[0]["duration_s"] == [14 * 3600, 3.5 * 3600]
    assert corpus[2]["start_time"] == datetime(2024, 3, 6)
    assert_same(from_records(list(corpus), cut_of(corpus)), to_trajectories(corpus), but=["row"])


def test_the_day_can_start_later():
    corpus = load_corpus(VISITS[2:], day_start_hour=4)
    assert list(corpus["n_points"]) == [1, 0, 0, 1]
    assert [start.day for start in corpus["start_time"]] == [4, 5, 6, 7]
    assert_same(from_records(list(corpus), cut_of(corpus)), to_trajectories(corpus), but=["row"])


@pytest.mark.parametrize("dates", [["2024-03-04", "2024-03-05"], [20240304, 20240305], [45355, 45356]])
def test_visits_with_dates_only_keep_their_row_order(dates):
    places = ["home", "work", "gym", "home", "pub"]
    corpus = load_corpus(pd.DataFrame({"user_id": 7, "date": np.repeat(dates, [4, 1]), "place": places}))
    assert list(corpus["trajectory_id"]) == ["7/2024-03-04", "7/2024-03-05"]
    assert list(corpus["place"]) == [places[:4], places[4:]]
    day = from_records([{"user_id": 7, "date": dates[:1] * 4, "place": places[:4]}], cut_of(corpus))
    assert (day.trajectory_id[0], day.labels["place"].tolist()) == ("7/2024-03-04", places[:4])


@pytest.mark.parametrize("seed", range(5))
def test_days_agree_with_pandas(seed):
    rng = np.random.default_rng(seed)
    zone, hour = ["America/Sao_Paulo", "Europe/Lisbon", "Asia/Kolkata"][seed % 3], 4 * (seed % 2)
    time = pd.Timestamp("2017-10-01", tz="UTC") + pd.to_timedelta(rng.choice(50 * 1440, 200, replace=False), "min")
    frame = pd.DataFrame({"user_id": rng.choice(["a", "b"], 200), "time": time, "place": rng.choice(["x", "y"], 200)})
    corpus = load_corpus(frame, timezone=zone, day_start_hour=hour)
    frame = frame.sort_values("time")
    frame["date"] = (frame.time.dt.tz_convert(zone).dt.tz_localize(None) - pd.Timedelta(hours=hour)).dt.date
    expected = {
        f"{user}/{date}": visits.index[visits.date == date].tolist()
        for user, visits in frame.groupby("user_id")
        for date in pd.date_range(visits.date.min(), frame.date.max()).date
    }
    assert dict(zip(corpus["trajectory_id"], corpus["row"], strict=True)) == expected
    stays_s = -frame.groupby("user_id").time.diff(-1).dt.total_seconds()
    days = to_trajectories(corpus)
    np.testing.assert_array_equal(days.duration_s, stays_s[days.row])


def test_places_that_differ_only_in_case_are_pointed_out():
    notes = notes_of(load_corpus(VISITS.assign(place=["work", "pub", "home", "Work"])))
    assert any("'work' and 'Work'" in line for line in notes)


def test_years_of_silence_are_not_empty_days():
    assert sizes(VISITS.replace("2024-03-04 08:00", "1999-01-01 08:00")) == [1, 1, 1, 0, 1]


def test_utc_needs_a_zone():
    utc = VISITS.assign(time=VISITS.time + "Z")
    with pytest.raises(InputError, match="--timezone"):
        load_corpus(utc)
    with pytest.raises(InputError, match="--timezone"):
        from_records([utc.to_dict("list")], cut_of(load_corpus(VISITS)))
    with pytest.raises(InputError, match="several zones"):
        load_corpus(utc.assign(lat=40.7, lon=[-74, -74, -111.9, -111.9]))
    corpus = load_corpus(utc.assign(lat=40.7, lon=-74))
    assert cut_of(corpus).timezone == "America/New_York"
    assert list(corpus["n_points"]) == sizes(utc, timezone="America/New_York") == [3, 0, 0, 1]
    day = from_records([{"user_id": 7, "time": ["2024-03-05T01:30Z"], "place": ["home"]}], cut_of(corpus))
    assert (day.trajectory_id[0], day.start_time[0]) == ("7/2024-03-04", np.datetime64("2024-03-04T20:30"))


def test_stated_offsets_give_the_local_day():
    corpus = load_corpus(VISITS.assign(time=VISITS.time.str.cat(["+09:00", "-05:00", "-05:00", "+01:00"])))
    assert list(corpus["n_points"]) == [2, 1, 0, 1]
    assert_same(from_records(list(corpus), cut_of(corpus)), to_trajectories(corpus), but=["row"])


def test_stated_end_times_give_durations():
    visits = VISITS.rename(columns={"time": "started_at"})
    visits["finished_at"] = pd.to_datetime(visits.started_at) + pd.Timedelta("1h")
    assert to_trajectories(load_corpus(visits)).duration_s.tolist() == [3600] * 4


def test_a_dense_log_with_an_activity_is_a_route():
    assert cut_of(load_corpus(log((20, 400, 0), activity="walking"))).kind == "route"


def test_staypoints():
    phone = log((30, 0, 0), (10, 400, 0), (3, 0, 0), (10, 400, 0), (1, 0, 6 * 3600), (10, 0, 0), (2, 400, 0))
    corpus = load_corpus(phone, kind="routine")
    (day,) = corpus
    assert day["row"] == [0, 52]
    assert day["lat"] == pytest.approx([41, 41 + 8000 * METRE])
    assert day["duration_s"] == [30 * 60, 6 * 3600 + 12 * 60]
    for record in (day, phone.to_dict("list")):
        assert_same(from_records([record], cut_of(corpus)), to_trajectories(corpus), but=["row"])
    assert sizes(phone[31:40], like=cut_of(corpus)) == [0]


def messy_points(seed, visits):
    rng = np.random.default_rng(seed)
    n = 400
    frame = pd.DataFrame(
        {
            "user_id": rng.choice(["7", "007", "b", "10", "c d"], n),
            "time": 1.71e9 + rng.integers(0, 300, n) * (3600 if visits else 120),
            "lat": 41 + rng.integers(0, 4, n) / 500,
            "lon": -8.6 + rng.integers(0, 4, n) / 500,
        }
    )
    if visits:
        frame["place"] = rng.choice(["home", "work", None], n)
    for fault in ((np.nan, -8.6), (0, 0), (91, 181)):
        frame.loc[rng.choice(n, 8), ["lat", "lon"]] = fault
    return pd.concat([frame, frame.sample(30, random_state=seed)], ignore_index=True)


@pytest.mark.parametrize("visits", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_row_order_and_spilling_change_nothing(seed, visits, monkeypatch):
    frame = messy_points(seed, visits)
    corpus = load_corpus(frame)
    whole = to_trajectories(corpus)
    good = frame.lat.between(1, 90)
    if visits:
        kept = frame.assign(lat=frame.lat.where(good), lon=frame.lon.where(good))[good | frame.place.notna()]
    else:
        kept = frame[good][["user_id", "time"]]
    assert len(whole.x) == len(kept.drop_duplicates())
    dropped = [int(line.rsplit(": ")[-1].split()[0]) for line in notes_of(corpus) if line.startswith("Dropped")]
    assert len(whole.x) + sum(dropped) == len(frame)
    assert frame.time[whole.row].tolist() == whole.time_s.tolist()
    assert frame.user_id[whole.row].tolist() == whole.user_id[whole.owner].tolist()
    assert len(set(whole.trajectory_id)) == len(whole)
    for name in ("spool.MEMORY_POINTS", "building.MEMORY_POINTS", "spool.CHUNK_POINTS"):
        monkeypatch.setattr(f"hf_lmtad.corpus.{name}", 100)
    monkeypatch.setattr("hf_lmtad.reading.reader._BATCH_ROWS", 64)
    spilled = load_corpus(frame.sample(frac=1, random_state=seed))
    assert_same(to_trajectories(spilled), whole, but=["row"])
    chosen = np.random.default_rng(seed).integers(0, len(whole), 9)
    assert_same(to_trajectories(spilled, chosen), whole.take(chosen), but=["row"])


@pytest.mark.parametrize("visits", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_dicts_and_live_points_agree_with_files(seed, visits, tmp_path):
    frame = messy_points(seed, visits).assign(trajectory_id=lambda frame: frame.user_id)
    frame.to_csv(tmp_path / "a.csv")
    corpus = load_corpus(tmp_path / "a.csv")
    whole, cut = to_trajectories(corpus), cut_of(corpus)
    records = [frame[frame.trajectory_id == name].to_dict("list") for name in whole.trajectory_id]
    of_the_file = ["row", "seen_from_s", "seen_until_s"]  # a dict is a whole day, wherever its file begins and ends
    assert_same(from_records(records, cut), whole, but=of_the_file)
    assert_same(from_records(records[:1], cut), whole.take(np.array([0])), but=of_the_file)
    for points in (parse_points(frame, cut), parse_points(frame.to_dict("records"), cut)):
        assert points.valid[whole.row].all()
        for name in ("x", "y", "time_s", "utc_offset_s"):
            np.testing.assert_array_equal(getattr(points, name)[whole.row], getattr(whole, name))


def test_a_corpus_survives_saving_filtering_and_joining(tmp_path):
    corpus = load_corpus(messy_points(0, visits=True))
    whole, cut = to_trajectories(corpus), cut_of(corpus)
    corpus.save_to_disk(tmp_path / "corpus")
    saved = load_corpus(tmp_path / "corpus", like=cut)
    assert (cut_of(saved), notes_of(saved)) == (cut, notes_of(corpus))
    assert_same(to_trajectories(saved), whole)
    assert_same(to_trajectories(to_corpus(whole, cut)), whole)
    busy = load_corpus(saved.filter(lambda day: day["n_points"] > 5))
    assert_same(to_trajectories(busy), whole.take(np.flatnonzero(whole.lengths > 5)))
    assert len(to_trajectories(corpus.select([]))) == 0
    assert len(to_trajectories(datasets.concatenate_datasets([corpus, load_corpus(messy_points(1, True))]))) > len(
        whole
    )
    chunks = list(iter_trajectories(busy, max_points=40))
    assert max(len(chunk.x) for chunk in chunks) <= 40
    assert [name for chunk in chunks for name in chunk.trajectory_id] == list(busy["trajectory_id"])
    with pytest.raises(InputError, match="day_start_hour"):
        load_corpus(corpus, like=replace(cut, day_start_hour=4))
    with pytest.raises(InputError, match="already cut"):
        load_corpus(corpus, kind="route")


def test_a_cut_is_stored_with_its_version():
    cut = cut_of(load_corpus(log((5, 400, 0), kind="bus"), features=["kind"]))
    assert Cut.from_dict(json.loads(json.dumps(cut.to_dict(), allow_nan=False))) == cut
    with pytest.raises(InputError, match="newer"):
        Cut.from_dict(cut.to_dict() | {"version": 99})


@pytest.mark.parametrize("frame", [log((5, 400, 0)), VISITS.assign(lat=41.0, lon=8.0)])
def test_a_later_file_with_nothing_usable_is_an_empty_corpus(frame):
    nothing = frame.assign(lat=np.nan).replace(["work", "pub", "home"], None)
    assert sizes(nothing, like=cut_of(load_corpus(frame))) == []


@pytest.mark.parametrize(
    "options",
    [{"max_gap": "soon"}, {"kind": "trip"}, {"timezone": "Mars"}, {"crs": "x"}, {"day_start_hour": 24}, {"gap": 1}],
)
def test_bad_options(options):
    with pytest.raises(InputError):
        load_corpus(log((5, 400, 0)), **options)


@pytest.mark.parametrize(("interval", "lengths"), [("2h", {12}), ("12h", {14})])
def test_a_collars_endless_log_is_cut_into_days_or_weeks(interval, lengths):
    time = pd.date_range("2024-01-01", "2024-12-30", freq=interval, inclusive="left")
    walk = np.random.default_rng(0).normal(0, 0.004, (2, len(time))).cumsum(1)
    log = pd.DataFrame({"animal": "roe", "time": time, "lat": 46 + walk[0], "lon": 11 + walk[1]})
    corpus = load_corpus(log)
    assert set(corpus["n_points"]) == lengths
    assert load_corpus(log[: 2 * min(lengths)], like=cut_of(corpus))["n_points"] == 2 * list(lengths)
    assert len(load_corpus(log, period="never")) == 1


def test_reused_trip_ids_are_pointed_out(city):
    daily = city[:3000].assign(trajectory_id=pd.factorize(city[:3000]["trajectory_id"])[0] % 5, user_id="cab")
    daily["time"] += pd.to_timedelta(pd.factorize(city[:3000]["trajectory_id"])[0], "D")
    assert any("if ids are reused" in line for line in notes_of(load_corpus(daily)))
    assert not any("if ids are reused" in line for line in notes_of(load_corpus(city)))
