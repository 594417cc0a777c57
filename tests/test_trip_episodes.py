"""Simulated collars that freeze, or turn up in another animal's range."""

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.cli import main
from hf_lmtad.scoring import corpora, threads
from hf_lmtad.training.splits import split_corpus

START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1)
LATER, CHANGE = START + 90 * DAY, pd.Timestamp("2024-04-20")  # ten days before the end


@pytest.fixture(scope="module")
def collars():
    """Twelve animals, 30 km apart, each wandering about its own home for 120 days."""
    rng, time = np.random.default_rng(0), pd.date_range(START, periods=120 * 12, freq="2h")
    offset_km = rng.normal(0, 0.5, (len(time), 12, 2))
    for i in range(1, len(time)):
        offset_km[i] += 0.95 * offset_km[i - 1]
    return pd.concat(
        [
            pd.DataFrame(
                {"user_id": f"a{i}", "time": time, "lat": own[:, 0] / 111, "lon": 20 + (own[:, 1] + 30 * i) / 111}
            )
            for i, own in enumerate(offset_km.swapaxes(0, 1))
        ],
        ignore_index=True,
    )


@pytest.fixture(scope="module")
def model(collars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("collars") / "model"
    return hf_lmtad.train(collars[collars["time"] < LATER], folder, size="tiny", steps=120, progress=False)


@pytest.fixture(scope="module")
def detect(model):
    return pipeline("trajectory-anomaly", model=str(model))


@pytest.fixture(scope="module")
def changed(collars):
    """a1 is frozen, but for one stray fix. a2 spends eight days in a4's range and comes back."""
    points = collars[collars["time"] >= LATER].copy()
    frozen = points.index[(points["user_id"] == "a1") & (points["time"] >= CHANGE)]
    jitter = np.random.default_rng(1).normal(0, 5e-5, (len(frozen), 2))
    points.loc[frozen, ["lat", "lon"]] = points.loc[frozen[0], ["lat", "lon"]].to_numpy(float) + jitter
    points.loc[frozen[65], "lat"] += 0.005
    points.loc[(points["user_id"] == "a2") & points["time"].between(CHANGE, CHANGE + 8 * DAY, "left"), "lon"] += (
        60 / 111
    )
    return points


def test_untouched_animals_have_no_episode(detect, collars):
    scores = detect.score(collars[collars["time"] >= LATER])
    assert (scores["episode_score"] < 0).all() and detect.episodes(scores).empty


def test_each_change_is_one_episode_and_one_finding(detect, changed):
    episodes = detect.episodes(detect.score(changed)).set_index("user_id").sort_index()
    assert episodes["change"].to_dict() == {
        "a1": "has not moved since 20 April 2024, for 10 days",
        "a2": "outside its usual range for 8 days from 20 April 2024",
    }
    assert episodes["days"].tolist() == [10, 8] and (episodes["start"] == CHANGE).all()
    findings = detect.findings(changed).query(
        "user_id in ('a1', 'a2') and category == 'behaviour' and end_time > @CHANGE"
    )
    assert sorted(findings["text"].str.lower()) == episodes["change"].str.lower().tolist()
    assert set(findings["kind"]) == {"episode"} and (findings["start_time"] == CHANGE).all()


def test_a_standstill_within_one_long_trip_begins_where_it_stops(detect, changed):
    scores = detect.score(changed[changed["user_id"] == "a1"].assign(trajectory_id="whole"), period=np.inf)
    (episode,) = detect.episodes(scores).itertuples()
    assert len(scores) == 1 and (episode.start, episode.days) == (CHANGE, 10)


def test_a_mover_that_goes_on_afterwards_is_not_said_to_be_there_still(detect, changed):
    frozen = changed[changed["user_id"] == "a1"]
    again = frozen[frozen["time"] < CHANGE].assign(time=lambda points: points["time"] + 30 * DAY)
    episodes = detect.episodes(detect.score(pd.concat([frozen, again])))
    assert episodes["change"].tolist() == ["did not move for 10 days from 20 April 2024"]


def test_a_movers_trips_may_lie_in_any_part(detect, changed, monkeypatch):
    whole = detect.episodes(detect.score(changed))
    shuffled_ids = np.random.default_rng(0).permutation(12 * 30).repeat(12)
    monkeypatch.setattr(threads, "PART_POINTS", 1500)
    monkeypatch.setattr(corpora, "_MOST_WAITING_BYTES", 1)
    corpus = hf_lmtad.load_corpus(changed.assign(trajectory_id=shuffled_ids), like=detect.cut)
    assert len(corpora.corpus_parts(corpus, workers=1)) > 2
    pd.testing.assert_frame_equal(detect.episodes(detect.score(corpus)), whole, atol=0.01)


def test_the_command_lists_episodes_and_keeps_them_whole_in_parts(model, changed, tmp_path):
    shuffled_ids = np.random.default_rng(0).permutation(12 * 30).repeat(12)
    changed.assign(trajectory_id=shuffled_ids).to_csv(data := tmp_path / "collars.csv", index=False)
    main(["score", str(model), str(data), "--out", str(tmp_path / "s.csv"), "--episodes", str(tmp_path / "e.csv")])
    assert sorted(pd.read_csv(tmp_path / "e.csv")["user_id"]) == ["a1", "a2"]
    main(["score", str(model), str(data), "--out", str(tmp_path / "parts"), "--part-points", "690"])
    in_parts, whole = pd.read_parquet(tmp_path / "parts"), pd.read_csv(tmp_path / "s.csv")
    assert len(list((tmp_path / "parts").glob("part-*"))) > 2
    in_parts = in_parts.set_index("trajectory_id").loc[whole["trajectory_id"].astype(str)]
    np.testing.assert_allclose(in_parts["episode_score"], whole["episode_score"], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_history_is_dealt_in_blocks_of_time(collars, seed):
    corpus = hf_lmtad.load_corpus(collars)
    fold = np.full(len(corpus), -1)
    for number, split in enumerate(split_corpus(corpus, seed, cross_fit=True)):
        fold[split.unseen] = number
    by_animal = fold.reshape(12, 120)
    assert fold.min() == 0 and np.bincount(fold).min() > len(fold) / 4
    assert all(np.flatnonzero(np.diff(own)).tolist() == list(range(13, 119, 14)) for own in by_animal)


def test_trips_without_times_or_points_have_no_episodes(detect_routes, city):
    scores = detect_routes.score(city[:500].drop(columns="time"))
    assert scores["score"].notna().any() and scores["in_episode"].isna().all()
    assert detect_routes.episodes(scores).empty
    assert detect_routes.episodes(detect_routes.score(city[:3].assign(lat=np.nan))).empty
