"""A monitor on a set's test trips: the share that ever alert, and how many points after the first changed one."""

from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.runs import Run, launch, parser_for, planned
from benchmarks.tables import print_table


def first_alerts(run: Run, test_file: Path) -> pd.DataFrame:
    """The point at which each trip first alerts, from 0. All trips start together."""
    points, monitor = pd.read_parquet(test_file), run.detector.monitor(idle="never")
    results = pd.concat(
        monitor.update(newest) for _, newest in points.groupby(points.groupby("trajectory_id").cumcount())
    )
    alerts = results[results["alert"].astype("boolean").fillna(False)]
    return (alerts.groupby("trajectory_id")["n_points"].min() - 1).reset_index(name="point")


def main() -> None:
    parser = parser_for(__doc__, out="runs", methods=["default", "paper"])
    parser.add_argument("set", type=Path, help="a folder of trips: train.parquet, test.parquet and truth.parquet")
    args = parser.parse_args()
    truth = pd.read_parquet(args.set / "truth.parquet")
    trips = pd.concat(
        truth.merge(run.cached("alerts", partial(first_alerts, run, args.set / "test.parquet")), how="left").assign(
            method=run.method
        )
        for run in planned(args, args.out / args.set.resolve().name, args.set / "train.parquet")
    )
    trips = trips.assign(alerts=trips["point"].notna(), delay=trips["point"] - trips["changed"].str[0].astype(float))
    for method, rows in trips.groupby("method"):
        figures = {"ever alert": ("alerts", "mean"), "median delay in points": ("delay", "median")}
        print_table(str(method), rows.groupby("kind").agg(**figures))


if __name__ == "__main__":
    launch(main)
