"""The sizes past which input is refused, so that a wrong file cannot use up the memory."""

from hf_lmtad.errors import InputError

MAX_COLUMNS = 5_000
MAX_LINE_BYTES = 32_000_000
MAX_TRACK_POINTS = 10_000_000


def require_track_size(points: int) -> None:
    if points > MAX_TRACK_POINTS:
        raise InputError(
            f"one id has over {MAX_TRACK_POINTS:,} points, which is the limit;"
            " name a finer id with --column trajectory_id=NAME, or read shorter periods"
        )
