"""Models that train side by side, and the processes that train them."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
import torch

import hf_lmtad
from hf_lmtad.checkpoint.storage import FILES
from hf_lmtad.model.network import SIZES, new_model
from hf_lmtad.processes import using_threads
from hf_lmtad.scoring.threads import in_parallel, workers_for
from hf_lmtad.training import planning
from hf_lmtad.training.settings import Settings
from hf_lmtad.training.workers import all_at_once

# With no guard for its main part, as people's scripts have none.
WAITING = """
import os, time
from hf_lmtad.training.workers import all_at_once

def wait():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

all_at_once([wait] * 3)
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU trains one model at a time")
def test_models_side_by_side_are_those_of_one_process(town, tmp_path, monkeypatch, caplog):
    options = {"steps": 5, "progress": False}
    alone = hf_lmtad.scan(town[:2000], tmp_path / "alone", **options)
    for limit in ("_QUICK_POINTS", "_QUICK_UPDATES", "_WORKER_BYTES"):
        monkeypatch.setattr(planning, limit, 0)
    with using_threads(2), caplog.at_level("INFO", "hf_lmtad"):
        together = hf_lmtad.scan(town[:2000], tmp_path / "together", **options)
    assert "3 models side by side" in caplog.text
    assert together["score"].tolist() == pytest.approx(alone["score"].tolist(), abs=1e-3, nan_ok=True)
    for name in FILES - {"config.json", "README.md"}:  # calibration rounds differently on two threads
        assert (tmp_path / "together/model" / name).read_bytes() == (tmp_path / "alone/model" / name).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"alone", "together"}


@pytest.mark.parametrize(
    ("threads", "models", "points", "options", "threads_each"),
    [
        (2, 3, 200_000, {}, 1),
        (12, 3, 200_000, {}, 4),
        (1, 3, 200_000, {}, None),
        (2, 1, 200_000, {}, None),
        (2, 3, 5_000, {}, None),
        (2, 3, 200_000, {"steps": 50}, None),
        (2, 3, 200_000, {"size": "paper"}, None),
    ],
)
def test_only_long_runs_of_small_models_go_side_by_side(monkeypatch, threads, models, points, options, threads_each):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(planning, "_WORKER_BYTES", 0)
    with using_threads(threads):
        assert planning.shared_among(Settings(**options), models, points).threads_each == threads_each


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.filterwarnings("error:.*tasks")  # joblib's, on jobs that were left behind
def test_any_jobs_error_reaches_the_caller(failing):
    def work(job):
        if job == failing:
            time.sleep(0.2)  # until the others have been handed out
            raise hf_lmtad.InputError(f"job {job} failed")
        time.sleep(600 * (job > failing))

    with pytest.raises(hf_lmtad.InputError, match=f"job {failing} failed"):
        all_at_once([partial(work, job) for job in range(3)])


def test_the_job_of_a_killed_worker_is_done_here(caplog):
    def work(job, parent):
        if job == 2 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return job**2

    assert all_at_once([partial(work, job, os.getpid()) for job in range(3)]) == [0, 1, 4]
    assert "was killed" in caplog.text


def test_the_workers_of_a_killed_run_end_too(tmp_path):
    (script := tmp_path / "script.py").write_text(WAITING)
    environment = os.environ | {"PYTHONPATH": os.path.dirname(hf_lmtad.__path__[0])}
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=environment) as run:
        workers = [psutil.Process(pid) for _ in range(3) if (pid := int(run.stdout.readline())) != run.pid]
        run.kill()
    _, left = psutil.wait_procs(workers, timeout=5)
    assert len(workers) == 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


@pytest.mark.parametrize(("size", "threads", "workers"), [("tiny", 2, 2), ("tiny", 16, 4), ("small", 16, 16)])
def test_only_a_larger_model_is_scored_on_many_threads(size, threads, workers):
    with using_threads(threads):
        assert workers_for(new_model(SIZES[size], tokens=8, window=16, dropout=0)) == workers
        assert list(in_parallel(abs, range(-20, 0), workers)) == list(range(20, 0, -1))
        assert torch.get_num_threads() == threads
