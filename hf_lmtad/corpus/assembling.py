"""Parsed points, in the order of their tracks -> cleaned tracks. Files and dicts both come this way."""

import numpy as np

from hf_lmtad.corpus.cleaning import clean
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.local_time import local_times
from hf_lmtad.corpus.trajectories import Trajectories, offsets_of
from hf_lmtad.reading.columns import MOVER_LABELS
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.parsing import SKIPPED_TIME, Batch
from hf_lmtad.reading.schema import LABEL, NUMBER


def labels_of(batch: Batch, cut: Cut) -> dict[str, np.ndarray]:
    """A mover's name must not make a visit of a row that has no place."""
    labels = {key.removeprefix(LABEL): batch[key] for key in sorted(batch) if key.startswith(LABEL)}
    unused = set(MOVER_LABELS).difference(cut.features) if cut.kind == "routine" else ()
    return {name: values for name, values in labels.items() if name not in unused}


def numbers_of(batch: Batch, cut: Cut, blank: np.ndarray) -> dict[str, np.ndarray]:
    present = {key.removeprefix(NUMBER): values for key, values in batch.items() if key.startswith(NUMBER)}
    return dict.fromkeys(cut.numbers, blank) | present


def assemble(
    batch: Batch, trajectory_id: np.ndarray, user_id: np.ndarray, cut: Cut, instants: bool, notes: Notes | None = None
) -> Trajectories:
    """`track` in the batch is a position among the ids. `instants` says whether the result's times are in UTC."""
    blank = np.full(len(batch["row"]), np.nan)
    times = local_times(batch.get("time_s", blank), batch.get("offset_s", blank), cut, batch["track"], instants)
    fault = batch.get("fault")
    if np.count_nonzero(times.skipped):
        fault = np.where(times.skipped, SKIPPED_TIME, 0 if fault is None else fault)
    tracks = Trajectories(
        trajectory_id=trajectory_id,
        user_id=user_id,
        start_time=np.full(len(user_id), "NaT", "datetime64[us]"),
        offsets=offsets_of(np.bincount(batch["track"], minlength=len(user_id))),
        x=batch.get("x", blank),
        y=batch.get("y", blank),
        time_s=times.time_s,
        utc_offset_s=times.utc_offset_s,
        duration_s=batch.get("duration_s", blank),
        row=batch["row"],
        labels=labels_of(batch, cut),
        numbers=numbers_of(batch, cut, blank),
        geographic=cut.geographic,
        start_is_utc=instants,
    )
    return clean(tracks, fault, cut, notes)
