import numpy as np
import pytest

from hf_lmtad.checkpoint.storage import FILES

TRAINED_FILES = FILES - {"scan.safetensors"}


def records(points, key="trajectory_id", count=None):
    """A dict of lists for each trajectory."""
    if key == "day":
        key = ["user_id", points["time"].dt.date]
    return [rows.to_dict("list") for _, rows in list(points.groupby(key, sort=False))[:count]]


def numbers(values):
    return np.array(list(values), float)


def assert_same_result(ours, theirs):
    for name in ("n_points", "status"):
        assert ours[name] == theirs[name]
    for name in ("score", "p_value", "perplexity"):
        np.testing.assert_allclose(numbers([ours[name]]), numbers([theirs[name]]), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(numbers(ours["surprisal"]), numbers(theirs["surprisal"]), atol=1e-4)
    assert ours["is_anomaly"] == theirs["is_anomaly"]
    for our_span, their_span in zip(ours["spans"], theirs["spans"], strict=True):
        for name, value in our_span.items():
            assert their_span[name] == (pytest.approx(value, 1e-3, 1e-3) if isinstance(value, float) else value)


def long_trip(city, trips=8):
    """Several trips end to end, at their usual rate: longer than any test model's window."""
    points = city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:trips])]
    return {"lat": list(points["lat"]), "lon": list(points["lon"]), "time": list(1.7e9 + 15.0 * np.arange(len(points)))}
