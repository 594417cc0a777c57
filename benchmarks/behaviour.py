"""What movers did: the default with and without its model, chosen kinds, and flags by length. Prints Markdown."""

import argparse
import runpy
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from benchmarks.baselines.stride_counts import CountingDetector
from benchmarks.runs import launch
from benchmarks.tables import means, print_table
from hf_lmtad.corpus import Trajectories, cut_of, load_corpus, to_trajectories
from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.files import staged
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.results import to_frame
from hf_lmtad.training.calibrating import calibrate_on
from hf_lmtad.training.cross_fitting import Fold, fit_folds
from hf_lmtad.training.run import workspace
from hf_lmtad.training.settings import Settings

SETS = ["taxi-corridor", "race-laps", "suez", "harbour-ships", "swiss-flights", "wildebeest", "porto-raw"]
KINDS = {"stop-under-way": "long_stop", "slow": "slow", "long-way": "long_way"}  # what an analyst would ask for
FAIRNESS_RATE, THINNING = 0.05, 4

type Grade = Callable[..., pd.DataFrame]
type Judges = Sequence[tuple[Detector, Trajectories]]


def scores_of(judges: Judges, kinds: str | None = None, alert_rate: float | None = None) -> pd.DataFrame:
    tables = [detector.only(kinds).score(points, alert_rate).to_table() for detector, points in judges]
    return pd.concat(map(to_frame, tables), ignore_index=True)


def trained(folder: Path, settings: Settings, out: Path) -> tuple[Dataset, Sequence[Fold], list[Trajectories]]:
    """The training corpus, the models, and what each is tested on. A set of one file is cross-fitted, as by `scan`."""
    is_scan = (folder / "points.parquet").exists()
    corpus = load_corpus(folder / ("points.parquet" if is_scan else "train.parquet"))
    with workspace(out) as scratch:
        folds = fit_folds(corpus, settings, scratch, None, cross_fit=is_scan)
    if is_scan:
        return corpus, folds, [to_trajectories(corpus, fold.split.unseen) for fold in folds]
    return corpus, folds, [to_trajectories(load_corpus(folder / "test.parquet", like=cut_of(corpus)))]


def paper_recipe(folder: Path, out: Path, grade: Grade) -> float:
    _, folds, tested = trained(folder, Settings(recipe="paper", progress=False), out)
    judges = [(folds[0].detector, points) for points in tested]
    return grade(folder, scores_of(judges))["pr_auc"].mean()


def measure(folder: Path, seed: int, out: Path, grade: Grade) -> pd.DataFrame:
    """A row for each figure."""
    started = time.process_time()
    corpus, folds, tested = trained(folder, Settings(seed=seed, progress=False), out)
    rows = [("training", "CPU s", "", time.process_time() - started)]
    judges = [(folds[0].detector, points) for points in tested]

    counting = [CountingDetector(fold.detector, to_trajectories(corpus, fold.split.training)) for fold in folds]
    held_out = [to_trajectories(corpus, fold.split.calibration) for fold in folds]
    calibration, _ = calibrate_on([pair for pair in zip(counting, held_out, strict=True) if len(pair[1])], None)
    for detector in counting:
        detector.calibration = calibration

    scores = scores_of(judges)
    behaviour = grade(folder, scores, "behaviour_score")
    by_counts = grade(folder, scores_of(list(zip(counting, tested, strict=False))), "behaviour_score")
    columns = {"behaviour_score": behaviour["pr_auc"], "with counts": by_counts["pr_auc"]}
    columns |= {"score": grade(folder, scores)["pr_auc"], "spanned": behaviour["spanned"]}
    for figure, values in columns.items():
        rows += [("detection", figure, kind, value) for kind, value in [*values.items(), ("mean", values.mean())]]
    for planted in behaviour.index.intersection(list(KINDS)):
        if KINDS[planted] in judges[0][0].calibration.scales:
            chosen = grade(folder, scores_of(judges, KINDS[planted]))
            rows.append(("detection", "score, kinds=", planted, chosen.loc[planted, "pr_auc"]))
    truth = pd.read_parquet(folder / "truth.parquet")
    rows += fairness(judges, truth["trajectory_id"][truth["kind"] == "normal"])
    return pd.DataFrame(rows, columns=["table", "figure", "column", "value"])


def fairness(judges: Judges, normal: pd.Series) -> list[tuple[Any, ...]]:
    """The share of normal trips that are flagged, by their number of fixes before any thinning."""
    lengths = np.concatenate([points.lengths for _, points in judges])
    slowed = [(detector, points.where(ordinals(points.lengths) % THINNING == 0)) for detector, points in judges]
    rows: list[tuple[Any, ...]] = []
    for name, some in {"as logged": judges, f"1 fix in {THINNING}": slowed}.items():
        scores = scores_of(some, alert_rate=FAIRNESS_RATE).iloc[np.argsort(lengths, kind="stable")]
        scores = scores[scores["trajectory_id"].isin(normal)]
        impossible = scores["reason"].fillna("").str.contains("impossible fix")
        for figure, own in {name: scores, f"{name}, without impossible fixes": scores[~impossible]}.items():
            flagged = own["is_anomaly"].fillna(False).to_numpy(float)
            shares = {f"fifth {k}": part.mean() for k, part in enumerate(np.array_split(flagged, 5), 1)}
            shares |= {"longest 2%": flagged[-len(flagged) // 50 :].mean(), "scored": own["score"].notna().mean()}
            rows += [(f"flagged at {FAIRNESS_RATE:.0%}", figure, column, share) for column, share in shares.items()]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("bench", type=Path, help="the folder that holds the sets and their grade.py")
    parser.add_argument("--sets", nargs="+", default=SETS, help="folders in it")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="figures are means over these")
    parser.add_argument("--peers", action="store_true", help="also run its peers.py: rules, a forest and IDK")
    parser.add_argument("--paper", action="store_true", help="also train the paper recipe")
    parser.add_argument("--out", type=Path, default="runs", help="where figures are kept, and reused from")
    args = parser.parse_args()
    sys.path.insert(0, str(args.bench))  # peers.py imports grade.py
    grade = runpy.run_path(str(args.bench / "grade.py"))["grade"]
    for name in args.sets:
        paths = {seed: args.out / name / f"behaviour-{seed}.parquet" for seed in args.seeds}
        for seed, path in paths.items():
            if not path.exists():
                figures = measure(args.bench / name, seed, path, grade)
                with staged(path) as draft:
                    figures.to_parquet(draft)
        print(f"## {name}\n")
        for title, rows in pd.concat(map(pd.read_parquet, paths.values())).groupby("table", sort=False):
            print_table(str(title), means(rows, "value", "figure", "column"))
        if args.paper:
            print(f"The paper recipe: {paper_recipe(args.bench / name, args.out / name / 'paper', grade):.3f}\n")
        if args.peers:
            peers = runpy.run_path(str(args.bench / "peers.py"))["measure"](args.bench / name)
            print_table("peers", pd.Series(peers).rename_axis("method").to_frame("mean"))


if __name__ == "__main__":
    launch(main)
