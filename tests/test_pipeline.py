import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForCausalLM, pipeline

import hf_lmtad
from hf_lmtad.scoring import corpora, threads
from tests.helpers import assert_same_result, long_trip, numbers, records

MODELS = ["route_model", "paper_route_model", "routine_model", "paper_routine_model"]


def load(folder):
    return pipeline("trajectory-anomaly", model=str(folder))


@pytest.mark.parametrize("model", MODELS)
def test_a_result_is_the_same_through_every_interface(request, model, city, town, tmp_path, monkeypatch):
    detect, is_route = load(request.getfixturevalue(model)), "route" in model
    data = city[:6000] if is_route else town[:1500]
    some = records(data, "trajectory_id" if is_route else "day")
    detect.save_pretrained(tmp_path / "copy")
    monkeypatch.setattr(corpora, "PART_POINTS", 700)
    monkeypatch.setattr(threads, "PART_POINTS", 700)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    table = (
        load(tmp_path / "copy").score(data.sample(frac=1, random_state=0), alert_rate=0.1).set_index("trajectory_id")
    )
    monkeypatch.undo()
    torch.set_num_threads(1)
    together, lazily = detect(some[::-1], alert_rate=0.1)[::-1], detect(iter(some), alert_rate=0.1)
    assert table["is_anomaly"].any()
    for record, in_batch, streamed in zip(some, together, lazily, strict=True):
        alone = detect(record, alert_rate=0.1)
        for other in (in_batch, streamed, table.loc[alone["trajectory_id"]]):
            assert_same_result(alone, other)


def test_a_generator_stays_lazy(detect_routes, city):
    source = iter(records(city, count=5))
    next(detect_routes(source))
    assert len(list(source)) == 4


STOCK = """
import json, sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer
for folder, texts in json.load(sys.stdin).items():
    model, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"] and not info["unexpected_keys"]
    ids = [torch.tensor(AutoTokenizer.from_pretrained(folder)(text)["input_ids"]) for text in texts]
    given = 2 if texts and texts[0].startswith("user:") else 1  # the user and weekday, or [SOT]
    losses = [torch.nn.functional.cross_entropy(model(i[None]).logits[0, given - 1 : -1], i[given:]) for i in ids]
    print(json.dumps([loss.exp().item() for loss in losses]))
assert "hf_lmtad" not in sys.modules
"""


def test_stock_transformers_reproduces_the_papers_perplexity(
    paper_route_model, paper_routine_model, route_model, city, town
):
    days, trips = records(town, "day", 3), records(city, count=3)
    day_texts = [
        "\t".join(
            [
                f"user:{d['user_id'][0]}",
                f"weekday:{d['time'][0].day_name()}",
                *(f"place:{p}" for p in d["place"]),
            ]
        )
        for d in days
    ]
    tokenizer = load(paper_route_model).tokenizer
    cells = [hf_lmtad.model_inputs(tokenizer, trip)["targets"].ravel() for trip in trips]
    trip_texts = ["\t".join(["[SOT]", *tokenizer.convert_ids_to_tokens(ids)]) for ids in cells]
    asked = {str(paper_routine_model): day_texts, str(paper_route_model): trip_texts, str(route_model): []}
    run = subprocess.run([sys.executable, "-c", STOCK], input=json.dumps(asked), text=True, capture_output=True)
    assert run.returncode == 0, run.stderr
    for line, folder, some in zip(run.stdout.splitlines(), asked, (days, trips), strict=False):
        results = load(folder)(some)
        np.testing.assert_allclose([r["perplexity"] for r in results], json.loads(line), rtol=1e-4)
        np.testing.assert_allclose([r["score"] for r in results], np.log(json.loads(line)), atol=1e-4)


def test_a_long_trip_is_scored_whole_as_the_stock_model_would(detect_routes, route_model, city):
    trip, model = long_trip(city), AutoModelForCausalLM.from_pretrained(route_model)
    batch, window = hf_lmtad.model_inputs(detect_routes.tokenizer, trip), model.config.n_positions
    inputs, targets, expected = batch["inputs"][0], batch["targets"][0, :, 0], [np.nan]
    assert len(inputs) > 2 * window
    for step in range(len(inputs)):
        start = 0 if step < window else (step - window // 2) // (window // 2) * (window // 2)
        logits = model(inputs_embeds=model.transformer.wte(inputs[start : step + 1]).sum(1)[None]).logits[0, -1]
        expected.append((logits[batch["heads"][0]].logsumexp(0) - logits[targets[step]]).item())
    result = detect_routes(trip)
    np.testing.assert_allclose(numbers(result["surprisal"]), expected, atol=1e-4)
    assert result["perplexity"] == pytest.approx(np.exp(np.nanmean(expected)), rel=1e-4)


def test_planted_anomalies_are_found_in_new_trips(detect_routes):
    points = hf_lmtad.simulate_city(3000, anomaly_share=0.05)
    scores = detect_routes.score(points.drop(columns="label"))
    planted = scores["rows"].map(lambda rows: (points["label"].to_numpy()[rows] != "normal").any())
    assert roc_auc_score(planted, scores["score"]) > 0.9
    assert scores["is_anomaly"][~planted].mean() < 0.03
    assert scores["reason"].notna().equals(scores["is_anomaly"].astype(bool))
    assert 0.05 < detect_routes.score(points[: len(points) // 3], alert_rate=0.1)["is_anomaly"].mean() < 0.2


@pytest.fixture(scope="module")
def trip(detect_routes, city):
    return min((r for r in records(city, count=80) if len(r["lat"]) > 25), key=lambda r: detect_routes(r)["score"])


def test_a_jump_is_located(detect_routes, detect_strictly, trip):
    jumped = trip | {"lat": [lat + 0.004 * (i == 12) for i, lat in enumerate(trip["lat"])]}
    result = detect_strictly(jumped)
    assert result["is_anomaly"] and detect_routes(jumped, kinds="position")["is_anomaly"]
    assert np.nanargmax(numbers(result["surprisal"])) in (12, 13)
    assert (result["category"], result["spans"][0]["category"]) == ("position", "position")
    assert (result["spans"][0]["start"], result["spans"][0]["end"]) in {(12, 13), (13, 14)}


def test_a_teleport_along_known_roads_is_flagged(detect_routes, trip):
    at = [0, 1, 2, -3, -2, -1]
    result = detect_routes({name: [trip[name][i] for i in at] for name in ("lat", "lon")} | {"time": trip["time"][:6]})
    assert result["is_anomaly"]
    assert (result["spans"][0]["kind"], result["spans"][0]["start"]) == ("jump", 3)
    assert result["reason"].startswith("An impossible fix")


@pytest.mark.parametrize(
    ("change", "status", "is_scored"),
    [
        (lambda t: {name: values[:1] for name, values in t.items()}, "too_short", False),
        (lambda t: {"lat": [], "lon": []}, "too_short", False),
        (lambda t: t | {"lat": [lat - 9 for lat in t["lat"]], "user_id": "new"}, "outside_area", False),
        (lambda t: t | {"lat": [lat - 9 for lat in t["lat"]]}, "outside_area", True),  # out of its own range
        (lambda t: {name: values[::4] for name, values in t.items()}, "ok", True),
        (lambda t: {"lat": t["lat"], "lon": t["lon"]}, "missing_field", True),
    ],
)
def test_what_limits_a_route_is_its_status(detect_routes, trip, change, status, is_scored):
    result = detect_routes(change(trip))
    assert result["status"] == status
    assert [result[name] is not None for name in ("score", "is_anomaly", "p_value", "perplexity")] == [is_scored] * 4


@pytest.mark.parametrize("model", MODELS[2:])
def test_what_limits_a_day_is_its_status(request, model, town):
    detect, (day,) = load(request.getfixturevalue(model)), records(town, "day", 1)
    strange = {"unknown_user": day | {"user_id": "new"}, "unknown_place": day | {"place": ["Moon", *day["place"][1:]]}}
    for status, record in strange.items():
        assert detect(record)["status"] == status
        assert detect(record)["score"] is not None
    week = town[(town["user_id"] == "person-01") & town["time"].dt.day.isin([1, 3]) & (town["time"].dt.month == 1)]
    scores = detect.score(week)
    assert scores["status"].tolist() == ["ok", "empty_day", "ok"]
    assert scores["score"].notna().tolist() == [True, model == "routine_model", True]


def test_a_newcomer_is_not_taken_for_someone_who_changed(detect_days):
    town = hf_lmtad.simulate_town(30, 60)
    calm = town[town.groupby("user_id")["label"].transform(lambda labels: (labels == "normal").all())]
    scores = detect_days.score(calm.assign(user_id="new " + calm["user_id"]).drop(columns="label"))
    assert set(scores["status"]) == {"unknown_user"}
    assert scores["is_anomaly"].mean() < 0.03
    assert scores["in_episode"].mean() < 0.03


def test_unfinished_days_have_no_end_penalty(detect_days, town):
    day = next(day for day in records(town, "day", 9) if day["place"][0] == "Workplace")
    morning = {name: values[:1] for name, values in day.items()}
    going, ended = detect_days(morning, finished=False), detect_days(morning)
    assert going["surprisal"] == pytest.approx(detect_days(day)["surprisal"][:1], abs=1e-4)
    assert going["score"] < ended["score"] - 1


def test_skipping_work_is_explained_and_becomes_an_episode(detect_days, town):
    scores = detect_days.score(town)
    calm = scores.groupby("user_id")["episode_score"].max().idxmin()
    away = (town["user_id"] == calm) & town["time"].between("2024-02-05", "2024-02-17") & (town["place"] == "Workplace")
    scores = detect_days.score(town[~away]).query("user_id == @calm")
    flagged = scores[scores["is_anomaly"] & scores["start_time"].between("2024-02-05", "2024-02-17")]
    assert flagged["reason"].str.contains("No visit to Workplace").sum() >= 5
    (episode,) = detect_days.episodes(scores).itertuples()
    assert abs(episode.start - pd.Timestamp("2024-02-05")).days <= 4
    assert abs(episode.end - pd.Timestamp("2024-02-16")).days <= 4
    assert episode.change.startswith("Workplace: 0.")


def test_a_place_without_a_token_is_named(detect_days, town):
    (day,) = records(town, "day", 1)
    day["place"][1] = "Server room"
    assert "Server room (rare or new)" in detect_days(day, alert_rate=0.2)["reason"]
    rooms = [day | {"place": [day["place"][0], room, *day["place"][2:]]} for room in ("Attic", "Cellar")]
    for room, result in zip(("Attic", "Cellar"), detect_days(rooms, alert_rate=0.2), strict=True):
        assert f"{room} (rare or new)" in result["reason"]
    assert "Server room (rare or new)" in set(detect_days.explain(day)["seen"])


def test_explanations_add_up_to_the_surprisal(detect_days, town):
    (day,) = records(town, "day", 1)
    steps = detect_days.explain(day)
    assert steps.query("field == 'place' and point >= 0")["seen"].tolist() == day["place"]
    by_point = steps.query("point >= 0").groupby("point")["surprisal"].sum()
    np.testing.assert_allclose(by_point, detect_days(day)["surprisal"], atol=1e-4)


def test_the_papers_threshold_is_each_users_mean_plus_deviation(paper_routine_model, town):
    scores = load(paper_routine_model).score(town)
    users = scores.groupby("user_id")["perplexity"]
    expected = scores["perplexity"] > users.transform("mean") + users.transform("std")
    assert (scores["is_anomaly"] == expected).mean() > 0.96  # training used most of these days, not all
    assert expected.mean() > 0.08


def test_bad_calls_are_refused(detect_routes, trip, town):
    for call in (
        lambda: detect_routes(trip, alert_rate=5),
        lambda: detect_routes(trip, rate=0.1),
        lambda: detect_routes({"a": 1}),
    ):
        with pytest.raises(hf_lmtad.InputError):
            call()
    with pytest.raises(hf_lmtad.InputError, match="kind=routine"):
        detect_routes.score(hf_lmtad.load_corpus(town))
