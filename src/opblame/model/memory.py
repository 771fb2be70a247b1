"""Describes where a program keeps its activations, and when. Time is counted in the lines of one stage."""

from typing import Literal, NamedTuple


def _with_line(lines: tuple[int, ...], line: int) -> tuple[int, ...]:
    """Appends a line, unless it is already the last: one line may use a buffer twice."""
    if lines and lines[-1] == line:
        return lines
    return (*lines, line)


class Buffer(NamedTuple):
    """A buffer is a piece of memory that holds an activation, with the lines that use it."""

    name: str
    """The program calls it by this name."""
    bytes: int
    """This is its size."""
    first: int
    """It is live from this line on."""
    last: int
    """It is live up to and including this line."""
    writers: tuple[int, ...] = ()
    """These lines write it."""
    readers: tuple[int, ...] = ()
    """These lines read it. A line that is also among the writers works in place."""
    views: tuple[int, ...] = ()
    """These lines give it another shape, and move nothing."""
    arena: str = ""
    """It lies in this one of the plan's arenas, if in any."""
    offset: int | None = None
    """It starts at this byte of the arena, if the compiler says where."""

    def with_use(self, line: int, how: Literal["write", "read", "view"]) -> "Buffer":
        """Returns a copy that has one more use. Uses must be added in the order of their lines."""
        if how == "write":
            return self._replace(writers=_with_line(self.writers, line))
        if how == "read":
            return self._replace(readers=_with_line(self.readers, line))
        return self._replace(views=_with_line(self.views, line))


class Plan(NamedTuple):
    """A plan lists the buffers of a program's activations. Inputs, outputs and weights are no part of it."""

    stage: str
    """The buffers' lines are those of this stage."""
    buffers: list[Buffer]
    """These hold the activations."""
    arenas: dict[str, int]
    """The buffers lie in these allocations, which have that many bytes."""
    source: str
    """This says whose plan it is, such as `XLA's buffer assignment`."""
