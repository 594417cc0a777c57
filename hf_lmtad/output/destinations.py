"""Which files may be written: new ones, and earlier output of the same kind. Quick to import, for early refusals."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import pyarrow.parquet as pq

from hf_lmtad.errors import InputError
from hf_lmtad.files import staged

type Recogniser = Callable[[Path], bool]

GEOJSON_START = '{"type":"FeatureCollection","features":['
_SUFFIXES = (".parquet", ".csv", ".jsonl", ".geojson")
_LONGEST_LINE_BYTES = 1 << 27  # a line of JSON holds a whole trajectory
_HEAD_BYTES = 4096


def require_format(out: str | os.PathLike[str]) -> None:
    if out != "-" and Path(out).suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot write {out}; end the name in .parquet, .csv, .jsonl or .geojson, or give - to print")


def require_writable(out: str | os.PathLike[str], is_ours: Recogniser, overwrite: bool) -> None:
    path = Path(out)
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{out} is a {'folder' if path.is_dir() else 'device or pipe'}; give a file name")
    if not overwrite and path.stat().st_size and not is_ours(path):
        raise InputError(f"{out} already exists and is not our earlier output; choose another name or pass --overwrite")


@contextmanager
def staged_file(out: str | os.PathLike[str], is_ours: Recogniser, overwrite: bool) -> Iterator[Path]:
    """`staged`, with `require_writable` also at the last moment, as a file may have appeared meanwhile."""
    require_writable(out, is_ours, overwrite)
    with staged(out) as draft:
        yield draft
        require_writable(out, is_ours, overwrite)


def is_scores(path: Path) -> bool:
    names = _column_names(path)
    by_trajectory = {"trajectory_id", "n_points", "perplexity", "p_value", "is_anomaly"}
    by_point = {"trajectory_id", "row", "surprisal", "span_kind"}
    return names >= by_trajectory or names >= by_point or _head(path) == f"{GEOJSON_START}\n]}}\n".encode()


def is_episodes(path: Path) -> bool:
    return _column_names(path) >= {"user_id", "peak_score", "change"}


def is_figures(path: Path) -> bool:
    return _column_names(path) >= {"by", "name", "pr_auc"}


def is_report(path: Path) -> bool:
    return bool(re.search(rb"(?s)Content-Security-Policy.*<title>Unusual (trips|days)</title>", _head(path)))


def is_monitor_state(path: Path) -> bool:
    return _head(path).startswith(b'{"lmtad_monitor":')


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _column_names(path: Path) -> set[str]:
    """Of a table in the very form that we write. One that a spreadsheet or pandas saved again is the user's work."""
    if _head(path).startswith(b"PAR1"):
        try:
            schema = pq.read_schema(path)
        except ValueError, OSError:
            return set()
        return set() if schema.pandas_metadata else set(schema.names)
    with path.open("rb") as file:
        line = file.readline(_LONGEST_LINE_BYTES).decode(errors="replace")
        if line == f"{GEOJSON_START}\n":
            line = file.readline(_LONGEST_LINE_BYTES).decode(errors="replace")
    if line.startswith("{"):
        return set(re.findall(r'"(\w+)":(?! )', line))
    return set(line[1:-2].split('","')) if line.startswith('"') and line.endswith('"\n') else set()
