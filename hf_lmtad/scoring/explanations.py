"""What the model expected against what it saw, in the data's own words."""

import numpy as np
import pandas as pd

from hf_lmtad.scoring.rules import Finding, Observed
from hf_lmtad.tokenization.steps import NO_POINT
from hf_lmtad.tokenization.vocabulary import EOT, Vocabulary

_PLACES = ("place", "visit", "venue_id", "cell", "h3")


def expectation(seen: Observed, step: int, head: int, vocabulary: Vocabulary) -> str:
    _, expected = vocabulary.describe(seen.predictions.expected[step, head])
    return f"expected {expected}, {seen.predictions.confidence[step, head]:.0%}"


def contrast(seen: Observed, step: int, head: int, vocabulary: Vocabulary) -> str:
    """Such as "expected Workplace, 97%; went to Pub"."""
    target = seen.steps.targets[step, head]
    name, value = vocabulary.describe(target)
    if target == EOT:
        outcome = "no visits" if seen.points.lengths[seen.steps.owner[step]] == 0 else "it ended there"
    elif name in _PLACES:
        outcome = f"went {value}" if value.startswith("near") else f"went to {value}"
    else:
        outcome = f"{name} was {value}"
    return f"{expectation(seen, step, head, vocabulary)}; {outcome}"


def most_surprising(
    seen: Observed, steps: slice, evidence: np.ndarray, head: int, kind: str, vocabulary: Vocabulary
) -> Finding:
    step = int(np.nan_to_num(evidence, nan=-np.inf).argmax())
    return Finding(step, step + 1, kind, contrast(seen, steps.start + step, head, vocabulary))


def step_table(seen: Observed, vocabulary: Vocabulary) -> pd.DataFrame:
    """A row for each predicted token. `point` counts within its trajectory, and is -1 where it is about no point."""
    step, head = np.nonzero(~np.isnan(seen.predictions.surprisal))
    owner, point = seen.steps.owner[step], seen.steps.point[step]
    ids, index = np.unique([seen.steps.targets[step, head], seen.predictions.expected[step, head]], return_inverse=True)
    described = np.array([vocabulary.describe(token) for token in ids.tolist()], object).reshape(-1, 2)
    actual, expected = described[index.reshape(2, -1)]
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
