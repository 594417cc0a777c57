"""What the model expected against what it saw, in the data's own words."""

import numpy as np
import pandas as pd

from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.base import Finding, Observed
from hf_lmtad.tokenization.geometry import MISSING
from hf_lmtad.tokenization.steps import NO_POINT
from hf_lmtad.tokenization.vocabulary import EOT, Vocabulary
from hf_lmtad.words import clock

_PLACES = ("place", "visit", "venue_id", "cell", "h3")


def in_a_sentence(field: str, value: str) -> str:
    """A venue's id is often a bare number."""
    return f"venue {value}" if field == "venue_id" and value[:1].isdigit() else value


def expectation(seen: Observed, step: int, head: int, vocabulary: Vocabulary) -> str:
    expected = in_a_sentence(*vocabulary.describe(seen.predictions.expected[step, head]))
    return f"expected {expected}, {seen.predictions.confidence[step, head]:.0%}"


def contrast(seen: Observed, step: int, head: int, vocabulary: Vocabulary) -> str:
    """Such as "expected Workplace, 97%; went to Pub"."""
    target = seen.steps.targets[step, head]
    ((name, value),) = _seen_words(seen, np.array([step]), np.array([head]), vocabulary)
    if target == EOT:
        outcome = "no visits" if seen.points.lengths[seen.steps.owner[step]] == 0 else "it ended there"
    elif name in _PLACES:
        outcome = f"went {value}" if value.startswith("near") else f"went to {in_a_sentence(name, value)}"
        point = seen.steps.point[step]
        if name != "visit" and np.isfinite(local_s := seen.points.time_s[point] + seen.points.utc_offset_s[point]):
            outcome += f" at {clock(local_s % DAY_S // 60 * 60)}"
    else:
        outcome = f"{name} was {value}"
    return f"{expectation(seen, step, head, vocabulary)}; {outcome}"


def _words(tokens: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """(tokens, 2): each one's field and value."""
    ids, index = np.unique(tokens, return_inverse=True)
    return np.array([vocabulary.describe(token) for token in ids.tolist()], object).reshape(-1, 2)[index]


def _seen_words(seen: Observed, step: np.ndarray, head: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """A value that is too rare for a token of its own is named from the data."""
    targets = seen.steps.targets[step, head]
    words = _words(targets, vocabulary)
    for column in vocabulary.columns.values():
        if len(rare := np.flatnonzero(targets == column.unknown)):
            owner = seen.steps.owner[step[rare]]
            owners, number = np.unique(owner, return_inverse=True)
            some = seen.points.take(owners)  # or each reason would compute the field for the whole batch
            at = some.offsets[number] + seen.steps.point[step[rare]] - seen.points.offsets[owner]
            values = column.field.values(some)[at].tolist()
            say = column.field.words or str
            words[rare, 1] = ["one not stated" if v in (None, MISSING) else f"{say(v)} (rare or new)" for v in values]
    return words


def at_step(seen: Observed, step: int, kind: str, text: str) -> Finding:
    """A step about no point is pinned to the nearest one."""
    first, end = seen.points.offsets[seen.steps.owner[step] :][:2].tolist()
    point = int(max(seen.steps.point[step], seen.steps.before[step], first)) if end > first else NO_POINT
    return Finding(point, point, kind, text)


def step_table(seen: Observed, vocabulary: Vocabulary) -> pd.DataFrame:
    """A row for each predicted token. `point` counts within its trajectory, and is -1 where it is about no point."""
    step, head = np.nonzero(~np.isnan(seen.predictions.surprisal))
    owner, point = seen.steps.owner[step], seen.steps.point[step]
    actual = _seen_words(seen, step, head, vocabulary)
    expected = _words(seen.predictions.expected[step, head], vocabulary)
    return pd.DataFrame(
        {
            "trajectory_id": seen.points.trajectory_id[owner],
            "point": np.where(point == NO_POINT, NO_POINT, point - seen.points.offsets[owner]),
            "field": actual[:, 0],
            "seen": actual[:, 1],
            "expected": expected[:, 1],
            "expected_probability": seen.predictions.confidence[step, head],
            "surprisal": seen.predictions.surprisal[step, head],
        }
    )
