"""A library's log of the operations that it ran. It has no model, no nodes and no inferences."""

from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.capture import About


class Call(NamedTuple):
    """One operation with one implementation and one set of layouts, in the log's own words."""

    engine: str
    kind: str
    implementation: str
    direction: str
    tensors: str
    attributes: str | None
    """None in a format that has no field for them."""
    auxiliary: str
    shape: str


class Operation(NamedTuple):
    call: Call
    calls: int
    ms: float
    """Of all its calls, without the logged calls inside them."""
    first_calls: int
    """One for each process that ran it."""
    first_ms: float
    fastest_ms: float | None
    """Of the later calls, the steady state. None if there are none."""
    median_ms: float | None
    creations: int
    creation_ms: float
    passed_over: tuple[str, ...]
    """Why the library did not choose other implementations."""


class Skipped(NamedTuple):
    reason: str
    lines: int
    where: str
    """The first such line, as `FILE:LINE`."""
    text: str


@dataclass
class Log:
    about: About
    operations: list[Operation] = field(default_factory=list)
    lines: dict[str, int] = field(default_factory=dict)
    """How many of its lines were of each kind."""
    skipped: list[Skipped] = field(default_factory=list)
