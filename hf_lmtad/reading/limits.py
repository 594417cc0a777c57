"""The sizes past which input is refused, so that a wrong file cannot use up the memory or the disk."""

from hf_lmtad.errors import InputError

MAX_COLUMNS = 5_000
MAX_LINE_BYTES = 32_000_000  # of a line of CSV, or of one JSON value
MAX_DEPTH = 32  # of JSON
MAX_XML_BYTES = 500_000_000
MAX_TRACK_POINTS = 10_000_000
MAX_ZIP_FILES = 100_000
MAX_ZIP_BYTES = 20_000_000_000  # unpacked
# Tables shrink by 5 to 30 times. Small archives are let through, as they can do no harm.
MAX_ZIP_RATIO, SMALL_ZIP_BYTES = 200, 50_000_000


def require_track_size(points: int) -> None:
    if points > MAX_TRACK_POINTS:
        raise InputError(
            f"one id has over {MAX_TRACK_POINTS:,} points, which is the limit;"
            " name a finer id with --column trajectory_id=NAME, or read shorter periods"
        )
