"""Trajectories <-> a `datasets.Dataset` with a row for each. Its description holds the cut and the notes."""

import json
import mmap
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.trajectories import CUT_OFFS, NEXT_FIX, Trajectories, offsets_of
from hf_lmtad.corpus.trips import as_datetimes
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import LABELS, MOVER_LABELS, axis_names
from hf_lmtad.reading.times import seconds_of
from hf_lmtad.reading.values import coded, numbers

_MARK = '{"hf_lmtad_corpus"'
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def is_corpus(data: Any) -> bool:
    return isinstance(data, datasets.Dataset) and data.info.description.startswith(_MARK)


def _records(corpus: datasets.Dataset) -> list[dict[str, Any]]:
    """One for each corpus that `concatenate_datasets` put into this one."""
    if not is_corpus(corpus):
        raise InputError("this is not a corpus; make one with hf_lmtad.load_corpus")
    return [json.loads(line) for line in corpus.info.description.splitlines() if line.startswith(_MARK)]


def cut_of(corpus: datasets.Dataset) -> Cut:
    cut, *others = (Cut.from_dict(record["hf_lmtad_corpus"]) for record in _records(corpus))
    for other in others:
        other.require_like(cut)
    return cut


def notes_of(corpus: datasets.Dataset) -> list[str]:
    return [line for record in _records(corpus) for line in record["notes"]]


def as_corpus(table: pa.Table, cut: Cut, notes: list[str]) -> datasets.Dataset:
    info = datasets.DatasetInfo(description=json.dumps({"hf_lmtad_corpus": cut.to_dict(), "notes": notes}))
    # Without a fingerprint, datasets would hash every value to make one.
    return datasets.Dataset(table, info=info, fingerprint=uuid.uuid4().hex)


def to_corpus(trajectories: Trajectories, cut: Cut) -> datasets.Dataset:
    instants = trajectories.start_is_utc or bool(trajectories.utc_offset_s.any())
    return as_corpus(build_table([(trajectories, instants)], cut, on_disk=False), cut, [])


def _to_batch(trajectories: Trajectories, instants: bool, cut: Cut) -> pa.RecordBatch:
    t = trajectories
    east, north = axis_names(t.geographic)
    points = {north: pa.array(t.y), east: pa.array(t.x)}
    points["time"] = pa.array(as_datetimes(t.time_s), pa.timestamp("us", "UTC" if instants else None))
    if instants:
        points["utc_offset_s"] = pa.array(t.utc_offset_s.astype(np.int32))
    if cut.kind == "routine":
        points["duration_s"] = pa.array(t.duration_s)
    points["row"] = pa.array(t.row, pa.int64())
    points |= {name: pa.array(values, pa.string()) for name, values in t.labels.items()}
    points |= {name: pa.array(values, pa.float64()) for name, values in t.numbers.items()}
    offsets = pa.array(t.offsets, pa.int32())
    columns = {
        "trajectory_id": pa.array(t.trajectory_id, pa.string()),
        "user_id": pa.array(t.user_id, pa.string()),
        "start_time": pa.array(t.start_time, pa.timestamp("us", "UTC" if t.start_is_utc else None)),
        "n_points": pa.array(t.lengths),
    }
    columns |= {name: pa.array(getattr(t, name)) for name in (NEXT_FIX if cut.kind == "route" else CUT_OFFS)}
    return pa.record_batch(columns | {name: pa.ListArray.from_arrays(offsets, v) for name, v in points.items()})


def build_table(pieces: Iterable[tuple[Trajectories, bool]], cut: Cut, on_disk: bool) -> pa.Table:
    """Each piece comes with whether its times are instants. On disk, the file lasts as long as any view of it."""
    batches = (_to_batch(trajectories, instants, cut) for trajectories, instants in pieces)
    if not on_disk:
        return pa.Table.from_batches(list(batches))
    first = next(batches)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, first.schema) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _mappings.add(mapping)
    return pa.ipc.open_stream(pa.py_buffer(mapping)).read_all()


def _release_pages() -> None:
    """Pages of a mapped corpus count as the process's memory until they are handed back."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in _mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def _stored_rows(corpus: datasets.Dataset, indices: np.ndarray | slice | None) -> np.ndarray:
    """Positions in the underlying table, which `select`, `filter` and `shuffle` leave as it is."""
    rows = np.arange(len(corpus)) if corpus._indices is None else corpus._indices.column(0).to_numpy().astype(np.int64)
    if indices is None:
        return rows
    return rows[indices] if isinstance(indices, slice) or len(indices) else rows[:0]


def _gather(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Like `table.take`, which would first join all the table's chunks in memory."""
    if not len(rows):
        return table.slice(0, 0)
    if (np.diff(rows) == 1).all():
        return table.slice(rows[0], len(rows))
    order = np.argsort(rows, kind="stable")
    batches = table.to_batches()
    starts = offsets_of(np.array([len(batch) for batch in batches]))
    shares = np.split(rows[order], rows[order].searchsorted(starts[1:-1]))
    parts = []
    for batch, share, start in zip(batches, shares, starts[:-1], strict=True):
        if len(share):
            parts.append(batch.take(share - start))
            _release_pages()
    return pa.Table.from_batches(parts).take(np.argsort(order))


def _require_columns(table: pa.Table, names: list[str]) -> None:
    if absent := set(names) - set(table.column_names):
        raise InputError(f"this corpus has lost its {min(absent)} column; load it again")


def _from_table(table: pa.Table, cut: Cut) -> Trajectories:
    geographic = "x" not in table.column_names
    east, north = axis_names(geographic)
    _require_columns(table, ["trajectory_id", "user_id", "start_time", east, north, "time", "row"])
    lengths = pc.list_value_length(table[east]).to_numpy()
    offsets = offsets_of(lengths)

    def points(name: str) -> pa.Array:
        if not np.array_equal(pc.list_value_length(table[name]).to_numpy(), lengths):
            raise InputError(f"this corpus's lists {east} and {name} differ in length; edit the points before loading")
        return table[name].combine_chunks().flatten()

    def floats(name: str, blank: float) -> np.ndarray:
        return numbers(points(name)).copy() if name in table.column_names else np.full(offsets[-1], blank)

    labels = [name for name in table.column_names if name in (*LABELS, *MOVER_LABELS, *cut.features)]
    trajectories = Trajectories(
        trajectory_id=table["trajectory_id"].to_numpy(),
        user_id=table["user_id"].to_numpy(),
        start_time=table["start_time"].to_numpy().astype("datetime64[us]"),
        offsets=offsets,
        x=floats(east, np.nan),
        y=floats(north, np.nan),
        time_s=seconds_of(points("time")),
        utc_offset_s=floats("utc_offset_s", 0.0),
        duration_s=floats("duration_s", np.nan),
        row=points("row").to_numpy().copy(),
        labels={name: coded(points(name), lambda text: text).decoded() for name in labels},
        numbers={name: floats(name, np.nan) for name in cut.numbers},
        **{name: table[name].to_numpy() for name in (*NEXT_FIX, *CUT_OFFS) if name in table.column_names},
        geographic=geographic,
        start_is_utc=table["start_time"].type.tz is not None,
    )
    _release_pages()
    return trajectories


def knows_offsets(corpus: datasets.Dataset) -> bool:
    """Whether its times are instants, with the local clock's offset beside them."""
    return "utc_offset_s" in corpus.column_names


def columns_in(corpus: datasets.Dataset, names: list[str]) -> pa.Table:
    """Without the copies and fingerprints of `select_columns`, which take longer than a trip's score."""
    _require_columns(table := corpus.data.table, names)
    return _gather(table.select(names), _stored_rows(corpus, None))


def to_trajectories(corpus: datasets.Dataset, indices: np.ndarray | slice | None = None) -> Trajectories:
    return _from_table(_gather(corpus.data.table, _stored_rows(corpus, indices)), cut_of(corpus))


def iter_trajectories(corpus: datasets.Dataset, max_points: int = 250_000) -> Iterator[Trajectories]:
    """Whole trajectories in order, at most `max_points` at a time unless one alone has more."""
    table, rows, cut = corpus.data.table, _stored_rows(corpus, None), cut_of(corpus)
    ends = offsets_of(np.maximum(pc.list_value_length(table["row"]).to_numpy()[rows], 1))
    start = 0
    while start < len(rows):
        stop = max(start + 1, int(ends.searchsorted(ends[start] + max_points, "right")) - 1)
        yield _from_table(_gather(table, rows[start:stop]), cut)
        start = stop
