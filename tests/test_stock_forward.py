"""The engine against transformers' own forward pass, and that pass where the engine does not apply."""

import pickle

import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, pipeline

import hf_lmtad
from hf_lmtad.checkpoint.storage import seal, summary_of
from hf_lmtad.scoring.detector import Detector
from tests.helpers import assert_same_result, long_trip, numbers, records

MODELS = ["route_model", "routine_model", "paper_route_model", "paper_routine_model"]


def load(folder, **options):
    return pipeline("trajectory-anomaly", model=str(folder), **options)


def counting_calls(detect):
    calls = []
    detect.model.transformer.register_forward_hook(lambda *_: calls.append(1))
    return calls


@pytest.mark.parametrize("name", MODELS)
def test_both_passes_give_the_same_results(request, name, city, town):
    model = request.getfixturevalue(name)
    data = records(town[:900], "day") if "routine" in name else [*records(city, count=60), long_trip(city)]
    quick, stock = load(model), pickle.loads(pickle.dumps(load(model, stock_forward=True)))
    quick_calls, stock_calls = counting_calls(quick), counting_calls(stock)
    for ours, theirs in zip(quick(data), stock(data), strict=True):
        assert_same_result(ours, theirs)
    assert stock_calls and not quick_calls


@pytest.mark.parametrize("name", ["route_model", "routine_model"])
def test_both_passes_give_a_monitor_the_same_scores(request, name, city, town):
    if name == "route_model":  # several at once, and past the end of a window
        trips = [long_trip(city, 3), *records(city[["trajectory_id", "lat", "lon", "time"]], count=2)]
        trips = [trip | {"time": 1.7e9 + 15.0 * np.arange(len(trip["lat"]))} for trip in trips]
        ticks = [
            [
                {"trajectory_id": str(k)} | {key: trip[key][n] for key in ("lat", "lon", "time")}
                for k, trip in enumerate(trips)
                if n < len(trip["lat"])
            ]
            for n in range(len(trips[0]["lat"]))
        ]
    else:
        visits = town.sort_values("time")[:120].to_dict("records")
        ticks = [visits[start : start + 20] for start in range(0, 120, 20)]
    found = []
    for stock_forward in (False, True):
        detect = load(request.getfixturevalue(name), stock_forward=stock_forward)
        calls, monitor = counting_calls(detect), detect.monitor()
        updates = [update for tick in ticks for update in monitor.update(tick)]
        found.append([numbers(update[key] for update in updates) for key in ("surprisal", "score")])
        assert bool(calls) == stock_forward
    assert name != "route_model" or len(ticks) > detect.model.config.n_positions
    np.testing.assert_allclose(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "config",
    [
        {"activation_function": "gelu_new"},
        {"scale_attn_weights": False},
        {"scale_attn_by_inverse_layer_idx": True},
        {"tie_word_embeddings": False},
        {"n_positions": 2048},
        {"n_inner": 48, "layer_norm_epsilon": 0.1},
    ],
    ids=str,
)
def test_any_gpt2_is_scored_as_its_own_forward_would(paper_route_model, city, config):
    known = load(paper_route_model)
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 128, "initializer_range": 0.3}
    model = GPT2LMHeadModel(GPT2Config.from_dict(known.model.config.to_dict() | sizes | config)).eval()
    detector = Detector(model, known.tokenizer)
    detector.calibration = known.detector.calibration
    seal(detector, summary_of(known.detector))
    trip = long_trip(city, 40 if "n_positions" in config else 2)
    inputs = hf_lmtad.model_inputs(known.tokenizer, trip)
    logits = model(inputs["inputs"][..., 0]).logits[0]
    expected = torch.nn.functional.cross_entropy(logits, inputs["targets"].ravel(), reduction="none")[:-1]
    result = hf_lmtad.TrajectoryAnomalyPipeline(model, known.tokenizer)(trip)
    np.testing.assert_allclose(result["surprisal"], expected.detach(), atol=1e-4)
