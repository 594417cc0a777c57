from itertools import pairwise

import numpy as np
import pandas as pd
import polars
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.scoring.register import NEW
from tests.helpers import assert_same_result, long_trip, numbers, records


def points_of(record):
    return pd.DataFrame(record).to_dict("records")


def interleaved(trajectories, rng):
    queues = [iter(points_of(record)) for record in trajectories]
    turns = rng.permutation(np.arange(len(queues)).repeat([len(record["time"]) for record in trajectories]))
    return [next(queues[turn]) for turn in turns]


def in_batches(monitor, feed, rng):
    bounds = np.unique([0, *rng.integers(len(feed), size=len(feed) // 5), len(feed)])
    return [result for start, end in pairwise(bounds) for result in monitor.update(feed[start:end])]


@pytest.fixture(scope="module")
def thinning_model(tmp_path_factory, city):
    return hf_lmtad.train(
        city[:10_000], tmp_path_factory.mktemp("thin") / "m", size="tiny", steps=5, thin_s=40, context="weekday"
    )


@pytest.fixture(scope="module")
def detect_cells(paper_route_model):
    """Its steps are the quickest, for long feeds that test opening and closing, in which the recipe has no part."""
    return pipeline("trajectory-anomaly", model=str(paper_route_model))


@pytest.fixture(scope="module")
def combined_paper_model(tmp_path_factory, town):
    options = {"recipe": "paper", "predict": ["place", "distance", "arrival"]}
    return hf_lmtad.train(town, tmp_path_factory.mktemp("combined") / "m", size="tiny", steps=5, **options)


@pytest.mark.parametrize(
    "model",
    [
        "route_model",
        "paper_route_model",
        "thinning_model",
        "routine_model",
        "paper_routine_model",
        "combined_paper_model",
    ],
)
def test_streaming_equals_batch_scoring_of_every_prefix(request, model, city, town):
    detect, rng = pipeline("trajectory-anomaly", model=str(request.getfixturevalue(model))), np.random.default_rng(0)
    if detect.cut.kind == "route":
        some = [*records(city, count=5), long_trip(city, 12) | {"trajectory_id": "long"}]
    else:
        some = records(town[town["time"] < "2024-01-02"], "day", 5)
        busy = town[town["user_id"] == "person-09"][:70]
        some.append(busy.assign(time=pd.date_range("2024-01-01 01:00", periods=70, freq="15min")).to_dict("list"))
    assert len(some[-1]["time"]) > 2 * detect.model.config.n_positions or model == "combined_paper_model"
    monitor = detect.monitor(alert_rate=0.2)
    updates = in_batches(monitor, interleaved(some, rng), rng)
    for record in some:
        whole = detect(record, alert_rate=0.2)
        live = [update for update in updates if update["trajectory_id"] == whole["trajectory_id"]]
        cut = [{k: v[:n] if isinstance(v, list) else v for k, v in record.items()} for n in range(1, len(live) + 1)]
        prefixes = detect(cut, finished=False, alert_rate=0.2)
        np.testing.assert_allclose(
            numbers(u["surprisal"] for u in live), numbers(p["surprisal"][-1] for p in prefixes), atol=1e-4
        )
        for name in ("score", "perplexity", "p_value"):
            np.testing.assert_allclose(
                numbers(u[name] for u in live), numbers(p[name] for p in prefixes), rtol=1e-4, atol=1e-4
            )
        assert [(u["alert"], u["status"]) for u in live] == [(p["is_anomaly"], p["status"]) for p in prefixes]
        final = monitor.finish(whole["trajectory_id"])
        assert_same_result(final, whole)
        assert final["start_time"] == whole["start_time"]
    readings = monitor._judges.scores[NEW].stepper.readings.values()
    assert len(monitor) == sum(len(reading.cache) for reading in readings) == 0


def test_a_cache_that_turns_to_16_bits_keeps_its_scores(detect_routes, city, monkeypatch):
    feed = city[:3000].iloc[city[:3000].groupby("trajectory_id").cumcount().argsort(kind="stable")]
    monkeypatch.setattr("hf_lmtad.model.cache._MOST_EXACT_BYTES", 1 << 30)
    exact = detect_routes.monitor(idle="never").update(feed)
    monkeypatch.setattr("hf_lmtad.model.cache._MOST_EXACT_BYTES", 1 << 19)
    monitor = detect_routes.monitor(idle="never")
    packed = monitor.update(feed)
    assert all(
        reading.cache.stores[0].dtype == np.int16 for reading in monitor._judges.scores[NEW].stepper.readings.values()
    )
    for name in ("surprisal", "score"):
        np.testing.assert_allclose(numbers(packed[name]), numbers(exact[name]), atol=3e-3)


def test_the_alert_rate_is_a_share_of_trajectories(detect_routes):
    points = hf_lmtad.simulate_city(2000, anomaly_share=0).sort_values("time")
    updates = detect_routes.monitor(alert_rate=0.1).update(points)
    assert 0.03 < updates["alert"].eq(True).groupby(updates["trajectory_id"]).any().mean() < 0.15


def test_bad_points_change_nothing(detect_routes, city):
    (trip,), monitor = records(city, count=1), detect_routes.monitor()
    points = points_of(trip)
    bad = [
        points[4],
        points[2],
        points[5] | {"lat": 91},
        points[5] | {"time": "soon"},
        points[5] | {"time": None},
        {"a": 1},
        7,
    ]
    updates = monitor.update([*points[:5], *bad, *points[5:]])
    assert [update["status"] for update in updates[5:12]] == ["repeated", "repeated", *["invalid"] * 5]
    assert_same_result(monitor.finish(points[0]["trajectory_id"]), detect_routes(trip))
    with pytest.raises(hf_lmtad.InputError, match="no live trajectory"):
        monitor.finish(points[0]["trajectory_id"])


@pytest.mark.parametrize("options", [{}, {"max_live": 2}, {"max_points": 7}])
def test_every_point_ends_in_a_delivered_result(detect_cells, city, options):
    feed, monitor, closed = city[:1500].sort_values("time").to_dict("records"), detect_cells.monitor(**options), []
    for start in range(0, len(feed), 40):
        closed += [result for update in monitor.update(feed[start : start + 40]) for result in update["closed"]]
        assert len(monitor) <= options.get("max_live", 40)
    assert len(closed) > 20
    assert sum(result["n_points"] for result in closed + monitor.finish_all()) == len(feed)
    assert max(result["n_points"] for result in closed) <= options.get("max_points", 1000)


def test_one_wrong_clock_closes_no_other_trajectory(detect_routes, city):
    (trip,), monitor = records(city, count=1), detect_routes.monitor()
    points = points_of(trip)
    future = [point | {"trajectory_id": "wrong", "time": point["time"] + pd.Timedelta(days=900)} for point in points]
    assert not any(monitor.update(point)["closed"] for point in [*points[:5], *future, *points[5:]])
    assert [result["trajectory_id"] for result in monitor.advance(points[-1]["time"] + pd.Timedelta("2h"))] == [
        trip["trajectory_id"][0]
    ]


def test_a_wrong_clock_among_the_others_does_not_stop_idle_closing(detect_cells, city):
    feed, counts = city[:3000].sort_values("time").to_dict("records"), []
    for has_wrong_clock in (False, True):
        monitor, closed = detect_cells.monitor(), set()
        for start in range(0, len(feed), 10):
            wrong = feed[start] | {"trajectory_id": "wrong", "time": feed[start]["time"] - pd.Timedelta(weeks=1024)}
            updates = monitor.update(feed[start : start + 10] + [wrong] * has_wrong_clock)
            closed |= {result["trajectory_id"] for update in updates for result in update["closed"]}
        counts.append(len(closed))
    assert counts[1] >= 0.9 * counts[0] > 50


def test_one_time_in_the_future_does_not_silence_its_trajectory(detect_routes, detect_days, city, town):
    for detect, points in (
        (detect_routes, points_of(records(city, count=1)[0])),
        (detect_days, town[:20].to_dict("records")),
    ):
        points[4]["time"] += pd.Timedelta(days=365)
        monitor, spared = detect.monitor(), detect.monitor()
        updates, expected = monitor.update(points), spared.update(points[:4] + points[5:])
        assert updates.pop(4)["status"] == "early"
        assert [(u["n_points"], len(u["closed"])) for u in updates] == [
            (u["n_points"], len(u["closed"])) for u in expected
        ]
        for ours, theirs in zip(monitor.finish_all(), spared.finish_all(), strict=True):
            assert_same_result(ours, theirs)


def test_vehicles_that_number_their_own_trips_stay_apart(detect_routes, city):
    trips = [
        trip | {"trajectory_id": "1", "user_id": user} for trip, user in zip(records(city, count=2), "AB", strict=True)
    ]
    monitor, rng = detect_routes.monitor(), np.random.default_rng(0)
    in_batches(monitor, [points_of(trips[0])[0], *interleaved(trips, rng)], rng)
    for name, trip in zip(("1", "B/1"), trips, strict=True):
        assert_same_result(monitor.finish(name), detect_routes(trip))


def test_another_points_zone_does_not_change_a_local_time(detect_routes, city):
    (trip,), monitor = records(city, count=1), detect_routes.monitor()
    trip["time"] = [time.tz_localize(None) for time in trip["time"]]
    other = {"trajectory_id": "other", "lat": 47.2, "lon": 2.2, "time": "2024-07-01T10:00:00Z"}
    for i, point in enumerate(points_of(trip)):
        monitor.update([point, other] if i == 5 else [point])
    final = monitor.finish(trip["trajectory_id"][0])
    assert_same_result(final, detect_routes(trip))
    assert final["start_time"] == detect_routes(trip)["start_time"]


def test_the_column_that_split_the_training_data_splits_live_trips(city, tmp_path):
    log = city[:4000].assign(user_id=city["trajectory_id"], occupied=city.groupby("trajectory_id").cumcount() > 12)
    log = log.drop(columns="trajectory_id")
    hf_lmtad.train(log, tmp_path / "m", size="tiny", steps=2, split_by="occupied")
    detect, cab = pipeline("trajectory-anomaly", model=str(tmp_path / "m")), log[log["user_id"] == "trip-0001"]
    monitor = detect.monitor()
    live = [*monitor.update(polars.from_pandas(cab))["closed"].sum(), *monitor.finish_all()]
    assert [result["n_points"] for result in live] == [13, len(cab) - 13]
    np.testing.assert_allclose([result["score"] for result in live], detect.score(cab)["score"], atol=1e-4)
    named = cab.assign(trajectory_id="fare")
    monitor.update(named)
    assert [monitor.finish("fare")["n_points"]] == detect.score(named)["n_points"].tolist() == [len(cab)]


def test_visits_at_one_time_finish_as_in_batch(detect_days, town):
    (day,) = records(town, "day", 1)
    day["time"][1] = day["time"][0]
    for order in ([0, 1], [1, 0]):
        monitor, points = detect_days.monitor(), points_of(day)
        monitor.update([points[i] for i in order] + points[2:])
        assert_same_result(monitor.finish_all()[0], detect_days(day))


def test_a_new_day_closes_the_last(detect_days, town):
    first, second = records(town, "day", 2)
    monitor = detect_days.monitor()
    monitor.update(first)
    (closed,) = monitor.update(points_of(second)[0])["closed"]
    assert_same_result(closed, detect_days(first))
    assert monitor.update(points_of(first)[-1])["status"] == "late"


def test_state_survives_a_restart(detect_routes, city, tmp_path):
    feed = interleaved(records(city, count=6), np.random.default_rng(0))
    before, after = detect_routes.monitor(), detect_routes.monitor()
    before.update(feed[:90])
    before.save(tmp_path / "state.json")
    after.restore(tmp_path / "state.json")
    ours, theirs = (numbers(update["score"] for update in monitor.update(feed[90:])) for monitor in (after, before))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
