"""How much input is taken. Each limit lies far above real files, and bounds what a broken one can cost."""

from collections.abc import Iterator
from contextlib import contextmanager

from opblame.model.errors import OpblameError

LINE = 256 << 20
"""Bytes in a line of text, without its long quoted strings."""
WHOLE_TEXT = 512 << 20
"""Bytes of a text that must be in memory at once. Logs and profiles are not."""
UNPACKED, PACKING = 2 << 30, 500
"""A compressed file may hold that many bytes, or so many times its own size if that is more."""


def unpacks_too_far(packed: int, plain: int) -> bool:
    return plain > max(UNPACKED, PACKING * packed)


def too_large(name: object) -> OpblameError:
    return OpblameError(
        f"{name} has more than {WHOLE_TEXT >> 20} MB of text, which is the limit for its kind",
        "check that it is the right file, or dump a smaller part of the model",
    )


@contextmanager
def within_limits(name: object) -> Iterator[None]:
    """Python's own limits, as errors that name the input."""
    try:
        yield
    except RecursionError as error:
        raise OpblameError(f"{name} is nested too deeply", "check that it is the right file") from error
    except MemoryError as error:
        raise OpblameError(
            f"there is not enough memory for {name}", "free some, or raise the limit: ulimit -v"
        ) from error
