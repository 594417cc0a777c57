"""The paper's Figure 7: detection against the share of each trip that has been seen."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.express as px

from benchmarks.runs import Run, launch, parser_for, planned
from benchmarks.tables import f1_and_pr_auc, means, print_table
from hf_lmtad.corpus import load_corpus, to_corpus, to_trajectories
from hf_lmtad.corpus.trajectories import ranges
from hf_lmtad.errors import InputError
from hf_lmtad.evaluation.metrics import ANOMALIES_PER_NORMAL
from hf_lmtad.files import staged

PERCENTS_SEEN = range(20, 101, 10)


def prefix_scores(run: Run, test_file: Path, ids: pd.Series) -> pd.DataFrame:
    """The scores of these trips' beginnings, as trips still under way."""
    trips = to_trajectories(load_corpus(test_file, like=run.detector.cut))
    trips = trips.take(np.flatnonzero(pd.Index(trips.trajectory_id).isin(ids)))
    tables = []
    for percent in PERCENTS_SEEN:
        lengths = -(-trips.lengths * percent // 100)
        beginnings = to_corpus(trips.with_points(ranges(trips.offsets[:-1], lengths), lengths), run.detector.cut)
        scores = run.detector.score(beginnings, finished=False)
        tables.append(scores[["trajectory_id", "score", "is_anomaly"]].assign(percent_seen=percent))
    return pd.concat(tables, ignore_index=True)


def curves(run: Run, test_file: Path, truth: pd.DataFrame, kinds: list[str]) -> list[dict[str, object]]:
    ids = truth.groupby("kind")["trajectory_id"]
    scores = {
        kind: run.cached(f"prefixes-{kind}", partial(prefix_scores, run, test_file, ids.get_group(kind))).assign(
            kind=kind
        )
        for kind in ["normal", *kinds]
    }
    return [
        {"method": run.method, "kind": kind, "percent_seen": percent}
        | f1_and_pr_auc(rows, rows["kind"] == kind, ANOMALIES_PER_NORMAL)
        for kind in kinds
        for percent, rows in pd.concat([scores["normal"], scores[kind]]).groupby("percent_seen")
    ]


def plot(figures: pd.DataFrame, path: Path) -> None:
    points = figures.groupby(["method", "kind", "percent_seen"], sort=False).mean()
    points = points.melt(var_name="figure", ignore_index=False).reset_index()
    chart = px.line(points, "percent_seen", "value", color="method", facet_row="kind", facet_col="figure", markers=True)
    with staged(path) as draft:
        chart.update_yaxes(range=[0, 1.02]).write_html(draft)


def main() -> None:
    parser = parser_for(__doc__, out="runs")
    parser.add_argument("set", type=Path, help="a folder of trips: train.parquet, test.parquet and truth.parquet")
    parser.add_argument("--kinds", nargs="+", default=["shift-3-0.3", "detour-3-0.3"], help="of anomaly")
    args = parser.parse_args()
    truth, set_folder = pd.read_parquet(args.set / "truth.parquet"), args.out / args.set.resolve().name
    if absent := sorted(set(args.kinds) - set(truth["kind"])):
        raise InputError(f"{args.set} has no {absent[0]}; choose --kinds from {', '.join(truth['kind'].unique())}")
    runs = planned(args, set_folder, args.set / "train.parquet")
    figures = pd.DataFrame([row for run in runs for row in curves(run, args.set / "test.parquet", truth, args.kinds)])
    for kind, rows in figures.groupby("kind", sort=False):
        for figure in ("pr_auc", "f1"):
            table = means(rows, figure, "method", "percent_seen").add_suffix("%")
            print_table(f"{kind}: {figure} by share of the trip seen", table, decimals=2)
    plot(figures, set_folder / "prefixes.html")


if __name__ == "__main__":
    launch(main)
