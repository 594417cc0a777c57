"""Time every feature through every interface, and print each beside a baseline from the same run."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
import torch
from transformers.utils import logging

from benchmarks.speed.features import time_features
from benchmarks.speed.limits import compare
from benchmarks.tables import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 1000, 100_000], help="simulated trajectories")
    parser.add_argument(
        "--trips", type=Path, help="a Parquet file of real trips, for the ratios to the machine's limit"
    )
    parser.add_argument("--model", type=Path, help="one trained on --trips; without it, one is trained for a minute")
    args = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    print(f"{torch.get_num_threads()} threads\n")
    with tempfile.TemporaryDirectory() as scratch:
        if args.trips:
            ratios = pd.DataFrame(
                compare(args.trips, args.model, Path(scratch)), columns=["", "ours", "baseline", "unit"]
            )
            print_table(str(args.trips), ratios.assign(ratio=ratios["ours"] / ratios["baseline"]).set_index(""), 2)
        for kind in ("route", "routine") if args.sizes else ():
            rows = [
                (
                    feature,
                    interface,
                    f"{count:,}",
                    f"{cost.seconds:.3g}",
                    f"{cost.peak_mb:.0f}",
                    name,
                    seconds / cost.seconds,
                )
                for count, (feature, interface, cost, name, seconds) in time_features(kind, args.sizes, Path(scratch))
            ]
            columns = ["feature", "interface", "trajectories", "seconds", "peak MB", "baseline", "times as fast"]
            print_table(f"Simulated {kind}s", pd.DataFrame(rows, columns=columns).set_index("feature"), 2)


if __name__ == "__main__":
    main()
