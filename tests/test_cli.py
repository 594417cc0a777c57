import io
import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

import hf_lmtad
import hf_lmtad.scanning
from hf_lmtad.cli import main
from hf_lmtad.scoring.detector import Detector


def lmtad(*arguments):
    main([*map(str, arguments), "--quiet"])


@pytest.fixture
def trips(city, tmp_path):
    city[:5000].to_csv(tmp_path / "trips.csv", index=False)
    return tmp_path / "trips.csv"


def test_help_imports_no_heavy_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hf_lmtad", "--help"], capture_output=True, text=True
    )
    assert "scan" in run.stdout
    assert not {line.split("|")[-1].strip() for line in run.stderr.splitlines()} & {"torch", "transformers", "pandas"}


def test_the_command_gives_the_pipelines_scores(route_model, detect_routes, trips, tmp_path, capsys):
    lmtad("score", route_model, trips, "--out", tmp_path / "scores.parquet")
    lmtad("score", route_model, trips, "--out", "-")
    expected = detect_routes.score(trips)
    for scores in (pd.read_parquet(tmp_path / "scores.parquet"), pd.read_csv(io.StringIO(capsys.readouterr().out))):
        assert scores["trajectory_id"].tolist() == expected["trajectory_id"].tolist()
        np.testing.assert_allclose(scores["score"], expected["score"], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train empty.csv --out m", "empty"),
        ("train columns.csv --out m", "lat"),
        ("train absent.csv --out m", "absent.csv"),
        ("train trips.csv --out .", "holds other files"),
        ("train trips.csv --out m --minutes -1", "minutes must be above 0"),
        ("score . trips.csv", "not a checkpoint"),
        ("score MODEL trips.csv --out trips.csv", "part of the input"),
        ("score MODEL . --out scores.csv", "part of the input"),
        ("score MODEL trips.csv --out s.csv --episodes s.csv", "different files"),
        ("score MODEL trips.csv --out scores.xlsx", ".parquet"),
        ("score MODEL trips.csv --alert-rate 5 --out s.csv", "between 0 and 1"),
        ("scan trips.csv --out .", "holds other files"),
        ("simulate --out trips.csv", "already exists"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(route_model, trips, monkeypatch, arguments, message):
    monkeypatch.chdir(trips.parent)
    trips.with_name("empty.csv").touch()
    trips.with_name("columns.csv").write_text("id,speed\n1,2\n")
    before = {path: path.read_bytes() for path in trips.parent.iterdir()}
    with pytest.raises(SystemExit) as ended:
        lmtad(*arguments.replace("MODEL", str(route_model)).split())
    assert message in ended.value.code
    assert "\n" not in ended.value.code
    assert {path: path.read_bytes() for path in trips.parent.iterdir()} == before


def test_scan_judges_each_trip_by_a_model_that_never_saw_it(tmp_path, monkeypatch, capsys):
    trips = tmp_path / "trips.csv"  # with no impossible fix, which is flagged outside the alert rate
    hf_lmtad.simulate_city(150, anomaly_share=0).drop(columns="label").to_csv(trips, index=False)
    learnt, judged, fit, results_of = {}, [], hf_lmtad.TrajectoryTokenizer.fit, Detector.results

    def fitting(points, *arguments):
        tokenizer = fit(points, *arguments)
        learnt[id(tokenizer)] = set(points.trajectory_id)
        return tokenizer

    def scoring(detector, *arguments):
        results = results_of(detector, *arguments)
        assert learnt[id(detector.tokenizer)].isdisjoint(results.points.trajectory_id)
        judged.extend(zip(results.points.trajectory_id, results.verdicts.score, strict=True))
        return results

    with monkeypatch.context() as patch:
        patch.setattr(hf_lmtad.TrajectoryTokenizer, "fit", fitting)
        patch.setattr(Detector, "results", scoring)
        lmtad("scan", trips, "--out", tmp_path / "found", "--size", "tiny", "--steps", 20)
    scores = pd.read_parquet(tmp_path / "found" / "scores.parquet").set_index("trajectory_id")
    assert scores["score"].to_dict() == dict(judged)
    assert set(scores.index) == set(pd.read_csv(trips)["trajectory_id"])
    assert 100 < len(scores) < 199  # so the highest is flagged only if it is not compared with itself
    assert scores["is_anomaly"].sum() == 1
    assert scores["score"].idxmax() in capsys.readouterr().out
    assert scores["score"].idxmax() in (tmp_path / "found" / "report.html").read_text()
    assert pipeline("trajectory-anomaly", model=str(tmp_path / "found" / "model")).score(trips)["score"].notna().all()


@pytest.mark.parametrize("name", ["notes.txt", "model/notes.txt"])
def test_scan_keeps_a_file_that_appears_while_it_runs(trips, tmp_path, monkeypatch, name):
    notes, write_page = tmp_path / "found" / name, hf_lmtad.scanning.write_page

    def meanwhile(*arguments):
        notes.parent.mkdir(parents=True)
        notes.write_text("mine")
        write_page(*arguments)

    monkeypatch.setattr(hf_lmtad.scanning, "write_page", meanwhile)
    with pytest.raises(SystemExit, match="holds other files"):
        lmtad("scan", trips, "--out", tmp_path / "found", "--size", "tiny", "--steps", 2, "--overwrite")
    assert notes.read_text() == "mine"


def test_simulate_score_and_episodes(routine_model, tmp_path):
    lmtad("simulate", "--people", 30, "--days", 60, "--out", tmp_path / "town.csv")
    lmtad(
        "score", routine_model, tmp_path / "town.csv", "--out", tmp_path / "s.jsonl", "--episodes", tmp_path / "e.csv"
    )
    visits = pd.read_csv(tmp_path / "town.csv")
    assert len([json.loads(line) for line in (tmp_path / "s.jsonl").read_text().splitlines()]) == 30 * 60
    assert set(visits["user_id"][visits["label"] == "hunger"]) <= set(pd.read_csv(tmp_path / "e.csv")["user_id"])


def test_evaluate_measures_a_model(route_model, trips, tmp_path, capsys):
    lmtad("evaluate", route_model, trips, "--out", tmp_path / "figures.csv")
    figures = pd.read_csv(tmp_path / "figures.csv").set_index("name")
    assert figures.loc["shift-5-0.1", "roc_auc"] > 0.9
    assert "PR-AUC" in capsys.readouterr().out


def test_the_demo_finds_what_it_planted(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_lmtad.cli.demo.scan", partial(hf_lmtad.scan, steps=150))  # which only makes it harder
    lmtad("demo", "--out", tmp_path / "demo")
    for name in ("city", "town"):
        scores = pd.read_parquet(tmp_path / "demo" / name / "scores.parquet")
        label = getattr(hf_lmtad, f"simulate_{name}")()["label"].to_numpy()
        top = scores.nlargest(10, "score")["rows"]
        assert np.mean([(label[rows] != "normal").any() for rows in top]) >= 0.7
        assert (tmp_path / "demo" / name / "report.html").is_file()


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_the_program_ends_after_its_clean_ups_with_its_output_and_status(ending, status):
    script = f"""
import atexit, sys
from hf_lmtad import cli

def main():
    atexit.register(print, "cleaned", end="")
    print("worked", end=" ")
    {ending}

cli.main = main
cli.program()
"""
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=buffered)
    assert (run.returncode, run.stdout) == (status, "worked cleaned")
