"""Every feature through every interface, at several sizes, on simulated data."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from transformers import pipeline

import hf_lmtad
from benchmarks.speed.measuring import Cost, cost_of, cost_of_command, seconds_of
from benchmarks.speed.stock import Stock
from hf_lmtad.corpus import to_trajectories
from hf_lmtad.report import Scored, Tables, write_page
from hf_lmtad.review import findings_table
from hf_lmtad.scoring.episodes.of_days import episode_columns

DAYS = 100
TRAINING_UPDATES = 40
MOST_STREAMED = 100_000

Row = tuple[str, str, Cost, str, float]  # feature, interface, its cost, the baseline, the baseline's seconds


def simulated(kind: str, count: int) -> pd.DataFrame:
    if kind == "route":
        return hf_lmtad.simulate_city(count, seed=1).drop(columns="label")
    return hf_lmtad.simulate_town(max(1, count // DAYS), min(count, DAYS), seed=1).drop(columns="label")


def as_records(points: pd.DataFrame, kind: str) -> list[dict[str, list[Any]]]:
    keys = [points["trajectory_id"]] if kind == "route" else [points["user_id"], points["time"].dt.normalize()]
    columns = {name: np.asarray(values.astype(str) if name == "time" else values) for name, values in points.items()}
    return [{name: v[rows].tolist() for name, v in columns.items()} for rows in points.groupby(keys).indices.values()]


def _pandas_cut(path: Path, kind: str) -> object:
    points = pd.read_csv(path, parse_dates=["time"]).sort_values(["user_id", "time"])
    return points.groupby("trajectory_id" if kind == "route" else ["user_id", points["time"].dt.normalize()]).indices


def training_points_per_s(corpus: Any, folder: Path, updates: int) -> float:
    """Of the updates alone: the difference between a short run and a longer one."""

    def train(steps: int) -> Callable[[], object]:
        return lambda: hf_lmtad.train(corpus, folder, steps=steps, overwrite=True, progress=False)

    train(1)()
    short_s, long_s = seconds_of(train(1)), seconds_of(train(1 + updates))
    detect = pipeline("trajectory-anomaly", model=str(folder))
    summary = detect.model.config.lmtad["summary"]
    return updates * summary["points"] / summary["updates_per_epoch"] / (long_s - short_s)


def time_features(kind: str, sizes: list[int], folder: Path) -> Iterator[tuple[int, Row]]:
    model, file, out = folder / kind, folder / f"{kind}.csv", folder / "scores.parquet"
    corpus = hf_lmtad.load_corpus(simulated(kind, 5000))
    stock, points = Stock(corpus), sum(corpus["n_points"])
    epoch = Cost(points / training_points_per_s(corpus, model, TRAINING_UPDATES), np.nan)
    yield len(corpus), ("training, an epoch", "library", epoch, "stock GPT-2", points / stock.training_points_per_s())
    detect = pipeline("trajectory-anomaly", model=str(model))
    rates = stock.scoring_points_per_s(), 1 / stock.cached_step_s()
    for count in sizes:
        simulated(kind, count).to_csv(file, index=False)
        yield from ((count, row) for row in _rows(detect, model, file, out, stock, *rates))


def _rows(
    detect: Any, model: Path, file: Path, out: Path, stock: Stock, stock_points_per_s: float, stock_steps_per_s: float
) -> Iterator[Row]:
    kind, frame = detect.cut.kind, pd.read_csv(file, parse_dates=["time"])
    corpus, pandas_s = hf_lmtad.load_corpus(file, like=detect.cut), seconds_of(lambda: _pandas_cut(file, kind))
    yield "reading and cutting", "library", cost_of(lambda: hf_lmtad.load_corpus(file)), "pandas", pandas_s
    if kind == "route":
        log = frame.drop(columns="trajectory_id")
        cost = cost_of(lambda: hf_lmtad.load_corpus(log, kind="routine", stop_duration="30s"))
        yield "staypoints", "library", cost, "pandas, reading only", pandas_s
    points, tokenizer = to_trajectories(corpus), detect.tokenizer
    ids = tokenizer.steps(points.take(np.arange(min(len(points), 1000)))).inputs
    texts = [
        "\t".join(tokenizer.convert_ids_to_tokens(part.ravel())) for part in np.array_split(ids, min(len(points), 1000))
    ]
    text_s = seconds_of(lambda: tokenizer(texts)) * len(points) / len(texts)
    yield "tokenizing", "library", cost_of(lambda: tokenizer.steps(points)), "the same tokens as text", text_s

    stock_s = len(frame) / stock_points_per_s if len(corpus) > 1 else stock.forward_s(len(frame) + 1)
    records = as_records(frame, kind)
    detect(records[0])  # which may have to compile
    yield "scoring", "pipeline call", cost_of(lambda: detect(records)), "stock GPT-2", stock_s
    score = cost_of(lambda: detect.score(file))
    yield "scoring", "score, from CSV", score, "stock GPT-2 and pandas", stock_s + pandas_s
    yield "scoring", "CLI", cost_of_command("score", model, file, "--out", out), "score", score.seconds

    scores = pd.read_parquet(out)
    if kind == "routine":
        results = detect.detector.score(points)
        rolling_s = seconds_of(lambda: scores.groupby("user_id")["score"].rolling(7, center=True).mean())
        yield "episodes", "library", cost_of(lambda: episode_columns(results, tokenizer)), "a rolling mean", rolling_s

    def report() -> None:
        scored = Scored(corpus, scores, 5, lambda rows: detect.explain(corpus.select(rows)))
        write_page(out.with_suffix(".html"), scored, Tables(findings_table(scores, corpus, positions=True)), False)

    yield "report", "library", cost_of(report), "score", score.seconds
    feed = frame.iloc[live_order(points.lengths)] if kind == "route" else frame.sort_values("time", kind="stable")
    feed = feed[:MOST_STREAMED]
    yield (
        f"streaming {len(feed):,} points",
        "monitor",
        cost_of(lambda: stream(detect, feed)),
        "stock steps",
        len(feed) / stock_steps_per_s,
    )


def live_order(lengths: np.ndarray, live: int = 1000) -> np.ndarray:
    """Rows grouped by trajectory -> a feed in which `live` trajectories move at once, each replaced as it ends."""
    lane = np.arange(len(lengths)) % live
    tick = pd.Series(lane.repeat(lengths)).groupby(lane.repeat(lengths)).cumcount().to_numpy()
    return np.argsort(tick, kind="stable")


def stream(detect: Any, feed: pd.DataFrame, size: int = 1000) -> None:
    monitor = detect.monitor(idle="never")
    for start in range(0, len(feed), size):
        monitor.update(feed[start : start + size])
