import pytest
from sklearn.metrics import roc_auc_score

from hf_lmtad import evaluate, simulate_city


def test_behaviour_is_ranked_by_its_own_score(detect_strictly):
    data = simulate_city(150, anomaly_share=0)
    data.loc[data.groupby("trajectory_id").nth(5).index[::5], "lat"] += 0.05  # faults, which outrank any behaviour
    result = evaluate(detect_strictly, data)
    for kind, column in (("long-stop", "behaviour_score"), ("shift-3-0.1", "score")):
        rows = result.scores[result.scores.kind.isin([kind, "normal"])]
        assert result.by_kind.roc_auc[kind] == pytest.approx(roc_auc_score(rows.kind == kind, rows[column]))
    assert (result.by_kind.roc_auc[["long-stop", "slow", "silence", "circling", "turn-back"]] > 0.8).all()
    assert result.by_kind.recall["long-stop"] > 0.9 and result.by_kind.located["long-stop"] > 0.9
