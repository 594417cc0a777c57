"""Each mover against its own past: lasting changes, a numeric column, and days at the data's edges."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from transformers import pipeline

import hf_lmtad
from benchmarks.tables import print_table
from hf_lmtad.corpus.positions import in_space

DAY = pd.Timedelta(days=1)
HELD_OUT, CHANGED = 60 * DAY, 10 * DAY  # at the end of each collar's record
OTHER_RANGE_M = 10_000  # from all of an animal's own fixes
POSITION = ["lon", "lat"]

type Figures = dict[str, float]


def trained(data: pd.DataFrame, folder: Path, seed: int, **options: Any) -> Any:
    if not folder.exists():
        hf_lmtad.train(data, folder, seed=seed, progress=False, **options)
    return pipeline("trajectory-anomaly", model=str(folder))


def collars(wildebeest: Path, folder: Path, seed: int) -> Figures:
    """Real collars, whose last ten days are frozen, or moved to another animal's range: the nearest, or a usual one."""
    fixes = pd.read_parquet(wildebeest / "train.parquet").sort_values(["user_id", "time"])
    left = fixes.groupby("user_id")["time"].transform("max").dt.ceil("D") - fixes["time"]
    detect = trained(fixes[left > HELD_OUT], folder, seed)
    later = fixes[left <= HELD_OUT]
    last = fixes[left <= CHANGED].groupby("user_id")[POSITION]
    jitter = np.random.default_rng(seed).normal(0, 1e-4, last.obj[POSITION].shape)  # about 10 m
    changes = {"frozen": last.transform("first") + jitter}
    for name, quantile in {"moved to the nearest": 0, "moved to the median": 0.5}.items():
        centres = _other_ranges(fixes, quantile).loc[last.obj["user_id"]].to_numpy()
        changes[name] = last.obj[POSITION] + centres - last.transform("median")
    truth = last.obj.groupby("user_id")["time"].min()
    figures: Figures = {"animals": len(truth)}
    for name, positions in changes.items():
        changed = later.copy()
        changed.update(positions)
        episodes = detect.episodes(detect.score(changed))
        starts = episodes[episodes["end"] > episodes["user_id"].map(truth)].groupby("user_id")["start"]
        is_timely = (starts.first().reindex(truth.index) - truth).abs() <= DAY
        figures[f"{name}: one episode, starting within a day"] = (is_timely & (starts.size() == 1)).sum()
    untouched = detect.episodes(detect.score(later))
    if len(untouched):
        print(untouched.to_string())
    return figures | {"untouched: animals with an episode": untouched["user_id"].nunique()}


def _other_ranges(fixes: pd.DataFrame, quantile: float) -> pd.DataFrame:
    """For each animal, the centre of the other range that lies at this quantile of their distances."""
    centres = fixes.groupby("user_id")[POSITION].median()
    chosen = []
    for _, own in fixes.groupby("user_id"):
        known, others = (in_space(rows["lon"].to_numpy(), rows["lat"].to_numpy(), True) for rows in (own, centres))
        away_m = KDTree(known).query(others)[0]
        chosen.append(np.abs(away_m - np.quantile(away_m[away_m > OTHER_RANGE_M], quantile)).argmin())
    return centres.iloc[chosen].set_axis(centres.index)


def column(folder: Path, seed: int) -> Figures:
    """Simulated taxis whose column is 80, give or take 2. On 50 of 1,000 later trips it is 20 higher throughout."""
    rng, points = np.random.default_rng(seed), hf_lmtad.simulate_city(2500, seed, 0).drop(columns="label")
    trip = pd.factorize(points["trajectory_id"])[0]
    points["zq_7"] = rng.normal(80, 2, 2500)[trip] + rng.normal(0, 0.3, len(trip)) + 20 * (trip >= 2450)
    scores = trained(points[trip < 1500], folder, seed, numbers=["zq_7"]).score(points[trip >= 1500])
    is_named = scores["is_anomaly"] & scores["reason"].str.match("zq_7 was", case=False)
    return {
        "odd values: % flagged and named": 100 * is_named[-50:].mean(),
        "other trips: % flagged": 100 * scores["is_anomaly"][:-50].mean(),
    }


def edges(folder: Path, seed: int) -> Figures:
    """100 simulated people train for 90 days, and are judged on the next 28, as are 100 newcomers. Nobody changes."""
    visits = hf_lmtad.simulate_town(250, 118, seed)
    calm = visits.groupby("user_id")["label"].agg(lambda labels: (labels == "normal").all()).loc[lambda own: own].index
    visits, start = visits.drop(columns="label"), visits["time"].min().normalize() + 90 * DAY
    known, is_later = visits["user_id"].isin(calm[:100]), visits["time"] >= start
    detect, later = trained(visits[known & ~is_later], folder, seed), visits[known & is_later]

    def flags(data: pd.DataFrame, day: pd.Timestamp) -> pd.Series:
        scores = detect.score(data)
        return scores["is_anomaly"][scores["start_time"].dt.normalize() == day]

    figures = {"whole days": detect.score(later)["is_anomaly"].mean()}
    for name, (before, after) in {"end": (3 * DAY, 0 * DAY), "start": (0 * DAY, 3 * DAY)}.items():
        cuts = [start + (7 + n) * DAY + pd.Timedelta(hours=h) for n in range(7) for h in (9, 12, 15, 19)]
        each = [flags(later[later["time"].between(cut - before, cut + after)], cut.normalize()) for cut in cuts]
        figures[f"days cut off at the {name}"] = pd.concat(each).mean()
    figures["newcomers' days"] = detect.score(visits[visits["user_id"].isin(calm[100:200])])["is_anomaly"].mean()
    day = start + 14 * DAY
    moved = later.assign(lat=later["lat"] + 0.9 * (later["time"].dt.normalize() == day))
    figures["days 100 km away"] = flags(moved, day).mean()
    gone = detect.score(later[~later["user_id"].isin(calm[:10]) | (later["time"] < day)])
    gone = gone[gone["user_id"].isin(calm[:10]) & (gone["start_time"] >= day)]
    figures["people who vanished, on the first day"] = gone.groupby("user_id")["is_anomaly"].first().mean()
    figures["people who vanished, in an episode"] = gone.groupby("user_id")["in_episode"].any().mean()
    return {f"{name}: % flagged": 100 * share for name, share in figures.items()}


def fortnights(folder: Path, seed: int) -> Figures:
    """The town of `lmtad demo`, scanned as it does, which is with seed 0."""
    visits = hf_lmtad.simulate_town(seed=seed)
    if not folder.exists():
        hf_lmtad.scan(visits.drop(columns="label"), folder, seed=seed, progress=False)
    days = pd.read_parquet(folder / "scores.parquet")
    days["label"] = [visits["label"].iloc[rows[0]] for rows in days["rows"]]
    found = days[days["label"] != "normal"].groupby(["label", "user_id"])["in_episode"].any().groupby("label").sum()
    figures = {f"{label}: fortnights with an episode, of 2": count for label, count in found.items()}
    inside = days["label"][days["in_episode"]] == "normal"
    return figures | {"planted days in an episode, of 84": (~inside).sum(), "other days in one": inside.sum()}


def main() -> None:
    parts = {"column": column, "edges": edges, "fortnights": fortnights}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wildebeest", type=Path, help="the folder of that benchmark set")
    parser.add_argument("--parts", nargs="+", default=["collars", *parts], choices=["collars", *parts])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--models", type=Path, help="a folder that keeps the models for the next run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            figures = {}
            for seed in given.seeds:
                folder = Path(given.models or scratch, f"{part}-{seed}")
                own = collars(given.wildebeest, folder, seed) if part == "collars" else parts[part](folder, seed)
                figures[f"seed {seed}"] = own
            print_table(part, pd.DataFrame(figures).rename_axis("figure"), decimals=1)


if __name__ == "__main__":
    main()
