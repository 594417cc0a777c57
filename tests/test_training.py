import json

import numpy as np
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.training.splits import split_corpus


def first_trips(city, count):
    return city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:count])]


def train(data, out, **options):
    return hf_lmtad.train(data, out, **({"size": "tiny", "steps": 10, "progress": False} | options))


def test_a_seeded_run_repeats(city, tmp_path):
    files = [
        (train(city, tmp_path / str(n), seed=seed) / "model.safetensors").read_bytes()
        for n, seed in enumerate((1, 1, 2))
    ]
    assert files[0] == files[1] != files[2]


def test_minutes_cap_the_plan(city, tmp_path):
    folder = train(city, tmp_path / "model", steps=100_000, minutes=0.02)
    assert json.loads((folder / "config.json").read_text())["lmtad"]["summary"]["updates"] < 120


@pytest.mark.parametrize(("count", "status"), [(6, "uncalibrated"), (60, "uncalibrated"), (150, "ok")])
def test_small_data_is_cross_fitted_or_only_ranked(tmp_path, count, status):
    # A trip with an impossible fix would be left out of the calibration.
    data = hf_lmtad.simulate_city(count, anomaly_share=0).drop(columns="label")
    detect = pipeline("trajectory-anomaly", model=str(train(data, tmp_path / "model")))
    scores = detect.score(data)
    assert scores["score"].notna().all()
    assert set(scores["status"]) == {status}
    assert scores["is_anomaly"].isna().all() == (status == "uncalibrated")
    assert len(detect.detector.calibration.scores) == count


def test_too_little_data_is_refused(city, tmp_path):
    with pytest.raises(hf_lmtad.InputError, match="at least 5 trajectories"):
        train(first_trips(city, 3), tmp_path / "model")


@pytest.mark.parametrize("cross_fit", [False, True])
@pytest.mark.parametrize("data", ["city", "town"])
def test_splits_do_not_overlap(request, data, cross_fit):
    corpus = hf_lmtad.load_corpus(request.getfixturevalue(data))
    splits, users = split_corpus(corpus, 0, cross_fit), np.array(corpus["user_id"])
    for split in splits:
        assert sorted([*split.training, *split.validation, *split.unseen]) == list(range(len(corpus)))
        assert set(split.calibration) <= set(split.unseen)
        assert set(users[split.training]) == set(users)
    if cross_fit:
        assert sorted(np.concatenate([split.unseen for split in splits])) == list(range(len(corpus)))
    if cross_fit and data == "town":
        assert (np.diff(splits[0].unseen) == 1).mean() > 0.85  # blocks of days


@pytest.mark.parametrize(
    "columns",
    [
        ["user_id", "time", "place"],
        ["time", "activity"],
        ["user_id", "time", "venue_id"],
        ["user_id", "time", "lat", "lon"],
    ],
)
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_routines_use_what_the_data_offers(town, tmp_path, columns, recipe):
    data = (town if "user_id" in columns else town[town["user_id"] == "person-01"])[columns]
    detect = pipeline("trajectory-anomaly", model=str(train(data, tmp_path / "model", kind="routine", recipe=recipe)))
    scores = detect.score(data, alert_rate=0.4)
    assert scores["score"].notna().all()
    assert scores["reason"][scores["is_anomaly"]].notna().all()
    assert scores["is_anomaly"].any()


def test_a_survey_with_one_day_for_each_person_is_calibrated(town, tmp_path):
    diaries = town.assign(user_id=town["user_id"] + town["time"].dt.strftime(" %m%d"))
    model = hf_lmtad.train(diaries, tmp_path / "m", size="tiny", steps=3, progress=False)
    assert pipeline("trajectory-anomaly", model=str(model)).threshold is not None


def test_a_column_named_like_a_kind_is_a_kind_of_its_own(city, tmp_path):
    names, rng = ["slow", "episode", "load, t"], np.random.default_rng(0)
    data = city.assign(**{name: rng.normal(size=len(city)) for name in names})
    detect = pipeline("trajectory-anomaly", model=str(train(data, tmp_path / "model", numbers=names)))
    odd = first_trips(data, 1).assign(**dict.fromkeys(names, 50.0))
    for kind in ("slow_column", "episode_column", "load_ t"):
        assert detect.findings(odd, kinds=kind)["kind"].tolist() == [kind]
    assert detect.findings(odd, kinds="slow").empty
