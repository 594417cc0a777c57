"""Results -> Parquet, CSV, JSON lines or GeoJSON."""

from hf_lmtad.output.destinations import require_format
lazy from hf_lmtad.output.writing import write_csv, write_scores

__all__ = ["require_format", "write_csv", "write_scores"]
