"""Where a program keeps its activations, and when. Time is counted in the lines of one stage."""

from typing import Literal, NamedTuple


class Buffer(NamedTuple):
    name: str
    bytes: int
    first: int
    last: int
    """It is live on both of these lines, and on those between."""
    writers: tuple[int, ...] = ()
    readers: tuple[int, ...] = ()
    """A line that is among both works in place."""
    views: tuple[int, ...] = ()
    """Lines that give it another shape, and move nothing."""
    arena: str = ""
    offset: int | None = None
    """In the arena, if the compiler says."""

    def used(self, line: int, how: Literal["write", "read", "view"]) -> "Buffer":
        """With one more use."""

        def with_line(lines: tuple[int, ...], kind: str) -> tuple[int, ...]:
            return (*lines, line) if how == kind and lines[-1:] != (line,) else lines

        return self._replace(
            writers=with_line(self.writers, "write"),
            readers=with_line(self.readers, "read"),
            views=with_line(self.views, "view"),
        )


class Plan(NamedTuple):
    """Inputs, outputs and weights are no part of it."""

    stage: str
    buffers: list[Buffer]
    arenas: dict[str, int]
    """The allocations that the buffers lie in, with their sizes."""
    source: str
    """Who says so, such as `XLA's buffer assignment`."""
