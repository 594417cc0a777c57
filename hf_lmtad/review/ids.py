"""A finding's id says who did what and when, so it is the same in every file that holds the stretch.

It reads `f-MOVER-STRETCH`, two hashes. A spreadsheet turns the mover `007` into 7, and a long number into 1.4E+18,
but leaves this text alone. So a resaved table still says whose finding each row is.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from hf_lmtad.corpus.trips import mover_name

_ID = re.compile(r"f-([0-9a-f]{12})-[0-9a-f]{10}")


def hashed(*parts: Any, digits: int) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:digits]


def mover_key(user_id: Any, trajectory_id: Any) -> str:
    return hashed(mover_name(user_id, trajectory_id), digits=12)


def mover_key_in(finding_id: Any) -> str | None:
    """None if this is not one of our ids."""
    match = _ID.fullmatch(str(finding_id))
    return match and match[1]


def finding_ids(findings: Iterable[Mapping[str, Any]]) -> list[str]:
    """No two are equal, even where the data holds a stretch twice."""
    ids, seen = [], Counter[tuple[str, ...]]()
    for finding in findings:
        mover = mover_key(finding["user_id"], finding["trajectory_id"])
        key = (mover, finding["kind"], _when(finding))
        ids.append(f"f-{mover}-{hashed(*key, seen[key], digits=10)}")
        seen[key] += 1
    return ids


def _when(finding: Mapping[str, Any]) -> str:
    time = pd.Timestamp(finding["start_time"])
    # With no times, or times that count from zero, only its trajectory tells one stretch from another.
    if pd.isna(time) or time.year == 1970:
        return f"{finding['trajectory_id']} {finding['start']}"
    return time.tz_localize(None).isoformat()
