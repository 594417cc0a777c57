"""The paper's Table 2, from the Porto taxi challenge's train.csv: shifts and detours on busy routes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset

from benchmarks.baselines.detector import ROUTE_CELL_M
from benchmarks.baselines.tokens import Vocabulary
from benchmarks.runs import launch, parser_for, planned
from benchmarks.tables import f1_and_pr_auc, print_table, side_by_side
from hf_lmtad.corpus import iter_trajectories, load_corpus, to_trajectories
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.evaluation.metrics import ANOMALIES_PER_NORMAL
from hf_lmtad.evaluation.route_anomalies import FEWEST_POINTS, paper_anomalies
from hf_lmtad.files import staged

TEST_SHARE, MOST_TEST_TRIPS = 0.2, 10_000
FEWEST_TRIPS = 50


def on_busy_routes(corpus: Dataset, min_trips: int) -> np.ndarray:
    """The positions of the trips whose first and last cells are those of at least `min_trips` trips."""
    grid = Vocabulary(next(iter_trajectories(corpus)), ROUTE_CELL_M, is_routine=False)
    parts = []
    for trips in iter_trajectories(corpus):
        cells, is_long = grid.keys(trips), trips.lengths >= FEWEST_POINTS
        ends = {"origin": cells[trips.offsets[:-1]], "destination": cells[trips.offsets[1:] - 1], "is_long": is_long}
        parts.append(pd.DataFrame(ends))
    table = pd.concat(parts, ignore_index=True)
    alike = table.groupby(["origin", "destination"])["is_long"].transform("sum")
    return np.flatnonzero(table["is_long"] & (alike >= min_trips))


def prepare(source: Path, min_trips: int, folder: Path) -> None:
    """Write train.parquet, test.parquet and truth.parquet. No test trip is trained on."""
    corpus, rng = load_corpus(source), np.random.default_rng(0)
    busy = rng.permutation(on_busy_routes(corpus, min_trips))
    if len(busy) < FEWEST_TRIPS:
        raise InputError(f"only {len(busy)} trips share both end cells with {min_trips - 1} others; lower --min-trips")
    test, training = map(np.sort, np.split(busy, [min(round(TEST_SHARE * len(busy)), MOST_TEST_TRIPS)]))
    normal = to_trajectories(corpus, test)
    kinds = {"normal": normal}
    kinds |= {kind: made.trajectories for kind, made in paper_anomalies(normal, ROUTE_CELL_M, rng).items()}

    _write(folder / "train.parquet", (("train", trips) for trips in iter_trajectories(corpus.select(training))))
    _write(folder / "test.parquet", kinds.items())
    truth = [pd.DataFrame({"trajectory_id": _ids(kind, trips), "kind": kind}) for kind, trips in kinds.items()]
    with staged(folder / "truth.parquet") as draft:
        pd.concat(truth, ignore_index=True).to_parquet(draft)


def _ids(kind: str, trips: Trajectories) -> np.ndarray:
    return f"{kind}/" + trips.trajectory_id


def _write(path: Path, parts: Iterable[tuple[str, Trajectories]]) -> None:
    schema = pa.schema({"trajectory_id": pa.string(), "time": pa.timestamp("s", "UTC"), "lat": "f8", "lon": "f8"})
    with staged(path) as draft, pq.ParquetWriter(draft, schema) as writer:
        for kind, trips in parts:
            columns = [_ids(kind, trips)[trips.owner], trips.time_s.astype(np.int64), trips.y, trips.x]
            writer.write_table(pa.table(columns, schema=schema))


def main() -> None:
    parser = parser_for(__doc__, out="runs/porto")
    parser.add_argument("train_csv", type=Path, help="the challenge's train.csv, or a file in its form")
    parser.add_argument("--min-trips", type=int, default=25, help="on an origin-destination pair of 100 m cells")
    args = parser.parse_args()
    prepare(args.train_csv, args.min_trips, args.out)
    truth, figures = pd.read_parquet(args.out / "truth.parquet"), []
    for run in planned(args, args.out, args.out / "train.parquet"):
        table = truth.merge(run.scores(args.out / "test.parquet"), how="left", on="trajectory_id", validate="1:1")
        for kind in truth["kind"].unique()[1:]:
            rows = table[table["kind"].isin([kind, "normal"])]
            measured = f1_and_pr_auc(rows, rows["kind"] == kind, ANOMALIES_PER_NORMAL)
            figures.append({"method": run.method, "kind": kind} | measured)
    title = f"Table 2: injected anomalies against {(truth['kind'] == 'normal').sum():,} held-out trips"
    print_table(title, side_by_side(pd.DataFrame(figures), "method", "kind"), decimals=2)


if __name__ == "__main__":
    launch(main)
