"""A progress bar. It redraws one plain line, which terminals and notebooks both understand."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

ProgressLike = bool | Callable[[int, int], None] | None

_WIDTH = 24
_QUIET = 1.0  # seconds before a bar that nobody asked for appears
_PAUSE = 0.1


class Progress:
    """`show` is True, False, a function of (done, total), or None for a bar where someone is watching."""

    def __init__(self, show: ProgressLike, total: int, done: int = 0) -> None:
        if not (show is None or isinstance(show, bool) or callable(show)):
            raise ValueError(f"progress must be True, False, None or a function, not {show!r}.")
        notebook = "ipykernel" in sys.modules
        self.stream = sys.stdout if notebook else sys.stderr  # a notebook shows stderr as an error
        self.show = notebook or bool(self.stream and self.stream.isatty()) if show is None else show
        self.total, self.done, self.resumed, self.drawn = total, done, done, False
        self.start = time.monotonic()
        self.next = self.start + _QUIET * (show is None)
        self.first: tuple[float, int] | None = None

    def advance(self, count: int) -> None:
        self.done, now = self.done + count, time.monotonic()
        self.first = self.first or (now, self.done)
        if callable(self.show):
            self.show(self.done, self.total)
        elif self.show and now >= self.next:
            self._draw(now)

    def _left(self, now: float) -> float:
        """The first pieces pay for compiling, so the rate leaves them out as soon as it can."""
        since, before = self.first or (now, self.done)
        if self.done - before < 3 * (before - self.resumed):
            since, before = self.start, self.resumed
        return (now - since) * (self.total - self.done) / max(self.done - before, 1)

    def _draw(self, now: float) -> None:
        share = self.done / max(self.total, 1)
        spent, left = (timedelta(seconds=round(s)) for s in (now - self.start, self._left(now)))
        ending = f"in {spent}" if self.done >= self.total else f"about {left} left"
        line = f"[{'#' * int(_WIDTH * share):<{_WIDTH}}] {self.done:,} of {self.total:,}, {ending}"
        print(f"\r{line:<78}", end="", file=self.stream, flush=True)
        self.drawn, self.next = True, now + _PAUSE

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: Any) -> None:
        if self.drawn:
            self._draw(time.monotonic())
            print(file=self.stream)
