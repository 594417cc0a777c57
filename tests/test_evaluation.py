from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, recall_score, roc_auc_score

from hf_lmtad.corpus import cut_of, load_corpus, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.evaluation import METRIC_PATH, evaluate
from hf_lmtad.evaluation.metrics import is_located, measure
from hf_lmtad.evaluation.route_anomalies import route_anomalies, unit_m
from hf_lmtad.evaluation.routine_anomalies import routine_anomalies
from hf_lmtad.simulation import simulate_city, simulate_town


@pytest.fixture(scope="module")
def city():
    return simulate_city(240, anomaly_share=0.1)


@pytest.fixture(scope="module")
def town():
    return simulate_town(30, 28)


def metres(trips):
    if not trips.geographic:
        return trips.x + 1j * trips.y
    return 111_195 * (trips.x * np.cos(np.radians(47.22)) + 1j * trips.y)


def split(trajectories, values):
    return dict(zip(trajectories.trajectory_id, np.split(values, trajectories.offsets[1:-1]), strict=True))


class LongestStep:
    """A detector whose right answers are easy to work out."""

    def __init__(self, data):
        self.cut = cut_of(load_corpus(data))

    def score(self, corpus):
        assert "label" not in corpus.column_names and not cut_of(corpus).features
        trips = to_trajectories(corpus)
        steps = [np.abs(np.diff(path, prepend=np.nan)) for path in split(trips, metres(trips)).values()]
        score = np.array([np.nanmax(step) if len(step) > 1 else np.nan for step in steps])
        columns = {"trajectory_id": trips.trajectory_id, "user_id": trips.user_id, "surprisal": steps}
        return pd.DataFrame(columns | {"score": score, "is_anomaly": score > 300, "status": "ok"})


@pytest.mark.parametrize("seed", range(20))
def test_figures_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = np.append([True, False], rng.random(rng.integers(1, 80)) < 0.3)
    score = (rng.normal(size=len(truth)) + truth).round(seed % 3)
    score[rng.random(len(truth)) < 0.1] = np.nan
    flagged, prevalence = score > 0.5, [None, 0.05][seed % 2]
    figures = measure(score, truth, flagged * 1.0, np.full(len(truth), np.nan), prevalence)

    weight = np.where(truth, prevalence * (~truth).sum() / truth.sum(), 1) if prevalence else None
    lowest = np.nan_to_num(score, nan=-99)
    assert figures["pr_auc"] == pytest.approx(average_precision_score(truth, lowest, sample_weight=weight))
    assert figures["roc_auc"] == pytest.approx(roc_auc_score(truth, lowest))
    assert figures["f1"] == pytest.approx(f1_score(truth, flagged, sample_weight=weight))
    assert figures["recall"] == pytest.approx(recall_score(truth, flagged))
    assert figures["false_alarms"] == pytest.approx(flagged[~truth].mean())


def test_intervals_are_as_wide_as_theory_says():
    truth = np.arange(1400) < 400
    flagged = np.where(truth, np.arange(1400) % 2, 0.0)
    figures = measure(flagged, truth, flagged, flagged)
    half_width = 1.96 * np.sqrt(0.25 / 400)
    assert (figures["recall_low"], figures["recall_high"]) == pytest.approx(
        (0.5 - half_width, 0.5 + half_width), abs=0.01
    )


@pytest.mark.filterwarnings("error")
def test_what_the_data_cannot_show_is_nan():
    unknown, score = np.full(3, np.nan), np.arange(3.0)
    known = lambda *args: {name for name, value in measure(score, *args, unknown).items() if value == value}  # noqa: E731
    assert known(score > 5, score * 0) == {"false_alarms", "false_alarms_low", "false_alarms_high"}
    assert {name[:3] for name in known(score > 1, unknown)} == {"pr_", "roc"}


def test_located_allows_one_point():
    assert [is_located([np.nan, 1, 9, 1, 1], [at]) for at in range(5)] == [0, 1, 1, 1, 0]
    assert is_located([np.nan, np.nan], [0]) == 0 and np.isnan(is_located([1, 2], []))


def test_the_metric_module_loads_from_its_path(tmp_path, monkeypatch):
    import evaluate as hf_evaluate

    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("used the network"))
    metric = hf_evaluate.load(METRIC_PATH, cache_dir=str(tmp_path))
    figures = metric.compute(
        predictions=[0.9, 0.8, 0.7, None],
        references=[1, 0, 1, 0],
        flags=[True, True, False, None],
        surprisal=[[None, 5, 1, 1]] * 4,
        changed=[[1], [], [3], []],
    )
    expected = {"pr_auc": 5 / 6, "roc_auc": 0.75, "f1": 0.5, "recall": 0.5, "false_alarms": 0.5, "located": 0.5}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("geographic", [True, False])
def test_injected_routes_are_what_their_names_say(geographic):
    trips = to_trajectories(load_corpus(simulate_city(120, seed=int(geographic), anomaly_share=0)))
    if not geographic:
        trips = replace(trips, x=metres(trips).real, y=metres(trips).imag, geographic=False)
    originals, starts = split(trips, metres(trips)), split(trips, trips.time_s)
    for kind, (copies, changed) in route_anomalies(trips, np.random.default_rng(0)).items():
        assert len(set(copies.trajectory_id)) == len(copies) > 5
        times, changes = split(copies, copies.time_s), split(copies, changed)
        for name, path in split(copies, metres(copies)).items():
            original, marked = originals[name], changes[name]
            if kind == "silence":
                kept = np.rint((times[name] - starts[name][0]) / 15).astype(int)
                assert (path == original[kept]).all() and abs(len(path) - len(original) / 2) <= 1
                (gap,) = np.flatnonzero(np.diff(kept) > 1)
                assert list(np.flatnonzero(marked)) == [gap, gap + 1]
                continue
            assert np.allclose(times[name], starts[name][0] + 15 * np.arange(len(path)), rtol=0, atol=1e-3)
            steps, original_steps = np.diff(path), np.diff(original)
            if kind.startswith(("shift", "detour")):
                units, share = map(float, kind.split("-")[1:])
                assert np.allclose(np.abs(path - original), 100 * units * marked, rtol=0.01)
                assert marked.sum() == round(share * len(path)) and not marked[[0, -1]].any()
                assert kind.startswith("shift") or np.ptp(np.flatnonzero(marked)) == marked.sum() - 1
            elif kind == "reverse":
                assert (path == original[::-1]).all()
            elif kind == "long-way":
                assert np.abs(np.diff(path)).sum() > 2 * abs(path[-1] - path[0]) and path[0] == original[0]
                assert np.abs(np.diff(path)).max() < 450
            elif kind == "speeding":
                assert (path == original[np.cumsum(np.where(marked, 3, 1)) - 1]).all() and path[-1] == original[-1]
            elif kind == "slow":
                first, count = marked.argmax() - 1, marked.sum() // 3
                assert count == round(0.4 * len(original)) and path[-1] == original[-1]
                thirds = original_steps[first : first + count].repeat(3) / 3
                assert np.allclose(steps[marked[1:]], thirds, atol=1)
            elif kind == "circling":
                assert (path[~marked] == original).all() and path[marked][-1] == path[marked.argmax() - 1]
                round_steps = steps[marked[1:]]
                turned = np.angle(round_steps[1:] / round_steps[:-1]).mean() * marked.sum()
                assert abs(turned) == pytest.approx(4 * np.pi, rel=0.01)
                assert np.abs(round_steps).mean() == pytest.approx(np.abs(original_steps).mean(), rel=0.06)
            elif kind == "turn-back":
                turn, count = marked.argmax() - 1, marked.sum() // 2
                assert (path[~marked] == original).all() and count >= 4
                assert (path[turn : turn + count + 1] == original[turn - count : turn + 1][::-1]).all()
                assert (path[turn + count :] == original[turn - count :]).all()
            else:
                assert (path[~marked] == original).all() and len(set(path[marked])) == 1 and marked.sum() >= 10


def test_the_unit_follows_the_scale_of_the_data(city):
    trips = to_trajectories(load_corpus(city))
    path = metres(trips)
    for scale in (0.1, 1, 100):
        assert unit_m(replace(trips, x=scale * path.real, y=scale * path.imag, geographic=False)) == 100 * scale
    moored = np.where(trips.owner % 10, path / 1000, path)
    assert unit_m(replace(trips, x=moored.real, y=moored.imag, geographic=False)) == 100


@pytest.mark.parametrize("day_start_hour", [0, 4])
def test_injected_days_are_what_their_names_say(town, day_start_hour):
    days = to_trajectories(load_corpus(town, day_start_hour=day_start_hour))
    venues, times = split(days, days.labels["venue_id"]), split(days, days.time_s)
    known, owner_of_row = town.groupby("user_id").venue_id.agg(set), town.user_id.to_numpy()
    for kind, (copies, changed) in routine_anomalies(days, day_start_hour, np.random.default_rng(0)).items():
        assert len(copies) > 100
        local = pd.to_datetime(copies.time_s + copies.utc_offset_s - 3600 * day_start_hour, unit="s")
        assert (local.strftime("%Y-%m-%d") == [name[-10:] for name in copies.trajectory_id[copies.owner]]).all()
        if kind == "other-person":
            assert (owner_of_row[copies.row] != copies.user_id[copies.owner]).all()
            assert (town.time.dt.day_of_week.to_numpy()[copies.row] == local.day_of_week).all()
        new_times, changes = split(copies, copies.time_s), split(copies, changed)
        for name, visited in split(copies, copies.labels["venue_id"]).items():
            if kind == "strange-place":
                (venue,) = visited[visited != venues[name]]
                assert venue not in known[name[:-11]] and visited[changes[name]] == [venue]
            elif kind == "skipped-visit":
                assert len(visited) == len(venues[name]) - 1 and set(new_times[name]) < set(times[name])
            elif kind == "shifted-time":
                assert (np.abs(new_times[name] - times[name]) == 4 * 3600).all()


def test_injection_shows_what_a_detector_sees():
    data = simulate_city(120, anomaly_share=0)
    result = evaluate(LongestStep(data), data)
    assert result.by_kind.pr_auc["shift-5-0.1"] == result.by_kind.located["shift-5-0.1"] == 1
    assert result.by_kind.roc_auc[["reverse", "long-stop"]].to_list() == pytest.approx([0.5, 0.5], abs=0.02)
    assert result.by_user.normal.to_dict() == data.groupby("user_id").trajectory_id.nunique().to_dict()
    assert "x 100 m" in str(result) and "1.00 [1.00, 1.00]" in str(result)
    assert str(result) == str(evaluate(LongestStep(data), data))


def test_a_stop_is_planted_under_way_and_not_where_the_route_rests():
    x = np.concatenate([np.zeros(200), np.arange(1, 21) * 100.0, np.full(200, 2000.0)]) + 5000
    points = pd.concat(
        pd.DataFrame({"trip_id": i, "x": x, "y": 5000.0, "time": 1.7e9 + 15 * np.arange(420)}) for i in range(20)
    )
    stopped, changed = route_anomalies(to_trajectories(load_corpus(points)), np.random.default_rng(0))["long-stop"]
    assert len(stopped) == 20 and (np.abs(stopped.x[changed] - 6000) <= 400).all()


def test_kinds_that_need_times_or_users_are_left_out(city):
    data = city[["trajectory_id", "lat", "lon"]]
    result = evaluate(LongestStep(data), data)
    assert "does not lend itself to speeding, long-stop, slow, silence" in str(result) and result.by_user.empty
    with pytest.raises(InputError, match="too short"):
        evaluate(LongestStep(data), data.groupby("trajectory_id").head(3))


def test_labels_mean_the_same_in_every_form(city, tmp_path):
    detect, labels = LongestStep(city), city.groupby("trajectory_id", as_index=False).label.first()
    expected = evaluate(detect, city, labels="label")
    assert expected.scores.kind.to_list() == labels.label.to_list()
    truth = labels.label != "normal"
    assert expected.overall.pr_auc.item() == pytest.approx(average_precision_score(truth, expected.scores.score))

    labels.sample(frac=1, random_state=0).to_csv(tmp_path / "labels.csv", index=False)
    for form in (
        str(tmp_path / "labels.csv"),
        labels[truth],
        labels.loc[truth, ["trajectory_id"]],
        pd.DataFrame({"Trip ID": labels.trajectory_id, "is_anomaly": truth * 1.0}),
        city[["trajectory_id", "label"]],
    ):
        pd.testing.assert_frame_equal(evaluate(detect, city, labels=form).overall, expected.overall)


def test_labels_on_single_points_are_located(city):
    data = simulate_city(20, anomaly_share=0).assign(label=False)
    spikes = data.groupby("trajectory_id").nth(7).index[:4]
    data.loc[spikes, "lat"] += 0.01
    data.loc[spikes, "label"] = True
    overall = evaluate(LongestStep(data), data, labels="label").overall.iloc[0]
    assert (overall.anomalous, overall.normal, overall.located) == (4, 16, 1)


def test_days_are_labelled_by_user_and_date(town):
    days = town.groupby(["user_id", town.time.dt.date.rename("date")]).label.first().reset_index()
    # The kind is the person's, on all their days; the yes/no column says which days are anomalous.
    labels = days.assign(anomalous=days.label != "normal", label=days.groupby("user_id").label.transform("max"))
    result = evaluate(LongestStep(town), town, labels=labels.iloc[5:])
    assert result.by_kind.anomalous["work"] == result.by_kind.anomalous["social"] == 14
    assert len(result.scores) == len(days) - 5 and "Left out 5 " in str(result)
    assert result.by_user.pr_auc.notna().sum() == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "missing"}, "no column 'missing'"),
        ({"labels": "label", "features": ["label"]}, "model's inputs"),
        ({"labels": "label", "columns": {"mode": "label"}}, "also be read as mode"),
        ({"labels": pd.DataFrame({"trajectory_id": ["x"]})}, "no label such as 'x' matches"),
        ({"labels": pd.DataFrame({"trip": ["trip-001"], "bad": [0]})}, "no column called label"),
        ({"labels": pd.DataFrame({"trip": ["trip-001"] * 2, "label": [0, 1]})}, "disagree about trip-001"),
        ({"labels": pd.DataFrame({"trip": ["trip-001"], "label": [0]})}, "no trajectory is labelled anomalous"),
        ({"labels": pd.DataFrame({"trip": ["trip-001", "trip-002"], "label": [-1, 1]})}, "both 1 and -1"),
        ({"labels": pd.DataFrame({"label": [1]})}, "need a trajectory_id"),
        ({"minutes": 1}, "trains its own model"),
    ],
)
def test_bad_input_is_refused(city, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(LongestStep(city), city, **options)


def test_without_a_model_one_is_trained_on_other_trajectories(city, monkeypatch):
    import hf_lmtad

    train, trained_on = hf_lmtad.train, []

    def watched(corpus, *args, **options):
        trained_on.append(corpus)
        return train(corpus, *args, **options)

    monkeypatch.setattr(hf_lmtad, "train", watched)
    result = evaluate(None, city, labels="label", size="tiny", steps=5)
    assert "label" not in trained_on[0].column_names
    assert sorted([*trained_on[0]["trajectory_id"], *result.scores.trajectory_id]) == sorted(set(city.trajectory_id))
    assert result.by_kind.anomalous.to_list() == [1] * 10 and result.scores.score.notna().all()
