import gc
import os

os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
import torch
from filelock import FileLock
from transformers import pipeline

import hf_lmtad
import hf_lmtad.training.run  # so that its libraries are among what is frozen

pytest_plugins = ["tests.browsing"]
torch.set_num_threads(1)


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each Trainer collects garbage, which takes half a second if it must look through every library's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def city():
    return hf_lmtad.simulate_city(1200).drop(columns="label")


@pytest.fixture(scope="session")
def town():
    return hf_lmtad.simulate_town(30, 60).drop(columns="label")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all xdist workers see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def trained(shared):
    """Trains the model of a given name once in a run, however many xdist workers ask for it."""

    def once(name, data, **options):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name / "model").exists():
                hf_lmtad.train(data, shared / name / "model", size="tiny", progress=False, **options)
        return shared / name / "model"

    return once


def scan_once(folder, points):
    """Gives the scan's folder, which has data.csv beside it."""
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "scan").exists():
            folder.mkdir(exist_ok=True)
            points.to_csv(folder / "data.csv", index=False)
            hf_lmtad.scan(folder / "data.csv", folder / "scan", size="tiny", steps=20, alert_rate=0.05, progress=False)
    return folder / "scan"


@pytest.fixture(scope="session")
def scanned_routes(shared):
    return scan_once(shared / "scanned_routes", hf_lmtad.simulate_city(120).drop(columns="label"))


@pytest.fixture(scope="session")
def scanned_days(shared):
    return scan_once(shared / "scanned_days", hf_lmtad.simulate_town(6, 30).drop(columns="label"))


@pytest.fixture(scope="session")
def route_model(trained, city):
    return trained("route", city, steps=300)


@pytest.fixture(scope="session")
def routine_model(trained, town):
    return trained("routine", town, steps=300)


@pytest.fixture(scope="session")
def paper_route_model(trained, city):
    return trained("paper_route", city, steps=50, recipe="paper")


@pytest.fixture(scope="session")
def paper_routine_model(trained, town):
    return trained("paper_routine", town, steps=100, recipe="paper")


@pytest.fixture(scope="session")
def detect_routes(route_model):
    return pipeline("trajectory-anomaly", model=str(route_model))


@pytest.fixture(scope="session")
def detect_strictly(route_model, tmp_path_factory):
    """Calibrated on normal trips. The anomalies among `city` take up the whole alert rate of `detect_routes`."""
    normal = hf_lmtad.simulate_city(400, anomaly_share=0).drop(columns="label")
    model = hf_lmtad.calibrate(route_model, normal, tmp_path_factory.mktemp("strict") / "model")
    return pipeline("trajectory-anomaly", model=str(model))


@pytest.fixture(scope="session")
def detect_days(routine_model):
    return pipeline("trajectory-anomaly", model=str(routine_model))


def pytest_sessionfinish():
    gc.unfreeze()  # or libraries that count their objects report leaks
