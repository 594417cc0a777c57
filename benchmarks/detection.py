"""Train, score and grade each method on each benchmark set, and print the figures as Markdown."""

import runpy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.runs import Run, launch, parser_for, planned
from benchmarks.tables import means, print_table
from hf_lmtad.evaluation.metrics import ANOMALIES_PER_NORMAL, bootstrap_weights, interval, ranking_figures

SETS = ["porto-routes", "porto-city", "sf-cabs", "porto-dirty", "nyc-checkins", "town"]
GRADED_AS = {"porto-dirty": "porto-city"}


def files_of(bench: Path, name: str) -> tuple[Path, Path]:
    """A set's training and test files. The truth lies beside the latter."""
    if (visits := bench / name / "visits.parquet").exists():
        return visits, visits
    return bench / name / "train.parquet", bench / GRADED_AS.get(name, name) / "test.parquet"


def report(name: str, runs: list[Run], test_file: Path, grade: Callable[[Path, pd.DataFrame], pd.DataFrame]) -> None:
    graded = [grade(test_file.parent, run.scores(test_file)).assign(method=run.method, seed=run.seed) for run in runs]
    grades = pd.concat(graded).rename_axis("kind").reset_index()
    print(f"## {name}\n")
    print_table("Summary", summary(grades, runs))
    for figure in grades.columns.difference(["kind", "method", "seed", "false_alarms"], sort=False):
        if grades[figure].notna().any():
            print_table(figure, means(grades, figure, "method", "kind"))

    truth = pd.read_parquet(test_file.parent / "truth.parquet")
    if "trajectory_id" in truth and {"default"} < {run.method for run in runs}:
        scores: dict[str, list[np.ndarray]] = {}
        for run in runs:
            score = run.scores(test_file).set_index("trajectory_id")["score"].reindex(truth["trajectory_id"])
            scores.setdefault(run.method, []).append(score.to_numpy(float))
        print_table("PR-AUC of default minus each method [paired bootstrap, 95%]", paired_leads(truth["kind"], scores))


def summary(grades: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    by_seed = grades.groupby(["method", "seed"], sort=False)["pr_auc"].mean().groupby("method", sort=False)
    # Where there is a row for normal agents, theirs are the false alarms that count.
    normal = grades[grades["kind"] == "normal"] if (grades["kind"] == "normal").any() else grades
    records = pd.DataFrame([run.record | {"method": run.method} for run in runs]).groupby("method", sort=False)
    columns = {
        "seeds": by_seed.size(),
        "mean PR-AUC": by_seed.mean(),
        "lowest seed": by_seed.min(),
        "highest seed": by_seed.max(),
        "false alarms": normal.groupby("method", sort=False)["false_alarms"].mean(),
        "training s": records["seconds"].mean().round().astype(int),
        "CPU s": records["cpu_seconds"].mean().round().astype(int),
        "threads": records["threads"].max(),
    }
    return pd.DataFrame(columns)


def paired_leads(kinds: pd.Series, scores: dict[str, list[np.ndarray]]) -> pd.DataFrame:
    """The default's lead for each kind. All methods and seeds meet the same resampled test trajectories."""
    table: dict[str, dict[str, str]] = {}
    for kind in sorted(set(kinds) - {"normal"}):
        rows = kinds.isin([kind, "normal"]).to_numpy()
        anomalous = (kinds == kind).to_numpy()[rows]
        weight = bootstrap_weights(
            anomalous, np.ones(len(anomalous), int), ANOMALIES_PER_NORMAL, np.random.default_rng(0)
        )
        pr_auc = {
            method: np.mean([ranking_figures(score[rows], anomalous, weight)[0] for score in by_seed], 0)
            for method, by_seed in scores.items()
        }
        ours = pr_auc.pop("default")
        table[kind] = {method: _lead(ours - theirs) for method, theirs in pr_auc.items()}
    return pd.DataFrame(table).rename_axis("method")


def _lead(difference: np.ndarray) -> str:
    low, high = interval(difference[1:])
    return f"{difference[0]:+.3f} [{low:+.3f}, {high:+.3f}]" + (" **worse**" if high < 0 else "")


def main() -> None:
    parser = parser_for(__doc__, out="runs")
    parser.add_argument("bench", type=Path, help="the folder that holds the sets and their grade.py")
    parser.add_argument("--sets", nargs="+", default=SETS, help="folders in it")
    parser.add_argument("--report-only", action="store_true", help="leave out the runs that have no scores yet")
    args = parser.parse_args()
    grade = runpy.run_path(str(args.bench / "grade.py"))["grade"]
    for name in args.sets:
        training_file, test_file = files_of(args.bench, name)
        runs = planned(args, args.out / name, training_file)
        if runs := [run for run in runs if not args.report_only or (run.folder / "scores.parquet").exists()]:
            report(name, runs, test_file, grade)


if __name__ == "__main__":
    launch(main)
