"""A scan's model, given the data that was scanned: each trajectory goes to the fold that never saw it."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.corpus import cut_of, from_records, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.scoring.register import NEW, Register
from hf_lmtad.training.splits import split_corpus
from tests.helpers import assert_same_result, numbers, records

COMPARED = ["trajectory_id", "perplexity", "score", "p_value", "is_anomaly", "status", "reason"]


def load(scanned, **options):
    return pipeline("trajectory-anomaly", model=str(scanned / "model"), **options)


def assert_scores_as_the_scan(detect, scanned):
    expected = pd.read_parquet(scanned / "scores.parquet")[COMPARED]
    pd.testing.assert_frame_equal(
        detect.score(scanned.parent / "data.csv")[COMPARED], expected, check_dtype=False, atol=1e-4
    )


def folds_of(register, points, **options):
    corpus = hf_lmtad.load_corpus(points, **options)
    return pd.Series(register.fold_of(to_trajectories(corpus)), list(corpus["trajectory_id"]))


def register_of(points, rng, **options):
    corpus = hf_lmtad.load_corpus(points, **options)
    fold = pd.Series(rng.integers(3, size=len(corpus)), list(corpus["trajectory_id"]))
    return Register.of(corpus, fold.to_numpy()), fold


def shuttle_log(trips=12):
    """Two vans that drive for 20 minutes in every three hours."""
    minute = np.add.outer(180 * np.arange(trips), np.arange(20)).ravel()
    log = pd.DataFrame({"time": pd.Timestamp("2024-03-04") + pd.to_timedelta(minute, "min"), "lon": 2.0})
    log["lat"] = 47 + 0.005 * (minute % 180)
    return pd.concat([log.assign(user_id="a"), log.assign(user_id="b", lon=2.1)], ignore_index=True)


@pytest.mark.parametrize("name", ["scanned_routes", "scanned_days"])
def test_its_own_file_gets_the_scores_and_findings_of_the_scan(request, name):
    scanned = request.getfixturevalue(name)
    detect, data = load(scanned), scanned.parent / "data.csv"
    assert_scores_as_the_scan(detect, scanned)
    listed = pd.read_csv(scanned / "findings.csv", dtype="str")["finding_id"]
    assert len(listed) and list(detect.findings(data)["finding_id"]) == list(listed)
    corpus = hf_lmtad.load_corpus(data, like=detect.cut)
    fold = detect.detector.scan.register.fold_of(to_trajectories(corpus))
    for number, split in enumerate(split_corpus(corpus, seed=0, cross_fit=True)):
        assert set(fold[split.unseen]) == {number} and number not in fold[split.training]


def test_explanations_come_from_the_same_folds_and_in_order(scanned_routes):
    detect, trips = load(scanned_routes), pd.read_csv(scanned_routes.parent / "data.csv")[:600]
    scores = detect.score(trips)
    nats = detect.explain(trips).groupby("trajectory_id", sort=False)["surprisal"].mean()
    assert list(nats.index) == list(scores["trajectory_id"])
    np.testing.assert_allclose(np.exp(nats), scores["perplexity"], rtol=1e-4)


def test_later_data_is_judged_by_the_kept_model_alone(scanned_routes):
    detect, trips = load(scanned_routes), pd.read_csv(scanned_routes.parent / "data.csv", parse_dates=["time"])[:900]
    later = trips.assign(time=trips["time"] + pd.Timedelta(weeks=52))
    with_scan, as_scanned = detect.score(later), detect.score(trips)
    detect.detector.scan = None
    pd.testing.assert_frame_equal(with_scan, detect.score(later))
    assert not np.allclose(with_scan["score"], as_scanned["score"])


def test_a_replay_is_judged_live_as_in_a_batch(scanned_routes, tmp_path):
    detect, points = load(scanned_routes), pd.read_csv(scanned_routes.parent / "data.csv")
    trips = records(points, count=9)
    feed = pd.concat(map(pd.DataFrame, trips)).sort_index(kind="stable")
    first, second = detect.monitor(idle="never"), detect.monitor(idle="never")
    first.update(feed[:50])
    first.save(tmp_path / "state.json")
    second.restore(tmp_path / "state.json")
    last = second.update(feed[50:]).groupby("trajectory_id").last()
    assert len({track.fold for track in second._roster.tracks.values()}) == 3
    for so_far, whole in zip(detect(trips, finished=False), detect(trips), strict=True):
        assert last.loc[whole["trajectory_id"], "score"] == pytest.approx(so_far["score"], abs=1e-3)
        assert_same_result(second.finish(whole["trajectory_id"]), whole)


def test_copies_and_the_stock_pass_keep_the_folds(scanned_routes, tmp_path):
    load(scanned_routes).save_pretrained(tmp_path / "model")
    stock = load(scanned_routes, stock_forward=True)
    assert all(judge.engine.is_stock for judge in stock.detector.by_fold.values())
    for detect in (load(tmp_path), pickle.loads(pickle.dumps(load(scanned_routes))), stock):
        assert_scores_as_the_scan(detect, scanned_routes)


def test_calibrating_on_the_scanned_file_changes_no_threshold(scanned_routes, tmp_path):
    shutil.copytree(scanned_routes / "model", tmp_path / "model")
    hf_lmtad.calibrate(tmp_path / "model", scanned_routes.parent / "data.csv")
    assert load(tmp_path).threshold == pytest.approx(load(scanned_routes).threshold, abs=1e-3)
    assert_scores_as_the_scan(load(tmp_path), scanned_routes)


@pytest.mark.parametrize("damage", ["cut short", "a changed byte", "another scan's"])
def test_a_damaged_file_is_refused(scanned_routes, scanned_days, tmp_path, damage):
    path = shutil.copytree(scanned_routes / "model", tmp_path / "model") / "scan.safetensors"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    other = (scanned_days / "model" / path.name).read_bytes()
    path.write_bytes({"cut short": content[:-100], "a changed byte": content, "another scan's": other}[damage])
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path)


def test_a_model_saved_by_transformers_says_what_it_lost(scanned_routes, tmp_path, caplog):
    detect = load(scanned_routes)
    detect.model.save_pretrained(tmp_path / "model")
    detect.tokenizer.save_pretrained(tmp_path / "model")
    assert str(scanned_routes) not in (tmp_path / "model" / "tokenizer_config.json").read_text()
    assert np.isfinite(numbers(load(tmp_path).score(scanned_routes.parent / "data.csv")["score"])).all()
    assert "lost its scan.safetensors" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_an_overlapping_export_is_known_however_its_trips_are_numbered_and_clipped(seed):
    rng, log = np.random.default_rng(seed), shuttle_log()
    minute = (log["time"] - log["time"].min()) / pd.Timedelta(minutes=1)
    register, fold = register_of(log[minute.between(3 * 180 + 10, 8 * 180 + 10)], rng, max_gap="1h")
    found = folds_of(register, log[minute >= 180 + rng.integers(15)], max_gap="1h")
    for van in "ab":
        scanned = [fold[f"{van}#{number}"] for number in range(1, 7)]
        assert [found[f"{van}#{number}"] for number in range(1, 12)] == [NEW, NEW, *scanned, NEW, NEW, NEW]
    assert set(folds_of(register, log.assign(user_id=log["user_id"] * 2, lon=log["lon"] + 1), max_gap="1h")) == {NEW}


RESAVED = {
    "no seconds": lambda points: points.assign(time=points["time"].dt.floor("min")),
    "other ids": lambda points: points.assign(user_id="x" + points["user_id"]),
    "six decimals": lambda points: points.assign(lat=points["lat"].round(6), lon=points["lon"].round(6)),
}


@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize("kind", ["log", "visits"])
def test_a_file_that_was_saved_again_is_known_by_its_first_points_alone(town, kind, how):
    rng = np.random.default_rng(0)
    points = shuttle_log() if kind == "log" else town[town["user_id"] < "person-03"]
    seconds = pd.to_timedelta(rng.integers(60, size=len(points)), "s")
    points = points.assign(time=points["time"].dt.floor("min") + seconds)
    register, fold = register_of(points, rng)
    again = to_trajectories(hf_lmtad.load_corpus(RESAVED[how](points)))
    firsts = again.with_points(again.offsets[:-1], np.ones(len(again), int))  # as a monitor asks
    assert list(register.fold_of(again)) == list(register.fold_of(firsts)) == list(fold)


def test_back_to_back_trips_keep_their_folds_without_seconds():
    log = shuttle_log(1)[:20]
    log = log.assign(time=log["time"] + pd.Timedelta("10s"), leg=np.arange(20) // 5)
    log.loc[5::5, "time"] -= pd.Timedelta("30s")  # in the minute in which the leg before ends
    register, fold = register_of(log, np.random.default_rng(1), split_by="leg")
    trips = to_trajectories(hf_lmtad.load_corpus(log, split_by="leg"))
    floored = replace(trips, start_time=trips.start_time.astype("datetime64[m]"))
    assert fold.nunique() > 1 and list(register.fold_of(floored)) == list(fold)


def test_a_dict_that_names_only_its_mover_is_known():
    log = shuttle_log()
    register, fold = register_of(log, np.random.default_rng(0), max_gap="1h")
    cut = cut_of(hf_lmtad.load_corpus(log, max_gap="1h"))
    later_halves = [log[first + 10 : first + 20].to_dict("list") for first in range(0, len(log), 20)]
    assert list(register.fold_of(from_records(later_halves, cut))) == list(fold)


def test_trips_that_share_their_name_start_and_first_place_keep_their_own_folds():
    runs = [shuttle_log(1)[: 10 + number].assign(trajectory_id=f"run#{number}") for number in range(9)]
    register, fold = register_of(pd.concat(runs), np.random.default_rng(0))
    pd.testing.assert_series_equal(folds_of(register, pd.concat(runs)), fold)


def test_trips_without_times_are_known_by_their_ids_or_their_shape(city):
    trips = city[:900].drop(columns="time")
    register, fold = register_of(trips, np.random.default_rng(0))
    pd.testing.assert_series_equal(folds_of(register, trips), fold)
    assert list(folds_of(register, trips.assign(trajectory_id="x" + trips["trajectory_id"]))) == list(fold)
    assert set(folds_of(register, trips.assign(lat=trips["lat"] + 0.1))) == {NEW}
