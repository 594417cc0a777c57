"""Scoring, training and streaming on real trips, against the machine's limit and stock transformers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset
from transformers import pipeline

import hf_lmtad
from benchmarks.speed.features import as_records, live_order, stream, training_points_per_s
from benchmarks.speed.measuring import cost_of_command, seconds_of
from benchmarks.speed.stock import Stock, matrix_multiply_flops
from hf_lmtad.corpus import to_trajectories
from hf_lmtad.model.network import operations_per_step
from hf_lmtad.output import write_scores
from hf_lmtad.scoring.corpora import score_corpus

Ratio = tuple[str, float, float, str]  # what is compared, ours, the baseline, their unit


def _operations(detect: Any, corpus: Dataset) -> int:
    """In the matrix products that the model needs for these trips, with each step run once."""
    recipe, config = detect.tokenizer.recipe, detect.model.config
    lessons = recipe.lessons(to_trajectories(corpus), None)
    return sum(len(own.inputs) * operations_per_step(config, recipe.heads()[own.reading]) for own in lessons)


def compare(trips: Path, model: Path | None, folder: Path) -> Iterator[Ratio]:
    """`model` should be trained on `trips`; a barely trained one flags too much, and explaining that takes time."""
    corpus, frame = hf_lmtad.load_corpus(trips), pd.read_parquet(trips)
    stock = Stock(corpus)
    ours = training_points_per_s(corpus, folder / "short", 100)
    yield "training / stock", ours, stock.training_points_per_s(), "points/s"
    model = model or hf_lmtad.train(corpus, folder / "model", minutes=1, overwrite=True)
    detect = pipeline("trajectory-anomaly", model=str(model))

    def file_to_file() -> None:
        loaded = hf_lmtad.load_corpus(trips, like=detect.cut)
        write_scores(score_corpus(detect.detector, loaded), loaded, folder / "scores.parquet")

    file_to_file()
    # The limit is measured on both sides, as a shared machine's speed drifts.
    flops, seconds = matrix_multiply_flops(), seconds_of(file_to_file)
    limit = (flops + matrix_multiply_flops()) / 2
    ours = _operations(detect, corpus) / seconds
    yield "scoring, file to file / the machine's limit", ours / 1e9, limit / 1e9, "GFLOP/s"
    plain = pipeline("trajectory-anomaly", model=str(model), stock_forward=True)
    rates = (len(frame) / seconds_of(partial(own.score, corpus)) for own in (detect, plain))
    yield "scoring / the same model by the stock forward pass", next(rates), next(rates), "points/s"
    yield "scoring, file to file / stock", len(frame) / seconds, stock.scoring_points_per_s(), "points/s"
    yield (
        "scoring, file to file / stock at the paper's size",
        len(frame) / seconds,
        Stock(corpus, "paper").scoring_points_per_s(1),
        "points/s",
    )

    some = frame[frame["trajectory_id"].isin(frame["trajectory_id"].unique()[:1000])]
    records = as_records(some, "route")
    one = sorted(records, key=lambda record: len(record["time"]))[500]
    detect(one)  # which may have to compile
    yield (
        "one trajectory / a bare forward pass",
        1e3 * seconds_of(lambda: detect(one)),
        1e3 * stock.forward_s(len(one["time"])),
        "ms",
    )
    yield (
        "1,000 dicts / score",
        1000 / seconds_of(lambda: detect(records)),
        1000 / seconds_of(lambda: detect.score(some)),
        "trips/s",
    )

    step_s, points = stock.cached_step_s(), pd.DataFrame(one).to_dict("records")

    def follow() -> None:
        monitor = detect.monitor()
        for point in points:
            monitor.update(point)

    yield "one update / a stock cached step", 1e3 * seconds_of(follow) / len(points), 1e3 * step_s, "ms"
    trajectories = to_trajectories(corpus)
    feed = frame.iloc[trajectories.row[live_order(trajectories.lengths)[:100_000]]]
    yield (
        "1,000 live trips / stock steps",
        len(feed) / seconds_of(lambda: stream(detect, feed)),
        1 / step_s,
        "updates/s",
    )
    times_s = []
    for lines in (feed[:1], feed):
        lines.to_json(folder / "feed.jsonl", orient="records", lines=True, date_format="iso")
        times_s.append(cost_of_command("watch", model, "--idle", "never", stdin=folder / "feed.jsonl").seconds)
    yield "the same through watch, start-up aside", len(feed) / (times_s[1] - times_s[0]), 1 / step_s, "updates/s"
