"""What continuing on 100 new users does to the old users' perplexity, on days that neither training saw."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from transformers import pipeline

import hf_lmtad
from benchmarks.tables import print_table

NEW_USERS, HELD_OUT_DAYS = 100, 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("visits", type=Path, help="a Parquet file of visits with user_id and time")
    visits = pd.read_parquet(parser.parse_args().visits)
    is_new = visits["user_id"].isin(np.random.default_rng(0).permutation(visits["user_id"].unique())[:NEW_USERS])
    is_late = visits["time"] >= visits["time"].max().normalize() - pd.Timedelta(days=HELD_OUT_DAYS)
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        before = hf_lmtad.train(visits[~is_new & ~is_late], Path(folder, "before"))
        after = hf_lmtad.train(visits[is_new & ~is_late], Path(folder, "after"), continue_from=before)
        for model in (before, after):
            detect = pipeline("trajectory-anomaly", model=str(model))
            for group, chosen in (("old", ~is_new), ("new", is_new)):
                days = detect.score(visits[chosen & is_late])
                figures[f"{group} users, {model.name}"] = {
                    "perplexity": np.exp(np.log(days["perplexity"]).mean()),
                    "unknown_user": (days["status"] == "unknown_user").mean(),
                    "flagged": days["is_anomaly"].mean(),
                }
    print_table("Geometric mean perplexity, and shares of days", pd.DataFrame(figures).T.rename_axis("days of"))


if __name__ == "__main__":
    main()
