"""What earlier releases stored still opens, and the bundled demo model."""

from pathlib import Path

import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.corpus import to_trajectories
from tests.helpers import records

EXPECTED = sorted(Path(__file__).with_name("stored").glob("v*/*.csv"))


def test_each_kind_is_stored():
    kinds = {"route-default", "route-paper", "route-scan", "routine-default", "routine-paper"}
    assert {path.stem for path in EXPECTED} == kinds


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_checkpoint_gives_a_stored_corpus_its_scores(path):
    expected = pd.read_csv(path)
    detect = pipeline("trajectory-anomaly", model=str(path.with_suffix("")))
    scores = detect.score(path.with_name(f"{path.stem.split('-')[0]}-corpus"))
    if path.stem == "route-default" and path.parent.name == "v1":  # whose behaviour channels strides have replaced
        assert scores["behaviour_score"].isna().all()
        assert (scores["score"] <= expected["score"] + 1e-3).all()
        expected = expected[["trajectory_id", "status", "perplexity"]]
    pd.testing.assert_frame_equal(scores[expected.columns], expected, check_dtype=False, rtol=1e-3, atol=1e-3)


def test_a_route_model_of_version_1_still_flags_a_jump_and_can_learn_behaviour(tmp_path):
    folder = Path(__file__).with_name("stored") / "v1"
    detect = pipeline("trajectory-anomaly", model=str(folder / "route-default"))
    detect.save_pretrained(tmp_path / "saved again")
    city = hf_lmtad.simulate_city(150, anomaly_share=0).drop(columns="label")
    stored = to_trajectories(hf_lmtad.load_corpus(folder / "route-corpus"), slice(0, 1))
    trip = {"lat": list(stored.y), "lon": list(stored.x), "time": list(stored.time_s)}
    assert not detect(trip)["is_anomaly"]
    trip["lat"][10] += 0.006
    for result in (detect(trip), pipeline("trajectory-anomaly", model=str(tmp_path / "saved again"))(trip)):
        assert (result["is_anomaly"], result["category"]) == (True, "position")
        assert result["score"] == pytest.approx(21.1967, abs=1e-3)  # as release 0.1.0 gives
    grown = hf_lmtad.train(city, tmp_path / "grown", continue_from=folder / "route-default", steps=5, progress=False)
    assert pipeline("trajectory-anomaly", model=str(grown))(trip)["behaviour_score"] is not None


def test_the_bare_task_is_a_small_demo_that_judges_only_its_own_town(caplog):
    detect = pipeline("trajectory-anomaly")
    assert "demo" in caplog.text
    assert sum(path.stat().st_size for path in Path(hf_lmtad.__file__).with_name("demo_model").iterdir()) < 1e6
    days = records(hf_lmtad.simulate_town().drop(columns="label"), "day", 20)
    assert {result["status"] for result in detect(days)} == {"ok"}
    foreign = [
        {"user_id": "7", "time": ["2024-05-06 08:00", "2024-05-06 17:00"], "place": ["work", "home"]},
        {"lat": [41.15, 41.16, 41.17], "lon": [-8.61, -8.61, -8.62], "time": [1.7e9, 1.7e9 + 15, 1.7e9 + 30]},
    ]
    for result in detect(foreign):
        assert result["status"] != "ok"
        assert result["is_anomaly"] is None
