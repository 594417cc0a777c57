"""A monitor's memory with many trips live at once, over millions of updates in which new trips replace them."""

import argparse
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from transformers import pipeline

import hf_lmtad
from hf_lmtad.corpus import to_trajectories

TRIP_POINTS, UPDATE_POINTS = 25, 1000


def _memory() -> str:
    now_mb, peak_kb = psutil.Process().memory_info().rss / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{now_mb:,.0f} MB, and {peak_kb * 1024 / 1e6:,.0f} MB at the peak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("trips", type=Path, help="a Parquet file of points with trajectory_id and time")
    parser.add_argument("--updates", type=int, default=5_000_000)
    parser.add_argument("--live", type=int, default=50_000)
    args = parser.parse_args()
    detect, frame = pipeline("trajectory-anomaly", model=args.model), pd.read_parquet(args.trips)
    trips = to_trajectories(hf_lmtad.load_corpus(frame, like=detect.cut))
    monitor, rng = detect.monitor(idle="never", max_live=args.live), np.random.default_rng(0)
    print(f"Before the first update: {_memory()}", flush=True)
    done = 0
    while done < args.updates:
        firsts = trips.offsets[rng.choice(np.flatnonzero(trips.lengths >= TRIP_POINTS), args.live)]
        for age in range(TRIP_POINTS):
            newest = frame.iloc[trips.row[firsts + age]].assign(trajectory_id=done + np.arange(args.live))
            for start in range(0, args.live, UPDATE_POINTS):
                monitor.update(newest[start : start + UPDATE_POINTS])
        done += args.live * TRIP_POINTS
        print(f"{done:,} updates, {len(monitor):,} live trips of {TRIP_POINTS} points: {_memory()}", flush=True)


if __name__ == "__main__":
    main()
