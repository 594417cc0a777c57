"""Days that the data cuts off, people who vanish or travel, and newcomers."""

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.corpus import to_trajectories
from hf_lmtad.training.splits import split_corpus

TUESDAY, DAY = pd.Timestamp("2024-01-16"), pd.Timedelta(days=1)  # before anyone in the town changes


def on(scores, day):
    return scores[scores["start_time"].dt.normalize() == day]


def visits(**times):
    rows = [(user, time, "shop") for user, own in times.items() for time in own]
    return pd.DataFrame(rows, columns=["user_id", "time", "place"])


@pytest.mark.parametrize("hour", [10, 12, 15, 19])
def test_a_day_that_the_data_cuts_off_is_not_odd_for_that(detect_days, town, hour):
    cut = TUESDAY + pd.Timedelta(hours=hour)
    for kept in (town["time"].between(cut - 3 * DAY, cut), town["time"].between(cut, cut + 3 * DAY)):
        days = on(detect_days.score(town[kept]), TUESDAY)
        assert days["is_anomaly"].sum() <= 1
        assert hour > 15 or (days["status"] == "cut_off").mean() > 0.8


def test_what_was_seen_of_a_cut_off_day_still_counts(detect_days, town):
    morning = town[town["time"].between(TUESDAY, TUESDAY + DAY / 2)].copy()
    at_work = morning.index[morning["place"] == "Workplace"][0]
    morning.loc[at_work, ["place", "activity"]] = "Pub", "socialising"
    corpus = hf_lmtad.load_corpus(morning, like=detect_days.cut)
    scores = detect_days.score(corpus, alert_rate=0.05)  # over 2% of this model's held-out days are anomalies
    oddest = scores.loc[scores["score"].idxmax()]
    assert oddest["user_id"] == morning.loc[at_work, "user_id"] and "went to Pub" in oddest["reason"]
    as_dicts = detect_days(corpus.to_list())
    np.testing.assert_allclose([result["score"] for result in as_dicts], scores["score"], atol=1e-4)


@pytest.mark.parametrize("hours", [15, 24])
def test_a_file_of_one_day_still_shows_a_habit_that_is_overdue(detect_days, town, hours):
    day = town[town["time"].between(TUESDAY, TUESDAY + pd.Timedelta(hours=hours))]
    at_work = day[day["place"] == "Workplace"]
    user = at_work["user_id"].value_counts().index[0]  # who goes out for lunch, and so still has a row
    scores = detect_days.score(day.drop(at_work.index[at_work["user_id"] == user]), alert_rate=0.05).set_index(
        "user_id"
    )
    assert "No visit to Workplace" in scores.loc[user, "reason"]


def test_the_cut_is_on_each_users_own_clock_and_outlasts_a_wrong_one():
    data = visits(
        a=["2024-05-01T09:00+02:00", "2024-05-02T12:00+02:00"],
        b=["2024-05-01T07:00+01:00", "2024-05-02T08:00+01:00"],
        c=["2024-05-01T10:00+02:00", "2024-05-02T09:00+02:00", "2031-01-01T09:00+01:00"],
    )
    days = to_trajectories(hf_lmtad.load_corpus(data, kind="routine"))
    np.testing.assert_equal(days.seen_from_s[:4] / 3600, [8, np.nan, 7, np.nan])
    np.testing.assert_equal(days.seen_until_s[:4] / 3600, [np.nan, 12, np.nan, 11])


def test_someone_who_vanishes_is_flagged_and_not_learnt_from(detect_days, town):
    january = town[town["time"] < "2024-01-26"]
    corpus = hf_lmtad.load_corpus(january[(january["user_id"] != "person-07") | (january["time"] < TUESDAY)])
    scores = detect_days.score(corpus)
    gone = scores[(scores["user_id"] == "person-07") & (scores["start_time"] >= TUESDAY)]
    assert len(gone) == 10 and gone["is_anomaly"].sum() >= 8
    episodes = detect_days.episodes(scores)
    assert episodes["user_id"].tolist() == ["person-07"] and abs(episodes["start"][0] - TUESDAY) <= DAY
    splits = split_corpus(corpus, seed=0, cross_fit=True)
    assert not any(np.isin(gone.index, np.append(split.training, split.calibration)).any() for split in splits)
    assert sorted(np.concatenate([split.unseen for split in splits])) == list(range(len(corpus)))


def test_nobody_vanishes_from_a_survey():
    dates = pd.date_range("2024-01-01 09:00", periods=41, freq="2D")
    survey = visits(**{f"p{i}": [date, date + DAY / 3] for i, date in enumerate(dates)})
    assert set(hf_lmtad.load_corpus(survey, kind="routine")["n_points"]) == {2}


def test_a_day_far_from_the_usual_places_is_flagged(detect_days, town):
    day = town[town["time"].dt.normalize() == TUESDAY]
    scores = detect_days.score(day.assign(lat=day["lat"] + 1))
    assert scores["is_anomaly"].all()
    assert scores["reason"].str.match(r"1[01]\d\.\d km from the nearest of their usual places").all()


def test_a_week_away_in_raw_fixes_is_not_learnt_from_its_own_days(tmp_path):
    rng = np.random.default_rng(0)
    time = pd.date_range("2024-01-01", periods=70 * 72, freq="20min")
    at_work, away = (time.hour >= 9) & (time.hour < 17), (time >= "2024-02-05") & (time < "2024-02-12")
    fixes = pd.concat(
        pd.DataFrame(
            {"user_id": f"u{i}", "time": time, "lon": 2 + i / 50 + at_work / 30, "lat": 47.0 + away * (i == 0)}
        )
        for i in range(12)
    )
    fixes["lat"] += rng.normal(0, 1e-4, len(fixes))
    options = {"kind": "routine", "size": "tiny", "steps": 30, "progress": False}
    scores = hf_lmtad.scan(fixes, tmp_path / "scan", **options)
    far = scores[(scores["user_id"] == "u0") & scores["start_time"].between("2024-02-05", "2024-02-11 23:59")]
    assert len(far) == 7 and far["is_anomaly"].all() and far["in_episode"].all()


def test_real_newcomers_are_seldom_flagged(tmp_path):
    town = hf_lmtad.simulate_town(120, 27).drop(columns="label")
    is_known = town["user_id"] <= "person-060"
    model = hf_lmtad.train(town[is_known], tmp_path / "model", size="tiny", steps=300, progress=False)
    scores = pipeline("trajectory-anomaly", model=str(model)).score(town[~is_known])
    assert set(scores["status"]) == {"unknown_user"}
    assert 0 < scores["is_anomaly"].mean() <= 0.02
