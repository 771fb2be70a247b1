"""The answers of `memory` and of `show --with`."""

from typing import Literal, TypedDict

from opblame.analysis.results.base import RunResult, Timed
from opblame.analysis.results.stages import LineRef
from opblame.model.compilation import Basis


class Access(TypedDict):
    line: int
    op: str
    nodes: list[str]


class BufferRow(TypedDict):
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
    line: int
    bytes: int


class Memory(RunResult):
    stage: str
    estimated: bool
    source: str
    peak_bytes: int
    peak: LineRef | None
    peak_nodes: list[str]
    allocated_bytes: int | None
    unshared_bytes: int
    rows: list[BufferRow]
    timeline: list[Live]


Relation = Literal["kept", "lowered", "fused", "view", "removed", "added", "unknown", "memory", "control"]


class PairedRow(TypedDict):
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
    stage: str
    with_stage: str
    node: str | None
    ops: dict[Relation, int]
    instructions: dict[Relation, int]
    nodes: dict[str, list[str]]
    rows: list[PairedRow]
