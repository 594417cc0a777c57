"""Movers and events, on a simulated strait in which meetings and disruptions are injected."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import betabinom, hypergeom
from transformers import pipeline

import hf_lmtad
from hf_lmtad.cli.findings import print_findings
from hf_lmtad.corpus import Cut
from hf_lmtad.fleet import movers_table
from hf_lmtad.fleet.disruptions import _with_knock_ons, find_disruptions
from hf_lmtad.fleet.happenings import Happening
from hf_lmtad.fleet.streaks import _tail_nats
from hf_lmtad.fleet.traces import WAYS, Reach, Traces
from hf_lmtad.tokenization.scheme import StrideScales
from hf_lmtad.words import Dialect
from tests.made_up import DEGREE_M, stored

FIRST = pd.Timestamp("2024-03-04", tz="UTC")
LAT, HALF_M, SHIPS, DAYS = -16.5, 6000, 24, 10
EVENT_COLUMNS = {"event_id", "kind", "start_time", "end_time", "lat", "lon", "radius_m", "user_ids", "score", "text"}


def crossing(ship, day, rng, start_min=None, stop=None, north_m=0, slow=1):
    """12 km east across longitude 180, 300 m a minute, and an hour at the one berth. `stop` is (east_m, minutes)."""
    steps = list(rng.normal(300, 25, 60))
    east = [-HALF_M]
    while east[-1] < HALF_M:
        east.append(min(east[-1] + steps[len(east) % 60] / (slow if abs(east[-1]) < 600 else 1), HALF_M))
    east = np.array(east + [HALF_M] * 60)
    north = north_m * np.clip(np.abs(east - (stop or [0])[0]) / 2000, 0, 1) * (east < HALF_M)
    if stop:
        at = east.searchsorted(stop[0])
        east, north = np.insert(east, at, [stop[0]] * stop[1]), np.insert(north, at, [0] * stop[1])
    minute = day * 1440 + (rng.integers(360, 1080) if start_min is None else start_min) + np.arange(len(east))
    east, north = east + rng.normal(0, 8, len(east)), north + rng.normal(0, 8, len(east))
    lon = (east / DEGREE_M / np.cos(np.radians(LAT))) % 360 - 180
    return pd.DataFrame(
        {
            "trajectory_id": f"{ship}-{day}",
            "mmsi": f"{ship:03}",
            "time": FIRST + pd.to_timedelta(minute, "min"),
            "lat": LAT + north / DEGREE_M,
            "lon": lon,
        }
    )


def strait(days, injected=None, seed=0):
    rng, injected = np.random.default_rng(seed), injected or {}
    trips = [
        crossing(ship, day, rng, **{"north_m": rng.uniform(-900, 900)} | injected.get((ship, day), {}))
        for day in days
        for ship in range(SHIPS)
    ]
    return pd.concat(trips, ignore_index=True)


MEETING = {(1, 2): dict(start_min=100, stop=(0, 90), north_m=900), (2, 2): dict(start_min=110, stop=(30, 90))}
LONE_STOP = {(3, 3): dict(start_min=100, stop=(-2000, 90))}
JAM = {(ship, 6): dict(start_min=100 + 4 * ship, slow=8) for ship in range(8, 16)}
INJECTED = MEETING | LONE_STOP | JAM


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    out = tmp_path_factory.mktemp("strait") / "model"
    hf_lmtad.train(strait(range(-20, 0), seed=1), out, steps=150, progress=False)
    return pipeline("trajectory-anomaly", model=str(out))


@pytest.fixture(scope="module")
def points():
    return strait(range(DAYS), INJECTED)


def from_180_m(event):
    return np.hypot((180 - abs(event["lon"])) * np.cos(np.radians(LAT)), event["lat"] - LAT) * DEGREE_M


@pytest.mark.parametrize("is_log", [False, True])
def test_events_are_the_injected_ones_across_longitude_180(detect, points, is_log):
    events = detect.events(points.drop(columns="trajectory_id") if is_log else points)
    assert set(events) >= EVENT_COLUMNS
    assert sorted(events["kind"]) == ["disruption", "encounter"]  # neither the lone stop nor the berth
    jam, meeting = events.sort_values("kind").to_dict("records")
    assert meeting["user_ids"] == ["001", "002"]
    assert abs(meeting["start_time"] - (FIRST + pd.Timedelta(days=2, minutes=130))) < pd.Timedelta(minutes=10)
    assert abs(meeting["end_time"] - (FIRST + pd.Timedelta(days=2, minutes=210))) < pd.Timedelta(minutes=10)
    assert from_180_m(meeting) < 100
    assert (jam["way"], jam["user_ids"]) == ("held_up", [f"{ship:03}" for ship in range(8, 16)])
    assert from_180_m(jam) < 600 and jam["radius_m"] < 1500
    assert abs(jam["start_time"] - (FIRST + pd.Timedelta(days=6, minutes=150))) < pd.Timedelta(minutes=10)


def test_an_ordinary_week_has_no_events(detect):
    events = detect.events(strait(range(7), seed=2))
    assert events.empty and set(events) >= EVENT_COLUMNS


def test_a_jam_at_the_same_hour_of_each_day_is_no_event(detect):
    daily = {(ship, day): how for (ship, _), how in JAM.items() for day in range(DAYS)}
    assert detect.events(strait(range(DAYS), daily)).empty


def test_a_tug_with_its_tow_is_no_encounter(detect):
    points = strait(range(3), {(1, 2): MEETING[1, 2]})
    tow = points[points["trajectory_id"] == "1-2"].assign(trajectory_id="tow", mmsi="999")
    assert detect.events(pd.concat([points, tow.assign(lat=tow["lat"] + 40 / DEGREE_M)])).empty


def met(ships, day, east_m):
    """`MEETING`, for another pair, day and place."""
    ways = zip(ships, MEETING.values(), strict=True)
    return {(ship, day): how | {"stop": (how["stop"][0] + east_m, 90)} for ship, how in ways}


def test_a_pair_that_often_meets_ranks_below_one_that_does_not(detect):
    often = {key: how for day in (1, 2, 3, 6, 7, 8) for key, how in met((1, 2), day, 900 * day - 4200).items()}
    # The model's forecast differs from place to place, so both pairs are judged on the very same meeting.
    strangers, friends = (detect.events(strait(range(DAYS), often | met(ships, 0, 0))) for ships in ((5, 6), (1, 2)))
    assert strangers["user_ids"][0] == ["005", "006"]
    assert friends["score"][friends["start_time"].idxmin()] < strangers["score"][0] - 1


def test_a_class_that_meets_everyone_ranks_below_one_that_does_not(detect):
    boarded = {key: how for day in range(1, 7) for key, how in met((0, day), day, 1200 * day - 4200).items()}
    points = strait(range(7), boarded)
    classes = np.where(points["mmsi"] == "000", "pilot", "cargo")
    unknown, known = (detect.events(own) for own in (points, points.assign(VesselType=classes)))
    assert len(unknown) == 6 and (known["score"] < unknown["score"].max() - 1).all()


def test_five_together_are_no_encounter(detect):
    rank = {(ship, 1): dict(start_min=100, stop=(10 * ship, 90)) for ship in range(5)}
    assert "encounter" not in detect.events(strait(range(3), rank))["kind"].tolist()


def test_what_comes_back_at_the_same_hour_ranks_below_what_does_not(detect):
    convoys = {
        (ship, day): {"start_min": how["start_min"] + 1100 * (day == 6), "slow": 8 if day in (1, 3, 6) else 1}
        for (ship, _), how in JAM.items()
        for day in range(DAYS)
    }
    events = detect.events(strait(range(DAYS), convoys))
    assert events["start_time"][0].day == FIRST.day + 6
    assert events["text"].str.endswith("at this hour on 1 other day").tolist() == [False, True, True]


def test_a_crawl_is_found_though_no_stride_surprised_the_model():
    trip, stride = np.divmod(np.arange(2000 * 20), 20)  # one every 5 minutes, along 2 km of one street
    is_jammed = (trip >= 1000) & (trip < 1015) & (stride >= 5) & (stride < 15)
    took_s = np.random.default_rng(0).lognormal(np.log(10), 0.3, len(trip)) * np.where(is_jammed, 4, 1)
    start_s = 300.0 * trip + 10 * stride
    passages = pd.DataFrame(
        {"row": trip, "start_s": start_s, "end_s": start_s + took_s, "took_s": took_s, "expected_s": took_s}
        | {"space_x": 100.0 * stride, "space_y": 0.0, "space_z": 0.0, "is_under_way": True}
        | dict.fromkeys(WAYS, 0.0)
    )
    reach = Reach(StrideScales(extent_m=2000, fastest_m_s=30, duration_s=200, took_s=(3, 10, 30), numbers=()))
    (jam,) = find_disruptions(Traces(reach, passages, pd.DataFrame(), pd.Series()), np.arange(2000), Dialect(None))
    assert set(jam.rows) >= set(range(1000, 1015)) and len(jam.rows) < 18  # a passer-by may be slow by chance
    assert 500 <= jam.centre[0] < 1500


def test_faulty_positions_of_many_at_once_are_one_event(detect):
    points = strait(range(DAYS), {key: {"start_min": how["start_min"]} for key, how in JAM.items()})
    is_jammed = points["trajectory_id"].isin([f"{ship}-{day}" for ship, day in JAM]) & (points["lon"].abs() > 179.996)
    points.loc[is_jammed, "lat"] += 0.5
    (event,) = detect.events(points).to_dict("records")
    assert (event["way"], len(event["user_ids"])) == ("misplaced", len(JAM))
    assert from_180_m(event) < 1500


def test_members_point_to_their_event_and_are_not_blamed(detect, points):
    events, findings = detect.events(points), detect.findings(points, alert_rate=0.05)
    ids = events.set_index("kind")["event_id"]
    by_trip = findings.groupby("trajectory_id")["event_id"].first()
    jammed = [f"{ship}-{day}" for ship, day in JAM]
    assert (by_trip[jammed] == ids["disruption"]).all()
    assert (by_trip[["1-2", "2-2"]] == ids["encounter"]).all()
    assert by_trip.drop([*jammed, "1-2", "2-2"]).isna().all() and "3-3" in by_trip

    scores = detect.score(points)
    excused = detect.movers(scores, events).set_index("user_id")["score"]
    without = detect.movers(scores[~scores["trajectory_id"].isin(jammed)]).set_index("user_id")["score"]
    pd.testing.assert_series_equal(excused, without)
    assert excused["008"] < detect.movers(scores).set_index("user_id")["score"]["008"]


def test_trips_whose_clock_stands_still_have_findings_and_no_events(detect):
    findings = detect.findings(strait(range(7), INJECTED).assign(time=FIRST), alert_rate=0.2)
    assert len(findings) and findings["event_id"].isna().all()


def test_scan_and_report_hold_both_tables(detect, points, tmp_path, capsys):
    scores = hf_lmtad.scan(points, tmp_path / "scan", steps=100, progress=False)
    events = pd.read_csv(tmp_path / "scan/events.csv").set_index("kind")
    assert json.loads(events.loc["encounter", "user_ids"]) == ["001", "002"]
    assert events.loc["disruption", "start_time"].startswith("2024-03-10T14:")  # by Fiji's clock
    assert events.loc["disruption", "start_time"].endswith("+12:00")
    movers = pd.read_csv(tmp_path / "scan/movers.csv", dtype={"user_id": str})
    again = detect.movers(pd.read_parquet(tmp_path / "scan/scores.parquet"))
    assert movers["user_id"].tolist() == again["user_id"].tolist()
    np.testing.assert_allclose(movers["p_value"], again["p_value"])
    print_findings(scores, tmp_path / "scan")
    assert "001 and 002" in capsys.readouterr().out

    hf_lmtad.write_report(detect, points, tmp_path / "report.html")
    for page in (tmp_path / "report.html", tmp_path / "scan/report.html"):
        assert sorted(event["kind"] for event in stored(page)["events"]) == ["disruption", "encounter"]
        assert len(stored(page)["movers"]) == SHIPS


def test_routines_have_movers_and_no_events(detect_days, town):
    users = town["user_id"].unique()
    days = town["time"].dt.day
    swapped = town[(town["user_id"] == users[1]) & (days % 2 == 0)].assign(user_id=users[0])
    data = pd.concat([town[(town["user_id"] != users[0]) | (days % 2 == 1)], swapped])
    top = detect_days.movers(detect_days.score(data)).iloc[0]
    assert top["user_id"] == users[0] and top["p_value"] < 1e-6 and " days; usually" in top["text"]
    events = detect_days.events(data)
    assert events.empty and set(events) >= EVENT_COLUMNS


def made_up_trips(trips_of, seed):
    """Ordinary scores for each mover's number of trips."""
    rng, count = np.random.default_rng(seed), sum(trips_of)
    behaviour, position = rng.exponential(size=(2, count))
    return pd.DataFrame(
        {
            "user_id": np.arange(len(trips_of)).repeat(trips_of).astype(str),
            "behaviour_score": behaviour,
            "position_score": position,
            "is_anomaly": np.maximum(behaviour, position) > 5,
            "category": np.where(behaviour > position, "behaviour", "position"),
            "odd_kinds": np.where(behaviour > 2.5, rng.choice(["slow", "long_way", "slow,silence"], count), None),
        }
    )


def test_movers_dealt_trips_at_random_are_seldom_suspect_however_busy():
    trips_of = [3, 20, 100, 600] * 100
    movers = pd.concat(movers_table(made_up_trips(trips_of, seed), Cut()) for seed in range(3))
    assert (movers["p_value"] < 0.01).mean() <= 0.01
    assert (movers["p_value"] < 0.2).groupby(movers["trajectories"]).mean().max() <= 0.2
    assert movers.nlargest(30, "score")["trajectories"].eq(600).mean() < 0.5


def test_an_odd_driver_leads_and_a_faulty_unit_is_named_as_that():
    scores = made_up_trips([64, 64, 2000] + [64] * 40, seed=0)
    scores.loc[:63, "odd_kinds"] = None
    scores.loc[:10, ["behaviour_score", "odd_kinds"]] = 3.0, "long_way"
    faulty = ["behaviour_score", "position_score", "is_anomaly", "category", "odd_kinds"]
    scores.loc[64:100, faulty] = 6.0, 9.0, True, "position", "silence"
    buffer = io.BytesIO()
    scores.to_parquet(buffer)
    movers = movers_table(pd.read_parquet(buffer), Cut())
    first, unit = movers.iloc[0], movers.set_index("user_id").loc["1"]
    assert (first["user_id"], first["category"]) == ("0", "behaviour")
    assert first["text"].startswith("Long way round on 11 of 64 trips; usually 1 in ")
    chance = hypergeom.sf(10, len(scores), (scores["odd_kinds"] == "long_way").sum(), 64)
    assert chance / 2 < first["p_value"] < 30 * chance
    assert unit["category"] == "position" and "faulty unit" in unit["text"]
    assert unit["position_p_value"] < 1e-20 and unit["p_value"] > 0.05


def test_a_mover_who_is_never_odd_is_no_suspect():
    scores = made_up_trips([300] * 10, seed=0)
    scores.loc[:299, ["behaviour_score", "is_anomaly", "odd_kinds"]] = 0.0, False, None
    assert movers_table(scores, Cut()).set_index("user_id").loc["0", "p_value"] == 1


@pytest.mark.parametrize("users", [[], [None] * 50, ["one"] * 50])
def test_with_nobody_to_compare_nobody_is_suspect(users):
    movers = movers_table(made_up_trips([len(users)], seed=0).assign(user_id=users), Cut())
    assert movers["p_value"].tolist() == [1] * len(set(filter(None, users)))


def test_movers_refuses_what_is_not_scores(detect, points):
    for wrong in (points, "trips.csv"):
        with pytest.raises(hf_lmtad.InputError, match="the table that score returns"):
            detect.movers(wrong)


def test_the_tail_of_a_streak_is_near_the_exact_one():
    rng = np.random.default_rng(0)
    present, usual, known_from = rng.integers(3, 60, 300), rng.uniform(0.01, 0.2, 300), rng.integers(20, 2000, 300)
    odd = np.ceil(present * rng.uniform(4 * usual, 1)).astype(int)
    alpha, beta = usual * known_from, (1 - usual) * known_from
    exact = [
        -np.log(betabinom.pmf(np.arange(k, n + 1), n, a, b).sum())
        for k, n, a, b in zip(odd, present, alpha, beta, strict=True)
    ]
    np.testing.assert_allclose(_tail_nats(odd, present, usual, known_from), exact, atol=0.3)


@pytest.mark.parametrize(("rows", "text"), [([1, 2], "jam"), ([2, 3, 4], "jam. The same befell 2 more within 150 m")])
def test_a_knock_on_is_told_only_if_it_adds_trips(rows, text):
    core = Happening("disruption", 0, 600, np.zeros(3), 100, np.array([0, 1, 2]), 9, "jam", "held_up")
    beside = replace(core, centre=np.array([50.0, 0, 0]), rows=np.array(rows))
    assert [own.text for own in _with_knock_ons([core, beside], 1000, Dialect(None))] == [text]
