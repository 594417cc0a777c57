"""numba refuses to define a cached function if it can write neither beside the source nor in the user's home."""

import atexit
import shutil
import tempfile
from contextlib import suppress
from typing import Any


def ensure_cache_folder(numba: Any) -> None:
    try:
        numba.njit(cache=True)(ensure_cache_folder)  # looks for a folder, and compiles nothing
    except RuntimeError:
        with suppress(OSError):  # with no temporary folder either, numba's own error says what it lacks
            # A private folder, not a fixed name: numba runs the code that it finds there.
            numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="hf_lmtad-numba-")
            atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
