"""Each kind of behaviour, planted in a simulated ferry service whose every figure is known."""

import re

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.cli import main
from tests import simulated_exports
from tests.helpers import assert_same_result

SPEED_M_S, GAP_S, LENGTH_M = 5.0, 60, 20_000
START_S = 1_700_000_000  # 22:13 on 14 November 2023
HALF_WAY = 35  # a fix


def voyage(rng, lane_m=0):
    """East along a lane, to a berth at which some ships lie for up to three hours."""
    x = np.arange(0, LENGTH_M, SPEED_M_S * GAP_S * rng.uniform(0.9, 1.1))
    x = np.append(x, np.full(rng.integers(1, 180) if rng.random() < 0.3 else 1, LENGTH_M))
    return timed(x + rng.normal(0, 8, len(x)), lane_m + rng.normal(0, 8, len(x)), rng)


def timed(x, y, rng):
    oil = rng.normal(80, 2) + rng.normal(0, 0.3, len(x))
    return {"x": x, "y": y, "time": START_S + GAP_S * np.arange(len(x)), "Öltemperatur": oil}


@pytest.fixture(scope="module")
def service():
    """Three ships keep to each of two lanes, 60 km apart."""
    rng, voyages = np.random.default_rng(0), []
    for number in range(1002):
        own = pd.DataFrame(voyage(rng, lane_m=60_000 * (number % 2)))
        own["time"] += 6 * 3600 * number
        voyages.append(own.assign(trajectory_id=f"v{number}", mmsi=f"ship-{number % 6}"))
    return pd.concat(voyages)


@pytest.fixture(scope="module")
def model(service, tmp_path_factory):
    options = {"numbers": ["Öltemperatur"], "crs": "metres", "steps": 600, "alert_rate": 0.02, "progress": False}
    return hf_lmtad.train(service, tmp_path_factory.mktemp("ferries") / "model", **options)


@pytest.fixture(scope="module")
def detect(model):
    return pipeline("trajectory-anomaly", model=str(model))


def planted(x=(), y=0.0, resume=HALF_WAY):
    """A voyage at the usual speed, with these fixes put in half way."""
    rng, along = np.random.default_rng(1), np.arange(0, LENGTH_M, SPEED_M_S * GAP_S)
    x = along[HALF_WAY] + np.asarray(x, float)
    y = np.concatenate([np.zeros(HALF_WAY), y + 0 * x, np.zeros(len(along) - resume)])
    x = np.concatenate([along[:HALF_WAY], x, along[resume:]])
    return timed(x + rng.normal(0, 8, len(x)), y + rng.normal(0, 8, len(x)), rng) | {"mmsi": "ship-0"}


def without(track, fixes):
    return {name: values if isinstance(values, str) else np.delete(values, fixes) for name, values in track.items()}


TURNS = np.linspace(0, 6 * np.pi, 60)
THERE_AND_BACK = 300.0 * np.r_[0:-20:-1, -20:0]
PLANTED = {
    "long_stop": (planted(np.zeros(130)), r"stopped 2 h 1\d min where ships usually pass in \d+ s"),
    "slow": (planted(np.arange(0, 7500, 100), resume=60), r"at 3\.\d knots where ships usually do (9\.\d|10) knots"),
    "silence": (without(planted(), range(HALF_WAY, 60)), r"silent for 26 min and next heard 4\.2 NM away"),
    "circling": (planted(900 * np.sin(TURNS), 900 - 900 * np.cos(TURNS)), r"circling: .* turning through"),
    "turn_back": (planted(THERE_AND_BACK), r"turned back from (east to west|west to east)"),
    "wrong_way": (planted(THERE_AND_BACK), r"the wrong way: \d\.\d NM where about 3 known movers go the other way"),
    "long_way": (planted(THERE_AND_BACK), r"a long way round: 1[67]\.\d NM to end 10\.7 NM from the start"),
    "rare_route": (planted(np.arange(0, 7500, 300), 3000 * np.sin(np.linspace(0, np.pi, 25)), 60), r"where 0 of"),
    "too_fast": (planted(np.arange(0, 9000, 540), resume=65), r"at 1[678] knots"),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_each_kind_is_found_placed_and_put_in_true_words(detect, kind):
    track, words = PLANTED[kind]
    assert detect(track)["is_anomaly"] or kind == "too_fast"  # which is barely faster than possible
    result = detect(track, kinds=[kind])
    (span,) = result["spans"]
    assert (result["category"], result["position_score"], span["kind"]) == ("behaviour", None, kind)
    assert re.search(words, span["text"]), span["text"]
    assert span["start"] <= len(track["x"]) - 5 and span["end"] >= HALF_WAY
    assert f"({pd.Timestamp(track['time'][span['start']], unit='s'):%H:%M} on 1" in span["text"]


def test_a_stop_is_judged_by_its_place(detect):
    under_way = planted()
    at_berth = timed(
        *(np.append(under_way[name], np.full(130, end)) for name, end in (("x", LENGTH_M), ("y", 0))),
        np.random.default_rng(0),
    )
    assert not detect(at_berth | {"mmsi": "ship-0"}, kinds="long_stop")["is_anomaly"]
    assert detect(PLANTED["long_stop"][0])["spans"][0]["kind"] == "long_stop"


def test_a_silence_that_cuts_a_log_into_two_trips_is_found(detect):
    log = pd.DataFrame(planted())
    log.loc[HALF_WAY:, "time"] += 2 * 86_400
    scores = detect.score(log.drop(range(HALF_WAY, HALF_WAY + 10)))
    assert len(scores) == 2
    assert scores["reason"][0].startswith("Silent for 2 days and next heard 1.8 NM away")
    assert scores["spans"][0][0]["end_time"] == scores["start_time"][1]


def test_a_stop_with_the_logger_off_lasts_until_the_next_fix(detect):
    log = pd.DataFrame(planted(np.zeros(2)))
    log.loc[HALF_WAY + 1 :, "time"] += 12 * 3600
    stop = detect.findings(log, kinds="long_stop").iloc[0]
    assert stop["text"].startswith("Stopped at least 12 h") and "no fix for 12 h 1 min of it" in stop["text"]
    assert stop["end_time"].timestamp() == log["time"][HALF_WAY + 1]


def test_an_impossible_fix_is_always_reported_and_leaves_behaviour_alone(detect):
    for track in (planted(), PLANTED["long_stop"][0]):
        faulty = track | {"y": track["y"] + 50_000 * (np.arange(len(track["y"])) == 10)}
        clean, result = detect(track), detect(faulty, alert_rate=0.005)
        assert result["is_anomaly"]
        assert result["behaviour_score"] == pytest.approx(clean["behaviour_score"], abs=0.7)
        assert result["position_score"] > clean["position_score"] + 5
        assert any(
            span["start"] == 10 and "an impossible fix: 27.0 NM north" in span["text"] for span in result["spans"]
        )
    assert "long_stop" in [span["kind"] for span in detect(faulty)["spans"]]
    assert not detect(planted() | {"y": faulty["y"][:67]}, kinds="behaviour")["is_anomaly"]


def test_a_column_of_any_name_is_judged_by_its_value_and_gaps_in_it_are_nothing(detect):
    track = planted()
    hot = detect(track | {"Öltemperatur": track["Öltemperatur"] + 25})
    assert hot["spans"][0]["kind"] == "Öltemperatur"
    assert re.match(r"Öltemperatur was 10\d where it is usually 7\d(\.\d)? to 8\d", hot["reason"])
    lacking = np.where(np.arange(len(track["x"])) % 20 < 15, np.nan, track["Öltemperatur"])
    for record in (track | {"Öltemperatur": lacking}, {name: track[name] for name in ("x", "y", "time")}):
        assert not detect(record)["is_anomaly"]


def test_a_ship_in_anothers_lane_is_out_of_its_range_and_a_newcomer_is_not(detect):
    track = planted()
    assert re.match(r"Up to 3\d\.\d NM outside its usual range", detect(track | {"mmsi": "ship-1"})["reason"])
    assert not detect(track | {"mmsi": "new"})["is_anomaly"]


@pytest.mark.parametrize("every", [1, 4])
def test_new_voyages_keep_to_the_alert_rate_at_any_sampling_rate(detect, every):
    rng = np.random.default_rng(2)
    tracks = [{name: values[::every] for name, values in voyage(rng).items()} for _ in range(300)]
    flags = [result["is_anomaly"] for result in detect(tracks, alert_rate=0.1)]
    assert 0.02 < np.mean(flags) < 0.2


def test_live_scores_are_batchs_with_faults_and_numbers(detect):
    track = pd.DataFrame(PLANTED["circling"][0]).assign(trajectory_id="live")
    track.loc[[0, 20, 50, 51], "y"] += 50_000
    track.loc[70:, "Öltemperatur"] += 25
    monitor = detect.monitor()
    live = monitor.update(track)
    for end in (2, 3, 21, 22, 52, 60, 80, len(track)):
        batch = detect(track[:end].to_dict("list"), finished=False)
        for name in ("score", "behaviour_score", "position_score"):
            assert live[name][end - 1] == pytest.approx(batch[name], abs=1e-3)
    assert_same_result(monitor.finish("live"), detect(track.to_dict("list")))


def test_kinds_reach_the_command_line_and_a_wrong_one_is_named(model, detect, service, tmp_path, capsys):
    service[:3000].to_csv(tmp_path / "data.csv", index=False)
    main(["score", str(model), str(tmp_path / "data.csv"), "--kinds", "slow,silence", "--out", str(tmp_path / "a.csv")])
    expected = detect.score(tmp_path / "data.csv", kinds=["silence", "slow"])["score"]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["score"], expected, atol=1e-4)
    with pytest.raises(hf_lmtad.InputError, match=r"'stops', and this model finds .*long_stop"):
        hf_lmtad.scan(service, tmp_path / "scan", kinds=["stops"], crs="metres")


def test_dashes_between_halts_are_not_fast_running(detect):
    def kinds_of(moves_m):
        return {span["kind"] for span in detect(planted(np.cumsum(moves_m), resume=65), kinds="too_fast")["spans"]}

    assert kinds_of([560] * 16) == {"too_fast"}
    assert kinds_of([560, 560, 560, 560, 0, 0, 0, 0, 0, 0] * 4) == set()


def test_circling_is_told_from_its_first_turn(detect):
    (span,) = detect(PLANTED["circling"][0], kinds="circling")["spans"]
    assert span["start"] <= HALF_WAY + 5
    assert 900 < int(re.search(r"through ([\d,]+)°", span["text"])[1].replace(",", "")) < 1200  # three circles


def test_nights_at_a_berth_with_the_logger_off_rank_far_below_a_stop_in_the_channel(tmp_path):
    log = simulated_exports.ships().files["ais.csv"].reset_index(drop=True)
    halted = log.index[(log["MMSI"] == log["MMSI"].max()) & log["BaseDateTime"].str.startswith("2024-01-05")][15:]
    log.loc[halted[:50], ["LAT", "LON"]] = log.loc[halted[0], ["LAT", "LON"]].to_numpy(float)
    log.loc[halted[50:66], "LAT"] = np.linspace(log["LAT"][halted[0]], log["LAT"][halted[66]], 16)
    scores = hf_lmtad.scan(log, tmp_path / "scan", kinds="long_stop", steps=60, progress=False)
    first, second = scores.nlargest(2, "behaviour_score").itertuples()
    assert halted[0] in first.rows and re.match(r"Stopped (at least )?(49|5\d) min where ships usually", first.reason)
    assert first.behaviour_score > second.behaviour_score + 3
