"""`load_corpus`: read every point once, fit the cut on a sample, then clean and cut whole tracks in chunks."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.corpus import dataset, defaults, trip_rules
from hf_lmtad.corpus.assembling import assemble
from hf_lmtad.corpus.census import Census, Tracks, order_tracks
from hf_lmtad.corpus.cleaning import MANY_TIED, NO_SECONDS, SAME_TIME
from hf_lmtad.corpus.coverage import coverage_of, with_cut_offs
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.days import cut_days, to_visits, with_day_starts
from hf_lmtad.corpus.frame import fit_positions
from hf_lmtad.corpus.local_time import note_repeated_hour
from hf_lmtad.corpus.options import Options, parse_options
from hf_lmtad.corpus.positions import unproject
from hf_lmtad.corpus.spool import MEMORY_POINTS, Spool, by_track, in_chunks, select
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.corpus.trips import cut_trips
from hf_lmtad.errors import InputError
from hf_lmtad.keywords import LoadKeywords, shows_keywords
from hf_lmtad.reading.columns import IDS
from hf_lmtad.reading.parsing import Batch
from hf_lmtad.reading.reader import Reader, Wishes
from hf_lmtad.reading.schema import LABEL

logger = logging.getLogger(__name__)

_SAMPLE_POINTS = 100_000


@shows_keywords
def load_corpus(data: Any, *, like: Cut | None = None, **keywords: Unpack[LoadKeywords]) -> datasets.Dataset:
    """Read points and cut them into trajectories, one to a row. What is left out is fitted to the data.

        corpus = load_corpus("cabs.csv", split_by="occupied", columns={"lat": "Breite", "lon": "Länge"})

    Args:
        data: A file, folder, pattern, Hub dataset id, data frame, Dataset or list of dicts.
        like: `detect.cut`, to read and cut the data as that model's was.
    """
    options = parse_options(keywords)
    if isinstance(data, str | Path) and Path(data, "state.json").is_file():
        data = datasets.load_from_disk(str(data))
    if dataset.is_corpus(data):
        _require_as_asked(dataset.cut_of(data), options, like)
        return data
    reader, census = _reader(data, options, like or Cut()), Census()
    with closing(Spool()) as spool:
        for batch in reader.batches():
            spool.add(batch)
            census.add(batch)
        cut, tracks = _fit(spool, census, reader, options, like)
        if like:
            cut.require_like(like)
        reader.notes.say(trip_rules.describe(cut))
        pieces = _trajectories(spool, tracks, census, reader, cut)
        table = dataset.build_table(pieces, cut, on_disk=int(census.sizes.sum()) > MEMORY_POINTS)
    lines = _summary(table, reader, like)
    for line in lines:
        logger.info(line)
    return dataset.as_corpus(table, cut, lines)


def _summary(table: pa.Table, reader: Reader, like: Cut | None) -> list[str]:
    lines, points = reader.notes.lines(), int(table["n_points"].to_numpy().sum())
    if not points and like is None:
        raise InputError(f"the data has no usable points ({'; '.join(line for line in lines if 'first at' in line)})")
    is_unnamed = not any(role in IDS for role, _ in reader.schema.columns) and table["user_id"].null_count
    if is_unnamed and reader.notes.total(SAME_TIME) > max(2, MANY_TIED * points):
        other_cause = ". If it is one track, its times have lost their seconds" if NO_SECONDS in lines else ""
        raise InputError(
            "many points share a time, so several tracks seem mixed; name the id with --column user_id=NAME"
            + other_cause
        )
    first, last = pc.min_max(table["start_time"]).as_py().values()
    if first:
        lines.append(f"Trajectories start from {first:%d %b %Y} to {last:%d %b %Y}")
    return [*lines, f"Rows read: {reader.rows:,}; trajectories: {len(table):,}; points: {points:,}"]


def _require_as_asked(cut: Cut, options: Options, like: Cut | None) -> None:
    if like:
        cut.require_like(like)
    held = {"max_gap": cut.max_gap_s, "stop_duration": cut.stop_duration_s, "period": cut.period_s}
    for name in ("kind", "mover", "timezone", "day_start_hour", "split_by", "stop_radius_m", *held):
        asked = getattr(options, name)
        if asked is not None and (None if asked == np.inf else asked) != getattr(cut, name, held.get(name)):
            raise InputError(f"this corpus is already cut, with another {name}; pass that option with the points")
    for option in ("features", "numbers"):
        if absent := [name for name in getattr(options, option) if name not in getattr(cut, option)]:
            raise InputError(f"this corpus was loaded without {absent[0]!r}; pass {option} with the points")


def _reader(data: Any, options: Options, model: Cut) -> Reader:
    wishes = Wishes(
        columns=options.columns,
        labels=[*options.features, *filter(None, [options.split_by])],
        numbers=options.numbers,
        names=options.names,
        encoding=options.encoding,
        date_order=options.date_order,
        is_projected=options.crs is not None,
        wants_visits="routine" in (options.kind, model.kind),
    )
    return Reader(data, wishes, model, [*model.features, *filter(None, [model.split_by])])


def _fit(spool: Spool, census: Census, reader: Reader, options: Options, like: Cut | None) -> tuple[Cut, Tracks]:
    trip, user = reader.track_ids()
    own_ids = bool(trip.astype(bool).any())
    tracks = order_tracks(trip, user, census, own_ids, routine=False)
    model = like or Cut()
    learnt: dict[str, Any] = vars(reader.schema) | {
        "features": tuple(dict.fromkeys([*model.features, *options.features])),
        "mover": options.mover or reader.schema.mover,
        "centre": None,
        "day_start_hour": model.day_start_hour if options.day_start_hour is None else options.day_start_hour,
    }
    # Whole tracks, evenly spaced in the order of their ids, so that the order of the rows cannot matter.
    stride = max(1, int(tracks.sizes.sum()) // _SAMPLE_POINTS)
    sampled = (tracks.rank >= 0) & (tracks.rank % stride == 0)
    parts = [select(batch, np.flatnonzero(sampled[batch["track"]])) for batch in spool.batches()]
    sample = by_track([part | {"track": tracks.rank[part["track"]]} for part in parts])
    cut = fit_positions(replace(model, **learnt), sample, reader, options, like)
    # As visits with no zone, which are the rules that drop least.
    lenient = replace(cut, kind="routine", staypoints=False, timezone=None, local_time="zone", centre=None)
    cleaned = assemble(_decoded(sample, reader, cut), tracks.trajectory_id, tracks.user_id, lenient, instants=False)
    kind, staypoints = defaults.fit_kind(cleaned, reader, options, like)
    cut = replace(cut, kind=kind, staypoints=staypoints, own_ids=own_ids and not staypoints)
    if kind == "route" and "user_id" not in options.columns and ("user_id", "") not in cut.columns:
        defaults.require_one_mover(cleaned)
    if kind == "routine":
        if not cut.own_ids and np.isinf(census.first_s).all():
            raise InputError(
                "visits need times to be cut into days; name them with --column time=NAME,"
                " or name what groups the visits with --column trajectory_id=NAME"
            )
        tracks = order_tracks(trip, user, census, cut.own_ids, routine=True)
    stated_s = sample["offset_s"][np.isfinite(sample["time_s"])] if "time_s" in sample else np.empty(0)
    cut = defaults.fit_zone(cut, cleaned, stated_s, reader, options, like)
    return trip_rules.fit_rules(cut, cleaned, options, like), tracks


def _decoded(batch: Batch, reader: Reader, cut: Cut) -> Batch:
    none = np.zeros(len(batch["row"]), np.int32)
    labels = {LABEL + name: codes.values()[batch.get(LABEL + name, none)] for name, codes in reader.labels.items()}
    return unproject(batch | labels, reader.names_xy, cut)


def _trajectories(
    spool: Spool, tracks: Tracks, census: Census, reader: Reader, cut: Cut
) -> Iterator[tuple[Trajectories, bool]]:
    notes = reader.notes
    instants = census.offsets_stated or (cut.local_time == "given" and bool(np.isfinite(census.first_s).any()))
    if tracks.rank.min() < 0:
        for batch in spool.batches():
            lacking = "trajectory_id" if cut.own_ids else "user_id"
            notes.count(f"Dropped points with no {lacking}", batch["row"][tracks.rank[batch["track"]] < 0])
    coverage = coverage_of(census, tracks, cut, instants) if cut.kind == "routine" else None
    for span, batch in in_chunks(spool, tracks.rank, tracks.sizes):
        if "placeholder" in batch:
            notes.count("Rows with an empty list of points", batch["row"][batch["placeholder"]])
            batch = select(batch, ~batch["placeholder"])
        if "time_s" in batch:
            note_repeated_hour(batch["time_s"], batch["offset_s"], batch["row"], cut, notes)
        if census.offsets_stated and "time_s" in batch:
            naive = batch["row"][np.isnan(batch["offset_s"]) & np.isfinite(batch["time_s"])]
            notes.count(f"Times with no offset among others with one, read as {cut.timezone or 'UTC'}", naive)
        batch = _decoded(batch | {"track": batch["track"] - span.start}, reader, cut)
        cleaned = assemble(batch, tracks.trajectory_id[span], tracks.user_id[span], cut, instants, notes)
        if coverage is None:
            pieces = cut_trips(cleaned, cut)
            if cut.own_ids:
                trip_rules.note_reused_ids(pieces, notes)
        else:
            if cut.own_ids:
                days = with_day_starts(to_visits(cleaned, cut), cut)
            else:
                days = cut_days(cleaned, coverage.until_s[span], cut, notes)
            pieces = with_cut_offs(days, cleaned, coverage.of(span), cut)
        yield pieces, instants
