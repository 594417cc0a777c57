"""`lmtad watch`: JSON lines in, JSON lines out."""

import gc
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.monitor.monitor import Monitor

MAX_LINE_BYTES = 1 << 20
_READ_BYTES = 1 << 17
_encode = json.JSONEncoder(default=lambda time: time.isoformat(), check_circular=False).encode


def watch(monitor: Monitor, state: Path | None) -> None:
    """With `state`, a signal saves the open trajectories there for the next run, instead of finishing them."""
    if state and state.exists():
        monitor.restore(state)
    stopped = threading.Event()
    for name in (signal.SIGTERM, signal.SIGINT):
        signal.signal(name, lambda *_: stopped.set())
    gc.freeze()  # or each full collection would walk all of transformers
    try:
        _follow(monitor, stopped)
        if not (state and stopped.is_set()):
            _write({"event": "finished", **result} for result in monitor.finish_all())
    finally:  # also when the reader of the output goes away
        gc.unfreeze()  # frozen objects are never freed, which compiled libraries report as leaks at exit
        if state:
            monitor.save(state)


def _follow(monitor: Monitor, stopped: threading.Event) -> None:
    number = 0
    for lines in _arrived(stopped):
        points: list[tuple[int, dict[str, Any]]] = []
        for line in lines:
            number += 1
            if (message := _parse(number, line)) is None:
                continue
            if "finish" in message:
                _update(monitor, points)
                _finish(monitor, number, message["finish"])
            else:
                points.append((number, message))
        _update(monitor, points)


def _arrived(stopped: threading.Event) -> Iterator[list[bytes]]:
    """Whatever whole lines have come, without waiting for more."""
    blocks: queue.Queue[bytes] = queue.Queue(1)

    def read() -> None:
        while not stopped.is_set() and (block := os.read(sys.stdin.fileno(), _READ_BYTES)):
            blocks.put(block)
        blocks.put(b"")

    threading.Thread(target=read, daemon=True).start()
    rest = b""
    while True:
        try:
            block = blocks.get(timeout=0.1)
        except queue.Empty:
            if stopped.is_set():
                return
            continue
        if not block:
            yield [] if stopped.is_set() else [rest]
            return
        *lines, rest = (rest + block).split(b"\n")
        rest = rest[: MAX_LINE_BYTES + 1]
        yield lines


def _parse(number: int, line: bytes) -> dict[str, Any] | None:
    if not line.strip():
        return None
    try:
        if len(line) > MAX_LINE_BYTES:
            raise ValueError(f"longer than {MAX_LINE_BYTES:,} bytes")
        if not isinstance(message := json.loads(line), dict):
            raise ValueError("not a JSON object")
    except (ValueError, RecursionError) as error:
        _complain(number, f"{error}; watch reads one JSON object a line")
        return None
    return message


def _update(monitor: Monitor, points: list[tuple[int, dict[str, Any]]]) -> None:
    events: list[dict[str, Any]] = []
    for (number, _), result in zip(
        points, monitor.update([point for _, point in points]) if points else (), strict=True
    ):
        events += ({"event": "finished", **closed} for closed in result.pop("closed"))
        if result["status"] == "invalid":
            _complain(number, "no usable position, place or time")
        else:
            events.append({"event": "point", **result})
    points.clear()
    _write(events)


def _finish(monitor: Monitor, number: int, trajectory_id: Any) -> None:
    try:
        _write([{"event": "finished", **monitor.finish(trajectory_id)}])
    except InputError as error:
        _complain(number, error)


def _write(events: Iterable[dict[str, Any]]) -> None:
    sys.stdout.write("".join([_encode(event) + "\n" for event in events]))
    sys.stdout.flush()


def _complain(number: int, problem: object) -> None:
    print(f"line {number}: {problem}", file=sys.stderr, flush=True)
