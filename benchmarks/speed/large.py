"""Time and peak memory of reading, training on and scoring a large CSV, against DuckDB's own read and sort.

    python -m benchmarks.speed.large sf_cabs.parquet FOLDER

writes the San Francisco cab log to FOLDER as sf_x1.csv, and ten copies under different cab ids as sf_x10.csv.
Each measurement runs in a fresh process, and only the commands' times include imports.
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

from benchmarks.speed.measuring import cost_of_command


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


def loaded(path: Path) -> tuple[int, float, float]:
    from hf_lmtad.corpus import load_corpus

    start = time.perf_counter()
    return sum(load_corpus(path)["n_points"][:]), time.perf_counter() - start, _peak_gb()


def tokenized(path: Path) -> tuple[int, float, float]:
    """Load, fit a tokenizer on the first million points, and tokenize everything."""
    import torch

    from hf_lmtad.corpus import cut_of, iter_trajectories, load_corpus, to_trajectories
    from hf_lmtad.scoring.threads import in_parallel, parts_of
    from hf_lmtad.tokenizer import TrajectoryTokenizer

    start = time.perf_counter()
    corpus = load_corpus(path)
    tokenizer = TrajectoryTokenizer.fit(next(iter_trajectories(corpus, 1_000_000)), cut_of(corpus))
    parts = parts_of(corpus.with_format("numpy")["n_points"][:], 250_000)
    workers = torch.get_num_threads()
    sum(in_parallel(lambda part: len(tokenizer.steps(to_trajectories(corpus, part)).point), parts, workers))
    return sum(corpus["n_points"][:]), time.perf_counter() - start, _peak_gb()


def apart(job: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--steps", type=int, default=200, help="of training, whose own plan is the same at both sizes")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for copies in arguments.copies:
        path, model = arguments.folder / f"sf_x{copies}.csv", arguments.folder / "model"
        if not path.exists():
            apart(write_copies, arguments.source, path, copies)
        _, engine_s, engine_gb = apart(engine, path)
        points, ours_s, ours_gb = apart(tokenized, path)
        print(f"{points:,} points. DuckDB: {engine_s:.1f} s, {engine_gb:.2f} GB")
        _, load_s, load_gb = apart(loaded, path)
        print(f"  to a corpus: {load_s:.1f} s ({load_s / engine_s:.1f} times DuckDB's), {load_gb:.2f} GB")
        print(f"  to tokens: {ours_s:.1f} s ({ours_s / engine_s:.1f} times DuckDB's), {ours_gb:.2f} GB", flush=True)
        training = ("train", path, "--out", model, "--overwrite", "--steps", arguments.steps)
        for command in (training, ("score", model, path, "--out", arguments.folder / "scores.parquet")):
            seconds, peak_mb = cost_of_command(*command)
            print(
                f"  {command[0]}: {seconds:.0f} s, {seconds / points * 1e6:.1f} µs a point, {peak_mb / 1e3:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
