"""What dicts and live points share: which key holds what."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import (
    AXES,
    IDS,
    MOVER_LABELS,
    SPELLINGS,
    VISIT_LABELS,
    choose_columns,
    find,
    has_position,
    listing,
)
from hf_lmtad.reading.planning import LABEL, NUMBER, field_of


def keys_for(names: tuple[Any, ...], cut: Cut) -> dict[str, Any]:
    """Field -> key. Positions are the fields x and y; "xy" is there too if the keys are named so."""
    features = (*cut.features, cut.split_by) if cut.split_by else cut.features
    return _keys_for(names, cut.columns, features, cut.numbers, cut.kind)


@lru_cache(maxsize=256)
def _keys_for(
    names: tuple[Any, ...],
    stored: tuple[tuple[str, str], ...],
    features: tuple[str, ...],
    numbers: tuple[str, ...],
    kind: str,
) -> dict[str, Any]:
    texts = [name for name in names if isinstance(name, str)]
    chosen = choose_columns(texts, {"geometry": None}, {role: name for role, name in stored if role not in texts})
    if not has_position(chosen) and (kind == "route" or chosen.keys().isdisjoint(VISIT_LABELS)):
        needed = "lat and lon (or x and y)" if kind == "route" else "a place, venue_id or activity, or lat and lon"
        raise InputError(f"a {kind} needs {needed}; this one has the keys {listing(texts) or 'none'}")
    unused = MOVER_LABELS if kind == "routine" else ()
    keys = {AXES.get(role) or field_of(role): key for role, key in chosen.items() if role not in unused}
    keys |= {NUMBER + name: key for name in numbers if (key := chosen.get(name) or find(name, texts))}
    keys |= {LABEL + name: key for name in features if (key := chosen.get(name) or find(name, texts))}
    return keys | ({"xy": chosen["x"]} if "x" in chosen else {})


def id_keys_for(names: tuple[Any, ...], cut: Cut) -> dict[str, Any]:
    """For a point whose other keys make no sense."""
    texts = [name for name in names if isinstance(name, str)]
    with suppress(InputError):
        return choose_columns(texts, {role: None for role in SPELLINGS if role not in IDS}, dict(cut.columns))
    return {}


def lacks_zone(cut: Cut) -> bool:
    """Whether a time in UTC cannot be put on a local day."""
    return cut.kind == "routine" and cut.timezone is None and cut.local_time != "offsets"
