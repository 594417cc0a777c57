"""Which trajectories train a model, which check it while it trains, and which it never sees."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from datasets import Dataset

from hf_lmtad.corpus import cut_of
from hf_lmtad.corpus.dataset import columns_in
from hf_lmtad.errors import InputError
from hf_lmtad.recipes.route.movers import HISTORY_TRIPS

FEWEST_TRAJECTORIES = 5
CROSS_FIT_BELOW = 1000
FOLDS = 3
HELD_OUT_SHARE, FEWEST_HELD_OUT, MOST_HELD_OUT = 0.12, 250, 10_000
VALIDATION_SHARE, MOST_VALIDATION_POINTS = 0.03, 20_000
MOST_TRAINING_POINTS = 4_000_000
MOST_CALIBRATION_POINTS = 1_000_000
BLOCK_DAYS = 14
LONG_HISTORY_DAYS = 2 * BLOCK_DAYS


class Split(NamedTuple):
    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray  # a sample of `unseen`
    unseen: np.ndarray


def split_corpus(corpus: Dataset, seed: int, cross_fit: bool) -> list[Split]:
    """One split; or, if asked or the data is small, several whose unseen parts cover the corpus."""
    rng = np.random.default_rng(seed)
    rows = columns_in(corpus, ["user_id", "start_time", "n_points"]).to_pandas()
    points = rows["n_points"].to_numpy()
    is_routine = cut_of(corpus).kind == "routine"
    usable = ~_after_last_visit(rows) if is_routine else points > 1
    count = int(usable.sum())
    if count < FEWEST_TRAJECTORIES:
        raise InputError(
            f"training needs at least {FEWEST_TRAJECTORIES} trajectories of two or more points, and this data has"
            f" {count}; cut a long track with --period 1d, --max-gap or --stop-duration"
        )
    if cross_fit or count < CROSS_FIT_BELOW:
        fold = _folds_of_days(rows, rng) if is_routine else _folds_of_trips(rows, usable, rng)
        parts = [fold == number for number in range(FOLDS)]
    else:
        share = np.clip(HELD_OUT_SHARE * count, FEWEST_HELD_OUT, MOST_HELD_OUT) / count
        parts = [_held_out_days(rows, share, rng) if is_routine else _held_out_trips(rows, usable, share, rng)]
    splits = []
    for unseen in parts:
        seen, held_out = (rng.permutation(np.flatnonzero(part & usable)) for part in (~unseen, unseen))
        checked = len(_first(seen[: max(1, round(VALIDATION_SHARE * len(seen)))], points, MOST_VALIDATION_POINTS))
        training = _first(seen[checked:], points, MOST_TRAINING_POINTS)
        calibration = _first(held_out[: MOST_HELD_OUT // len(parts)], points, MOST_CALIBRATION_POINTS, FEWEST_HELD_OUT)
        splits.append(Split(np.sort(training), np.sort(seen[:checked]), np.sort(calibration), np.flatnonzero(unseen)))
    return splits


def with_everything(split: Split) -> Split:
    """For the model that is kept, where data is too scarce to hold any back. The folds' models calibrate it."""
    nothing = split.unseen[:0]
    return Split(np.union1d(split.training, split.calibration), split.validation, nothing, nothing)


def _after_last_visit(rows: pd.DataFrame) -> np.ndarray:
    """The empty days of someone who has vanished must not become their routine."""
    visited = rows["start_time"].where(rows["n_points"] > 0)
    return (rows["start_time"] > visited.groupby(rows["user_id"], dropna=False).transform("max")).to_numpy()


def _first(chosen: np.ndarray, points: np.ndarray, most_points: int, fewest: int = 1) -> np.ndarray:
    return chosen[: max(fewest, int(points[chosen].cumsum().searchsorted(most_points, "right")))]


def _dealt(usable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random rank for each, the usable ones first."""
    return np.argsort(np.argsort(rng.random(len(usable)) - usable))


def _held_out_trips(rows: pd.DataFrame, usable: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Random trips, but the latest of a mover with a history: its range drifts, and later data will show that too."""
    start_time = rows["start_time"].where(usable).groupby(rows["user_id"])
    has_history = (start_time.transform("count") >= HISTORY_TRIPS).to_numpy()
    is_latest = (start_time.rank(method="first", pct=True) > 1 - share).to_numpy()
    return np.where(has_history, is_latest, _dealt(usable & ~has_history, rng) < share * (usable & ~has_history).sum())


def _held_out_days(rows: pd.DataFrame, share: float, rng: np.random.Generator) -> np.ndarray:
    """Random days. Each user keeps one to be known by, unless most have only one, as in a travel survey."""
    draw = pd.Series(rng.random(len(rows)))
    spare = draw < draw.groupby(rows["user_id"], dropna=False).transform("max")
    return ((draw < share) & (spare | (spare.mean() < 0.5))).to_numpy()


def _folds_of_days(rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Blocks of each user's days take turns, so that a lasting change is not learnt from its own other days."""
    user = pd.factorize(rows["user_id"], use_na_sentinel=False)[0]
    days = rows["start_time"].groupby(user)
    number = days.rank(method="first", na_option="bottom").to_numpy().astype(int) - 1
    sizes = np.bincount(user)
    block_days = np.clip(sizes // (2 * FOLDS), 1, BLOCK_DAYS)[user]
    turn = rng.permutation(len(sizes))[user]
    return (number // block_days + turn) % FOLDS


def _folds_of_trips(rows: pd.DataFrame, usable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At random; but in blocks of time, as days are, for a mover with a long history."""
    fold = _dealt(usable, rng) % FOLDS
    mover = pd.factorize(rows["user_id"], use_na_sentinel=False)[0]
    starts = rows["start_time"].groupby(mover)
    day = ((rows["start_time"] - starts.transform("min")) / pd.Timedelta(days=1)).to_numpy()
    span_days = pd.Series(day).groupby(mover).transform("max").to_numpy()
    has_history = (span_days >= LONG_HISTORY_DAYS) & (np.bincount(mover)[mover] >= HISTORY_TRIPS) & ~np.isnan(day)
    if not has_history.any():
        return fold
    block = day[has_history] // np.minimum(span_days[has_history] / (2 * FOLDS), BLOCK_DAYS)
    # Only blocks that hold a trip take a turn, or a mover that is seen every sixth week would fill one fold alone.
    turn = pd.Series(block).groupby(mover[has_history]).rank(method="dense").to_numpy(int)
    in_blocks = fold.copy()
    in_blocks[has_history] = (turn + rng.permutation(mover.max() + 1)[mover[has_history]]) % FOLDS
    is_even = (
        np.bincount(in_blocks[usable], minlength=FOLDS).max() <= usable.sum() / 2
    )  # else a model would have too little to learn from
    return in_blocks if is_even else fold
