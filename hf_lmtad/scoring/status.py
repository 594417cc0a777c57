"""What limits a result. Marks at each step are summed like evidence, so a live trajectory has a status too."""

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.tokenization.steps import NO_POINT, Steps
from hf_lmtad.tokenization.tokenizer import TrajectoryTokenizer

MARKS = 9
_RATE_MARGIN = 1.5
_STATUSES = np.array(
    [
        "too_short",
        "outside_area",
        "other_sampling_rate",
        "missing_field",
        "unknown_user",
        "unknown_place",
        "empty_day",
        "ok",
    ],
    object,
)


def marks_of(points: Trajectories, steps: Steps, tokenizer: TrajectoryTokenizer) -> list[np.ndarray]:
    scheme, columns = tokenizer.scheme, tokenizer.vocabulary.columns
    real, never = steps.point != NO_POINT, np.zeros(len(steps.point), bool)
    located = familiar = timed = odd_gap = new_user = new_place = never
    if real.any():
        if len(tokenizer.traffic.arrays["region.codes"]):
            x, y = points.x[steps.point], points.y[steps.point]
            located, familiar = real & ~np.isnan(x), real & (tokenizer.traffic.visitors("region", x, y) > 0)
        if scheme.gap_s:
            gap_s = np.where(
                real & (steps.before != NO_POINT), points.time_s[steps.point] - points.time_s[steps.before], 0
            )
            timed, (low_s, high_s) = gap_s > 0, scheme.gap_range_s
            odd_gap = timed & ((gap_s < low_s / _RATE_MARGIN) | (gap_s > high_s * _RATE_MARGIN))
    if (users := columns.get("user")) and len(users.ids) > 1:
        new_user = (users.or_unknown(users.encode(points)) == users.unknown).repeat(steps.lengths)
    if scheme.kind == "routine":
        new_place = (steps.targets[:, 0] == columns[scheme.predict[0]].unknown) & (steps.lacking == 0)
    blind = real & (steps.lacking >= steps.targets.shape[1]) if scheme.kind == "routine" else never
    return [real, located, familiar, timed, odd_gap, steps.lacking, blind, new_user, new_place]


def has_new_user(totals: np.ndarray) -> np.ndarray:
    return totals[:, -2] > 0


def statuses(
    totals: np.ndarray, n_points: np.ndarray, has_steps: np.ndarray, is_route: bool
) -> tuple[np.ndarray, np.ndarray]:
    """From the summed marks: each trajectory's status, and whether it can be scored."""
    real, located, familiar, timed, odd_gaps, lacking, blind, new_user, new_place = totals.T
    too_short = ~has_steps | (n_points < 2) if is_route else ~has_steps & (n_points > 0)
    outside = (located > 0) & (familiar == 0)
    other_rate = (timed >= 3) & (odd_gaps > 0.8 * timed)
    limits = [too_short, outside, other_rate, lacking > 0, new_user > 0, new_place > 0, n_points == 0, has_steps]
    # A known person's day far away is worth a score.
    foreign = outside & (is_route | (new_user > 0))
    unscorable = too_short | foreign | other_rate | ((real > 0) & (blind == real))
    return _STATUSES[np.argmax(limits, axis=0)], has_steps & ~unscorable
