"""Defines the parts of answers that are about lines of Python."""

from typing import TypedDict

from opblame.model.compilation import Basis
from opblame.model.python_lines import Owner


class PythonLine(TypedDict):
    """One line of Python. Its text is empty if that is not known."""

    file: str
    line: int
    text: str


class FrameRow(PythonLine):
    """One frame of a node's stack."""

    function: str
    owner: Owner
    booked: bool
    """Whether `top --by line` books the node's time to this frame."""
    guessed: bool
    """Whether it may be the frame of another op, which an optimiser merged with this node."""


class LinesTime(PythonLine):
    """The time of one line, or of several that nothing divides it among. The line is the leading one."""

    id: str
    """The target that `blame` takes for it."""
    lines: list[PythonLine]
    ms: float
    basis: Basis | None
    line_is_guess: bool
    """Whether most of the time is of an op whose own line was lost when it was merged with these."""


class InstanceTime(TypedDict):
    """The part of a line's time that one module instance has, or several that are fused."""

    scopes: list[str]
    ms: float
    nodes: list[str]


class BlamedLine(PythonLine):
    """What `blame` says of a line of Python, beyond what it says of any target."""

    function: str
    own_ms: float
    """The time that is booked to this line alone."""
    shared_ms: float
    """The time of the undivided groups of lines that it is one of."""
    below_ms: float
    """The time that passes through this line, and is booked to another."""
    only_calls: bool
    """Whether it has no time of its own, so that the answer is about the code that it calls."""
    booked_to: list[PythonLine]
    """For a line of a library, the user's lines that its time is booked to."""
    groups: list[LinesTime]
    instances: list[InstanceTime]
    below: list[LinesTime]
    """The time in the code that it calls, by inner line."""
