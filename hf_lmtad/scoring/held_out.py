"""The statistics of trajectories that a model never saw. A checkpoint keeps them, to calibrate any choice of kinds."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class HeldOut:
    """A row for each trajectory. It holds no id, place or time."""

    values: np.ndarray  # (rows, statistics)
    peaks: np.ndarray  # the highest that each reached on its way
    sizes: np.ndarray  # (rows, sizes)
    is_original: np.ndarray  # else a copy, as another logger would have had it

    @classmethod
    def joined(cls, parts: Sequence[HeldOut]) -> HeldOut:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> HeldOut:
        return HeldOut(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to_text(self) -> str:
        """As one string, since config.json would give each number a line."""
        packed = io.BytesIO()
        arrays = {name: getattr(self, name).astype(np.float16) for name in ("values", "peaks", "sizes")}
        np.savez_compressed(packed, allow_pickle=False, is_original=self.is_original, **arrays)
        return base64.b64encode(packed.getvalue()).decode()

    @classmethod
    def from_text(cls, text: str) -> HeldOut:
        with np.load(io.BytesIO(base64.b64decode(text))) as arrays:
            values, peaks, sizes = (arrays[name].astype(float) for name in ("values", "peaks", "sizes"))
            return cls(values, peaks, sizes, arrays["is_original"])
