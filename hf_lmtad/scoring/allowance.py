"""Long trips have more chances to look odd, and so do slow loggers. An allowance gives each its fair share of flags."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import lsq_linear

# The line follows the 95th percentile, which is near usual alert rates. With few trips it is lower and stiffer, or a
# handful of real anomalies, which tend to be long, would be taken for the rule and excuse each other.
_HIGHEST_QUANTILE, _FEWEST_ABOVE = 0.95, 50
_ENOUGH_TRIPS = 1250  # a step from one knot to the next costs the square of this over the number of trips
_KNOTS = (0.01, 0.25, 0.5, 0.75, 0.9, 0.97, 0.997)  # quantiles of a size; closer where trips are long
_OF_THE_LOGGER = ("gap", "fixes")
# A trip that is a fifth longer is excused by about a nat at most. A steeper line is no effect of having more chances,
# but shows that the long trips are the odd ones, as laps with a pit stop are.
_STEEPEST = 5
_ROUNDS, _SOFTNESS = 60, 0.1


@dataclass(frozen=True)
class Allowance:
    """What is taken off a score: for each size, a broken line through `nats` at `knots`, level beyond them."""

    knots: dict[str, list[float]]
    nats: dict[str, list[float]]

    def of(self, sizes: dict[str, np.ndarray]) -> np.ndarray | float:
        lines = (np.interp(sizes[name], knots, self.nats[name]) for name, knots in self.knots.items())
        return sum(map(np.nan_to_num, lines))


NO_ALLOWANCE = Allowance({}, {})


def fit_allowance(scores: np.ndarray, sizes: dict[str, np.ndarray], is_original: np.ndarray) -> Allowance:
    """Of held-out trajectories. The slower copies among them only say what the rate of logging does."""
    lengths = {name: own[is_original] for name, own in sizes.items() if name not in _OF_THE_LOGGER}
    by_length = _regression(scores[is_original], lengths)
    by_rate = _regression(scores - by_length.of(sizes), {n: own for n, own in sizes.items() if n in _OF_THE_LOGGER})
    knots, nats = by_length.knots | by_rate.knots, by_length.nats | by_rate.nats
    for name, own in knots.items():  # so that the middle trip keeps its score
        middle = np.interp(np.nanmedian(sizes[name][is_original]), own, nats[name])
        nats[name] = (nats[name] - middle).round(4).tolist()
    return Allowance(knots, nats)


def _regression(scores: np.ndarray, sizes: dict[str, np.ndarray]) -> Allowance:
    """A quantile regression of scores on sizes."""
    knots = {name: _knots(values) for name, values in sizes.items() if np.isfinite(values).any()}
    knots = {name: own for name, own in knots.items() if len(own) > 1}
    if not knots:
        return NO_ALLOWANCE
    # One ramp from each knot to the next, so that each weight is a step that can be held back.
    ramps = [((sizes[name][:, None] - own[:-1]) / np.diff(own)).clip(0, 1) for name, own in knots.items()]
    design = np.nan_to_num(np.hstack([np.ones((len(scores), 1)), *ramps]), nan=0.5)
    # What a slower logger does is measured on copies of the same trips, and so needs no bound.
    slopes = {name: np.inf if name == "gap" else _STEEPEST for name in knots}
    most = np.concatenate([[np.inf], *(slopes[name] * np.diff(own) for name, own in knots.items())])
    weights = _quantile_fit(design, scores, most)
    steps = np.split(weights[1:], np.cumsum([ramp.shape[1] for ramp in ramps[:-1]]))
    nats = {name: np.append(0, own.cumsum()).tolist() for name, own in zip(knots, steps, strict=True)}
    return Allowance({name: own.tolist() for name, own in knots.items()}, nats)


def _quantile_fit(design: np.ndarray, scores: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The weights, each within `most` of zero, and all but the first held back where scores are few."""
    quantile = np.clip(1 - _FEWEST_ABOVE / len(scores), 0.5, _HIGHEST_QUANTILE)
    penalty = np.diag([0] + [(_ENOUGH_TRIPS / len(scores)) ** 2] * (design.shape[1] - 1))
    weights = np.linalg.solve(design.T @ design + penalty, design.T @ scores)  # a start, from the mean
    weights[0] += np.quantile(scores - design @ weights, quantile)
    for _ in range(_ROUNDS):  # Hunter and Lange's (2000) reweighted least squares
        pull = 1 / (_SOFTNESS + np.abs(scores - design @ weights))
        root = np.linalg.cholesky(design.T @ (design * pull[:, None]) + 2 * penalty)
        target = np.linalg.solve(root, design.T @ (pull * scores + 2 * quantile - 1))
        weights = lsq_linear(root.T, target, (-most, most), method="bvls").x
    return weights


def _knots(values: np.ndarray) -> np.ndarray:
    """Sizes are logs, and those within a tenth of each other are alike."""
    return np.unique(np.nanquantile(values, _KNOTS).round(1))
