"""Tells the user, on standard error, which step of a long command is running."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CLEAR_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_LOG_LINES = 5


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows a step.

    A terminal gets one line that is rewritten. A log gets a line for a step only once the work is long.
    """
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    start = time.monotonic()
    last_logged = start
    has_shown = False

    def show_step(step: str) -> None:
        nonlocal last_logged, has_shown
        has_shown = True
        now = time.monotonic()
        text = f"[{now - start:3.0f} s] {step}"
        if is_terminal:
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
        elif now - last_logged > _SECONDS_BETWEEN_LOG_LINES:
            print(text, file=sys.stderr, flush=True)
            last_logged = now

    try:
        yield show_step
    finally:
        if is_terminal and has_shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
