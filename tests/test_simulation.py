import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from hf_lmtad.errors import InputError
from hf_lmtad.simulation import simulate_city, simulate_town


def trips_of(points):
    before = points.groupby("trajectory_id")[["lon", "lat"]].shift()
    step_m = Geod(ellps="WGS84").inv(before.lon, before.lat, points.lon, points.lat)[2]
    return (
        points.assign(step_m=step_m, still=step_m < 30)
        .groupby("trajectory_id")
        .agg(
            label=("label", "first"),
            points=("lat", "size"),
            fastest_m=("step_m", "max"),
            length_m=("step_m", "sum"),
            still=("still", "sum"),
            longest_gap=("time", lambda times: times.diff().max()),
        )
    )


@pytest.mark.parametrize("simulate", [simulate_city, simulate_town])
def test_the_seed_decides_everything(simulate):
    pd.testing.assert_frame_equal(simulate(30, seed=4), simulate(30, seed=4))
    assert not simulate(30, seed=4).equals(simulate(30, seed=5))


@pytest.mark.parametrize("seed", range(8))
def test_normal_trips_are_plausible(seed):
    points = simulate_city(200, seed, anomaly_share=0)
    trips = trips_of(points)
    assert len(trips) == 200 and set(trips.label) == {"normal"}
    assert trips.points.between(20, 60).all()
    assert trips.fastest_m.max() / 15 < 25
    assert (points.groupby("trajectory_id").time.diff().dropna() == pd.Timedelta(seconds=15)).all()
    assert str(points.time.dt.tz) == "UTC" and points.notna().all().all()


def test_planted_trips_are_what_their_labels_say():
    trips = trips_of(simulate_city(600, anomaly_share=0.2))
    assert (trips.label != "normal").sum() == 120
    typical = trips.groupby("label").median()
    normal = typical.loc["normal"]
    assert (typical.fastest_m[["jump", "detour", "speeding"]] > 2 * normal.fastest_m).all()
    assert typical.length_m["long-way"] > 1.7 * normal.length_m
    assert typical.still["long-stop"] > normal.still + 15
    speed = typical.length_m / typical.points
    assert speed["slow"] < speed["normal"] / 2
    assert (typical.length_m[["circling", "turn-back"]] > 1.5 * normal.length_m).all()
    assert set(trips.label[trips.longest_gap > pd.Timedelta(seconds=15)]) == {"silence"}
    assert typical.longest_gap["silence"] > pd.Timedelta(minutes=3)


@pytest.mark.parametrize("seed", range(3))
def test_outliers_change_for_a_fortnight(seed):
    visits = simulate_town(seed=seed)
    assert (visits.groupby("user_id").time.diff().dropna() > pd.Timedelta(0)).all()
    assert (visits.groupby("venue_id")[["place", "lat", "lon", "area"]].nunique() == 1).all().all()
    changed = visits[visits.label != "normal"]
    assert (changed.time.dt.date.groupby(changed.user_id).nunique() == 14).all()
    assert changed.groupby("label").user_id.nunique().to_dict() == {"hunger": 2, "social": 2, "work": 2}

    days = pd.crosstab([visits.label, visits.user_id, visits.time.dt.date], visits.place).groupby("label").mean()
    assert days.Workplace["work"] == 0 and days.Workplace["normal"] > 0.7
    assert days.Restaurant["hunger"] > 3 * days.Restaurant["normal"]
    pubs = visits[visits.place == "Pub"].groupby(["label", "user_id"]).venue_id.nunique()
    assert pubs["social"].min() > np.median(pubs["normal"])


def test_the_smallest_sizes_work_and_smaller_ones_are_refused():
    assert simulate_city(1).trajectory_id.nunique() == 1
    assert set(simulate_town(1, 1).label) == {"normal"}
    for call in (lambda: simulate_city(0), lambda: simulate_city(anomaly_share=2), lambda: simulate_town(days=0)):
        with pytest.raises(InputError):
            call()
