"""Defines the answers of `memory` and of `show --with`."""

from typing import Literal, TypedDict

from opblame.analysis.results.common_keys import RunResult, Timed
from opblame.analysis.results.stages import LineRef
from opblame.model.compilation import Basis


class Access(TypedDict):
    """An op that reads or writes a buffer."""

    line: int
    op: str
    nodes: list[str]


class BufferRow(TypedDict):
    """One buffer, which is live from the line `first` to the line `last`."""

    name: str
    bytes: int
    first: int
    last: int
    nodes: list[str]
    writers: list[Access]
    readers: list[Access]
    in_place: bool
    arena: str | None
    offset: int | None
    reuses: list[str]
    at_peak: bool


class Live(TypedDict):
    """The bytes that are live from one line on."""

    line: int
    bytes: int


class Memory(RunResult):
    """The answer of `memory`."""

    stage: str
    """The stage whose lines count the time."""
    estimated: bool
    source: str
    """What the plan of memory is read from."""
    peak_bytes: int
    peak: LineRef | None
    peak_nodes: list[str]
    allocated_bytes: int | None
    """What the compiler allocates, if that is known."""
    unshared_bytes: int
    """The sum of all buffers."""
    rows: list[BufferRow]
    timeline: list[Live]


Relation = Literal["kept", "lowered", "fused", "view", "removed", "added", "unknown", "memory", "control"]


class PairedRow(TypedDict):
    """An op beside an instruction. The `with_` keys are the instruction's, and a missing side has line 0."""

    line: int
    text: str
    with_line: int
    with_text: str
    relation: Relation
    ms: float
    nodes: list[str]
    basis: Basis | None
    inserted: bool


class Levels(Timed):
    """The answer of `show --with`."""

    stage: str
    with_stage: str
    node: str | None
    ops: dict[Relation, int]
    instructions: dict[Relation, int]
    nodes: dict[str, list[str]]
    """The names of the model's nodes, by what became of them."""
    rows: list[PairedRow]
