"""A program on its way through a compiler: nodes, stages, lines, kernels and launches.

Lines are numbered from 1, and 0 means no line. Nodes and launches are referred to by their
position in the capture's list of them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

Basis = Literal["exact", "inferred", "guessed"]
BASES: tuple[Basis, ...] = ("exact", "inferred", "guessed")

StageKind = Literal["source", "phase", "pass", "summary", "asm"]

SOURCE, GRAPH, SCHEDULE, ASM = "source", "graph", "schedule", "asm"

Fate = Literal["constant", "removed"]
FATES: dict[str | None, str] = {
    "constant": "folded into a constant",
    "removed": "removed",
    None: "in no launch",
}
"""Why a node is in no launch."""

Ranges = list[tuple[int, int]]
"""Runs of lines, each as its first and its last."""


def weakest(*bases: Basis) -> Basis:
    """A chain of links is known only as well as its weakest one."""
    return max(bases, key=BASES.index)


class Node(NamedTuple):
    name: str
    type: str
    line: int
    """Its line in the `source` stage."""
    scope: str = ""
    where: str = ""
    """Its place in the user's file, where that is a text with other line numbers."""
    fate: Fate | None = None


class Remark(NamedTuple):
    """What a compiler says that it did, or could not do, for a node."""

    node: int
    kind: str
    applied: bool
    text: str


def scope_of(name: str) -> str:
    """Exporters write a module path into the name: `/encoder/layer.0/MatMul`."""
    return name.rstrip("/").rpartition("/")[0]


class Line(NamedTuple):
    text: str
    op: str = ""
    """The operation that starts here; empty for labels, closing braces and continuations."""
    parent: int = 0
    """The line of the op that encloses this one."""
    weight: int = 0
    """A rank, not a cost: of the lines that could hold some time, the highest leads."""
    origins: tuple[int, ...] = ()
    """Lines of the stage's base that this op came from."""
    basis: Basis | None = None
    nodes: tuple[int, ...] = ()


new_line: Callable[[tuple[Any, ...]], Line] = partial(tuple.__new__, Line)
"""From all its fields in order, three times as fast as `Line(...)`. A capture has a million lines."""


class Listing:
    """The lines of one stage."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, number: int) -> Line:
        if number < 1:
            raise IndexError(number)
        return self.lines[number - 1]

    def __iter__(self) -> Iterator[tuple[int, Line]]:
        return enumerate(self.lines, 1)

    def ancestors(self, number: int) -> Iterator[int]:
        while number := self[number].parent:
            yield number

    def inside(self, number: int) -> range:
        """The lines that the op at `number` encloses."""
        last = number
        while last < len(self.lines) and self.lines[last].parent >= number:
            last += 1
        return range(number + 1, last + 1)

    def leading(self, numbers: Iterable[int]) -> int:
        """The line that stands for all of `numbers`, or 0 if there are none."""
        return max(numbers, key=lambda number: self[number].weight, default=0)

    def by_origin(self) -> dict[int, list[int]]:
        """For each line of the base stage, the lines here that came from it."""
        found: dict[int, list[int]] = {}
        for number, line in self:
            for origin in line.origins:
                found.setdefault(origin, []).append(number)
        return found

    def nodes_of(self, numbers: Sequence[int]) -> tuple[int, ...]:
        if len(numbers) == 1:
            return self[numbers[0]].nodes
        return tuple(sorted({node for number in numbers for node in self[number].nodes}))


class Edit(NamedTuple):
    """A function or module that a stage changed, and where its text stood before."""

    unit: str
    lines: Ranges
    before: str | None
    before_lines: Ranges


class NodeChange(NamedTuple):
    """What one stage did to the ops of one node."""

    stage: str
    removed: dict[str, int]
    added: dict[str, int]
    ops: int
    """How many ops the node has afterwards, in the whole program."""
    fused_with: list[int]


@dataclass
class Stage:
    name: str
    title: str
    kind: StageKind
    base: str | None = None
    """The stage that the origins of this one's lines point into."""
    whole: bool = True
    """False where it holds only the functions that a pass changed."""
    ops: int = 0
    ops_with_origin: int = 0
    """Ops whose origin the compiler kept."""
    ops_inferred: int = 0
    """Ops whose origin was recovered from structure."""
    origins_lost: int = 0
    """How many more ops than before are without an origin, constants aside."""
    removed: dict[str, int] = field(default_factory=dict)
    added: dict[str, int] = field(default_factory=dict)

    def count_ops(self, listing: Listing) -> None:
        bases = [line.basis for line in listing.lines if line.op]
        self.ops = len(bases)
        self.ops_with_origin = bases.count("exact")
        self.ops_inferred = len(bases) - self.ops_with_origin - bases.count(None)


class Place(NamedTuple):
    stage: str
    line: int


class Kernel(NamedTuple):
    """A function of the binary, as lines of `asm`."""

    name: str
    first: int
    last: int


class Code(NamedTuple):
    """What `asm` holds beside its text: each line's address and bytes, and the kernels."""

    architecture: str
    addresses: list[int]
    encodings: list[str]
    kernels: list[Kernel]


class Launch(NamedTuple):
    name: str
    type: str
    kernel: str | None
    nodes: tuple[int, ...]
    """The leading node comes first."""
    basis: Basis | None
    inserted: bool = False
    """The compiler added this work for the sake of `nodes`. A launch without nodes is just unknown."""
    site: Place | None = None
    """The line that starts the launch."""
    lead: Place | None = None
    """Its heaviest op, in the last stage where no other launch shares that line."""
    within: int | None = None
    """The launch of the loop or branch that runs this one. That has only the time that its body leaves."""

    @property
    def is_matched(self) -> bool:
        """Whether its nodes are known well enough for a finding, a cause or a verdict to rest on them."""
        return bool(self.nodes) and self.basis != "guessed"

    @property
    def plain_kernel(self) -> str:
        """Without a compiler's serial number: one more dispatch would rename all later ones."""
        return re.sub(r"^.*dispatch_\d+_?|\.\d+$", "", self.kernel or "")


def group_name(nodes: list[Node]) -> str:
    """`Conv n87 +BatchNormalization +Relu`: the leading node, and the types fused with it."""
    lead, *rest = nodes
    head = lead.name if lead.name.startswith(f"{lead.type}#") else f"{lead.type} {lead.name}"
    # Two calls of one function launch the same nodes, and only the call's own name tells them apart.
    shown = [f"+{node.name if node.type.endswith('call') else node.type}" for node in rest[:4]]
    return " ".join([head, *shown, *([f"+{len(rest) - 4} more"] if len(rest) > 4 else [])])
