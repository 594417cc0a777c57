"""Inside someone else's program: a server, a forked worker, a read-only container, a `datasets` job."""

import io
import json
import os
import pickle
import random
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from datasets import Dataset
from datasets.fingerprint import Hasher
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset

import hf_lmtad
from hf_lmtad.cli import main
from tests.helpers import assert_same_result, numbers, records

QUICK = {"size": "tiny", "steps": 2, "progress": False}

# One process for both the install and the forks, as each start costs seconds.
SERVER = """
import multiprocessing, sys
import hf_lmtad, torch
from transformers import pipeline

assert hf_lmtad.__file__.startswith(sys.argv[2])
torch.set_num_threads(2)
detect = pipeline("trajectory-anomaly", model=sys.argv[1])
points = hf_lmtad.simulate_city(200)
trip = points[:20].to_dict("list")

def score(_):
    torch.ones(500, 500).exp()
    return float(detect.score(points)["score"].sum() + detect(trip)["score"])

first = score(None)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(max(abs(later / first - 1) for later in pool.map_async(score, range(2)).get(60)))
"""


@pytest.fixture(scope="module")
def trips(city):
    return records(city[:3000].assign(time=lambda points: points["time"].astype(str)), count=30)


@pytest.fixture
def no_accelerator():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def global_state():
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    accelerate = [dict(kind._shared_state) for kind in (PartialState, AcceleratorState, GradientState)]
    return generators, accelerate, dict(os.environ), torch.get_num_threads(), torch.is_grad_enabled()


@pytest.mark.parametrize("has_accelerator", [False, True])
def test_training_leaves_no_global_state(city, tmp_path, no_accelerator, has_accelerator):
    earlier = Accelerator(gradient_accumulation_steps=3) if has_accelerator else None
    before = global_state()
    hf_lmtad.train(city[:5000], tmp_path / "model", trainer_args={"bf16": True}, **QUICK)
    hf_lmtad.calibrate(tmp_path / "model", city[:5000])
    assert global_state() == before
    assert (earlier or Accelerator()).mixed_precision == "no"


def test_a_read_only_install_with_no_home_scores_and_so_do_its_forks(paper_route_model, tmp_path):
    """With the recipe that needs the fewest kernels, since each is compiled afresh."""
    install, scratch, no_home = tmp_path / "install", tmp_path / "tmp", tmp_path / "no-home"
    shutil.copytree(Path(hf_lmtad.__file__).parent, install / "hf_lmtad", ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder is needed stops even root, which permissions do not.
    for blocked in (no_home, *(source.with_name("__pycache__") for source in install.rglob("__init__.py"))):
        blocked.touch()
    scratch.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG", "OMP"))}
    environment |= {"HOME": str(no_home), "TMPDIR": str(scratch), "PYTHONPATH": str(install)}
    command = [sys.executable, "-c", SERVER, paper_route_model, install]
    run = subprocess.run(command, cwd=install, env=environment, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    assert float(run.stdout) < 1e-5
    assert not list(scratch.glob("hf_lmtad*"))


@contextmanager
def files_of_at_most(size_bytes):
    """Writes then fail in the system, as on a full disk, and each library reports that in its own way."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.mark.parametrize(("command", "weights"), [("train", 0.1), ("train", 1.5), ("calibrate", 0.1)])
def test_a_full_disk_gets_one_line_and_leaves_the_old_model(route_model, city, tmp_path, command, weights):
    model, data = shutil.copytree(route_model, tmp_path / "model"), tmp_path / "trips.parquet"
    city.to_parquet(data)
    arguments = [data, "--out", model, "--overwrite", "--size", "tiny", "--steps", 2]
    with (
        pytest.raises(SystemExit, match=r"^error: cannot write .*: No space left on device.*\Z"),
        files_of_at_most(int(weights * (model / "model.safetensors").stat().st_size)),
    ):
        main([command, *map(str, arguments if command == "train" else [model, data]), "-q"])
    assert {p.name: p.read_bytes() for p in model.iterdir()} == {p.name: p.read_bytes() for p in route_model.iterdir()}
    assert set(tmp_path.iterdir()) == {model, data}


def test_stdout_is_utf8_whatever_the_console(route_model, city, tmp_path, monkeypatch):
    city[:20].assign(trajectory_id="船").to_csv(tmp_path / "trip.csv", index=False)
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    main(["score", str(route_model), str(tmp_path / "trip.csv"), "-q"])
    assert '\n"船",' in console.buffer.getvalue().decode("utf-8")


@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_every_kind_of_collection_gives_the_lists_results(detect_routes, trips, batch_size):
    nested = Dataset.from_list([{"trip": trip} for trip in trips])
    for inputs in (trips, iter(trips), KeyDataset(nested, "trip"), Dataset.from_list(trips).to_iterable_dataset()):
        for ours, theirs in zip(detect_routes(inputs, batch_size=batch_size), detect_routes(trips), strict=True):
            assert_same_result(ours, theirs)


@pytest.mark.parametrize("batch_size", [0, -1, 2.5])
def test_an_impossible_batch_size_is_refused(detect_routes, trips, batch_size):
    with pytest.raises(hf_lmtad.InputError, match="batch_size"):
        detect_routes(iter(trips), batch_size=batch_size)


def test_a_pickle_outlives_the_folder_and_keeps_the_options(route_model, trips, tmp_path):
    folder = shutil.copytree(route_model, tmp_path / "model")
    detect = pipeline("trajectory-anomaly", model=str(folder), alert_rate=0.3)
    expected, fingerprint = detect(trips), Hasher.hash(detect)
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(detect))))
    assert copy.alert_rate == 0.3
    for ours, theirs in zip(copy(trips), expected, strict=True):
        assert_same_result(ours, theirs)
    assert Hasher.hash(detect) == fingerprint != Hasher.hash(pipeline("trajectory-anomaly", model=str(route_model)))


def test_a_dataset_is_mapped_in_two_processes(detect_routes, trips):
    jumped = trips[-1] | {"lat": [lat + 0.01 * (n == 5) for n, lat in enumerate(trips[-1]["lat"])]}
    mapped = Dataset.from_list([*trips, jumped]).map(detect_routes, num_proc=2)
    assert mapped[-1]["spans"]
    for ours, theirs in zip(mapped, detect_routes([*trips, jumped]), strict=True):
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-4)
        assert ours["reason"] == theirs["reason"]


def score_only(row, detect):
    return {"score": detect(row)["score"]}


@pytest.mark.parametrize("name", ["routes", "days"])
def test_a_corpus_is_mapped_in_two_processes_in_each_documented_form(request, name, city, town):
    detect = request.getfixturevalue(f"detect_{name}")
    corpus = hf_lmtad.load_corpus(city[:1000] if name == "routes" else town[:150], like=detect.cut)
    for mapped in (corpus.map(detect, num_proc=2), corpus.map(score_only, fn_kwargs={"detect": detect}, num_proc=2)):
        np.testing.assert_allclose(numbers(mapped["score"]), detect.score(corpus)["score"], atol=1e-4)


@pytest.mark.parametrize("cause", ["plan", "busy machine"])
def test_a_model_cut_short_says_so_everywhere(city, tmp_path, caplog, monkeypatch, cause):
    if cause == "busy machine":
        deadline = hf_lmtad.training.fitting.Deadline
        monkeypatch.setattr("hf_lmtad.training.fitting.Deadline", lambda _: deadline(0))
    found, data = tmp_path / "found", tmp_path / "trips.parquet"
    city[:5000].to_parquet(data)
    for use in (
        lambda: hf_lmtad.scan(data, found, size="tiny", minutes=0.002 if cause == "plan" else 60, progress=False),
        lambda: hf_lmtad.calibrate(found / "model", data),
        lambda: hf_lmtad.write_report(
            pipeline("trajectory-anomaly", model=str(found / "model")), data, found / "r.html"
        ),
    ):
        caplog.clear()
        use()
        assert "unfinished: --minutes stopped" in caplog.text
    for name in ("report.html", "r.html", "model/README.md"):
        assert "unfinished: --minutes stopped" in (found / name).read_text()


def test_a_model_with_time_enough_is_finished(city, tmp_path, caplog):
    model = hf_lmtad.train(city[:5000], tmp_path / "model", minutes=60, **QUICK)
    assert "cut_short" not in json.loads((model / "config.json").read_text())["lmtad"]["summary"]
    assert "unfinished" not in caplog.text
