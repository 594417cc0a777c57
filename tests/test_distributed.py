"""Several processes, runs that are killed, and Trainer's own arguments."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from transformers import TrainerCallback
from transformers.integrations import integration_utils

import hf_lmtad
from hf_lmtad import output
from hf_lmtad.cli import main
from hf_lmtad.training.callbacks import Progress
from tests.helpers import TRAINED_FILES

ROOT = Path(__file__).parents[1]
CONFIGS = Path(hf_lmtad.__file__).with_name("accelerate_configs")
TINY = ("--size", "tiny", "--steps", 100)
PARTS = ("--part-points", 6000)


def lmtad(*arguments):
    main([*map(str, arguments), "-q"])


def launch(script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "accelerate.commands.launch", "--config_file", CONFIGS / "cpus.yaml", "--main_process_port", port]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    command = [sys.executable, *launcher, ROOT / "scripts" / script, *arguments]
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stderr


def _die_at(method, call, arguments):
    owner, name = {"update": (Progress, "on_step_end"), "part": (Path, "replace")}[method]
    original, calls = getattr(owner, name), count(1)

    def fatal(*given, **options):
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*given, **options)

    setattr(owner, name, fatal)
    torch.set_num_threads(1)
    lmtad(*arguments)


def killed(method, call, *arguments):
    """Run a command in a process that gets SIGKILL at an update, or just before a written file takes its name."""
    context = multiprocessing.get_context("forkserver")  # the imports are paid for once
    context.set_forkserver_preload(["hf_lmtad.training.run", output.__name__])
    process = context.Process(target=_die_at, args=(method, call, arguments))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def summary(model):
    return json.loads((model / "config.json").read_text())["lmtad"]["summary"]


def assert_same_model(one, other):
    for name in TRAINED_FILES:
        assert (one / name).read_bytes() == (other / name).read_bytes(), name


@pytest.fixture(scope="module")
def trips(tmp_path_factory, city):
    city.to_parquet(path := tmp_path_factory.mktemp("data") / "trips.parquet")
    return path


@pytest.fixture(scope="module")
def alone(tmp_path_factory, trips):
    lmtad("train", trips, "--out", model := tmp_path_factory.mktemp("alone") / "model", *TINY)
    return model


@pytest.fixture
def updates(monkeypatch):
    """The number of each update that this process makes."""
    made = []
    monkeypatch.setattr(Progress, "on_step_end", lambda _, args, state, *__, **___: made.append(state.global_step))
    return made


@pytest.mark.parametrize(("name", "machines"), [("cpus", 1), ("gpus", 1), ("nodes", 2)])
def test_accelerate_reads_the_configs(name, machines):
    config = load_config_from_file(str(CONFIGS / f"{name}.yaml"))
    assert (config.num_machines, config.num_processes) == (machines, 2)


def test_two_ranks_train_one_model_as_good_as_one_process(trips, alone, tmp_path):
    log = launch("train.py", trips, "--out", tmp_path / "model", *TINY)
    assert log.count("Saved ") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert {path.name for path in (tmp_path / "model").iterdir()} == TRAINED_FILES
    one, two = summary(alone), summary(tmp_path / "model")
    assert (one["processes"], two["processes"]) == (1, 2)
    for name in ("held_out_perplexity", "validation_loss", "updates"):
        assert two[name] == pytest.approx(one[name], rel=0.03)


def test_two_ranks_score_exactly_the_rows_of_one(routine_model, town, tmp_path):
    town.to_parquet(visits := tmp_path / "visits.parquet")
    arguments = (routine_model, visits, "--part-points", 2000)
    log = launch("score.py", *arguments, "--out", tmp_path / "two")
    # Only the first rank logs, so the second part was another's.
    assert "Wrote part 1 " in log and "Wrote part 2 " not in log and (tmp_path / "two/part-000001.parquet").exists()
    lmtad("score", *arguments, "--out", tmp_path / "one")
    lmtad("score", *arguments, "--out", tmp_path / "whole.parquet")
    one, two, whole = (pd.read_parquet(tmp_path / name) for name in ("one", "two", "whole.parquet"))
    pd.testing.assert_frame_equal(two, one, check_exact=True)
    pd.testing.assert_frame_equal(two, whole, rtol=1e-4, atol=1e-4)  # other batches round differently


def test_killed_training_resumes_to_the_same_model(trips, alone, tmp_path, updates):
    command = ("train", trips, "--out", tmp_path / "model", *TINY)
    killed("update", 60, *command)
    assert not (tmp_path / "model").exists()
    (last,) = tmp_path.glob(".model.training/*/checkpoint-50")
    cut_short = shutil.copytree(last, last.with_name("checkpoint-75")) / "trainer_state.json"
    cut_short.write_text(cut_short.read_text()[:200])
    lmtad(*command)
    assert updates == list(range(51, 101))
    assert_same_model(tmp_path / "model", alone)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_killed_cross_fitting_resumes_after_a_fold_that_stopped_early(city, tmp_path, updates):
    city.head(1500).to_parquet(few := tmp_path / "few.parquet")
    often = ("--trainer-arg", "eval_steps=5", "--trainer-arg", "save_steps=5")
    command = ("train", few, "--recipe", "paper", "--size", "tiny", "--steps", 200, *often)  # with dropout
    lmtad(*command, "--out", tmp_path / "whole")
    total, first_fold = len(updates), updates.index(1, 1)
    assert summary(tmp_path / "whole")["cross_fitted"] and first_fold < 200
    killed("update", first_fold + 8, *command, "--out", tmp_path / "resumed")
    updates.clear()
    lmtad(*command, "--out", tmp_path / "resumed")
    assert (updates[0], len(updates)) == (6, total - first_fold - 5)
    assert_same_model(tmp_path / "resumed", tmp_path / "whole")


def test_other_settings_start_afresh(trips, tmp_path, updates):
    command = ("train", trips, "--out", tmp_path / "model", "--size", "tiny", "--steps", 30)
    killed("update", 28, *command)
    lmtad(*command, "--seed", 1)
    assert updates == list(range(1, 31))


def test_killed_scoring_neither_loses_nor_repeats_a_trajectory(route_model, trips, city, tmp_path):
    folder = tmp_path / "parts"
    command = ("score", route_model, trips, *PARTS, "--out")
    killed("part", 4, *command, folder)  # the job's record, two parts, and the third written but not yet in place
    finished = {path: path.stat().st_mtime_ns for path in folder.glob("part-*")}
    assert len(finished) == 2 and any(folder.glob(".part-*"))
    lmtad(*command, folder)
    lmtad(*command, tmp_path / "whole")
    assert finished == {path: path.stat().st_mtime_ns for path in finished} and not any(folder.glob(".*"))
    scores = pd.read_parquet(folder)
    assert sorted(scores["trajectory_id"]) == sorted(city["trajectory_id"].astype(str).unique())
    pd.testing.assert_frame_equal(scores, pd.read_parquet(tmp_path / "whole"), check_exact=True)


def test_parts_of_different_jobs_never_mix(route_model, alone, city, tmp_path):
    first, moved, folder = tmp_path / "first.parquet", tmp_path / "moved.parquet", tmp_path / "parts"
    city.head(500).to_parquet(first)
    city.head(500).assign(lat=city["lat"] + 1e-4).to_parquet(moved)
    lmtad("score", route_model, first, "--out", folder)
    others = [(alone, first), (route_model, moved), (route_model, first, "--alert-rate", 0.1)]
    for job in (*others, (route_model, first, "--part-points", 100)):
        with pytest.raises(SystemExit, match="choose a new folder"):
            lmtad("score", *job, "--out", folder)
    with pytest.raises(SystemExit, match="holds other files"):
        lmtad("score", route_model, first, "--out", tmp_path)


def test_trainer_arguments_and_trackers_reach_trainer(trips, tmp_path, monkeypatch):
    seen = []

    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            seen.append((args.learning_rate, os.environ["TENSORBOARD_LOGGING_DIR"], logs))

    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "tensorboard", Tracker)
    given = ("--trainer-arg", "report_to=tensorboard", "--trainer-arg", "learning_rate=1e-3")
    lmtad("train", trips, "--out", tmp_path / "model", "--size", "tiny", "--steps", 5, *given)
    assert any(rate == 1e-3 and folder.startswith("runs/") and "eval_loss" in logs for rate, folder, logs in seen)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("lerning_rate=1", "lerning_rate is not a Trainer argument"),
        ("output_dir=elsewhere", "output_dir is not a Trainer argument"),
        ("learning_rate=fast", "must be a number"),
        ("bf16=False", "must be true or false"),
        ("learning_rate=-1", "learning_rate=-1"),
        ("learning_rate=1e30", "diverged"),
        ("optim=nonsense", "optim=nonsense"),
        ("report_to=nonsense", "report_to=nonsense"),
        ("eval_strategy=no", "eval_strategy=no"),
    ],
)
def test_a_bad_trainer_argument_is_one_clear_line(trips, tmp_path, argument, words):
    with pytest.raises(SystemExit, match=words) as raised:
        lmtad("train", trips, "--out", tmp_path / "model", "--size", "tiny", "--steps", 3, "--trainer-arg", argument)
    assert "\n" not in raised.value.code and not (tmp_path / "model").exists()
