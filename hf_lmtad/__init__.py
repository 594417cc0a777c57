"""Find unusual trips and unusual days in movement data with a small language model.

Importing this is quick: it registers the pipeline and the tokenizer once transformers loads its own.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from wrapt import register_post_import_hook

from hf_lmtad.numba_cache import ensure_cache_folder
lazy from hf_lmtad.corpus import load_corpus
lazy from hf_lmtad.errors import InputError
lazy from hf_lmtad.evaluation import evaluate
lazy from hf_lmtad.inputs import model_inputs
lazy from hf_lmtad.monitor.monitor import Monitor
lazy from hf_lmtad.pipeline import TrajectoryAnomalyPipeline
lazy from hf_lmtad.report import Plots, write_report
lazy from hf_lmtad.scanning import scan
lazy from hf_lmtad.simulation import simulate_city, simulate_town
lazy from hf_lmtad.tokenizer import TrajectoryTokenizer
lazy from hf_lmtad.training.calibrating import calibrate
lazy from hf_lmtad.training.parts import TrajectoryCollator, TrajectoryLoss, build_model, build_tokenizer
lazy from hf_lmtad.training.run import train

__all__ = [
    "InputError",
    "Monitor",
    "Plots",
    "TrajectoryAnomalyPipeline",
    "TrajectoryCollator",
    "TrajectoryLoss",
    "TrajectoryTokenizer",
    "build_model",
    "build_tokenizer",
    "calibrate",
    "evaluate",
    "load_corpus",
    "model_inputs",
    "scan",
    "simulate_city",
    "simulate_town",
    "train",
    "write_report",
]


def _register_task(pipelines: Any) -> None:
    # Named, not imported: this may run while that very module is importing transformers.
    pipelines.PIPELINE_REGISTRY.supported_tasks["trajectory-anomaly"] = {
        "impl": "hf_lmtad.pipeline.TrajectoryAnomalyPipeline",
        "pt": (pipelines.AutoModelForCausalLM,),
        "default": {"model": (str(Path(__file__).with_name("demo_model")), None)},
    }


register_post_import_hook(ensure_cache_folder, "numba")
register_post_import_hook(_register_task, "transformers.pipelines")
register_post_import_hook(lambda _: import_module("hf_lmtad.tokenizer"), "transformers.models.auto.tokenization_auto")
