"""`load_corpus`: read every point once, fit the cut on a sample, then clean and cut whole tracks in chunks."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow.compute as pc

from hf_lmtad.corpus import fitting, storage
from hf_lmtad.corpus.cleaning import SAME_TIME, clean
from hf_lmtad.corpus.clock import gives_instants, local_times, note_repeated_hour
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.days import cut_days, to_visits, with_day_starts
from hf_lmtad.corpus.options import Options, parse_options
from hf_lmtad.corpus.positions import unproject
from hf_lmtad.corpus.spool import MEMORY_POINTS, Spool, by_track, in_chunks, select
from hf_lmtad.corpus.tracks import Census, Tracks, order_tracks
from hf_lmtad.corpus.trajectories import Trajectories, offsets_of
from hf_lmtad.corpus.trips import cut_trips
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import MOVER_LABELS
from hf_lmtad.reading.movers import altitude_unit_of, mover_of
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.planning import LABEL, NUMBER, Wishes
from hf_lmtad.reading.reader import Batch, Reader
from hf_lmtad.reading.sources import open_tables

logger = logging.getLogger(__name__)

_SAMPLE_POINTS = 100_000


def load_corpus(data: Any, *, like: Cut | None = None, **options: Any) -> datasets.Dataset:
    """Read points and cut them into trajectories, one to a row.

    `data` is a file, folder, pattern, Hub dataset id, data frame or Dataset. `like` reads and cuts it as a model's
    data was (`detect.cut`). The options are kind, columns, features, timezone, crs, date_order, day_start_hour,
    split_by, max_gap, stop_duration, stop_radius_m and period; docs/your-data.md describes them.

        corpus = load_corpus("cabs.csv", split_by="occupied", columns={"lat": "Breite", "lon": "Länge"})
    """
    parsed = parse_options(options)
    if isinstance(data, str | Path) and Path(data, "state.json").is_file():
        data = datasets.load_from_disk(str(data))
    if storage.is_corpus(data):
        _require_as_asked(storage.cut_of(data), parsed, like)
        return data
    reader = _reader(parsed, like)
    named = [*filter(None, parsed.columns.values()), *filter(None, reader.wishes.stored.values())]
    census = Census()
    with closing(Spool()) as spool:
        for batch in reader.batches(open_tables(data, named)):
            spool.add(batch)
            census.add(batch)
        cut, tracks = _fit(spool, census, reader, parsed, like)
        if like:
            cut.require_like(like)
        reader.notes.say(fitting.describe(cut))
        pieces = _trajectories(spool, tracks, census, reader, cut)
        table = storage.build_table(pieces, cut, on_disk=int(census.sizes.sum()) > MEMORY_POINTS)
    lines = reader.notes.lines()
    points = int(table["n_points"].to_numpy().sum())
    if not points and like is None:
        raise InputError(f"the data has no usable points ({'; '.join(line for line in lines if 'first at' in line)})")
    if tracks.user_id[0] is None and not cut.own_ids and reader.notes.total(SAME_TIME) > max(2, points / 4):
        raise InputError(
            "many points share a time, so several tracks seem mixed; name the id with --column user_id=NAME"
        )
    starts = table["start_time"].drop_null()
    if len(starts):
        first, last = (extreme.as_py() for extreme in pc.min_max(starts).values())
        lines.append(f"Trajectories start from {first:%d %b %Y} to {last:%d %b %Y}")
    lines.append(f"Rows read: {reader.rows:,}; trajectories: {len(table):,}; points: {points:,}")
    for line in lines:
        logger.info(line)
    return storage.as_corpus(table, cut, lines)


def _require_as_asked(cut: Cut, options: Options, like: Cut | None) -> None:
    if like:
        cut.require_like(like)
    held = {"max_gap": cut.max_gap_s, "stop_duration": cut.stop_duration_s, "period": cut.period_s}
    for name in ("kind", "timezone", "day_start_hour", "split_by", "stop_radius_m", *held):
        asked = getattr(options, name)
        if asked is not None and (None if asked == np.inf else asked) != getattr(cut, name, held.get(name)):
            raise InputError(f"this corpus is already cut, with another {name}; pass that option with the points")
    if absent := [name for name in options.features if name not in cut.features]:
        raise InputError(f"this corpus was loaded without {absent[0]!r}; pass features with the points")
    if absent := [name for name in options.numbers if name not in cut.numbers]:
        raise InputError(f"this corpus was loaded without {absent[0]!r}; pass numbers with the points")


def _reader(options: Options, like: Cut | None) -> Reader:
    model = like or Cut()
    wishes = Wishes(
        given={role: name for role, name in model.columns if not name} | dict(options.columns),
        stored=dict(model.columns),
        required=[*options.features, *filter(None, [options.split_by])],
        optional=[*model.features, *filter(None, [model.split_by])],
        prefer_xy=options.crs is not None,
        numbers=options.numbers,
        optional_numbers=model.numbers,
    )
    return Reader(
        Notes(),
        wishes,
        date_order=options.date_order,
        usual_date_order=model.date_order,
        serial_dates=model.serial_dates,
        naive_is_utc=model.naive_is_utc,
    )


def _fit(spool: Spool, census: Census, reader: Reader, options: Options, like: Cut | None) -> tuple[Cut, Tracks]:
    trip, user = reader.track_ids()
    own_ids = bool(trip.astype(bool).any())
    tracks = order_tracks(trip, user, census, own_ids, routine=False)
    model = like or Cut()
    cut = replace(
        model,
        columns=tuple(sorted((dict.fromkeys(reader.wishes.given, "") | reader.chosen).items())),
        features=tuple(dict.fromkeys([*model.features, *options.features])),
        numbers=tuple(reader.numbers),
        altitude_unit=altitude_unit_of(reader.chosen.get("altitude", "")) or model.altitude_unit,
        mover=options.mover or model.mover or mover_of(reader.columns),
        centre=None,
        naive_is_utc=reader.naive_is_utc,
        date_order=reader.date_order,
        serial_dates=reader.serial_dates,
        day_start_hour=model.day_start_hour if options.day_start_hour is None else options.day_start_hour,
    )
    # Whole tracks, evenly spaced in the order of their ids, so that the order of the rows cannot matter.
    stride = max(1, int(tracks.sizes.sum()) // _SAMPLE_POINTS)
    sampled = (tracks.rank >= 0) & (tracks.rank % stride == 0)
    parts = [select(batch, np.flatnonzero(sampled[batch["track"]])) for batch in spool.batches()]
    sample = by_track([part | {"track": tracks.rank[part["track"]]} for part in parts])
    cut = fitting.fit_positions(cut, sample, reader, options, like)
    as_visits = replace(cut, kind="routine", staypoints=False)  # the rules that drop least
    raw = _assemble(sample, tracks, slice(0, len(tracks.sizes)), reader, cut)
    cleaned = clean(raw, sample.get("hidden"), as_visits)
    kind, staypoints = fitting.fit_kind(cleaned, reader, options, like)
    cut = replace(cut, kind=kind, staypoints=staypoints, own_ids=own_ids and not staypoints)
    if kind == "routine":
        if not cut.own_ids and np.isinf(census.first_s).all():
            raise InputError(
                "visits need times to be cut into days; name them with --column time=NAME,"
                " or name what groups the visits with --column trajectory_id=NAME"
            )
        tracks = order_tracks(trip, user, census, cut.own_ids, routine=True)
    cut = fitting.fit_zone(cut, cleaned, raw.utc_offset_s[np.isfinite(raw.time_s)], reader, options)
    return fitting.fit_rules(cut, cleaned, reader, options, like), tracks


def _assemble(batch: Batch, tracks: Tracks, span: slice, reader: Reader, cut: Cut) -> Trajectories:
    """The tracks in `span`, their times and offsets still as stated."""
    blank = np.full(len(batch["row"]), np.nan)
    x, y = unproject(batch.get("x", blank), batch.get("y", blank), fitting.names_xy(reader), cut)
    codes = {name: batch.get(LABEL + name, np.zeros(len(blank), int)) for name in reader.labels}
    if cut.kind == "routine":
        codes = {name: values for name, values in codes.items() if name not in MOVER_LABELS or name in cut.features}
    return Trajectories(
        trajectory_id=tracks.trajectory_id[span],
        user_id=tracks.user_id[span],
        start_time=np.full(span.stop - span.start, "NaT", "datetime64[us]"),
        offsets=offsets_of(np.bincount(batch["track"] - span.start, minlength=span.stop - span.start)),
        x=x,
        y=y,
        time_s=batch.get("time_s", blank),
        utc_offset_s=batch.get("offset_s", blank).astype(float),
        duration_s=batch.get("duration_s", blank),
        row=batch["row"],
        labels={name: reader.labels[name].values()[values] for name, values in codes.items()},
        numbers={name: batch.get(NUMBER + name, blank) for name in cut.numbers},
        geographic=cut.geographic,
    )


def _trajectories(
    spool: Spool, tracks: Tracks, census: Census, reader: Reader, cut: Cut
) -> Iterator[tuple[Trajectories, bool]]:
    notes = reader.notes
    instants = gives_instants(census.offsets_stated, cut) and bool(np.isfinite(census.first_s).any())
    if tracks.rank.min() < 0:
        for batch in spool.batches():
            lacking = "trajectory_id" if cut.own_ids else "user_id"
            notes.count(f"Dropped points with no {lacking}", batch["row"][tracks.rank[batch["track"]] < 0])
    for span, batch in in_chunks(spool, tracks.rank, tracks.sizes):
        if "placeholder" in batch:
            notes.count("Rows with an empty list of points", batch["row"][batch["placeholder"]])
            batch = select(batch, ~batch["placeholder"])
        raw = _assemble(batch, tracks, span, reader, cut)
        note_repeated_hour(raw.time_s, raw.utc_offset_s, raw.row, cut, notes)
        if census.offsets_stated and not cut.naive_is_utc:
            naive = np.isnan(raw.utc_offset_s) & np.isfinite(raw.time_s)
            notes.count(f"Times with no offset among others with one, read as {cut.timezone or 'UTC'}", raw.row[naive])
        time_s, offset_s = local_times(raw.time_s, raw.utc_offset_s, instants, cut, batch["track"])
        timed = replace(raw, time_s=time_s, utc_offset_s=offset_s, start_is_utc=instants)
        cleaned = clean(timed, batch.get("hidden"), cut, notes)
        if cut.kind == "route":
            pieces = cut_trips(cleaned, cut)
            if cut.own_ids:
                fitting.note_reused_ids(pieces, notes)
        else:
            pieces = with_day_starts(to_visits(cleaned, cut), cut) if cut.own_ids else cut_days(cleaned, cut, notes)
        yield pieces, instants
