from hf_lmtad.pipeline import TrajectoryAnomalyPipeline  # noqa: F401
