"""These limits on input lie far above real files, and bound what a broken file can cost."""

from collections.abc import Iterator
from contextlib import contextmanager

from opblame.model.errors import OpblameError

MAX_LINE_BYTES = 256 << 20
"""A line of text may be this long, after its long quoted strings have been cut."""
MAX_TEXT_BYTES = 512 << 20
"""A text that must be in memory at once may be this long. Logs and profiles are streamed, and exempt."""
MAX_UNPACKED_BYTES = 2 << 30
"""A compressed file may always unpack to this size."""
MAX_COMPRESSION_RATIO = 500
"""Beyond `MAX_UNPACKED_BYTES`, a compressed file may unpack to this many times its own size."""


def unpacks_too_far(packed: int, plain: int) -> bool:
    """Says whether `packed` compressed bytes that gave `plain` bytes are over the limit."""
    return plain > max(MAX_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed)


def too_large(name: object) -> OpblameError:
    """Returns the error for a text of more than `MAX_TEXT_BYTES`."""
    return OpblameError(
        f"{name} has more than {MAX_TEXT_BYTES >> 20} MB of text, which is the limit for this kind of file",
        "check that it is the right file, or dump a smaller part of the model",
    )


@contextmanager
def within_limits(name: object) -> Iterator[None]:
    """Turns a RecursionError or a MemoryError into an error that names the input."""
    try:
        yield
    except RecursionError as error:
        raise OpblameError(f"{name} is nested too deeply", "check that it is the right file") from error
    except MemoryError as error:
        raise OpblameError(
            f"there is not enough memory for {name}", "free some, or raise the limit: ulimit -v"
        ) from error
