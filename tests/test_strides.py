"""The geometry and arithmetic behind behaviour, against plain reimplementations."""

import numpy as np
import pytest
from pyproj import Geod

from hf_lmtad.corpus import Cut, from_records
from hf_lmtad.model.passes import Whole
from hf_lmtad.recipes.route.believing import believe
from hf_lmtad.recipes.route.bins import Bins, Forecast
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE, SHORT, walk
from hf_lmtad.tokenization.scheme import StrideScales

SCALES = StrideScales(extent_m=6400, fastest_m_s=50)
PLANE = Cut(geographic=False, origin_is_real=True)


def strides_of(track, length=SHORT, cut=PLANE):
    run = Whole(from_records([track], cut))
    return walk(run, believe(run, SCALES), SCALES, length).rows


def eastwards(seconds, speed_m_s=10.0):
    seconds = np.asarray(seconds, float)
    return {"x": speed_m_s * seconds, "y": 0 * seconds, "time": 1.7e9 + seconds}


@pytest.mark.parametrize("seed", range(5))
def test_a_stride_ends_at_the_first_fix_outside_its_circle_also_across_longitude_180(seed):
    rng, sphere = np.random.default_rng(seed), Geod(a=6_371_000, f=0)
    lon, lat = 179.999 + rng.normal(0, 8e-4, 200).cumsum(), 60 + rng.normal(0, 4e-4, 200).cumsum()
    track = {"lon": (lon + 180) % 360 - 180, "lat": lat, "time": 1.7e9 + 20 * np.arange(200)}
    starts = [0]
    for i in range(200):
        if sphere.inv(lon[starts[-1]], lat[starts[-1]], lon[i], lat[i])[2] >= SCALES.extent_m * LENGTHS[MIDDLE]:
            starts.append(i)
    rows = strides_of(track, MIDDLE, Cut())
    assert rows["start"].tolist() == starts
    assert rows["is_open"].tolist() == [False] * (len(starts) - 1) + [True]


@pytest.mark.parametrize("gap_s", [1, 7, 60])
def test_a_strides_time_does_not_depend_on_the_sampling_rate(gap_s):
    rows = strides_of(eastwards(np.arange(0, 600, gap_s)))[:-1]
    np.testing.assert_allclose(rows["took_s"], 10)
    np.testing.assert_allclose(rows["silence_s"], gap_s)


def test_a_gap_is_a_silence_if_the_mover_moved_and_a_stop_if_not():
    moved = eastwards([0, 5, 10, 15, 1015, 1020, 1025, 1030])
    assert np.nanmax(strides_of(moved)["silence_s"]) == 1000
    stood = strides_of(moved | {"x": 50.0 * np.array([0, 1, 2, 3, 3, 4, 5, 6])})
    assert (np.nanmax(stood["silence_s"]), np.nanmax(stood["took_s"])) == (5, 1010)


@pytest.mark.parametrize("faulty", [[0], [12], [12, 13, 14], [29], list(range(18, 30))])
def test_impossible_fixes_leave_no_trace_in_the_strides_that_are_judged(faulty):
    track = eastwards(15 * np.arange(30))
    track["y"][faulty] = 80_000
    run = Whole(from_records([track], PLANE))
    assert np.nanmax(believe(run, SCALES).excess) > 1
    rows = strides_of(track)
    judged = rows[~rows["is_unseen"] & ~rows["is_open"]]
    assert len(judged) >= 17
    np.testing.assert_allclose(judged["took_s"], 10)
    np.testing.assert_allclose(judged[["north_m", "silence_s"]].tolist(), [(0, 15)] * len(judged))


def test_a_long_bad_start_does_not_hide_a_later_stop():
    track = eastwards(15 * np.arange(100))
    track["y"][:15] = 12_000
    track["time"][70:] += 7200
    rows = strides_of(track)
    assert np.nanmax(rows["took_s"][~rows["is_unseen"]]) > 3600


def test_a_forecasts_tails_and_quantiles_are_those_of_the_values_in_its_bins():
    values = np.random.default_rng(0).lognormal(3, 0.6, 200_000)
    bins = Bins(centre=15, unit=1, per_unit=8, below=20, size=48, is_log=True)
    chances = np.bincount(bins.codes(values), minlength=bins.size) / len(values)
    asked = np.array([6.0, 20.0, 55.0, 80.0])
    forecast = Forecast(bins, np.tile(chances, (len(asked), 1)))
    np.testing.assert_allclose(np.exp(-forecast.nats_at_least(asked)), (values >= asked[:, None]).mean(1), rtol=0.12)
    np.testing.assert_allclose(np.exp(-forecast.nats_at_most(asked)), (values <= asked[:, None]).mean(1), rtol=0.12)
    np.testing.assert_allclose(forecast.quantile(0.9), np.quantile(values, 0.9), rtol=0.02)
