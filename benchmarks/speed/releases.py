"""Whole commands against those of an earlier release, on the same Python and libraries. Prints Markdown."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from benchmarks.speed.measuring import cost_of_command
from benchmarks.tables import print_table

THIS = Path(__file__).parents[2]
BUSY_PROCESSES, BUSY_UPDATES = 2, 400
COLD_STARTS = 3

type Row = tuple[str, float, float]  # what is compared, this checkout's seconds, the baseline's


def scans(files: list[Path], earlier: Path, folder: Path) -> Iterator[Row]:
    for file in files:
        earlier_s = _scan_s(file, folder, earlier)
        yield f"scan {file.parent.name}/{file.name}", _scan_s(file, folder, THIS), earlier_s


def _scan_s(file: Path, folder: Path, checkout: Path, *options: object) -> float:
    return cost_of_command("scan", file, "--out", tempfile.mkdtemp(dir=folder), *options, checkout=checkout).seconds


def scoring(log: Path, earlier: Path, folder: Path) -> Iterator[Row]:
    """Of the whole log, and of its first 50 rows from a cold start."""
    pd.read_csv(log, nrows=50).to_csv(one := folder / "one.csv", index=False)
    checkouts = {"this": THIS, "earlier": earlier}
    for name, checkout in checkouts.items():
        cost_of_command("train", log, "--out", folder / name, "--steps", 300, checkout=checkout)

    def seconds(name: str, data: Path, suffix: str) -> float:
        out = folder / f"{name}{suffix}"
        return cost_of_command("score", folder / name, data, "--out", out, checkout=checkouts[name]).seconds

    yield f"score {log.name}", seconds("this", log, ".parquet"), seconds("earlier", log, ".parquet")
    # By turns, as a shared machine's speed drifts.
    turns = [[seconds(name, one, ".csv") for name in checkouts] for _ in range(COLD_STARTS)]
    this_s, earlier_s = map(min, zip(*turns, strict=True))
    yield "score one trip", this_s, earlier_s


def mistakes(earlier: Path) -> Iterator[Row]:
    def seconds(arguments: str, checkout: Path) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "hf_lmtad", *arguments.split()], cwd=checkout, capture_output=True)
        return time.perf_counter() - started

    for name, arguments in {"option": "scan trips.csv --oot x", "path": "scan missing.csv --out x"}.items():
        yield f"report a mistyped {name}", seconds(arguments, THIS), seconds(arguments, earlier)


def beside_busy_processes(file: Path, folder: Path) -> Iterator[Row]:
    command = ("train", file, "--out", folder / "busy", "--overwrite", "--steps", BUSY_UPDATES)
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        default_s = cost_of_command(*command).seconds
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):
            yield "train beside busy processes, against one thread", default_s, cost_of_command(*command).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a checkout of the earlier release")
    parser.add_argument("--scan", nargs="+", type=Path, required=True, help="files to scan")
    parser.add_argument("--log", type=Path, required=True, help="a large CSV file to score")
    args = parser.parse_args()
    files, log = [file.resolve() for file in args.scan], args.log.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for checkout in (THIS, args.earlier):  # so that numba has compiled
            _scan_s(files[0], folder, checkout, "--steps", 1)
        rows = [*scans(files, args.earlier, folder), *scoring(log, args.earlier, folder), *mistakes(args.earlier)]
        rows += beside_busy_processes(files[0], folder)
    table = pd.DataFrame(rows, columns=["command", "seconds", "baseline"]).set_index("command")
    print_table("Against the earlier release", table.assign(ratio=table["seconds"] / table["baseline"]), 2)


if __name__ == "__main__":
    main()
