"""The user's own labels, from a column of the data or from a table."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from hf_lmtad.corpus import cut_of, iter_trajectories, notes_of
from hf_lmtad.corpus.dataset import as_corpus
from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import find, listing
from hf_lmtad.reading.sources import open_tables
from hf_lmtad.reading.spellings import SPELLINGS, spelling
from hf_lmtad.reading.values import to_category, to_text

NORMAL, ANOMALY = "normal", "anomaly"
_WORDS = dict.fromkeys(("normal", "0", "false", "no", "n", "ok", "none", "inlier"), NORMAL)
_WORDS |= dict.fromkeys(("1", "true", "yes", "y"), ANOMALY)
_VERDICT_COLUMNS, _KIND_COLUMNS = ("anomalous", "is_anomaly", "anomaly", "outlier"), ("label", "kind")
_BATCH_ROWS = 100_000


def names_a_column(labels: Any) -> bool:
    return isinstance(labels, str) and not os.path.isfile(labels)


def from_column(corpus: Dataset, column: str) -> tuple[Dataset, pd.DataFrame]:
    """The corpus without the column, so that no model can see it, and the `kind` and `changed` of each trajectory.

    A trajectory's kind is its first anomalous point's. If only some of its points are anomalous, those are `changed`.
    """
    cut = cut_of(corpus)
    if roles := [role for role, name in cut.columns if column == role or spelling(name) == spelling(column)]:
        raise InputError(f"the labels in {column!r} would also be read as {roles[0]}; rename that column")
    kinds, changed = [], []
    for trajectories in iter_trajectories(corpus):
        points = _kinds(pd.Series(trajectories.labels[column]))
        is_odd = (points.notna() & (points != NORMAL)).to_numpy()
        owner, count = trajectories.owner, len(trajectories)
        first_odd = points.where(is_odd).groupby(owner).first()
        kinds.append(first_odd.fillna(points.groupby(owner).first()).reindex(range(count)))
        is_odd = is_odd & (np.bincount(owner, ~is_odd, count) > 0)[owner]
        changed += changed_positions(trajectories.lengths, is_odd)
    truth = _completed(pd.DataFrame({"kind": pd.concat(kinds, ignore_index=True), "changed": changed}))
    unlabelled = replace(cut, features=tuple(name for name in cut.features if name != column))
    return as_corpus(corpus.remove_columns(column).with_format("arrow")[:], unlabelled, notes_of(corpus)), truth


def from_table(corpus: Dataset, labels: Any) -> tuple[pd.DataFrame, int]:
    """The `kind` and `changed` of each trajectory, and the number of labels that match none."""
    table = _read(labels)
    given = _given(table)
    own = corpus.select_columns(["trajectory_id", "user_id", "start_time"]).to_pandas()
    if name := _column(table, "trajectory_id"):
        given.index, keys = pd.Index(table[name].map(to_text)), own["trajectory_id"]
    elif (user := _column(table, "user_id")) and (date := _column(table, "date")):
        if cut_of(corpus).kind != "routine":
            raise InputError("labels by user and date fit days, not routes; give each route's trajectory_id")
        given.index = pd.Index(_day_keys(table[user].map(to_text), _dates(table[date])))
        keys = _day_keys(own["user_id"], own["start_time"])
    else:
        raise InputError(f"labels need a trajectory_id, or a user_id and a date; these have {listing(list(table))}")

    conflicts = given["kind"].groupby(level=0).nunique() > 1
    if conflicts.any():
        raise InputError(f"the labels disagree about {conflicts.idxmax()}; give each trajectory one label")
    given = given.groupby(level=0).first()
    if not (matches := given.index.isin(keys)).any():
        example = f"such as {given.index[0]!r} " if len(given) else ""
        raise InputError(f"no label {example}matches a trajectory such as {keys.iloc[0]!r}; use the ids in the scores")
    truth = given.reindex(keys).reset_index(drop=True)
    truth["changed"] = [points if np.ndim(points) else () for points in truth["changed"]]
    return _completed(truth, lists_normals=(given["kind"] == NORMAL).any()), int((~matches).sum())


def changed_positions(lengths: np.ndarray, is_changed: np.ndarray) -> list[np.ndarray]:
    """One flag a point -> for each trajectory, the positions of its flagged points."""
    counts = np.bincount(np.arange(len(lengths)).repeat(lengths)[is_changed], minlength=len(lengths))
    return np.split(ordinals(lengths)[is_changed], counts.cumsum()[:-1])


def _read(labels: Any) -> pd.DataFrame:
    tables = open_tables(labels, [*_VERDICT_COLUMNS, *_KIND_COLUMNS])
    batches = [batch.to_pandas() for table in tables for batch in table.batches(table.columns, _BATCH_ROWS)]
    if not batches:
        raise InputError("the labels have no rows")
    return pd.concat(batches, ignore_index=True)


def _column(table: pd.DataFrame, role: str) -> str | None:
    return _first_of(table, " ".join(SPELLINGS[role]).split())


def _first_of(table: pd.DataFrame, names: list[str] | tuple[str, ...]) -> str | None:
    return next(filter(None, (find(name, list(table)) for name in names)), None)


def _given(table: pd.DataFrame) -> pd.DataFrame:
    """A yes/no column decides what is anomalous, and a `label` or `kind` column names it."""
    verdict, named = _first_of(table, _VERDICT_COLUMNS), _first_of(table, _KIND_COLUMNS)
    if verdict or named:
        kind = _kinds(table[verdict or named])
    elif others := [name for name in table if name not in [_column(table, role) for role in SPELLINGS]]:
        raise InputError(f"the labels have no column called label; rename the one that holds them ({listing(others)})")
    else:
        kind = pd.Series(ANOMALY, table.index)
    if verdict and named:
        names = _kinds(table[named])
        kind = kind.mask((kind == ANOMALY) & names.notna() & (names != NORMAL), names)
    return pd.DataFrame({"kind": kind, "changed": table.get("changed")})


def _kinds(values: pd.Series) -> pd.Series:
    texts = {value: to_category(value) for value in values.dropna().unique()}
    if {"1", "-1"} <= {text and text.removesuffix(".0") for text in texts.values()}:
        raise InputError("the labels hold both 1 and -1; mark anomalies with 1 and normal trajectories with 0")
    return values.map({value: text and _WORDS.get(text.lower(), text) for value, text in texts.items()}).astype("str")


def _dates(dates: pd.Series) -> pd.Series:
    days = pd.to_datetime(dates.astype("str").str[:10], format="%Y-%m-%d", errors="coerce")
    if days.isna().any():
        raise InputError(f"the labels have the date {dates[days.isna()].iloc[0]!r}; write dates as YYYY-MM-DD")
    return days


def _day_keys(users: pd.Series, days: pd.Series) -> pd.Series:
    return users.astype("str") + "/" + days.dt.strftime("%Y-%m-%d")


def _completed(truth: pd.DataFrame, lists_normals: bool = False) -> pd.DataFrame:
    """Labels that call nothing normal are a list of the anomalies. Otherwise what has no label stays unknown."""
    if not lists_normals and not (truth["kind"] == NORMAL).any():
        return truth.assign(kind=truth["kind"].fillna(NORMAL))
    return truth
