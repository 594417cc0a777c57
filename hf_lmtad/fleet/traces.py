"""What the scoring pass leaves behind for finding events: how odd each stride was, and where movers lingered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hf_lmtad.corpus.positions import in_space
from hf_lmtad.corpus.trajectories import ranges
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.base import Measured
from hf_lmtad.recipes.route.behaviour import Walk
from hf_lmtad.recipes.route.jumps import IMPOSSIBLE, JUMP
from hf_lmtad.recipes.route.pace import PACE_MARGIN, WAIT_MARGIN
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE, SHORT
from hf_lmtad.recipes.scales import HIGH_NATS, Scale
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenization.scheme import StrideScales

WAYS = ("held_up", "diverted", "silent", "misplaced")  # of being odd, that one cause can bring on many movers
SPACE = ["space_x", "space_y", "space_z"]  # metres, as `in_space` gives them

_LINGERING = 5  # times as long as a usual stride takes: about 2 knots in a harbour
_TICKS_A_HALT = 4  # in the shortest one
_LONGEST_GAP_TICKS = 12  # across a longer gap, nobody knows where the mover was


@dataclass(frozen=True)
class Reach:
    """What counts as near and as long, for data of these scales."""

    scales: StrideScales

    @classmethod
    def of(cls, detector: Detector) -> Reach | None:
        """None unless the model reads routes in strides, with their times."""
        scales = detector.tokenizer.scheme.strides
        return cls(scales) if scales and scales.took_s else None

    @property
    def stride_m(self) -> float:
        return self.scales.extent_m * LENGTHS[MIDDLE]

    @property
    def close_m(self) -> float:
        """From the error of two receivers, up to the 500 m that is usual on the open sea."""
        return float(np.clip(2 * self.scales.extent_m * LENGTHS[SHORT], 50, 500))

    @property
    def halt_s(self) -> float:
        """From longer than any red light, up to the 2 hours that are usual on the open sea."""
        return float(np.clip((self.scales.duration_s or 0) / 8, 600, 7200))

    @property
    def tick_s(self) -> float:
        return self.halt_s / _TICKS_A_HALT

    @property
    def lull_s(self) -> float:
        """After this long with nobody odd, a disruption is over."""
        return float(np.clip(self.scales.duration_s or 0, 3600, DAY_S))


@dataclass(frozen=True)
class Traces:
    """Each table has `row`, its trajectory's position in the corpus."""

    reach: Reach
    passages: pd.DataFrame  # a row for each stride, in order along each trajectory, with its nats in each of WAYS
    halts: pd.DataFrame  # a row for each tick of a common clock at which a mover lingered
    classes: pd.Series  # of movers, by row, where the data has them

    @classmethod
    def joined(cls, parts: Sequence[Traces]) -> Traces:
        passages, halts = (
            pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)
            for tables in ([part.passages for part in parts], [part.halts for part in parts])
        )
        return cls(parts[0].reach, passages, halts, pd.concat([part.classes for part in parts]))


def traces_of(measured: Measured, rows: np.ndarray, reach: Reach, scales: Mapping[str, Scale]) -> Traces:
    """`rows` are the trajectories' positions in the corpus, and `scales` are the calibration's."""
    points, walks = measured.seen.points, measured.evidence["walks"]
    is_possible = ~(measured.evidence[IMPOSSIBLE.name] > 0)
    fault_nats = np.zeros(len(points.x))
    if jump_scale := scales.get(JUMP.name):
        fault_nats[measured.seen.steps.point] = jump_scale.oddness(measured.evidence[JUMP.name])
    fault_nats[fault_nats < HIGH_NATS] = 0  # a move that many trips match is no fault, however many make it at once
    fault_nats[~is_possible] = np.inf
    passages, halts = _passages(walks[MIDDLE], fault_nats), _halts(walks[SHORT], is_possible, reach)
    passages, halts = (own[measured.is_scored[own["row"]]] for own in (passages, halts))
    filled = points.lengths > 0
    classes = points.labels["mover_class"][points.offsets[:-1][filled]] if "mover_class" in points.labels else None
    return Traces(
        reach,
        passages.assign(row=rows[passages["row"]]),
        halts.assign(row=rows[halts["row"]]),
        pd.Series(classes, rows[filled], object).dropna(),
    )


def _passages(walk: Walk, fault_nats: np.ndarray) -> pd.DataFrame:
    strides, owner, took_s = walk.rows, walk.strides.owner, walk.values["took"]
    is_first = np.diff(owner, prepend=-1) != 0  # who has not yet set out is not held up
    silence_s = walk.values["silence"]
    nats = {
        "held_up": np.where(is_first, 0, walk.forecasts["took"].nats_at_least(took_s / PACE_MARGIN)),
        "diverted": np.where(is_first, 0, walk.heading_nats),
        "silent": walk.forecasts["silence"].nats_at_least(silence_s / WAIT_MARGIN),
        # A fault belongs to the stride in which it came, which began at a fix that is believed.
        "misplaced": np.maximum.reduceat(np.append(fault_nats[1:], 0), strides["start"]),
    }
    # A silence before the next trip lasts beyond the last fix, and so may a stop.
    lasted_s = np.fmax.reduce([strides["end_time_s"] - strides["time_s"], strides["took_s"], silence_s])
    passages = pd.DataFrame(
        {"row": owner, "start_s": strides["time_s"], "end_s": strides["time_s"] + lasted_s}
        | dict(zip(SPACE, in_space(strides["x"], strides["y"], walk.points.geographic).T, strict=True))
        | {way: np.fmax(own, 0).astype(np.float32) for way, own in nats.items()}
        | {"took_s": np.maximum(took_s, 1e-3).astype(np.float32)}
        | {"expected_s": walk.forecasts["took"].quantile(0.5).astype(np.float32)}
        | {"is_under_way": ~is_first & ~strides["is_open"]}
    )
    return passages.dropna(subset=["start_s", *SPACE])


def _halt_of_each_stride(walk: Walk, reach: Reach) -> tuple[np.ndarray, np.ndarray]:
    """Its run's number, and whether that is a halt: slow strides for long enough, so that drifting counts too."""
    took_s = walk.values["took"]
    is_slow = took_s > _LINGERING * reach.scales.took_s[SHORT]
    begins = ~(is_slow & np.roll(is_slow, 1)) | (np.diff(walk.strides.owner, prepend=-1) != 0)
    halt = begins.cumsum() - 1
    return halt, is_slow & (np.bincount(halt, np.nan_to_num(took_s))[halt] >= reach.halt_s)


def _halts(walk: Walk, is_possible: np.ndarray, reach: Reach) -> pd.DataFrame:
    """Where each halted mover was at each tick, between the fixes before and after it."""
    points, strides, owner, took_s = walk.points, walk.rows, walk.strides.owner, walk.values["took"]
    halt, is_halted = _halt_of_each_stride(walk, reach)

    fixes = np.flatnonzero(is_possible & np.isfinite(points.time_s + points.x))
    before, after = fixes[:-1], fixes[1:]
    stride = strides["start"].searchsorted(before, "right") - 1
    first_tick, end_tick = (np.ceil(points.time_s[at] / reach.tick_s).astype(np.int64) for at in (before, after))
    ticks = end_tick - first_tick
    is_seen = (points.owner[before] == points.owner[after]) & (ticks > 0) & (ticks <= _LONGEST_GAP_TICKS)
    kept = np.flatnonzero(is_seen & is_halted[stride])
    tick, at = ranges(first_tick[kept], ticks[kept]), kept.repeat(ticks[kept])
    before, after, stride = before[at], after[at], stride[at]

    share = (tick * reach.tick_s - points.time_s[before]) / (points.time_s[after] - points.time_s[before])
    start, end = (in_space(points.x[own], points.y[own], points.geographic) for own in (before, after))
    return pd.DataFrame(
        {"row": owner[stride], "halt": halt[stride], "tick": tick}
        | dict(zip(SPACE, (start + share[:, None] * (end - start)).T, strict=True))
        | {"nats": walk.forecasts["took"].nats_at_least(took_s / WAIT_MARGIN)[stride]}
    )
