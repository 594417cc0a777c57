"""What is saved, what is refused, and keeping a model current."""

import json
import re
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import HfApi, ModelCard, constants
from safetensors import SafetensorError
from transformers import GPT2Config, GPT2LMHeadModel, pipeline

import hf_lmtad
from hf_lmtad.checkpoint.migration import FORMAT_VERSION
from hf_lmtad.cli import main
from hf_lmtad.errors import InputError
from tests.helpers import TRAINED_FILES

QUICK = ("--size", "tiny", "--steps", 5)
MODELS = ["route_model", "routine_model", "paper_route_model", "paper_routine_model"]


def lmtad(*arguments):
    main([*map(str, arguments), "-q"])


def refusal(*arguments):
    with pytest.raises(SystemExit) as raised:
        lmtad(*arguments)
    assert raised.value.code.startswith("error: ") and "\n" not in raised.value.code
    return raised.value.code


def load(folder):
    return pipeline("trajectory-anomaly", model=str(folder))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def trips(tmp_path_factory, city):
    city.to_parquet(path := tmp_path_factory.mktemp("data") / "trips.parquet")
    return path


@pytest.fixture
def copy(tmp_path, route_model):
    return shutil.copytree(route_model, tmp_path / "model")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Every test here runs as if online, and fails if it tries to reach anything."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise RuntimeError("the network is off limits")

    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield attempts
    assert not attempts


def test_the_guard_sees_the_hub_client(no_network):
    with pytest.raises(RuntimeError, match="off limits"):
        HfApi(endpoint="http://127.0.0.1:9", token=False).model_info("org/name")
    assert no_network.pop()
    no_network.clear()


@pytest.mark.parametrize("name", MODELS)
def test_saved_files_hold_no_path_and_load_again(request, name, tmp_path):
    model = request.getfixturevalue(name)
    load(model).save_pretrained(tmp_path / "again")
    for folder in (model, tmp_path / "again"):
        assert contents(folder).keys() == TRAINED_FILES
        assert len({path.stat().st_mode for path in folder.iterdir()}) == 1
        for file, content in contents(folder).items():
            assert not any(path.encode() in content for path in (tmp_path.parent.name, sys.prefix)), file
    assert load(tmp_path / "again").threshold == load(model).threshold


@pytest.mark.parametrize("name", MODELS)
def test_the_cards_snippets_run_and_give_the_pipelines_surprisals(request, name):
    model, data = request.getfixturevalue(name), request.getfixturevalue("town" if "routine" in name else "city")
    card = ModelCard.load(model / "README.md")
    assert card.data.library_name == "transformers" and "trajectory-anomaly" in card.data.tags
    first, second = ({"MODEL": str(model), "DATA": data.head(300)} for _ in range(2))
    for snippet, names in zip(re.findall(r"```python\n(.*?)```", card.text, re.S), (first, second), strict=True):
        exec(snippet, names)
    row, surprisal = first["scores"].iloc[0], second["surprisal"].numpy()
    assert np.exp(surprisal.sum() / int((second["targets"] != 0).sum())) == pytest.approx(row["perplexity"], rel=1e-4)
    # A route's first point is not predicted by the default recipe; a paper day's first prediction is its weekday.
    of_points = np.array(row["surprisal"], float)[int(name == "route_model") :]
    np.testing.assert_allclose(surprisal[int(name == "paper_routine_model") :][: len(of_points)], of_points, atol=1e-3)


def test_a_card_holds_no_user_id_place_or_position(town, tmp_path):
    named = town.assign(user_id="person-" + town["user_id"].astype(str))
    model = hf_lmtad.train(named, tmp_path / "model", recipe="paper", size="tiny", steps=5, progress=False)
    card = (model / "README.md").read_text()
    assert "person-" in (model / "config.json").read_text()
    assert not any(word in card for word in ["person-", *town["place"].unique()])
    assert not re.search(r"\d\.\d{3}", card.replace("2409.15366", ""))


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def assert_refused(folder, trips, words):
    assert words in refusal("score", folder, trips)
    with pytest.raises(InputError, match=words):
        load(folder)


def test_a_newer_format_is_refused(copy, trips):
    edit_config(copy, lambda config: config["lmtad"].update(format_version=FORMAT_VERSION + 1))
    assert_refused(copy, trips, "upgrade hf_lmtad")


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config["lmtad"].pop("calibration"),
        lambda config: config["lmtad"].pop("summary"),
        lambda config: config["lmtad"].pop("format_version"),
        lambda config: config["lmtad"]["calibration"]["scales"].popitem(),
        lambda config: config.update(n_head=4),
    ],
)
def test_damaged_settings_are_refused(copy, trips, change):
    edit_config(copy, change)
    assert_refused(copy, trips, "damaged")


def test_changed_scales_are_refused(copy, trips):
    settings = json.loads((copy / "tokenizer_config.json").read_text())
    settings["lmtad"]["scheme"]["move_m"] *= 2
    (copy / "tokenizer_config.json").write_text(json.dumps(settings))
    assert_refused(copy, trips, "damaged")


def test_one_changed_byte_of_the_weights_is_refused(copy, trips):
    weights = bytearray((copy / "model.safetensors").read_bytes())
    weights[-100] ^= 1
    (copy / "model.safetensors").write_bytes(weights)
    assert_refused(copy, trips, "damaged")


@pytest.mark.parametrize("damage", ["truncated", "swapped", "missing"])
@pytest.mark.parametrize("file", sorted(TRAINED_FILES - {"README.md", "lmtad_pipeline.py"}))
def test_a_damaged_file_is_refused(copy, trips, routine_model, file, damage):
    whole = (copy / file).read_bytes()
    (copy / file).unlink()
    if damage != "missing":
        (copy / file).write_bytes((routine_model / file).read_bytes() if damage == "swapped" else whole[:-200])
    assert re.search("is damaged|is not a checkpoint", refusal("score", copy, trips))
    is_ours = file == "counts.safetensors" or (file.startswith("tokenizer") and damage == "swapped")
    with pytest.raises(InputError if is_ours else (OSError, ValueError, SafetensorError)):  # transformers reads first
        load(copy)


def test_stock_gpt2_is_refused(tmp_path, trips):
    GPT2LMHeadModel(GPT2Config(vocab_size=8, n_positions=8, n_embd=8, n_layer=1, n_head=1)).save_pretrained(tmp_path)
    assert_refused(tmp_path, trips, "not an hf_lmtad checkpoint")


@pytest.mark.parametrize("name", ["models", "my-modle", "models/my-modle", "./modles/mine", "/no/such/folder"])
def test_what_is_no_checkpoint_is_refused_without_asking_the_hub(tmp_path, monkeypatch, trips, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert "is not a checkpoint" in refusal("score", name, trips)
    assert "is not a checkpoint" in refusal("train", trips, "--from", name, "--out", "new")


def test_training_overwrites_only_when_asked_and_only_a_checkpoint(copy, trips, tmp_path):
    before = contents(copy)
    assert "--overwrite" in refusal("train", trips, "--out", copy, *QUICK)
    (copy / "notes.txt").write_text("mine")
    assert "notes.txt" in refusal("train", trips, "--out", copy, "--overwrite", *QUICK)
    (copy / "notes.txt").unlink()
    assert contents(copy) == before
    lmtad("train", trips, "--out", copy, "--overwrite", *QUICK)
    assert contents(copy)["model.safetensors"] != before["model.safetensors"]
    assert list(tmp_path.iterdir()) == [copy]
    lmtad("score", copy, trips, "--out", tmp_path / "scores.csv")


def test_a_failed_save_leaves_the_earlier_model_whole(copy, trips, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before = contents(copy)
    monkeypatch.setattr("hf_lmtad.checkpoint.storage.model_card", full_disk)
    assert "No space" in refusal("train", trips, "--out", copy, "--overwrite", *QUICK)
    assert "No space" in refusal("calibrate", copy, trips)
    assert contents(copy) == before
    assert {path.name for path in tmp_path.iterdir()} == {"model", ".model.training"}


def test_calibrating_sets_the_alert_rate_on_new_data_and_keeps_the_weights(copy, trips, tmp_path):
    before = contents(copy)
    lmtad("calibrate", copy, trips, "--alert-rate", 0.1, "--out", tmp_path / "new")
    assert contents(copy) == before
    assert "--overwrite" in refusal("calibrate", copy, trips, "--out", tmp_path / "new")
    (copy / "notes.txt").write_text("mine")
    lmtad("calibrate", copy, trips, "--alert-rate", 0.1)
    after = contents(copy)
    assert after.pop("notes.txt") == b"mine"
    assert {name for name in after if after[name] != before[name]} == {"config.json", "README.md"}
    assert after["config.json"] == contents(tmp_path / "new")["config.json"]
    assert load(copy).score(trips)["is_anomaly"].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("name", ["route-default", "route-paper", "routine-default", "routine-paper"])
def test_a_checkpoint_of_version_1_is_calibrated_in_place(name, tmp_path):
    stored = Path(__file__).with_name("stored") / "v1"
    model, corpus = shutil.copytree(stored / name, tmp_path / "model"), stored / f"{name.split('-')[0]}-corpus"
    before, perplexity = contents(model), load(model).score(corpus)["perplexity"]
    hf_lmtad.calibrate(model, corpus, alert_rate=0.5)
    after, scores = contents(model), load(model).score(corpus)
    assert {file for file in after if after[file] != before[file]} == {"config.json", "README.md"}
    assert json.loads(after["config.json"])["lmtad"]["format_version"] == FORMAT_VERSION
    np.testing.assert_allclose(scores["perplexity"], perplexity)
    assert (len(scores), scores["is_anomaly"].sum()) == (12, 5)  # the k-th has a p-value of (k + 1) / 13


def test_an_alert_rate_replaces_the_papers_threshold(paper_route_model, trips, tmp_path):
    model = hf_lmtad.calibrate(paper_route_model, trips, tmp_path / "half", alert_rate=0.5)
    assert 0.45 < pipeline("trajectory-anomaly", model=str(model)).score(trips)["is_anomaly"].mean() < 0.55


def test_calibrating_keeps_an_edited_card(copy, trips):
    (copy / "README.md").write_text("My own words")
    lmtad("calibrate", copy, trips, "--alert-rate", 0.1)
    assert (copy / "README.md").read_text() == "My own words" and load(copy).alert_rate == 0.1


def test_calibrating_on_too_little_changes_nothing(copy, city):
    before = contents(copy)
    with pytest.raises(InputError, match="needs 99"):
        hf_lmtad.calibrate(copy, city.head(500))
    assert contents(copy) == before


def test_calibrating_keeps_the_thresholds_of_absent_users(paper_routine_model, town, tmp_path):
    some = town[town["user_id"].isin(town["user_id"].unique()[:10])]
    model = hf_lmtad.calibrate(paper_routine_model, some, tmp_path / "new")
    old, new = (load(folder).detector.calibration.user_thresholds for folder in (paper_routine_model, model))
    assert old.keys() == new.keys()
    assert {user for user in old if old[user] != new[user]} == set(some["user_id"].astype(str))


@pytest.mark.parametrize("name", ["routine_model", "paper_routine_model"])
def test_continuing_adds_users_and_keeps_old_ids(request, name, town, tmp_path):
    model = request.getfixturevalue(name)
    newcomers = town[town["user_id"].isin(town["user_id"].unique()[:20])]
    newcomers = newcomers.assign(user_id="new-" + newcomers["user_id"].astype(str))
    newcomers.to_parquet(tmp_path / "new.parquet")
    lmtad("train", tmp_path / "new.parquet", "--from", model, "--out", tmp_path / "grown", "--steps", 50)
    old, new = load(model), load(tmp_path / "grown")
    assert old.tokenizer.get_vocab().items() < new.tokenizer.get_vocab().items()
    assert set(old.score(newcomers)["status"]) == {"unknown_user"}
    assert set(new.score(newcomers)["status"]) == {"ok"}
    before, after = (np.exp(np.log(detect.score(town)["perplexity"]).mean()) for detect in (old, new))
    assert after < 1.1 * before  # not the median, which lies between workdays and days off and so leaps about


def test_new_movers_and_cells_start_as_the_unknown_ones(route_model, city, tmp_path):
    elsewhere = city.assign(user_id="new-" + city["user_id"], lat=city["lat"] + 0.02)
    options = {"steps": 1, "trainer_args": {"learning_rate": 0.0}, "progress": False}
    old, new = load(route_model), load(hf_lmtad.train(elsewhere, tmp_path / "m", continue_from=route_model, **options))
    ids, weights = new.tokenizer.get_vocab(), new.model.transformer.wte.weight.detach().numpy()
    for name in ("mover", "stride.cell1", "cell"):
        added = [i for token, i in ids.items() if token.startswith(f"{name}:") and i >= len(old.tokenizer)]
        assert added and (weights[added] == weights[ids[f"{name}?"]]).all()
