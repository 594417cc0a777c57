"""`evaluate`: what a detector finds and misses on the user's own data."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset
lazy from transformers import pipeline  # takes seconds, and the metrics do without it

import hf_lmtad
from hf_lmtad.corpus import Cut, cut_of, load_corpus, to_corpus, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.evaluation.injected import choose
from hf_lmtad.evaluation.labels import NORMAL, changed_positions, from_column, from_table, names_a_column
from hf_lmtad.evaluation.metrics import ANOMALIES_PER_NORMAL, is_located, is_spanned
from hf_lmtad.evaluation.result import Evaluation, summarise
from hf_lmtad.evaluation.route_anomalies import BEHAVIOUR_KINDS, route_anomalies, unit_m
from hf_lmtad.evaluation.routine_anomalies import routine_anomalies
from hf_lmtad.training.settings import split_options

HELD_OUT_SHARE = 0.25
MOST_NORMAL = 5000  # without labels, more would only narrow the intervals a little


def evaluate(model: Any, data: Any, *, labels: Any = None, seed: int = 0, **options: Any) -> Evaluation:
    """Measure a detector against the data's labels or, with none, against anomalies injected into its trajectories.

    `model` is a pipeline, or a model's folder or Hub id, and should not have been trained on `data`. With None, one is
    trained on three quarters of `data` and measured on the rest. `labels` is a column of the data, or a file or
    DataFrame keyed by trajectory_id or by user_id and date. Other options are those of `train`.

        print(evaluate(None, "trips.csv", minutes=2))
        evaluate("my-model", "june.csv", labels="label").by_user
    """
    _, reading = split_options(options)
    training = {name: value for name, value in options.items() if name not in reading and value is not None}
    if model is not None and (unused := training.keys() - {"progress"}):
        raise InputError(f"{min(unused)} applies only when evaluate trains its own model; leave out it or the model")
    if seed < 0:
        raise InputError("the seed must be 0 or more")
    detect = _pipeline(model) if isinstance(model, str | os.PathLike) else model
    rng, notes = np.random.default_rng(seed), list[str]()
    corpus, truth = _load(data, labels, None if detect is None else detect.cut, reading, notes)

    tested = truth["kind"].notna().to_numpy()
    if detect is None:
        tested = _held_out(truth["kind"], rng)
    if labels is None:
        tested = np.isin(np.arange(len(corpus)), choose(tested, rng, MOST_NORMAL))
    test, truth = corpus.select(np.flatnonzero(tested)), truth[tested]
    cases = [(test, truth), *(_injected(test, rng, notes) if labels is None else [])]

    if detect is None:
        notes.append(f"Trained on {(~tested).sum():,} trajectories and tested on {tested.sum():,} others")
        with tempfile.TemporaryDirectory() as scratch:
            kept = corpus.select(np.flatnonzero(~tested))
            scores = _scores(_pipeline(hf_lmtad.train(kept, Path(scratch, "model"), seed=seed, **training)), cases)
    else:
        notes.append("If the model was trained on this data, these figures are too good")
        scores = _scores(detect, cases)
    by_behaviour = list(scores["kind"][scores.pop("is_behaviour")].unique())
    notes += [f"{', '.join(by_behaviour)}: ranked by behaviour_score, and the rest by score"] if by_behaviour else []
    prevalence = ANOMALIES_PER_NORMAL if labels is None else None
    return summarise(scores, by_behaviour, prevalence, seed, notes + _limits(scores))


def _pipeline(model: str | os.PathLike[str]) -> Any:
    return pipeline("trajectory-anomaly", model=os.fspath(model))


def _load(
    data: Any, labels: Any, like: Cut | None, options: dict[str, Any], notes: list[str]
) -> tuple[Dataset, pd.DataFrame]:
    """The corpus, and each trajectory's `kind` (null if unknown) and `changed` points."""
    if names_a_column(labels):
        features = options.pop("features", None) or ()
        features = (features,) if isinstance(features, str) else features
        if labels in (*features, *(like.features if like else ())):
            raise InputError(f"{labels!r} is one of the model's inputs, so it cannot also be the labels")
        corpus, truth = from_column(load_corpus(data, like=like, features=[*features, labels], **options), labels)
    else:
        corpus = load_corpus(data, like=like, **options)
        if labels is None:
            return corpus, pd.DataFrame({"kind": NORMAL, "changed": [()] * len(corpus)})
        truth, unmatched = from_table(corpus, labels)
        notes += [f"{unmatched:,} labels match no trajectory"] if unmatched else []
    kinds = truth["kind"].dropna()
    if not (kinds == NORMAL).any():
        found = ", ".join(kinds.unique()[:5])
        raise InputError(f"no trajectory is labelled normal (found: {found}); mark those with normal, 0 or false")
    if (kinds == NORMAL).all():
        raise InputError("no trajectory is labelled anomalous; leave out the labels to have anomalies injected")
    notes += [f"Left out {len(truth) - len(kinds):,} trajectories with no label"] if len(kinds) < len(truth) else []
    return corpus, truth


def _held_out(kinds: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """The same share of each kind, and at least one of each. What has no label is only trained on."""
    draw = pd.Series(rng.random(len(kinds))).groupby(kinds)
    return (draw.rank() <= np.ceil(HELD_OUT_SHARE * draw.transform("size"))).to_numpy()


def _injected(corpus: Dataset, rng: np.random.Generator, notes: list[str]) -> list[tuple[Dataset, pd.DataFrame]]:
    """A corpus and its truth for each kind. They are scored apart, since they repeat the originals' ids."""
    cut, trajectories = cut_of(corpus), to_trajectories(corpus)
    notes.append(
        "The anomalies are injected into copies of the data, which is taken to be normal."
        f" PR-AUC and F1 are for {100 * ANOMALIES_PER_NORMAL:g} anomalies per 100 normal trajectories"
    )
    if cut.kind == "route":
        kinds = route_anomalies(trajectories, rng)
        notes.append(f"shift-C-S and detour-C-S move a share S of the points by C x {unit_m(trajectories):g} m")
    else:
        kinds = routine_anomalies(trajectories, cut.day_start_hour, rng)
    absent = [kind for kind, (copies, _) in kinds.items() if not len(copies)]
    if len(absent) == len(kinds):
        raise InputError("the trajectories are too few or too short to inject anomalies into; give more, or labels")
    notes += [f"This data does not lend itself to {', '.join(absent)}"] if absent else []
    return [
        (to_corpus(copies, cut), pd.DataFrame({"kind": kind, "changed": changed_positions(copies.lengths, changed)}))
        for kind, (copies, changed) in kinds.items()
        if len(copies)
    ]


def _scores(detect: Any, cases: list[tuple[Dataset, pd.DataFrame]]) -> pd.DataFrame:
    """The first case is the data as it was given, and each other one a kind that was injected."""
    tables = []
    for number, (corpus, truth) in enumerate(cases):
        scores = detect.score(corpus)
        # Only a model that tells behaviour from position has both scores.
        has_both = all(name in scores and scores[name].notna().any() for name in ("behaviour_score", "position_score"))
        is_behaviour = number > 0 and has_both and truth["kind"].iloc[0] in BEHAVIOUR_KINDS
        locate, found = (is_spanned, scores["spans"]) if is_behaviour else (is_located, scores["surprisal"])
        located = [locate(*pair) for pair in zip(found, truth["changed"], strict=True)]
        tables.append(scores.assign(kind=truth["kind"].to_numpy(), located=located, is_behaviour=is_behaviour))
    columns = ["trajectory_id", "user_id", "kind", "score", "behaviour_score", "is_anomaly", "located", "status"]
    return pd.concat([table.reindex(columns=[*columns, "is_behaviour"]) for table in tables], ignore_index=True)


def _limits(scores: pd.DataFrame) -> list[str]:
    unscored = scores["score"].isna().sum()
    notes = [f"{unscored:,} trajectories got no score: they rank lowest and are not flagged"] if unscored else []
    if scores["is_anomaly"].isna().all():
        notes.append("The model raises no flags, so there is no F1, recall or false-alarm rate; train it on more data")
    return notes
