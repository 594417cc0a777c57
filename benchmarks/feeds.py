"""A monitor on feeds as they really come: with late points, as one uncut log, going dark, and through crashes."""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from transformers import pipeline

from hf_lmtad.monitor.feed import watch

LATE_SHARE, LATE_S = 0.03, 20
UPDATE_POINTS = 1000
KILLS, LINES_A_SECOND = 10, 200


def _replay(monitor: Any, parts: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The results of its points, and the final ones."""
    updates = pd.concat([monitor.update(part) for part in parts], ignore_index=True)
    return updates, pd.DataFrame([*updates["closed"].explode().dropna(), *monitor.finish_all()])


def _in_parts(feed: pd.DataFrame) -> list[pd.DataFrame]:
    return [feed[start : start + UPDATE_POINTS] for start in range(0, len(feed), UPDATE_POINTS)]


def _truth(folder: Path) -> pd.Series:
    return pd.read_parquet(folder / "truth.parquet").set_index("trajectory_id")["kind"]


def late(detect: Any, folder: Path) -> None:
    """All trips start together. Some points come late, and as many come again."""
    points, kind, rng = pd.read_parquet(folder / "test.parquet"), _truth(folder), np.random.default_rng(0)
    points["due_s"] = (points["time"] - points.groupby("trajectory_id")["time"].transform("min")).dt.total_seconds()
    delayed = points.assign(due_s=points["due_s"] + LATE_S * (rng.random(len(points)) < LATE_SHARE))
    again = points.sample(frac=LATE_SHARE, random_state=0).assign(due_s=lambda rows: rows["due_s"] + LATE_S)
    batch = detect.score(points.drop(columns="due_s")).set_index("trajectory_id")
    normal = kind.index[kind == "normal"]
    # These are always flagged, outside the alert rate.
    is_impossible = batch["reason"][normal].str.contains("impossible fix", na=False)
    print(f"{is_impossible.sum()} of {len(normal)} normal trips hold an impossible fix")
    in_order = points[points["trajectory_id"].isin(normal)]
    for name, feed in (("normal trips in order", in_order), ("all, late and repeated", pd.concat([delayed, again]))):
        feed = feed.sort_values("due_s", kind="stable").drop(columns="due_s")
        updates, finals = _replay(detect.monitor(idle="never"), _in_parts(feed))
        expected = batch["score"][feed["trajectory_id"].unique()]
        scores = finals.drop_duplicates("trajectory_id").set_index("trajectory_id")["score"].reindex(expected.index)
        alerts = updates["alert"].eq(True).groupby(updates["trajectory_id"]).any()[normal]
        print(
            f"{name}: {np.isclose(scores, expected, atol=1e-3, equal_nan=True).mean():.2%} end with batch's score;"
            f" {alerts.sum()} normal trips ever alert, {alerts[~is_impossible].sum()} of them with no impossible fix"
        )


def uncut(detect: Any, folder: Path) -> None:
    """A log with no trip ids, in time order, six hours at a time."""
    points = pd.read_parquet(folder / "points.parquet").sort_values("time", kind="stable")
    batch, (_, finals) = detect.score(points), _replay(detect.monitor(), _by_time(points, "6h"))
    both = batch.merge(finals, on=["user_id", "start_time", "n_points"])
    print(
        f"{len(batch)} trips in batch, {len(finals)} live, {len(both)} the same, and"
        f" {np.isclose(both['score_x'], both['score_y'], atol=1e-3, equal_nan=True).sum()} with the same score"
    )


def dark(detect: Any, folder: Path) -> None:
    """Trips in time order, five minutes at a time. Nothing tells the monitor that one has ended."""
    kind, points = _truth(folder), pd.read_parquet(folder / "test.parquet")
    points = points[points["trajectory_id"].map(kind).isin(["normal", "go-dark"])].sort_values("time", kind="stable")
    updates, _ = _replay(detect.monitor(), _by_time(points, "5min"))
    trips = detect.score(points).set_index("trajectory_id").assign(kind=kind)
    overdue = pd.DataFrame(updates["overdue"].explode().dropna().tolist(), columns=["trajectory_id", "end"])
    is_before_end = overdue["end"] < overdue["trajectory_id"].map(trips["n_points"])
    table = pd.DataFrame({"trips": 1, "batch flags": trips["is_anomaly"].fillna(False).astype(bool)})
    table["overdue"] = trips.index.isin(overdue["trajectory_id"])
    table["overdue and heard again"] = trips.index.isin(overdue["trajectory_id"][is_before_end])
    table["the same, and batch flags"] = table["overdue and heard again"] & table["batch flags"]
    table["any alert"] = table["overdue"] | updates["alert"].eq(True).groupby(updates["trajectory_id"]).any()
    print(table.groupby(trips["kind"]).sum().to_string())


def killed(detect: Any, folder: Path) -> None:
    """`watch --state` is fed at a steady rate, killed at a random moment and started again."""
    points, rng = pd.read_parquet(folder / "test.parquet"), np.random.default_rng(0)
    points = points[points["trajectory_id"].isin(points["trajectory_id"].unique()[:300])]
    feed = points.iloc[points.groupby("trajectory_id").cumcount().argsort(kind="stable")]
    lines = feed.to_json(orient="records", lines=True, date_format="iso").encode().splitlines(keepends=True)
    detect.monitor().update(feed[:1000])  # so that each process starts with its code loaded
    with tempfile.TemporaryDirectory() as scratch:
        state, saved, lost_s = Path(scratch, "state.json"), 0, []
        for _ in range(KILLS):
            sent = _feed_and_kill(detect, state, lines[saved:], rng.uniform(2, 8))
            monitor = detect.monitor(idle="never")
            monitor.restore(state)
            now_saved = sum(result["n_points"] for result in monitor.finish_all())
            lost_s.append((saved + sent - now_saved) / LINES_A_SECOND)
            saved = now_saved
    print(f"{KILLS} kills: the state always opened, with {saved:,} points in the end; at most {max(lost_s):.1f} s lost")


def _feed_and_kill(detect: Any, state: Path, lines: list[bytes], after_s: float) -> int:
    """Returns how many lines it was sent."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.dup2(reading, sys.stdin.fileno())
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        watch(detect.monitor(idle="never"), state)
        os._exit(0)
    sent, start_s = 0, time.monotonic()
    while (elapsed_s := time.monotonic() - start_s) < after_s:
        due = min(int(elapsed_s * LINES_A_SECOND), len(lines))
        os.write(writing, b"".join(lines[sent:due]))
        sent = due
        time.sleep(0.02)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(reading)
    os.close(writing)
    return sent


def _by_time(points: pd.DataFrame, period: str) -> list[pd.DataFrame]:
    return [part for _, part in points.groupby(points["time"].dt.floor(period))]


def main() -> None:
    checks = {check.__name__: check for check in (late, uncut, dark, killed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("model")
    parser.add_argument(
        "set", type=Path, help="a folder with test.parquet and truth.parquet; for uncut, points.parquet"
    )
    args = parser.parse_args()
    checks[args.check](pipeline("trajectory-anomaly", model=args.model), args.set)


if __name__ == "__main__":
    main()
