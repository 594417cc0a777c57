"""Every way in which an id can enter a checkpoint, against the bytes that a stand-in for the Hub receives."""

import functools

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import HfApi, constants
from transformers import pipeline

import hf_lmtad
import hf_lmtad.checkpoint.hub
from tests.hub_server import TOKEN, Hub, Repository

QUICK = {"size": "tiny", "steps": 1, "progress": False}
NO_USERS = {"columns": {"user_id": None}}
MARK = "975318642"  # in every id


@pytest.fixture
def hub(monkeypatch):
    with Hub() as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hf_lmtad.checkpoint.hub, "HfApi", functools.partial(HfApi, server.url))
        server.repositories["org/existing"] = Repository(private=False)
        yield server


def marked(ids):
    """Numbers, as a ship's id is, which a guard could take for codes."""
    return MARK + pd.Series(pd.factorize(ids)[0], ids.index).astype(str)


@pytest.fixture(scope="module")
def fleet():
    points = hf_lmtad.simulate_city(1100).groupby("trajectory_id").head(6)
    ids = marked(points["user_id"])
    trips = ids + "-" + points["trajectory_id"]
    copies = {"Vehicle ID": ids, "unit": ids, "call sign": "CS " + ids + "!", "trajectory_id": trips, "job": trips}
    copies["mover"] = ids
    return points[["time", "lat", "lon"]].assign(**copies)


@pytest.fixture(scope="module")
def people():
    visits = hf_lmtad.simulate_town(20, 55)
    ids = marked(visits["user_id"])
    days = ids + "-" + visits["time"].dt.strftime("%j")
    return visits[["time", "place"]].assign(user_id=ids, day=days, home="home of " + ids)


def load(folder):
    return pipeline("trajectory-anomaly", model=str(folder))


def uploaded_ids(hub, repo_id):
    commits = hub.repositories.get(repo_id, Repository(private=False)).commits.values()
    return [name for files in commits for name, content in files.items() if MARK.encode() in content]


def assert_guarded(hub, folder):
    detect = load(folder)
    detect.push_to_hub("org/private", token=TOKEN)
    assert uploaded_ids(hub, "org/private"), "this case no longer puts an id into the checkpoint"
    assert "README.md" not in uploaded_ids(hub, "org/private")
    for repo_id in ("org/new", "org/existing"):
        for options in ({}, {"create_pr": True}, {"revision": "other"}):
            with pytest.raises(hf_lmtad.InputError, match="holds user ids"):
                detect.push_to_hub(repo_id, private=False, token=TOKEN, **options)
    with pytest.raises(hf_lmtad.InputError, match="may hold user ids"):
        detect.tokenizer.push_to_hub("org/existing", token=TOKEN)
    with pytest.raises(hf_lmtad.InputError, match="may hold user ids"):
        detect.tokenizer.save_pretrained(folder.parent / "alone", push_to_hub=True, repo_id="org/new", token=TOKEN)
    assert "org/new" not in hub.repositories
    assert hub.repositories["org/existing"] == Repository(private=False)


@pytest.mark.parametrize(
    "options",
    [
        {"context": ["user"]},
        {"context": ["vehicle_id"], "recipe": "paper"},
        {"context": ["unit"], "recipe": "paper"},
        {"context": ["vehicle_id"], **NO_USERS},
        {"features": ["unit"], **NO_USERS},
        {"features": ["call sign"], **NO_USERS},
        {"features": ["job"], **NO_USERS},
        {"features": ["mover"], **NO_USERS},
        {"predict": ["unit"], "recipe": "paper", **NO_USERS},
    ],
    ids=str,
)
def test_ids_in_a_route_model_stay_private(hub, fleet, tmp_path, options):
    assert_guarded(hub, hf_lmtad.train(fleet, tmp_path / "model", **QUICK, **options))


@pytest.mark.parametrize(
    "options",
    [{}, {"recipe": "paper"}, {"columns": {"user_id": None, "trajectory_id": "day", "place": "home"}}],
    ids=str,
)
def test_ids_in_a_routine_model_stay_private(hub, people, tmp_path, options):
    assert_guarded(hub, hf_lmtad.train(people, tmp_path / "model", **QUICK, **options))


def test_ids_stay_private_through_continuing_and_calibrating(hub, fleet, tmp_path):
    hf_lmtad.train(fleet, tmp_path / "first", context=["user"], recipe="paper", **QUICK)
    others = fleet.assign(**{"Vehicle ID": None})
    hf_lmtad.train(others, tmp_path / "model", continue_from=tmp_path / "first", steps=1, progress=False)
    assert_guarded(hub, hf_lmtad.calibrate(tmp_path / "model", others))


def test_thresholds_alone_are_guarded(hub, fleet, tmp_path):
    detect = load(hf_lmtad.train(fleet, tmp_path / "model", recipe="paper", **QUICK, **NO_USERS))
    detect.detector.calibration.user_thresholds = {fleet["unit"].iloc[0]: 2.0}
    with pytest.raises(hf_lmtad.InputError, match="holds user ids"):
        detect.push_to_hub("org/existing", private=False, token=TOKEN)


@pytest.mark.parametrize(
    "options", [{}, {"recipe": "paper"}, {"split_by": "unit"}, {"numbers": ["unit"], **NO_USERS}], ids=str
)
def test_a_model_is_refused_exactly_if_its_bytes_hold_an_id(hub, fleet, tmp_path, options):
    detect = load(hf_lmtad.train(fleet, tmp_path / "model", **QUICK, **options))
    detect.push_to_hub("org/private", token=TOKEN)
    try:
        detect.push_to_hub("org/existing", private=False, token=TOKEN)
    except hf_lmtad.InputError:
        assert uploaded_ids(hub, "org/private")
    assert not uploaded_ids(hub, "org/existing")


def test_a_public_route_model_leaves_its_movers_out_and_scores_them_as_newcomers(hub, fleet, tmp_path, caplog):
    fleet = fleet.assign(**{"Vehicle ID": MARK + (fleet["unit"].astype(int) % 10).astype(str)})
    detect = load(hf_lmtad.train(fleet, tmp_path / "model", **QUICK))
    with pytest.raises(hf_lmtad.InputError, match="this upload is private"):
        detect.push_to_hub("org/existing", token=TOKEN)
    for repo_id, options in (("org/new", {}), ("org/existing", {"create_pr": True})):
        caplog.clear()
        detect.push_to_hub(repo_id, private=False, token=TOKEN, **options)
        assert caplog.text.count("without the ids and ranges of 10 movers") == 1
        assert not hub.repositories[repo_id].private and not uploaded_ids(hub, repo_id)
    detect.push_to_hub("org/asked", private=False, publish_user_ids=True, token=TOKEN)
    assert uploaded_ids(hub, "org/asked") == ["tokenizer.json"]
    assert b"hold its user ids" in hub.repositories["org/asked"].files()["README.md"]

    (folder := tmp_path / "public").mkdir()
    for name, content in hub.repositories["org/new"].files().items():
        (folder / name).write_bytes(content)
    public, ids = load(folder), detect.tokenizer.get_vocab()
    movers = [i for token, i in ids.items() if MARK in token]
    assert np.isin(movers, detect.tokenizer.counts["ranges"][:, 0]).all()
    assert not np.isin(movers, public.tokenizer.counts["ranges"][:, 0]).any()
    embeddings = public.model.transformer.wte.weight
    assert (embeddings[movers] == embeddings[ids["mover?"]]).all()
    as_newcomers = detect.score(fleet.assign(**{"Vehicle ID": "new " + fleet["Vehicle ID"]}))["score"]
    np.testing.assert_allclose(public.score(fleet)["score"], as_newcomers, atol=1e-4)
    assert not np.allclose(detect.score(fleet)["score"], as_newcomers, atol=1e-4)


def test_a_public_model_holds_no_id_from_trips_paths_or_splitting(hub, fleet, tmp_path):
    folder = tmp_path / fleet["unit"].iloc[0]
    folder.mkdir()
    fleet.to_csv(folder / f"{folder.name}.csv", index=False)
    hf_lmtad.train(folder / f"{folder.name}.csv", folder / "model", split_by="unit", **QUICK, **NO_USERS)
    load(folder / "model").push_to_hub("org/existing", private=False, token=TOKEN)
    assert hub.repositories["org/existing"].files() and not uploaded_ids(hub, "org/existing")
