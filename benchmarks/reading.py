"""Time and peak memory of reading a large CSV, against DuckDB's own read and sort of the same file.

    python benchmarks/reading.py sf_cabs.parquet FOLDER

writes the San Francisco cab log to FOLDER as sf_x1.csv, and ten copies under different cab ids as sf_x10.csv.
Each measurement runs in a fresh process, and its time leaves out imports.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import duckdb


def write_copies(source: Path, target: Path, copies: int) -> None:
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.read_parquet(str(source)).create_view("cabs")
    connection.execute(
        f"""CREATE VIEW copied AS
        SELECT cab_id || copy AS cab_id, strftime(time AT TIME ZONE 'UTC', '%Y-%m-%dT%H:%M:%SZ') AS time,
            lat, lon, occupied
        FROM cabs, range({copies}) AS copies(copy)"""
    )
    connection.view("copied").write_csv(str(target))


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def engine(path: Path) -> tuple[int, float, float]:
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    batches = connection.read_csv(str(path)).order("cab_id, time").to_arrow_reader()
    return sum(len(batch) for batch in batches), time.perf_counter() - start, _peak_gb()


def corpus(path: Path) -> tuple[int, float, float]:
    """Load, then pass once over every trajectory, as a later stage would."""
    from hf_lmtad.corpus import iter_trajectories, load_corpus

    start = time.perf_counter()
    points = sum(len(chunk.x) for chunk in iter_trajectories(load_corpus(path)))
    return points, time.perf_counter() - start, _peak_gb()


def apart(job: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| points | load_corpus | per point | peak memory | DuckDB | its peak memory | time over DuckDB's |", end="")
    print(" time per point over the first row's |\n" + "| --- " * 8 + "|")
    per_point_us = []
    for copies in arguments.copies:
        path = arguments.folder / f"sf_x{copies}.csv"
        if not path.exists():
            apart(write_copies, arguments.source, path, copies)
        _, engine_s, engine_gb = apart(engine, path)
        points, ours_s, ours_gb = apart(corpus, path)
        per_point_us.append(ours_s / points * 1e6)
        print(
            f"| {points:,} | {ours_s:.1f} s | {per_point_us[-1]:.2f} µs | {ours_gb:.2f} GB"
            f" | {engine_s:.1f} s | {engine_gb:.2f} GB | {ours_s / engine_s:.2f} |"
            f" {per_point_us[-1] / per_point_us[0]:.2f} |"
        )


if __name__ == "__main__":
    main()
