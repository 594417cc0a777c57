"""Time and peak memory of a call or a command."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_ENOUGH_S = 1.5


class Cost(NamedTuple):
    seconds: float
    peak_mb: float  # a call's growth of this process; all of a command's processes


def seconds_of(call: Callable[[], object]) -> float:
    """The median of as many runs as fit in a moment. The first run counts only if it is the only one."""
    times: list[float] = []
    while sum(times) < _ENOUGH_S:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return sorted(times[1:] or times)[(len(times) - 1) // 2]


def _watched(process: psutil.Process, call: Callable[[], float]) -> Cost:
    done, peak = threading.Event(), [0]

    def sample() -> None:
        while not done.wait(0.05):
            with suppress(psutil.Error):  # a process may end at any moment
                peak[0] = max(peak[0], sum(own.memory_info().rss for own in (process, *process.children())))

    threading.Thread(target=sample, daemon=True).start()
    try:
        return Cost(call(), peak[0] / 1e6)
    finally:
        done.set()


def cost_of(call: Callable[[], object]) -> Cost:
    before_mb = psutil.Process().memory_info().rss / 1e6
    seconds, peak_mb = _watched(psutil.Process(), lambda: seconds_of(call))
    return Cost(seconds, max(peak_mb - before_mb, 0))


def cost_of_command(*arguments: object, stdin: Path | None = None, checkout: Path | None = None) -> Cost:
    """Of `lmtad`, start-up included. With `checkout`, it runs there, and so is that folder's release."""
    with open(stdin or __file__) as source:
        started = time.perf_counter()
        command = [sys.executable, "-m", "hf_lmtad", *map(str, arguments), "--quiet"]
        process = psutil.Popen(command, stdin=source, stdout=subprocess.DEVNULL, cwd=checkout)

        def wait() -> float:
            if process.wait():
                raise SystemExit(f"failed: {' '.join(command)}")
            return time.perf_counter() - started

        return _watched(process, wait)
