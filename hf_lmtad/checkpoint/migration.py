"""Older checkpoints, brought up to today's format as they are loaded."""

from dataclasses import asdict
from typing import Any

from hf_lmtad.recipes.scales import Scale
from hf_lmtad.scoring.allowance import NO_ALLOWANCE

FORMAT_VERSION = 2

# Format 1 kept these in the code: a channel's weight, its head start and its reach, or None if it was not scaled.
# Its routes had five more channels, for behaviour, which strides have replaced.
_CHANNELS_OF_FORMAT_1 = {
    "jump": (3, 3, 100),
    "unexpected": (1, 0, 100),
    "unusual_venue": (1, -2, 2),
    "unlike_user": (1, -1, None),
    "missed_habit": (2, -7, None),
    "perplexity": (1, 0, None),
}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """From the `lmtad` key of a model's config."""
    if stored["format_version"] == 1:
        stored = stored | {"format_version": 2, "calibration": _calibration_of_format_1(stored["calibration"])}
    return stored


def _calibration_of_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """The held-out scores stay as they are, so whatever a remaining channel flagged is still flagged."""
    scales = {}
    for name, high, unit in zip(old["channels"], *old["scales"], strict=True):
        if name in _CHANNELS_OF_FORMAT_1:
            weight, offset, reach = _CHANNELS_OF_FORMAT_1[name]
            scale = Scale(high, unit / weight, offset, None, reach * weight) if reach else Scale(0, 1 / weight, offset)
            scales[name] = asdict(scale)
    kept = ("scores", "live_scores", "alert_rate", "threshold", "user_thresholds", "is_demo")
    return {name: old[name] for name in kept} | {
        **dict.fromkeys(("allowance", "live_allowance", "position_allowance"), asdict(NO_ALLOWANCE)),
        "scales": scales,
        "strangers": old["strangers"] and _calibration_of_format_1(old["strangers"]),
    }
