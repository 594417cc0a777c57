"""Rows of several movers that no chosen id tells apart. The user is asked about the column that would."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading import columns
from hf_lmtad.reading.columns import IDS, VISIT_LABELS, option
from hf_lmtad.reading.inspection import has_id, is_numeric, unused_columns
from hf_lmtad.reading.parsing import Parsed
from hf_lmtad.reading.schema import Layout
from hf_lmtad.reading.tables import Table
from hf_lmtad.reading.values import coded, is_placeholder, to_text

_FEWEST_CASES = 5
# Rows of several movers, taken as one's, leap at least this many times as far as each mover's own steps.
LEAP = 4


def possible_ids(table: Table, layout: Layout) -> list[str]:
    """Unused columns with a few recurring values. Beside a working id, only those that are named like one."""
    is_named = has_id(table, layout.roles)
    among = [name for name in table.columns if not is_named or columns.looks_like_id(name)]
    heads = {name: table.head(name) for name in unused_columns(table, layout.fields.values(), among)}
    return [name for name, head in heads.items() if 1 < len(pc.unique(head)) <= len(head) / 3]


def require_separate_movers(table: Table, layout: Layout, names: Sequence[str], head: Parsed) -> None:
    """Ask about a column that splits what would be one track into several, each of which makes more sense."""
    ids = [text for role, text in head.texts.items() if role in IDS and not all(map(is_placeholder, text.values))]
    time_s = head.values["time_s"]
    track = np.zeros(len(time_s), np.int64)
    for text in ids:
        track = track * len(text.values) + text.codes
    # People leap from visit to visit, so there only shared times tell.
    is_fixes = "x" in head.values and layout.roles.keys().isdisjoint(VISIT_LABELS)
    place = np.stack([head.values["x"], head.values["y"]]) if is_fixes else np.zeros((2, len(time_s)))
    rows = np.flatnonzero(np.isfinite(time_s) & np.isfinite(place).all(0))
    rows = rows[np.lexsort((time_s[rows], track[rows]))]
    for name in names:
        codes = coded(table.head(name), to_text).codes
        apart = rows[np.lexsort((codes[rows], track[rows]))]
        switches = _pairs(rows, (np.diff(track[rows]) == 0) & (np.diff(codes[rows]) != 0))
        stays = _pairs(apart, (np.diff(track[apart]) == 0) & (np.diff(codes[apart]) == 0))
        # A few shared times may be chance if the column holds numbers, which are more often readings than ids.
        fewest_ties = len(rows) / 4 * is_numeric(table.head(name))
        shares_times = not ids and _shares_times(time_s, switches, stays, fewest_ties)
        if shares_times or _leaps_between(place, switches, stays, fewest_leaps=len(rows) / 20):
            raise InputError(
                f"rows that differ in {name!r} seem to be different movers. If so, pass {option('user_id', name)};"
                f" if not, pass {option('user_id', layout.roles.get('user_id', ''))}"
            )


def _pairs(rows: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """(2, pairs) of each wanted row and the next."""
    return np.stack([rows[:-1], rows[1:]])[:, is_wanted]


def _shares_times(time_s: np.ndarray, switches: np.ndarray, stays: np.ndarray, fewest_ties: float) -> bool:
    """Far more often where the column's value switches than where it stays."""
    ties, ties_left = (int((time_s[one] == time_s[other]).sum()) for one, other in (switches, stays))
    return ties >= max(_FEWEST_CASES, 10 * ties_left, fewest_ties)


def _leaps_between(place: np.ndarray, switches: np.ndarray, stays: np.ndarray, fewest_leaps: float) -> bool:
    leaps, steps = (np.hypot(*(place[:, other] - place[:, one])) for one, other in (switches, stays))
    if len(leaps) < max(_FEWEST_CASES, fewest_leaps) or not steps.any():
        return False
    return bool(np.median(leaps) > LEAP * np.quantile(steps, 0.75))
