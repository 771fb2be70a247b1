"""Describes the lines of Python that a model's nodes came from."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Literal, NamedTuple

PYTHON = "python"
"""`show` takes this word in the place of a stage's name, and lists the lines of Python."""

MAX_FRAMES = 200
"""A stack keeps at most this many frames."""

Owner = Literal["user", "library", "framework"]
"""An owner says whose a file is: the user's, an installed library's, or that of PyTorch or the like."""


class FileLine(NamedTuple):
    """This names one line of one Python file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Frame(NamedTuple):
    """A frame is one call on the way from the model's entry to an op."""

    file: str
    """A tool gives the path as it found it. In a capture it is relative."""
    line: int
    """Lines are numbered from 1."""
    function: str = ""
    """The line is in the function of this name, if that is known."""
    text: str = ""
    """This is the line without its indent, if that is known."""
    owner: Owner = "user"
    """The builder works this out from the path, so a tool leaves it alone."""
    is_guess: bool = False
    """The frame may be that of another op, which an optimiser merged with this one."""

    @property
    def place(self) -> FileLine:
        """Gives its file and line."""
        return FileLine(self.file, self.line)


Stack = tuple[Frame, ...]
"""A stack has the outermost frame first."""

PythonSource = dict[str, dict[int, str]]
"""This has the lines that a capture keeps, by file and number. A line whose text is not known is empty."""


def common_callers(stacks: Iterable[Stack]) -> Stack:
    """Returns the outer frames that these stacks all have. An empty stack says nothing, and is left out."""
    levels = zip(*filter(None, stacks), strict=False)
    return tuple(frames[0] for frames in takewhile(lambda frames: len(set(frames)) == 1, levels))


def names_by_stack(ops: Iterable[tuple[str, Stack]]) -> dict[tuple[str, Stack], str]:
    """Returns a name such as `dot#2` for each stack of a name that has several. Other names are left out.

    Ops of one name make one node, but a node has only one stack.
    """
    stacks_by_name: dict[str, dict[Stack, None]] = {}
    for name, stack in ops:
        stacks = stacks_by_name.setdefault(name, {})
        if stack:
            stacks[stack] = None
    names = {}
    for name, stacks in stacks_by_name.items():
        if len(stacks) > 1:
            for number, stack in enumerate(stacks, 1):
                new_name = f"{name}#{number}"
                while new_name in stacks_by_name:
                    new_name += "'"
                names[name, stack] = new_name
    return names
