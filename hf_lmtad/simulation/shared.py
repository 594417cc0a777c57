"""What the city and the town have in common: where they lie, and how things are named and drawn."""

import numpy as np
import pandas as pd

ORIGIN_LAT, ORIGIN_LON = 47.2, 2.1
FIRST_DAY = np.datetime64("2024-01-01", "s")  # a Monday
METRES_PER_DEGREE = 111_195


def coordinates(position_m: np.ndarray) -> dict[str, np.ndarray]:
    """Metres east and north of the origin (n, 2) -> `lat` and `lon` columns."""
    east, north = position_m.T / METRES_PER_DEGREE
    return {"lat": (ORIGIN_LAT + north).round(6), "lon": (ORIGIN_LON + east / np.cos(np.radians(ORIGIN_LAT))).round(6)}


def popularity(count: int) -> np.ndarray:
    """Zipf's law: probabilities that fall with rank."""
    weight = 1 / np.arange(1, count + 1)
    return weight / weight.sum()


def numbered(prefix: str, count: int) -> list[str]:
    """Names that sort in the order of their numbers."""
    width = len(str(count))
    return [f"{prefix}-{number:0{width}d}" for number in range(1, count + 1)]


def text(names: list[str], codes: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """A text column, made without a Python string for each row."""
    return pd.array(names, dtype="str").take(codes)
