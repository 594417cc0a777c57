"""1,000 live trips, in the library and through `watch`, against a stock cached step. All times are CPU times."""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
from transformers import pipeline

import hf_lmtad
from benchmarks.speed.features import live_order, stream
from benchmarks.speed.stock import Stock
from hf_lmtad.corpus import to_trajectories
from hf_lmtad.monitor.feed import watch

POINTS = 100_000


def _cpu_s(work: Callable[[], object]) -> float:
    start_s = time.process_time()
    work()
    return time.process_time() - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("trips", type=Path, help="a Parquet file of points with trajectory_id and time")
    args = parser.parse_args()
    detect, frame = pipeline("trajectory-anomaly", model=args.model), pd.read_parquet(args.trips)
    corpus = hf_lmtad.load_corpus(frame, like=detect.cut)
    trips, stock = to_trajectories(corpus), Stock(corpus)
    feed = frame.iloc[trips.row[live_order(trips.lengths)[:POINTS]]]
    stream(detect, feed[:5000])
    detect.score(feed[:5000])
    gc.collect()  # of what the imports left behind

    def best_step_s() -> float:
        return stock.cached_step_s(clock=lambda work: min(_cpu_s(work) for _ in range(10)))

    with tempfile.TemporaryDirectory() as folder:
        feed.to_json(lines := Path(folder, "feed.jsonl"), orient="records", lines=True, date_format="iso")

        def watched(state: Path | None) -> None:
            """With the final results of all its trips, and without loading the model."""
            with lines.open() as sys.stdin, Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
                watch(detect.monitor(idle="never"), state)

        ways = {"library": lambda: stream(detect, feed), "watch": lambda: watched(None)}
        ways["watch --state"] = lambda: watched(Path(folder, "state.json"))
        # A shared machine's speed drifts, so the baseline is timed between the others, and its best counts.
        step_s, point_s = best_step_s(), {}
        for name, work in ways.items():
            point_s[name] = _cpu_s(work) / len(feed)
            step_s = min(step_s, best_step_s())
    for name, own_s in point_s.items():
        print(f"{name}: {1 / own_s:,.0f} points/s, {step_s / own_s:.1f} times {1 / step_s:,.0f} stock steps/s")


if __name__ == "__main__":
    main()
