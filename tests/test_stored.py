"""What earlier releases stored still opens, and the bundled demo model."""

from pathlib import Path

import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from tests.helpers import records

EXPECTED = sorted(Path(__file__).with_name("stored").glob("v*/*.csv"))


def test_each_kind_is_stored():
    assert {path.stem for path in EXPECTED} == {"route-default", "route-paper", "routine-default", "routine-paper"}


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_checkpoint_gives_a_stored_corpus_its_scores(path):
    expected = pd.read_csv(path)
    detect = pipeline("trajectory-anomaly", model=str(path.with_suffix("")))
    scores = detect.score(path.with_name(f"{path.stem.split('-')[0]}-corpus"))
    pd.testing.assert_frame_equal(scores[expected.columns], expected, check_dtype=False, rtol=1e-3, atol=1e-3)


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
