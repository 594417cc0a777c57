"""Find unusual trips and unusual days in movement data with a small language model.

Importing this is quick: it registers the pipeline and the tokenizer once transformers loads its own.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from wrapt import register_post_import_hook

_HOMES = {
    "InputError": "errors",
    "Monitor": "monitor.monitor",
    "Plots": "report",
    "TrajectoryAnomalyPipeline": "pipeline",
    "TrajectoryTokenizer": "tokenization.tokenizer",
    "calibrate": "training.calibrating",
    "evaluate": "evaluation",
    "load_corpus": "corpus",
    "model_inputs": "model.inputs",
    "scan": "scanning",
    "simulate_city": "simulation",
    "simulate_town": "simulation",
    "train": "training.run",
    "write_report": "report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_lmtad' has no attribute {name!r}")
    return getattr(import_module(f"hf_lmtad.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _register_task(pipelines: Any) -> None:
    # Named, not imported: this may run while that very module is importing transformers.
    pipelines.PIPELINE_REGISTRY.supported_tasks["trajectory-anomaly"] = {
        "impl": "hf_lmtad.pipeline.TrajectoryAnomalyPipeline",
        "pt": (pipelines.AutoModelForCausalLM,),
        "default": {"model": (str(Path(__file__).with_name("demo_model")), None)},
    }


register_post_import_hook(_register_task, "transformers.pipelines")
register_post_import_hook(
    lambda _: import_module("hf_lmtad.tokenization.tokenizer"), "transformers.models.auto.tokenization_auto"
)
