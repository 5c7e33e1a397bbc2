"""A progress bar. It redraws one plain line, which terminals and notebooks both understand."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Self

ProgressLike = bool | Callable[[int, int], None] | None

_WIDTH = 24
_QUIET = 1.0  # seconds before a bar that nobody asked for appears
_PAUSE = 0.1  # seconds between redraws


class Progress:
    """`show` is True, False, a function of (done, total), or None for a bar where someone is watching."""

    def __init__(self, show: ProgressLike, total: int, done: int = 0) -> None:
        if not (show is None or isinstance(show, bool) or callable(show)):
            raise ValueError(f"progress must be True, False, None or a function, not {show!r}.")
        notebook = "ipykernel" in sys.modules
        self.stream = sys.stdout if notebook else sys.stderr  # a notebook shows stderr as an error
        self.started = time.monotonic()
        self.next_draw = self.started
        if show is None:
            show = notebook or bool(self.stream and self.stream.isatty())
            self.next_draw += _QUIET
        self.show = show
        self.total = total
        self.done = self.resumed = done
        self.drawn = False
        self.first: tuple[float, int] | None = None  # the time and the count when the first piece finished

    def advance(self, count: int) -> None:
        self.done += count
        now = time.monotonic()
        self.first = self.first or (now, self.done)
        if callable(self.show):
            self.show(self.done, self.total)
        elif self.show and now >= self.next_draw:
            self._draw(now)

    def _left(self, now: float) -> float:
        """The seconds left. The first pieces pay for compiling, so the rate soon leaves them out."""
        since, before = self.first or (now, self.done)
        if self.done - before < 3 * (before - self.resumed):
            since, before = self.started, self.resumed
        return (now - since) * (self.total - self.done) / max(self.done - before, 1)

    def _draw(self, now: float) -> None:
        share = self.done / max(self.total, 1)
        if self.done >= self.total:
            ending = f"in {timedelta(seconds=round(now - self.started))}"
        else:
            ending = f"about {timedelta(seconds=round(self._left(now)))} left"
        line = f"[{'#' * int(_WIDTH * share):<{_WIDTH}}] {self.done:,} of {self.total:,}, {ending}"
        print(f"\r{line:<78}", end="", file=self.stream, flush=True)
        self.drawn = True
        self.next_draw = now + _PAUSE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.drawn:
            self._draw(time.monotonic())
            print(file=self.stream)
