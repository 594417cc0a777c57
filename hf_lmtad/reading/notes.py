"""What a reading took, assumed, dropped and changed."""

import numpy as np


class Notes:
    def __init__(self) -> None:
        self._said: dict[str, None] = {}
        self._counts: dict[str, tuple[int, int]] = {}

    def say(self, line: str) -> None:
        self._said[line] = None

    def count(self, cause: str, rows: np.ndarray) -> None:
        """Add the points on these input rows to the tally of `cause`."""
        if len(rows):
            first = int(rows.min())
            total, earlier = self._counts.get(cause, (0, first))
            self._counts[cause] = (total + len(rows), min(first, earlier))

    def total(self, cause: str) -> int:
        return self._counts.get(cause, (0, 0))[0]

    def lines(self) -> list[str]:
        counted = [f"{cause}: {n:,} (first at data row {row + 1})" for cause, (n, row) in self._counts.items()]
        return [*self._said, *counted]
