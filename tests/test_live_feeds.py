"""Feeds as they really come: late, with wrong clocks, falling silent, and cut off by a crash."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.monitor.alerts import Alerts
from hf_lmtad.review import read_reviewed
from hf_lmtad.scoring.register import NEW
from tests.helpers import assert_same_result, long_trip, numbers, records

STORED = Path(__file__).with_name("stored")
START = pd.Timestamp("2024-03-04 08:00", tz="UTC")


@pytest.fixture(scope="module")
def traffic(city):
    """Trips that set off 40 s apart, in time order."""
    trips = city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:40])]
    by_trip = trips.groupby("trajectory_id", sort=False)
    age = trips["time"] - by_trip["time"].transform("min")
    return trips.assign(time=START + age + pd.to_timedelta(40 * by_trip.ngroup(), "s")).sort_values("time")


def replay(monitor, feed, size=25):
    points = feed.to_dict("records") if isinstance(feed, pd.DataFrame) else feed
    return [result for start in range(0, len(points), size) for result in monitor.update(points[start : start + size])]


def finals(monitor, updates):
    closed = [result for update in updates for result in update["closed"]] + monitor.finish_all()
    return sorted(closed, key=lambda result: (result["user_id"] or "", result["start_time"], result["trajectory_id"]))


def assert_same_results(ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        assert_same_result(our, their)


def delayed(points, rng, share=0.15, most_s=70):
    """Some points come late, and some twice."""
    points = pd.concat([points, points.sample(frac=0.05, random_state=0)])
    delay_s = rng.uniform(0, most_s, len(points)) * (rng.random(len(points)) < share)
    return points.iloc[np.argsort((points["time"] + pd.to_timedelta(delay_s, "s")).to_numpy(), kind="stable")]


@pytest.mark.parametrize("model", ["route_model", "paper_route_model"])
def test_after_a_late_point_the_live_score_is_that_of_all_points_so_far(request, model, city, traffic):
    detect = pipeline("trajectory-anomaly", model=str(request.getfixturevalue(model)))
    long = pd.DataFrame(long_trip(city, 7)).assign(trajectory_id="long", user_id="taxi")
    long["time"] = START + pd.to_timedelta(15 * np.arange(len(long)), "s")
    feed = delayed(pd.concat([traffic[:300], long]), np.random.default_rng(0)).reset_index(drop=True)
    monitor = detect.monitor(idle="never")
    updates = monitor.update(feed)
    for name, own in feed.groupby("trajectory_id"):
        is_first = ~own["time"].duplicated()
        assert (updates["status"][own.index] == "repeated").equals(~is_first), name
        assert updates["revised"][own.index].equals(is_first & (own["time"] < own["time"].cummax()))
    revised = updates[updates["revised"]]
    assert (revised["n_points"] > 100).sum() > 3
    so_far = [feed[: i + 1].query("trajectory_id == @name") for i, name in revised["trajectory_id"].items()]
    expected = detect([own.to_dict("list") for own in so_far], finished=False)
    np.testing.assert_allclose(numbers(revised["score"]), numbers(own["score"] for own in expected), atol=1e-3)
    own_nats = [
        own["surprisal"][(rows["time"].unique() < rows["time"].iloc[-1]).sum()]
        for own, rows in zip(expected, so_far, strict=True)
    ]
    np.testing.assert_allclose(numbers(revised["surprisal"]), numbers(own_nats), atol=1e-3)
    for name, own in feed.groupby("trajectory_id"):
        assert_same_result(monitor.finish(name), detect(own.to_dict("list")))
    assert sum(len(reading.cache) for reading in monitor._judges.scores[NEW].stepper.readings.values()) == 0


def test_a_point_beyond_the_window_is_late(detect_routes, city):
    points = pd.DataFrame(records(city, count=1)[0]).to_dict("records")
    for max_late, status in (("40s", "late"), ("45s", "ok"), (0, "late")):
        assert (
            detect_routes.monitor(max_late=max_late).update([*points[:3], *points[4:7], points[3]])[-1]["status"]
            == status
        )


@pytest.fixture(scope="module")
def log(city):
    """Three vehicles that wait a quarter of an hour wherever a trip ends, and then drive it back."""
    parts = []
    for k, trip in enumerate(records(city, count=3)):
        there = pd.DataFrame(trip)[["lat", "lon"]]
        legs = [leg for way in (there, there[::-1]) * 2 for leg in (way, way.iloc[[-1] * 60])]
        own = pd.concat(legs, ignore_index=True)
        parts.append(own.assign(user_id=f"van-{k}", time=START + pd.to_timedelta(15 * own.index + k, "s")))
    return pd.concat(parts).sort_values("time")


def test_a_log_with_late_points_and_restarts_gives_the_trips_of_a_file(detect_routes, log, tmp_path):
    feed, monitor, updates = delayed(log, np.random.default_rng(1), 0.05, 25), detect_routes.monitor(), []
    for start in range(0, len(feed), 170):
        journal = monitor.journal(tmp_path / "state.json")
        for part in (feed[start : start + 80], feed[start + 80 : start + 170]):
            updates += replay(monitor, part, 100)
            journal.save()
        monitor = detect_routes.monitor()
        monitor.restore(tmp_path / "state.json")
    live, batch = finals(monitor, updates), detect_routes.score(log)
    assert len(batch) == 12
    assert [result["n_points"] for result in live] == batch["n_points"].tolist()
    np.testing.assert_allclose([result["score"] for result in live], batch["score"], atol=1e-3)


@pytest.mark.parametrize(
    ("ahead", "count", "is_alone"),
    [("20min", 1, True), ("3h", 2, True), ("400D", 1, True), ("20min", 1, False), ("2h", 6, False), ("9D", 12, False)],
)
def test_a_clock_that_runs_ahead_harms_only_its_own_points(detect_routes, traffic, ahead, count, is_alone):
    name = traffic["trajectory_id"].unique()[12]
    feed = (traffic[traffic["trajectory_id"] == name] if is_alone else traffic[:600]).reset_index(drop=True)
    wrong = feed.index[feed["trajectory_id"] == name][3 : 3 + count]
    feed.loc[wrong, "time"] += pd.Timedelta(ahead)
    monitor, spared = detect_routes.monitor(), detect_routes.monitor()
    updates = replay(monitor, feed)
    assert "late" not in {update["status"] for update in updates}
    assert_same_results(finals(monitor, updates), finals(spared, replay(spared, feed.drop(wrong))))


def test_a_clock_that_starts_wrong_loses_no_later_point(detect_routes, city):
    trip, monitor = pd.DataFrame(records(city, count=1)[0]), detect_routes.monitor()
    trip.loc[0, "time"] += pd.Timedelta("2D")
    assert_same_result(finals(monitor, replay(monitor, trip))[0], detect_routes(trip[1:].to_dict("list")))


def test_a_real_leap_in_time_loses_no_point(detect_routes, log):
    van = log[log["user_id"] == "van-0"][:60]
    feed = pd.concat(
        [van, van.assign(time=van["time"] + pd.Timedelta("30D")), van[:1].assign(time=START + pd.Timedelta("90D"))]
    )
    monitor = detect_routes.monitor()
    assert [result["n_points"] for result in finals(monitor, replay(monitor, feed))] == [60, 60, 1]


def test_finishing_a_log_whose_held_point_ends_a_trip_delivers_both(detect_routes, log):
    van, monitor = log[log["user_id"] == "van-0"][:20], detect_routes.monitor()
    monitor.update(pd.concat([van, van[:1].assign(time=START + pd.Timedelta("90D"))]))
    assert [result["n_points"] for result in (monitor.finish("van-0"), *monitor.finish_all())] == [1, 20]


@pytest.fixture(scope="module")
def ferries():
    """Crossings between two quays, a fix a minute, that end at rest."""
    rng, along = np.random.default_rng(0), np.r_[np.zeros(3), np.linspace(0, 1, 24), np.ones(3)]
    return pd.concat(
        pd.DataFrame(
            {
                "trajectory_id": f"crossing-{k}",
                "lat": 54 + rng.normal(0, 5e-5, len(along)),
                "lon": 10 + 0.12 * along + rng.normal(0, 5e-5, len(along)),
                "time": START + pd.to_timedelta(300 * k + 60 * np.arange(len(along)), "s"),
            }
        )
        for k in range(700)
    ).reset_index(drop=True)


@pytest.fixture(scope="module")
def detect_ferries(ferries, tmp_path_factory):
    model = hf_lmtad.train(ferries, tmp_path_factory.mktemp("ferries") / "m", steps=60, alert_rate=0.05, progress=False)
    return pipeline("trajectory-anomaly", model=str(model))


@pytest.fixture(scope="module")
def dark_feed(ferries):
    """Crossing 5 is not heard for the 50 minutes in which it covers the middle of the way."""
    feed = ferries[:900].copy()
    feed.loc[168:179, "time"] += pd.Timedelta("45min")
    return feed.drop(range(163, 168)).sort_values("time", kind="stable")


def overdue_in(updates):
    return [alert for update in updates for alert in update["overdue"]]


def test_a_mover_that_goes_dark_is_overdue_once_and_one_that_arrives_is_not(detect_ferries, dark_feed, tmp_path):
    last_heard, monitor = dark_feed["time"][162], detect_ferries.monitor()
    before = dark_feed[dark_feed["time"] < dark_feed["time"][168] - pd.Timedelta("5min")]
    (alert,) = overdue_in(replay(monitor, before, 10))
    assert (alert["trajectory_id"], alert["kind"], alert["start_time"]) == ("crossing-5", "silence", last_heard)
    assert alert["lon"] == dark_feed["lon"][162]
    monitor.save(tmp_path / "state.json")
    monitor = detect_ferries.monitor()
    monitor.restore(tmp_path / "state.json")
    assert not overdue_in(replay(monitor, dark_feed[len(before) :], 10))
    assert not overdue_in(replay(detect_ferries.monitor(kinds="long_stop"), before, 10))


def test_an_outage_or_a_slow_clock_makes_nobody_overdue(detect_ferries, ferries):
    feed = ferries[:900].sort_values("time", kind="stable")
    outage, slow = feed.copy(), feed.copy()
    outage.loc[feed.index[300:], "time"] += pd.Timedelta("50min")
    slow.loc[slow["trajectory_id"] == "crossing-9", "time"] -= pd.Timedelta("55min")
    for points in (outage, slow):
        assert not overdue_in(replay(detect_ferries.monitor(), points, 3))


def test_a_ship_that_is_dark_for_days_ends_with_the_score_of_a_file(ferries, tmp_path):
    log = ferries[:3000].assign(mmsi=ferries["trajectory_id"]).drop(columns="trajectory_id")
    model = hf_lmtad.train(log, tmp_path / "m", steps=1, mover="ship", progress=False)
    detect, ship = pipeline("trajectory-anomaly", model=str(model)), log[:30].copy()
    ship.loc[20:, "time"] += pd.Timedelta("3D")
    monitor = detect.monitor()
    monitor.update(ship[:20])
    assert monitor.advance(ship["time"][19] + pd.Timedelta("2D")) == []
    live = finals(monitor, replay(monitor, ship[20:]))
    np.testing.assert_allclose([result["score"] for result in live], detect.score(ship)["score"], atol=1e-3)
    monitor.update(ship[:20])
    assert [result["n_points"] for result in monitor.advance(ship["time"][19] + pd.Timedelta("8D"))] == [20]


def test_a_quiet_feed_can_be_told_the_time(detect_ferries, ferries):
    monitor = detect_ferries.monitor()
    monitor.update(ferries[:45])
    assert monitor.overdue(ferries["time"][45]) == []
    assert [alert["trajectory_id"] for alert in monitor.overdue(START + pd.Timedelta("3h"))] == ["crossing-1"]


def test_a_silence_is_one_finding_with_the_id_that_a_file_gives_it(detect_ferries, dark_feed):
    def found(reviewed=None):
        alerts = Alerts(read_reviewed(reviewed))
        monitor = detect_ferries.monitor(alerts=alerts, kinds="silence")
        finals(monitor, replay(monitor, dark_feed, 20))
        rows = [row for row in alerts.take() if row["trajectory_id"] == "crossing-5"]
        return [row for row in rows if pd.Timestamp(row["end_time"]) >= dark_feed["time"][162]]

    batch = detect_ferries.findings(dark_feed, kinds="silence").query("trajectory_id == 'crossing-5'")
    (row,) = found()
    assert [row["finding_id"]] == batch["finding_id"].tolist()
    assert row["text"].startswith("Not heard for")
    assert found(batch.assign(verdict="dismissed")) == []
    assert found(batch.assign(verdict="confirmed"))[0]["verdict"] == "confirmed"


@pytest.fixture(scope="module")
def few_visits(town):
    return town[town["user_id"].isin(town["user_id"].unique()[:3]) & (town["time"] < "2024-01-07")]


def as_fixes(visits):
    """A fix every 20 minutes, wherever each person last went."""
    own = visits.drop_duplicates(["user_id", "time"]).set_index("time").groupby("user_id")[["lat", "lon"]]
    return own.resample("20min").ffill().dropna().reset_index()


@pytest.mark.parametrize("data", ["fixes", "durations", "stated durations"])
def test_stays_are_scored_when_they_end_as_in_a_file(few_visits, data, tmp_path):
    points, options = few_visits, {"predict": ["place", "duration"]}
    if data == "fixes":
        points, options = as_fixes(few_visits), {"kind": "routine", "max_gap": "1h"}
    elif data == "stated durations":
        points = points.assign(end_time=points["time"] + pd.Timedelta("61min") * (np.arange(len(points)) % 4))
    model = hf_lmtad.train(points, tmp_path / "m", size="tiny", steps=2, progress=False, **options)
    detect, feed = pipeline("trajectory-anomaly", model=str(model)), points.sort_values("time", kind="stable")
    assert detect.cut.staypoints == (data == "fixes")
    monitor = detect.monitor()
    updates = replay(monitor, feed[: len(feed) // 2], 40)
    monitor.save(tmp_path / "state.json")
    monitor = detect.monitor()
    monitor.restore(tmp_path / "state.json")
    updates += replay(monitor, feed[len(feed) // 2 :], 40)
    assert ("staying" in {update["status"] for update in updates}) == (data != "stated durations")
    live, batch = finals(monitor, updates), detect.score(points).query("n_points > 0")
    assert [(r["trajectory_id"], r["n_points"]) for r in live] == list(
        zip(batch["trajectory_id"], batch["n_points"], strict=True)
    )
    for result, surprisal in zip(live, batch["surprisal"], strict=True):
        np.testing.assert_allclose(result["surprisal"], surprisal, atol=1e-3)


def test_a_state_file_cut_anywhere_opens_as_it_last_stood_whole(detect_routes, traffic, tmp_path):
    monitor, path, saved = detect_routes.monitor(), tmp_path / "state.json", {}
    journal = monitor.journal(path)
    for start in range(0, 200, 50):
        replay(monitor, delayed(traffic[start : start + 50], np.random.default_rng(start)), 60)
        monitor.finish(traffic["trajectory_id"].iloc[start + 49])
        journal.save()
        monitor.save(tmp_path / "whole.json")
        saved[path.stat().st_size] = json.loads((tmp_path / "whole.json").read_text(), parse_constant=str)
    text = path.read_bytes()
    for size in [*saved, *np.random.default_rng(0).integers(min(saved), len(text), 6)]:
        path.write_bytes(text[:size])
        monitor = detect_routes.monitor()
        monitor.restore(path)
        monitor.save(tmp_path / "whole.json")
        expected = saved[max(end for end in saved if end <= size)]
        assert json.loads((tmp_path / "whole.json").read_text(), parse_constant=str) == expected


@pytest.mark.parametrize("kind", ["route", "routine"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stored_state_opens(version, kind):
    """`expected.json` holds what the release that stored it gave for each open trajectory."""
    path, model = STORED / f"monitor-{version}" / f"{kind}.json", STORED / version / f"{kind}-default"
    expected = json.loads(path.with_name("expected.json").read_text())[kind]
    monitor = pipeline("trajectory-anomaly", model=str(model)).monitor()
    monitor.restore(path)
    results = monitor.finish_all()
    assert {r["trajectory_id"]: [r["n_points"], pytest.approx(r["perplexity"], 1e-3)] for r in results} == expected


def test_state_opens_under_a_model_that_uses_more_of_each_point(city, tmp_path):
    data = city[:3000].assign(weather="dry", altitude=np.arange(3000) % 7)
    model = hf_lmtad.train(data, tmp_path / "m", steps=1, context="weather", features=["weather"], progress=False)
    monitor = pipeline("trajectory-anomaly", model=str(model)).monitor()
    monitor.restore(STORED / "monitor-v1" / "route.json")
    expected = json.loads((STORED / "monitor-v1" / "expected.json").read_text())["route"]
    assert {r["trajectory_id"]: r["n_points"] for r in monitor.finish_all()} == {k: v[0] for k, v in expected.items()}
