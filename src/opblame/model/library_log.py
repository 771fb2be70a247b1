"""Describes a library's log of the operations that it ran, such as oneDNN's verbose log.

Such a log has no model, no nodes and no inferences.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.capture import About


class Call(NamedTuple):
    """This is one operation with one implementation and one set of layouts, in the log's own words."""

    engine: str
    """The operation ran on this device, such as `cpu`."""
    kind: str
    """This is the kind of primitive, such as `convolution` or `reorder`."""
    implementation: str
    """The library chose this kernel, such as `jit:avx2`."""
    direction: str
    """This is the kind of propagation, such as `forward_inference`."""
    tensors: str
    """This lists the type and the layout of each tensor."""
    attributes: str | None
    """These are the fused post-ops, scales and the like. A format that has no field for them gives None."""
    auxiliary: str
    """These are the settings that only this kind has, such as its algorithm."""
    shape: str
    """This describes the sizes of the problem."""


class Operation(NamedTuple):
    """An operation sums up all the lines of a log that have the same `Call`."""

    call: Call
    """This says what was run."""
    calls: int
    """It ran this many times."""
    ms: float
    """This is the time of all its calls, without the logged calls inside them."""
    first_calls: int
    """This many of its calls were the first in their process."""
    first_ms: float
    """This is the time of those first calls together."""
    fastest_ms: float | None
    """This is the shortest of the later calls, which show the steady state. It is None if there are none."""
    median_ms: float | None
    """This is the median of the later calls. It is None if there are none."""
    creations: int
    """The library created the primitive this many times."""
    creation_ms: float
    """This is the time of those creations together."""
    passed_over: tuple[str, ...]
    """These are the library's reasons for not choosing other implementations."""


class Skipped(NamedTuple):
    """This counts the lines of a log that were not read, for one reason."""

    reason: str
    """This says why they were skipped."""
    lines: int
    """This many lines were skipped for that reason."""
    where: str
    """The first of them is here, as `FILE:LINE`."""
    text: str
    """This is the text of that first line."""


@dataclass
class Log:
    """This is all that was read from a library's log."""

    about: About
    """This describes the run that wrote the log."""
    operations: list[Operation] = field(default_factory=list)
    """There is one for each distinct call."""
    lines: dict[str, int] = field(default_factory=dict)
    """This says how many of the log's lines were of each kind."""
    skipped: list[Skipped] = field(default_factory=list)
    """These lines could not be used."""
