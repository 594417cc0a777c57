"""Telling anomalies among the held-out trajectories from a long tail of normal ones."""

import numpy as np

_USUAL = 0.8
_FENCE = 3.5  # above the median, in units of its distance to the usual quantile
_MOST_NORMAL_BEYOND = 0.02
_LEAST_FENCE_UNIT = 1.0
_MOST_FENCED = 0.1  # more than this are no anomalies, but a second kind of normal
_FEWEST_FENCED = 200


def without_anomalies(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which trajectories may set the scales, and which the threshold. Left in, anomalies would set both.

    The scales do without the whole far tail. The threshold needs the tail of normal data, so it loses only the
    trajectories by which the far tail is too full.
    """
    everything = typical = np.ones(len(values), bool)
    for _ in range(5):  # each round frees the quantiles of more anomalies
        middle, usual = np.quantile(values[typical], [0.5, _USUAL])
        distance = (values - middle) / max(usual - middle, _LEAST_FENCE_UNIT)
        typical = distance <= _FENCE
    # A normal tail goes on thinning out past the fence as it does before it.
    inner, outer = (np.histogram(distance, _FENCE - np.array([2, 1, 0]))[0] + 1).tolist()
    normal_beyond = min(outer**2 / max(inner - outer, 1) / len(values), _MOST_NORMAL_BEYOND)
    excess = (~typical).mean() - normal_beyond
    if len(values) < _FEWEST_FENCED or excess > _MOST_FENCED:
        return everything, everything
    return typical, values <= np.quantile(values, 1 - max(excess, 0))
