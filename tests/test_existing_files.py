"""Nothing that the product writes costs the user a file."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
from hf_lmtad.cli import main
from hf_lmtad.files import staged_folder
from hf_lmtad.scoring.corpora import score_corpus

COMMANDS = [
    *(
        f"score MODEL visits.csv {per_point} --out out{suffix}"
        for suffix in (".csv", ".parquet", ".jsonl", ".geojson")
        for per_point in ("", "--per-point")
    ),
    "score MODEL visits.csv --episodes out.csv",
    "report MODEL visits.csv --out out.html",
    "evaluate MODEL visits.csv --labels label --out out.csv",
]
THEIRS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False, quoting=1),
    ".parquet": lambda frame, path: frame.to_parquet(path),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    ".geojson": lambda _, path: path.write_text('{"type":"FeatureCollection","features":[\n{"type":"Feature"}\n]}\n'),
    ".html": lambda frame, path: frame.to_html(path),
}


@pytest.fixture
def lmtad(town, routine_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    town[:200].assign(label=[1] * 20 + [0] * 180).to_csv("visits.csv", index=False)
    return lambda command: main([*command.replace("MODEL", str(routine_model)).split(), "-q"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_only_earlier_output_is_replaced_unasked(lmtad, town, command):
    out = Path(command.split()[-1])
    THEIRS[out.suffix](town[:5], out)
    theirs = out.read_bytes()
    with pytest.raises(SystemExit, match="pass --overwrite"):
        lmtad(command)
    assert out.read_bytes() == theirs
    lmtad(f"{command} --overwrite")
    assert out.read_bytes() != theirs
    first = out.stat().st_ino
    out.chmod(0o600)
    lmtad(command)
    assert out.stat().st_ino != first and out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_scores_that_the_user_annotated_are_kept(lmtad, kind):
    lmtad(f"score MODEL visits.csv --out out.{kind}")
    noted = getattr(pd, f"read_{kind}")(f"out.{kind}").assign(note="seen")
    getattr(noted, f"to_{kind}")(f"out.{kind}", index=False)
    with pytest.raises(SystemExit, match="pass --overwrite"):
        lmtad(f"score MODEL visits.csv --out out.{kind}")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_does_not_lead_to_losing_a_file(lmtad, link):
    Path("raw.csv").write_text("id,lat,lon\n")
    link("raw.csv", "out.csv")
    link("visits.csv", "input.csv")
    before = contents(Path())
    for out in ("out.csv", "input.csv"):
        with pytest.raises(SystemExit):
            lmtad(f"score MODEL visits.csv --out {out}")
    assert contents(Path()) == before


def test_a_pipe_is_never_replaced(lmtad):
    os.mkfifo("out.csv")
    with pytest.raises(SystemExit, match="device or pipe"):
        lmtad("score MODEL visits.csv --out out.csv --overwrite")


def test_a_file_that_appears_while_scoring_is_kept(lmtad, monkeypatch):
    def meanwhile(*arguments):
        Path("out.csv").write_text("mine")
        yield from score_corpus(*arguments)

    monkeypatch.setattr("hf_lmtad.cli.scoring.score_corpus", meanwhile)
    with pytest.raises(SystemExit, match="pass --overwrite"):
        lmtad("score MODEL visits.csv --out out.csv")
    assert Path("out.csv").read_text() == "mine"


def test_scoring_into_a_folder_keeps_hidden_files(lmtad):
    Path("parts/.part-of-my-notes").mkdir(parents=True)
    lmtad("score MODEL visits.csv --out parts")
    assert Path("parts/.part-of-my-notes").exists()


def test_a_monitor_saves_only_over_a_state(lmtad, detect_days):
    notes, monitor = Path("notes.json"), detect_days.monitor()
    notes.write_text('{"mine": 1}')
    with pytest.raises(hf_lmtad.InputError, match="already exists"):
        monitor.save(notes)
    with pytest.raises(SystemExit, match="not a monitor's saved state"):
        lmtad("watch MODEL --state notes.json")
    assert notes.read_text() == '{"mine": 1}'
    monitor.save(notes, overwrite=True)
    monitor.save(notes)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_calibrating_linked_files_leaves_the_other_model(route_model, city, tmp_path, link):
    other, linked = shutil.copytree(route_model, tmp_path / "other"), tmp_path / "linked"
    shutil.copytree(other, linked, copy_function=link)
    hf_lmtad.calibrate(linked, city[:6000], alert_rate=0.05)
    assert contents(other) == contents(route_model)
    assert pipeline("trajectory-anomaly", model=str(linked)).alert_rate == 0.05
    assert "5%" in (linked / "README.md").read_text()
    hf_lmtad.calibrate(other, city[:6000], linked, alert_rate=0.1, overwrite=True)
    assert contents(other) == contents(route_model)


def test_a_snapshot_in_the_hubs_cache_is_not_calibrated_in_place(route_model, city, tmp_path):
    snapshot = tmp_path / "models--org--name" / "snapshots" / "abc"
    shutil.copytree(shutil.copytree(route_model, tmp_path / "blobs"), snapshot, copy_function=os.symlink)
    with pytest.raises(hf_lmtad.InputError, match="give --out"):
        hf_lmtad.calibrate(snapshot, city[:6000])
    assert contents(snapshot) == contents(route_model)


def test_an_interrupt_while_folders_are_swapped_keeps_the_old_one(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "a").write_text("old")
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path / "model", True, frozenset("a")) as draft:
        draft.mkdir()
    assert contents(tmp_path / "model") == {"a": b"old"}


@pytest.mark.parametrize(
    "change",
    [
        *({size: value} for size in ("n_head", "n_layer", "n_embd", "n_positions", "vocab_size") for value in (0, -2)),
        {"n_head": 3},
        {"n_head": "2"},
        {"n_head": None},
        {"n_layer": 10**9},
        {"n_inner": 10**12},
        {"activation_function": "other"},
        {"dtype": "other"},
    ],
    ids=str,
)
def test_an_impossible_config_gets_one_line(lmtad, routine_model, change):
    config = shutil.copytree(routine_model, Path("edited")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(SystemExit, match=r"^error: .*damaged.*\Z"):
        lmtad("score edited visits.csv")
