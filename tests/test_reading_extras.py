"""Numeric columns, what moves, and the fix that follows a trip."""

import numpy as np
import pandas as pd
import pytest

from hf_lmtad.corpus import cut_of, from_records, load_corpus, notes_of, to_trajectories


def log(**columns):
    times = 1_700_000_000 + np.array([0, 60, 120, 90_000, 90_060, 90_120])
    return pd.DataFrame({"time": times, "lat": 41 + np.arange(6) / 100, "lon": -8.6} | columns)


def test_altitude_is_kept_and_other_numbers_when_asked():
    frame = log(altitude_ft=[1, 2, None, 4, 5, 6], sog=np.arange(6.0), cog=9)
    corpus = load_corpus(frame[::-1], numbers=["sog"])
    points, cut = to_trajectories(corpus), cut_of(corpus)
    np.testing.assert_equal(points.numbers, {"altitude": np.array([1, 2, np.nan, 4, 5, 6]), "sog": np.arange(6.0)})
    assert cut.altitude_unit == "ft"
    assert any("'cog'" in line and "--numbers" in line for line in notes_of(corpus))
    assert points.take(np.array([1])).numbers["sog"].tolist() == [3, 4, 5]
    np.testing.assert_equal(from_records([frame.to_dict("list")], cut).numbers, points.numbers)
    later = to_trajectories(load_corpus(log(), like=cut))
    np.testing.assert_equal(later.numbers, dict.fromkeys(["altitude", "sog"], np.full(6, np.nan)))


@pytest.mark.parametrize(
    ("columns", "mover", "labels"),
    [
        ({"MMSI": 1, "VesselName": "Ada", "VesselType": 70}, "ship", {"mover_name": "Ada", "mover_class": "70"}),
        ({"icao24": "4b", "callsign": "SWR1 "}, "aircraft", {"mover_name": "SWR1"}),
        ({"callsign": "SWR1", "altitude": 9}, "aircraft", {}),
        ({"collar_id": 1, "species": "gnu"}, "animal", {"mover_class": "gnu"}),
        ({"taxi_id": 1, "shipment": 2}, None, {}),
    ],
)
def test_the_columns_say_what_moves(columns, mover, labels):
    corpus = load_corpus(log(**columns))
    assert cut_of(corpus).mover == mover
    assert {name: values[0] for name, values in to_trajectories(corpus).labels.items()} == labels


def test_a_cut_trip_knows_its_tracks_next_fix():
    trips = to_trajectories(load_corpus(pd.concat([log(user_id="a"), log(user_id="b")])))
    np.testing.assert_equal(trips.next_time_s, [1_700_090_000, np.nan] * 2)
    np.testing.assert_equal(trips.take(np.array([1, 2])).next_y, [np.nan, 41.03])
    assert np.isnan(to_trajectories(load_corpus(log(trip_id=[1, 1, 1, 2, 2, 2]))).next_x).all()
