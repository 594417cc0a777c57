"""Scores a corpus of any size, part by part and on several cores."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from tempfile import SpooledTemporaryFile

import numpy as np
import pyarrow as pa
from datasets import Dataset
from tqdm.auto import tqdm

from hf_lmtad.corpus import Trajectories, cut_of, to_trajectories
from hf_lmtad.corpus.dataset import columns_in
from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.episodes.of_days import episode_columns
from hf_lmtad.scoring.episodes.of_trips import Summaries, TripEpisodes
from hf_lmtad.scoring.results import Results, joined
from hf_lmtad.scoring.threads import PART_POINTS, in_parallel, parts_for, workers_for

_MOST_WAITING_BYTES = 2**24  # in memory

type _Part = tuple[pa.Table, Summaries | None]  # its results, and what episodes of trips need


def corpus_parts(corpus: Dataset, workers: int) -> list[slice]:
    """Episodes need all of a user's days in one part."""
    rows = columns_in(corpus, ["user_id", "n_points"])
    user_id = rows["user_id"].to_pandas() if cut_of(corpus).kind == "routine" else None
    return parts_for(workers, rows["n_points"].to_numpy(), user_id)


def score_parts(
    detector: Detector, points: Trajectories, alert_rate: float | None, finished: bool
) -> Iterator[Results]:
    def score(part: slice) -> Results:
        return detector.score(points.take(np.arange(part.start, part.stop)), alert_rate, finished)

    workers = workers_for(detector.engine.model)
    if len(points) <= 1 or len(parts := parts_for(workers, points.lengths)) == 1:
        return iter([detector.score(points, alert_rate, finished)])
    return in_parallel(score, parts, workers)


def score_corpus(
    detector: Detector, corpus: Dataset, alert_rate: float | None = None, finished: bool = True, progress: bool = False
) -> Iterator[pa.Table]:
    """Tables of results, in the corpus's order."""

    def score(part: slice) -> Results:
        points = to_trajectories(corpus, part)
        if len(points.x) <= 2 * PART_POINTS:
            return detector.score(points, alert_rate, finished)
        return joined(points, list(score_parts(detector, points, alert_rate, finished)))

    return as_tables(score, corpus, detector, progress)


def as_tables(
    score: Callable[[slice], Results], corpus: Dataset, detector: Detector, progress: bool
) -> Iterator[pa.Table]:
    """The results of each part of the corpus, with their episodes."""
    of_trips = TripEpisodes(detector.tokenizer) if detector.recipe.episodes_of == "trips" else None

    def tabulate(part: slice) -> _Part:
        results = score(part)
        table = results.to_table()
        if detector.recipe.episodes_of == "days":
            table = _with_columns(table, episode_columns(results, detector.tokenizer))
        return table, of_trips.summaries(results) if of_trips else None

    workers = workers_for(detector.engine.model)
    parts = _with_progress(in_parallel(tabulate, corpus_parts(corpus, workers), workers), len(corpus), progress)
    return _with_trip_episodes(parts, of_trips) if of_trips else (table for table, _ in parts)


def _with_trip_episodes(parts: Iterable[_Part], episodes: TripEpisodes) -> Iterator[pa.Table]:
    """A mover's trips may lie in any part, so the tables wait in a file until all are scored."""
    summaries, sizes = [], []
    with SpooledTemporaryFile(_MOST_WAITING_BYTES) as file:
        for table, summary in parts:
            assert summary
            summaries.append(summary)
            sizes.append(len(table))
            pickle.dump(table, file)
        columns = episodes.columns(Summaries.joined(summaries), table["start_time"].type)
        file.seek(0)
        for first, end in pairwise(offsets_of(np.array(sizes)).tolist()):
            yield _with_columns(pickle.load(file), {name: values[first:end] for name, values in columns.items()})


def _with_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    for name, column in columns.items():
        table = table.append_column(name, column)
    return table


def _with_progress(parts: Iterable[_Part], total: int, shown: bool) -> Iterator[_Part]:
    with tqdm(
        total=total, desc="Scoring", unit=" trajectories", disable=not shown, leave=False, delay=2, mininterval=1
    ) as bar:
        for table, summary in parts:
            bar.update(len(table))
            yield table, summary
