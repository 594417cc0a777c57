"""Dicts and live points: which key holds what, and their way into the parser."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.positions import unproject
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import IDS, VISIT_LABELS, choose_columns, has_position, listing
from hf_lmtad.reading.nesting import flatten
from hf_lmtad.reading.parsing import Batch, Fields, parse_columns
from hf_lmtad.reading.schema import Layout, layout_of
from hf_lmtad.reading.times import Notation


def flat(record: Mapping[str, Any]) -> Mapping[str, Any]:
    return flatten(record) if dict in map(type, record.values()) else record


def by_keys(records: Iterable[Mapping[str, Any]]) -> dict[tuple[Any, ...], list[int]]:
    """The positions of the records that have each set of keys."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for i, record in enumerate(records):
        groups.setdefault(tuple(record), []).append(i)
    return groups


@lru_cache(maxsize=256)
def layout_for(keys: tuple[Any, ...], cut: Cut) -> Layout:
    names = [key for key in keys if isinstance(key, str)]
    # A corpus's rows have the roles' own names, whatever the training data called them. An id always names a result.
    own_names = names if "n_points" in names and "row" in names else [role for role in IDS if role in names]
    stored = {role: name for role, name in cut.columns if role not in own_names or (role in IDS and name in names)}
    roles = choose_columns(names, {role: None for role, name in stored.items() if not name}, stored)
    if not has_position(roles) and (cut.kind == "route" or roles.keys().isdisjoint(VISIT_LABELS)):
        needed = "lat and lon (or x and y)" if cut.kind == "route" else "a place, venue_id or activity, or lat and lon"
        raise InputError(f"a {cut.kind} needs {needed}; this one has the keys {listing(names) or 'none'}")
    return layout_of(roles, names, cut, [*cut.features, *filter(None, [cut.split_by])])


def parse(fields: Fields, layout: Layout, cut: Cut, form: Notation) -> Batch:
    return unproject(parse_columns(fields, layout, form).decoded(), layout.names_xy, cut)
