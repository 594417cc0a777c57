"""`lmtad watch`: JSON lines in, JSON lines out."""

import gc
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.monitor.alerts import Alerts
from hf_lmtad.monitor.monitor import Monitor
from hf_lmtad.monitor.state import Journal

MAX_LINE_BYTES = 1 << 20
_READ_BYTES = 1 << 17
_SAVE_EVERY_S = 1
_encode = json.JSONEncoder(default=lambda moment: moment.isoformat(), check_circular=False).encode


def watch(monitor: Monitor, state: Path | None, alerts: Alerts | None = None) -> None:
    """With `state`, a signal leaves the open trajectories there for the next run, instead of finishing them.

    With `alerts`, which must be the monitor's, only findings are printed.
    """
    if state and state.exists():
        monitor.restore(state)
    session = _Session(monitor, monitor.journal(state) if state else None, alerts)
    stopped = threading.Event()
    for name in (signal.SIGTERM, signal.SIGINT):
        signal.signal(name, lambda *_: stopped.set())
    gc.freeze()  # or each full collection would walk all of transformers
    try:
        for lines in _arrived(stopped):
            session.take(lines)
        if not (state and stopped.is_set()):
            session.write(_events("finished", monitor.finish_all()))
    finally:
        gc.unfreeze()  # frozen objects are never freed, which compiled libraries report as leaks at exit
    if state:  # not after an error, such as a reader that went away, as results would count as delivered
        monitor.save(state)


class _Session:
    """Results are printed before the state is saved, so a crash may repeat one but cannot lose it."""

    def __init__(self, monitor: Monitor, journal: Journal | None, alerts: Alerts | None) -> None:
        self._monitor, self._journal, self._alerts = monitor, journal, alerts
        self._lines, self._saved_s, self._has_news = 0, time.monotonic(), False

    def take(self, lines: list[bytes]) -> None:
        points: list[tuple[int, dict[str, Any]]] = []
        for number, line in enumerate(lines, self._lines + 1):
            if (message := _parse(number, line)) is None:
                continue
            if message.keys() in ({"finish"}, {"advance"}):
                self._update(points)
                self._obey(number, message)
                points = []
            else:
                points.append((number, message))
        self._update(points)
        self._lines += len(lines)
        if self._journal and (self._has_news or time.monotonic() - self._saved_s >= _SAVE_EVERY_S):
            self._saved_s, self._has_news = time.monotonic(), False
            self._journal.save()

    def write(self, events: list[dict[str, Any]]) -> None:
        if self._alerts:
            events = self._alerts.take()
            self._has_news |= bool(events)
        sys.stdout.write("".join([_encode(event) + "\n" for event in events]))
        sys.stdout.flush()

    def _update(self, points: list[tuple[int, dict[str, Any]]]) -> None:
        if not points:
            return
        events: list[dict[str, Any]] = []
        for (number, _), result in zip(points, self._monitor.update([point for _, point in points]), strict=True):
            closed, overdue = result.pop("closed"), result.pop("overdue")
            if closed or overdue:
                events += _events("overdue", overdue) + _events("finished", closed)
            if result["status"] == "invalid":
                _complain(number, "no usable position, place or time")
            else:
                events.append({"event": "point", **result})
        self.write(events)

    def _obey(self, number: int, message: dict[str, Any]) -> None:
        monitor = self._monitor
        try:
            if "finish" in message:
                result = monitor.finish(message["finish"])
                self.write(_events("finished", [*monitor.take_undelivered(), result]))
            else:
                overdue = _events("overdue", monitor.overdue(message["advance"]))
                self.write(overdue + _events("finished", monitor.advance(message["advance"])))
        except InputError as error:
            _complain(number, error)


def _events(name: str, results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"event": name, **result} for result in results]


def _arrived(stopped: threading.Event) -> Iterator[list[bytes]]:
    """Whatever whole lines have come, without waiting for more; none, now and then, while the feed is quiet."""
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
            yield []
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


def _complain(number: int, problem: object) -> None:
    print(f"line {number}: {problem}", file=sys.stderr, flush=True)
