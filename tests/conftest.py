import os

os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
import torch
from transformers import pipeline

import hf_lmtad

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def city():
    return hf_lmtad.simulate_city(1200).drop(columns="label")


@pytest.fixture(scope="session")
def town():
    return hf_lmtad.simulate_town(30, 60).drop(columns="label")


def trained(folders, data, **options):
    return hf_lmtad.train(data, folders.mktemp("trained") / "model", size="tiny", progress=False, **options)


@pytest.fixture(scope="session")
def route_model(tmp_path_factory, city):
    return trained(tmp_path_factory, city, steps=300)


@pytest.fixture(scope="session")
def routine_model(tmp_path_factory, town):
    return trained(tmp_path_factory, town, steps=300)


@pytest.fixture(scope="session")
def paper_route_model(tmp_path_factory, city):
    return trained(tmp_path_factory, city, steps=50, recipe="paper")


@pytest.fixture(scope="session")
def paper_routine_model(tmp_path_factory, town):
    return trained(tmp_path_factory, town, steps=100, recipe="paper")


@pytest.fixture(scope="session")
def detect_routes(route_model):
    return pipeline("trajectory-anomaly", model=str(route_model))


@pytest.fixture(scope="session")
def detect_days(routine_model):
    return pipeline("trajectory-anomaly", model=str(routine_model))
