"""A monitor's memory: over millions of updates with trips coming and going, and with many trips live at once."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from transformers import pipeline

import hf_lmtad
from benchmarks.speed.features import live_order
from hf_lmtad.corpus import to_trajectories


def _resident_mb() -> str:
    return f"{psutil.Process().memory_info().rss / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("trips", type=Path, help="a Parquet file of points with trajectory_id and time")
    parser.add_argument("--updates", type=int, default=5_000_000)
    parser.add_argument("--live", type=int, default=50_000)
    args = parser.parse_args()
    detect, frame = pipeline("trajectory-anomaly", model=args.model), pd.read_parquet(args.trips)
    trips = to_trajectories(hf_lmtad.load_corpus(frame, like=detect.cut))
    feed = frame.iloc[trips.row[live_order(trips.lengths)]]

    monitor, done = detect.monitor(idle="never", max_live=2000), 0
    while done < args.updates:
        renamed = feed.assign(trajectory_id=feed["trajectory_id"] + f"/{done}")
        for start in range(0, len(feed), 1000):
            monitor.update(renamed[start : start + 1000])
        done += len(feed)
        print(f"{done:,} updates, {len(monitor):,} live: {_resident_mb()}", flush=True)

    monitor, rng = detect.monitor(idle="never"), np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(trips.lengths >= 25), args.live)
    for age in range(25):
        monitor.update(frame.iloc[trips.row[trips.offsets[chosen] + age]].assign(trajectory_id=np.arange(args.live)))
    print(f"{len(monitor):,} live trips of 25 points: {_resident_mb()}")


if __name__ == "__main__":
    main()
