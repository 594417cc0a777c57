"""The tokenizer as transformers' users call it, and training from the public parts."""

import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    DataCollatorWithPadding,
    pipeline,
)

import hf_lmtad
from tests.helpers import long_trip, records

BUILDERS = Path(__file__).parents[1] / "tokenizer_builders"
DAY = {"user_id": "person-01", "time": ["2024-05-06 08:00", "2024-05-06 17:00"], "place": ["Workplace", "Home"]}


def load(folder):
    return pipeline("trajectory-anomaly", model=str(folder))


@pytest.mark.parametrize("name", ["route_model", "routine_model", "paper_route_model", "paper_routine_model"])
def test_every_way_to_call_the_tokenizer_gives_the_same_ids(request, name, city, town):
    tokenizer = AutoTokenizer.from_pretrained(request.getfixturevalue(name))
    data = town[:60] if "routine" in name else city[:200]
    corpus = hf_lmtad.load_corpus(data, like=tokenizer.cut)
    each = [tokenizer(row)["input_ids"] for row in corpus]
    assert len({len(ids) for ids in each}) > 1
    assert tokenizer(records(data, "day" if "routine" in name else "trajectory_id")[0])["input_ids"] == each[0]
    for batch in (list(corpus), corpus, corpus[:], data):
        assert tokenizer(batch)["input_ids"] == each
    for options in ({}, {"batched": True}, {"num_proc": 2}):
        assert list(corpus.map(tokenizer, **options)["input_ids"]) == each
    assert pickle.loads(pickle.dumps(tokenizer))(corpus)["input_ids"] == each
    assert corpus.map(tokenizer)._fingerprint == corpus.map(tokenizer)._fingerprint

    for side in ("right", "left"):
        batch = tokenizer(corpus, padding=True, padding_side=side, return_tensors="pt")
        assert [
            ids[mask == 1].tolist() for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)
        ] == each
        assert not batch.input_ids[batch.attention_mask == 0].any()
        assert batch.attention_mask[:, 0 if side == "right" else -1].all()
    collated = DataCollatorWithPadding(tokenizer)([tokenizer(row) for row in corpus])
    assert collated.input_ids.tolist() == tokenizer(corpus, padding=True).input_ids
    assert tokenizer(corpus, truncation=True, max_length=2).input_ids == [ids[:2] for ids in each]
    assert tokenizer(corpus[0], padding="max_length", max_length=99, return_tensors="np").input_ids.shape[:2] == (1, 99)
    assert tokenizer.pad(tokenizer(corpus[0]), "max_length", 99) == tokenizer(
        corpus[0], padding="max_length", max_length=99
    )
    decoded = tokenizer.batch_decode(batch.input_ids, skip_special_tokens=True)
    assert decoded == [tokenizer.decode(ids, skip_special_tokens=True) for ids in each]
    assert all(isinstance(text, str) for text in decoded)


def test_decoding_gives_words(route_model, paper_routine_model):
    days, trips = (AutoTokenizer.from_pretrained(model) for model in (paper_routine_model, route_model))
    text = "user:person-01\tweekday:Monday\tplace:Workplace\tplace:Home\t[EOT]"
    assert days.decode(days(DAY)["input_ids"]) == text
    assert days(text)["input_ids"] == days(DAY)["input_ids"]
    moves = trips.decode(trips({"lat": [47.22, 47.221, 47.221], "lon": [2.14, 2.14, 2.14]})["labels"]).split("\n")
    assert moves[0].endswith(" m north") and moves[1:] == ["move:no move"]


def test_the_tokenizers_output_gives_the_pipelines_perplexity(route_model, paper_route_model, city):
    trip = records(city, count=1)[0]
    for folder in (route_model, paper_route_model):
        model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
        if folder == route_model:
            loss = hf_lmtad.TrajectoryLoss(model, tokenizer).eval()(**tokenizer(trip, return_tensors="pt"))["loss"]
        else:
            model.loss_type = "ForCausalLM"
            loss = model(**DataCollatorForLanguageModeling(tokenizer, mlm=False)([tokenizer(trip)])).loss
        assert loss.exp().item() == pytest.approx(load(folder)(trip)["perplexity"], rel=1e-4)


def test_the_papers_model_learns_where_a_day_ends(paper_routine_model, town):
    detect = load(paper_routine_model)
    batch = detect.tokenizer(records(town, "day", 200), padding=True, return_tensors="pt")
    ending = detect.model(**batch).logits.softmax(-1)[:, :-1, detect.tokenizer.eos_token_id]
    following = batch.input_ids[:, 1:]
    assert ending[following == detect.tokenizer.eos_token_id].mean() > 0.3
    assert ending[following > detect.tokenizer.eos_token_id].mean() < 0.15


@pytest.mark.parametrize(
    ("data", "recipe", "config"),
    [
        ("city", "default", {"activation_function": "gelu_new", "tie_word_embeddings": False}),
        ("city", "paper", {}),
        ("town", "default", {}),
        ("town", "paper", {"vocab_size": 128}),
    ],
)
def test_a_plain_loop_trains_a_model_that_loads_and_continues(request, data, recipe, config, tmp_path):
    corpus = hf_lmtad.load_corpus(request.getfixturevalue(data)[:8000]).train_test_split(test_size=110, seed=0)
    torch.manual_seed(0)
    tokenizer = hf_lmtad.build_tokenizer(corpus["train"], recipe=recipe)
    model = hf_lmtad.build_model(tokenizer, corpus["train"], "tiny", **config)
    loss, collator = hf_lmtad.TrajectoryLoss(model, tokenizer), hf_lmtad.TrajectoryCollator(model, tokenizer)
    held_out = hf_lmtad.TrajectoryCollator(model, tokenizer, vary=False)(list(corpus["test"]))
    optimizer, before = torch.optim.AdamW(loss.parameters(), 3e-3), loss(**held_out)["loss"]
    for start in range(0, 120, 8):
        loss(**collator(list(corpus["train"].select(range(start, start + 8)))))["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss(**held_out)["loss"] < before

    detect = load(hf_lmtad.calibrate(model, corpus["test"], tmp_path / "own", tokenizer=tokenizer))
    assert model.training and not hasattr(model.config, "lmtad")
    assert all(torch.equal(a, b) for a, b in zip(model.parameters(), detect.model.parameters(), strict=True))
    scores = detect.score(corpus["test"])
    assert scores["behaviour_score"].notna().all() and scores["is_anomaly"].notna().all()
    assert (detect.detector.calibration.threshold is not None) == (recipe == "paper")
    assert f"| Trajectories | {len(corpus['train']):,}," in (tmp_path / "own" / "README.md").read_text()
    if recipe == "default":
        hf_lmtad.train(corpus["test"], tmp_path / "more", continue_from=tmp_path / "own", steps=1, progress=False)


def test_the_collator_keeps_every_step_of_a_long_trip_and_follows_the_seed(detect_routes, city):
    model, tokenizer, trip = detect_routes.model, detect_routes.tokenizer, long_trip(city)
    batch = hf_lmtad.TrajectoryCollator(model, tokenizer, vary=False)([trip])
    assert batch["labels"].shape[1] == model.config.n_positions < len(trip["lat"])
    assert batch["labels"][batch["labels"] != 0].tolist() == np.ravel(tokenizer(trip)["labels"]).tolist()
    drawn = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        drawn.append(hf_lmtad.TrajectoryCollator(model, tokenizer)([trip])["stride_ids"].tolist())
    assert drawn[0] == drawn[1] != drawn[2]


def test_a_trip_of_one_fix_has_no_steps_and_stops_nothing(detect_routes, city):
    model, tokenizer, lone = detect_routes.model, detect_routes.tokenizer, {"lat": [47.22], "lon": [2.14]}
    assert tokenizer(lone)["input_ids"] == []
    assert not tokenizer([lone, *records(city, count=1)], padding=True, return_tensors="pt").attention_mask[0].any()
    batch = hf_lmtad.TrajectoryCollator(model, tokenizer)([lone])
    assert hf_lmtad.TrajectoryLoss(model, tokenizer)(**batch)["loss"] == 0


def test_mistakes_with_the_parts_get_a_clear_line(detect_routes, city, tmp_path):
    model, tokenizer, out = detect_routes.model, detect_routes.tokenizer, tmp_path / "own"
    trips, loss = records(city, count=3), hf_lmtad.TrajectoryLoss(model, tokenizer)
    for words, call in {
        "as tokenizer=": lambda: hf_lmtad.calibrate(model, city, out),
        "not a TrajectoryLoss": lambda: hf_lmtad.calibrate(loss, city, out, tokenizer=tokenizer),
        "give --out": lambda: hf_lmtad.calibrate(model, city, tokenizer=tokenizer),
        "remove_unused_columns": lambda: hf_lmtad.TrajectoryCollator(model, tokenizer)([tokenizer(trips[0])]),
        "on the right": lambda: loss(**tokenizer(trips, padding=True, padding_side="left", return_tensors="pt")),
        "unknown option 'steps'": lambda: hf_lmtad.build_tokenizer(city, steps=3),
    }.items():
        with pytest.raises(hf_lmtad.InputError, match=words):
            call()
    assert not out.exists()


@pytest.mark.parametrize(
    ("builder", "more", "predicted"),
    [
        ("grid", [], ("cell",)),
        ("hexagons", [], ("h3",)),
        ("moves", [], ("move",)),
        ("staypoint", [], ("place",)),
        ("dwell_time", [], ("place", "duration")),
        ("activity", ["--predict", "mood"], ("activity", "mood")),
        ("visits", [], ("place", "activity")),
    ],
)
def test_a_builder_saves_a_tokenizer_for_a_file(builder, more, predicted, city, town, tmp_path, monkeypatch, capsys):
    data = city[:1000] if builder in ("grid", "hexagons", "moves") else town[:300].assign(mood="fine")
    data.to_csv(tmp_path / "data.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "data.csv"), "--out", str(tmp_path / "tokens"), *more])
    runpy.run_path(str(BUILDERS / f"{builder}.py"), run_name="__main__")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "tokens")
    assert tokenizer.scheme.predict[:2] == predicted
    assert f"{predicted[-1]}:" in capsys.readouterr().out
    assert f"{predicted[-1]}:" in tokenizer.decode(tokenizer(data)["input_ids"][0])
