"""The same rows give the same points, trips and scores, however they come in and whatever comes with them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.corpus import Cut, cut_of, from_records, load_corpus, parse_points, to_trajectories
from hf_lmtad.corpus.trips import CutterState, cut_trips, trip_starts

START = pd.Timestamp("2024-03-13 23:00")


def fleet(rng, movers=3, size=60):
    """Logs with stops and silences, south and west of (0, 0)."""
    parts = []
    for mover in range(movers):
        still = rng.random(size // 15 + 1).repeat(15)[:size] < 0.4
        steps_s = rng.choice([60, 60, 90, 9000], size, p=[0.6, 0.2, 0.17, 0.03])
        lat, lon = np.round(rng.normal(0.003, 0.001, (2, size)) * ~still, 5).cumsum(1)
        time = START + pd.to_timedelta(steps_s.cumsum(), "s")
        columns = {"time": time, "lat": np.round(lat - 33.4, 5), "lon": np.round(lon - 70.6, 5)}
        parts.append(pd.DataFrame({"vehicle_id": f"0{mover}", "altitude": rng.integers(0, 99, size)} | columns))
    return pd.concat(parts, ignore_index=True)


def stamps(frame, form):
    return frame.time.dt.strftime(form)


TIMES = [
    lambda f: {"time": stamps(f, "%Y-%m-%d %H:%M:%S")},
    lambda f: {"Date": stamps(f, "%d/%m/%Y"), "Time": stamps(f, "%H:%M:%S")},
    lambda f: {"DATE": stamps(f, "%Y%m%d").astype(int), "TIME": stamps(f, "%H%M%S").astype(int)},
    lambda f: {part: getattr(f.time.dt, part) for part in ("year", "month", "day", "hour", "minute", "second")},
    lambda f: {"GMT Time": stamps(f, "%m/%d/%Y %I:%M:%S %p")},
    lambda f: {"timestamp": (f.time - pd.Timestamp(0)) // pd.Timedelta("1ms")},
]
POSITIONS = [
    lambda f: {"lat": f.lat, "lon": f.lon},
    lambda f: {"Latitude": -f.lat, "N/S": "S", "Longitude": -f.lon, "E/W": "W"},
    lambda f: {"lat": (-f.lat).astype(str) + "S", "lon": (-f.lon).astype(str) + "W"},
    lambda f: {"latitudeE7": (f.lat * 1e7).round().astype(int), "longitudeE7": (f.lon * 1e7).round().astype(int)},
    lambda f: {"Position": f.lat.astype(str) + "," + f.lon.astype(str)},
    lambda f: {"gps.position.latitude": f.lat, "gps.position.longitude": f.lon},
]


def exported(frame, seed):
    """In one of the exports' layouts, with rows that must be dropped."""
    rows = pd.DataFrame(TIMES[seed % 6](frame) | POSITIONS[(seed + seed // 6) % 6](frame))
    valid = np.arange(len(frame)) % 17 != 5
    return rows.assign(vehicle_id=frame.vehicle_id, altitude=frame.altitude, valid=valid), frame[valid]


def in_pieces(size, rng):
    return [slice(*pair) for pair in pairwise(np.unique([0, *rng.integers(size, size=size // 7), size]))]


def values_of(points):
    return np.array([points.x, points.y, points.time_s, points.utc_offset_s, points.numbers["altitude"]])


@pytest.mark.parametrize("seed", range(12))
def test_every_way_in_gives_the_same_points(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows, truth = exported(fleet(rng), seed)
    corpus = load_corpus(rows)
    cut, expected = cut_of(corpus), values_of(to_trajectories(corpus))
    seconds = (truth.time - pd.Timestamp(0)).dt.total_seconds()
    np.testing.assert_array_equal(expected[[0, 1, 2, 4]], [truth.lon, truth.lat, seconds, truth.altitude])

    shuffled = rows.sample(frac=1, random_state=seed)
    shuffled.to_csv(tmp_path / "a.csv", index=False)
    shuffled.to_parquet(tmp_path / "a.parquet")
    shuffled.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for data in (*tmp_path.iterdir(), shuffled, shuffled.to_dict("records")):
        np.testing.assert_array_equal(values_of(to_trajectories(load_corpus(data, like=cut))), expected)

    records = [track.to_dict("list") for _, track in shuffled.groupby("vehicle_id")]
    np.testing.assert_array_equal(values_of(from_records(records, cut)), expected)
    np.testing.assert_array_equal(np.hstack([values_of(from_records([one], cut)) for one in records]), expected)

    for shape in (lambda part: part, lambda part: part.to_dict("records"), lambda part: part.to_dict("list")):
        calls = [parse_points(shape(rows[piece]), cut) for piece in in_pieces(len(rows), rng)]
        np.testing.assert_array_equal(np.hstack([values_of(call)[:, call.valid] for call in calls]), expected)


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("log") / "model", fleet(np.random.default_rng(99), 40, 200)
    hf_lmtad.train(log, folder, size="tiny", steps=3, progress=False, date_order="day-first")
    return pipeline("trajectory-anomaly", model=str(folder))


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_every_way_in_gives_the_same_scores(detect, seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = fleet(rng, size=90)
    rows, _ = exported(frame, seed)
    scores = detect.score(rows)
    assert len(scores) > 6

    def check(results):
        results = pd.DataFrame(results).sort_values(["user_id", "start_time"])
        assert list(results["n_points"]) == list(scores["n_points"])
        np.testing.assert_allclose(results["score"].astype(float), scores["score"], rtol=1e-4, atol=1e-4)

    shuffled = rows.sample(frac=1, random_state=seed)
    shuffled.to_csv(tmp_path / "a.csv")
    shuffled.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        check(detect.score(path))
    check(pd.concat([detect.score(track) for _, track in shuffled.groupby("vehicle_id")]))
    trips = load_corpus(rows, like=detect.cut)
    follows = ("next_time_s", "next_x", "next_y")
    check(detect([rows.iloc[t["row"][::-1]].to_dict("list") | {name: t[name] for name in follows} for t in trips]))

    feed, monitor = rows.iloc[frame.time.argsort()].to_dict("records"), detect.monitor(idle="never")
    updates = [update for piece in in_pieces(len(feed), rng) for update in monitor.update(feed[piece])]
    check([result for update in updates for result in update["closed"]] + monitor.finish_all())


@pytest.mark.parametrize("seed", range(10))
def test_the_cutter_gives_the_same_trips_a_few_points_at_a_time(seed):
    rng = np.random.default_rng(seed)
    log = fleet(rng, size=300).assign(occupied=rng.random(18).repeat(50) < 0.5)
    tracks = to_trajectories(load_corpus(log, features=["occupied"], max_gap="never", stop_duration="never"))
    cut = replace(cut_of(load_corpus(log)), split_by="occupied" if seed % 2 else None, period_s=seed % 3 * 7200)
    whole = trip_starts(tracks, cut).tolist()
    assert len(whole) == len(cut_trips(tracks, cut)) - 3 > 15

    progress, found = [CutterState() for _ in range(3)], []
    turn = np.sort(rng.integers(80, size=(3, 300))).ravel()
    for now in range(80):
        found += trip_starts(tracks.where(turn == now), cut, progress).tolist()
        progress = [CutterState(list(track.scan), track.label) for track in progress]  # as if saved and restored
    assert sorted(found) == whole


@pytest.mark.parametrize("trained_on", ["2024-01-01 10:00", "2024-01-01 10:00Z", "2024-01-01 10:00+01:00"])
@pytest.mark.parametrize("ending", ["", "Z", "-04:00"])
def test_local_time_does_not_depend_on_the_company(trained_on, ending):
    cut = cut_of(load_corpus([{"lat": 41.9, "lon": 12.5, "time": trained_on}]))
    # Across the night that Rome's clocks go forward.
    own = {"trajectory_id": "a", "lat": [41.9] * 2, "lon": [12.5] * 2}
    own["time"] = [f"2024-03-31 00:30{ending}", f"2024-03-31 04:30{ending}"]
    others = [
        {
            "trajectory_id": "b",
            "lat": [35.7] * 9,
            "lon": [139.7] * 9,
            "time": [f"2024-07-01 0{h}:00{end}" for h in range(9)],
        }
        for end in ("", "Z", "+09:00")
    ]
    in_rome = ending == "Z" or (ending and trained_on.endswith("Z"))
    expected = {"Z": [1.5, 6.5], "-04:00": [6.5, 10.5]}[ending] if in_rome else [0.5, 4.5]
    for company in ([], *([other] for other in others)):
        for points in (from_records([own, *company], cut), to_trajectories(load_corpus([own, *company], like=cut))):
            assert ((points.time_s + points.utc_offset_s)[:2] % 86_400 / 3600).tolist() == expected
            assert points.time_s[1] - points.time_s[0] == 4 * 3600


def test_a_dicts_result_does_not_depend_on_the_others_in_its_list(detect):
    trip = fleet(np.random.default_rng(0), 1, 10)
    naive, zoned = trip.to_dict("list"), trip.assign(time=stamps(trip, "%Y-%m-%dT%H:%MZ")).to_dict("list")
    together = detect([naive, zoned, naive])
    assert [r["start_time"] for r in together] == [detect(record)["start_time"] for record in (naive, zoned, naive)]
    assert together[0]["start_time"] == trip.time[0]


def test_a_model_of_named_trips_cuts_every_log_by_its_own_pace():
    rng = np.random.default_rng(0)
    cut = cut_of(load_corpus(fleet(rng).rename(columns={"vehicle_id": "trip_id"})))
    own = fleet(rng, 1, 200)
    slow = own.assign(vehicle_id="slow", time=pd.date_range(START, periods=200, freq="2h"))
    alone = list(load_corpus(own, like=cut)["n_points"])
    assert (
        list(load_corpus(pd.concat([own, slow, slow.assign(vehicle_id="slower")]), like=cut)["n_points"])[: len(alone)]
        == alone
    )


def test_dicts_follow_the_models_choice_of_columns():
    swapped = pd.DataFrame({"lat": [-122.4, -122.5], "lon": [37.7, 37.8], "time": [5, 6], "gps": [1.7e9, 1.71e9]})
    corpus = load_corpus(swapped, columns={"lat": "lon", "lon": "lat", "time": "gps"}, max_gap="never")
    cut = cut_of(corpus)
    for points in (
        from_records([swapped.to_dict("list")], cut),
        from_records([corpus[0]], cut),
        parse_points(swapped, cut),
    ):
        assert (points.y.tolist(), points.time_s.tolist()) == ([37.7, 37.8], [1.7e9, 1.71e9])


def test_nested_live_points():
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [2.1, 47.2]}, "properties": {"uid": 7}}
    other = {"MetaData": {"MMSI": 9, "latitude": 47.3, "longitude": 2.2}}
    points = parse_points([point, other], Cut())
    assert (points.user_id.tolist(), points.y.tolist()) == (["7", "9"], [47.2, 47.3])
