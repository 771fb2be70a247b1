"""Describes a program on its way through a compiler.

The user's model consists of *nodes*. A compiler takes it through *stages*, each of which is a *listing* of
*lines*. A line names its *origins*, the lines of an earlier stage that it came from. In the end the runtime
makes *launches*, each of which runs a *kernel* to compute some nodes.

Lines are numbered from 1, and 0 means no line. Nodes and launches are referred to by their
position in the capture's list of them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from opblame.model.python_lines import Stack
from opblame.model.records import maker_of

Basis = Literal["exact", "inferred", "guessed"]
"""A basis says how a link is known: a tool stated it, it follows from structure, or it is only likely."""
BASES: tuple[Basis, ...] = ("exact", "inferred", "guessed")
"""These are all the bases, from the strongest to the weakest."""

StageKind = Literal["source", "phase", "pass", "summary", "asm"]
"""A stage is of one of these kinds.

- `source` is the user's model.
- A `phase` is a stage that later ones point into, and that time is carried back through.
- A `pass` is the program after one compiler pass. No stage points into it.
- A `summary` is another view of a stage, which no compiler made.
- `asm` is machine code.
"""

SOURCE = "source"
"""The stage of this name lists the user's model."""
GRAPH = "graph"
"""The stage of this name lists the graph that a runtime executes."""
SCHEDULE = "schedule"
"""The stage of this name lists the launches in the order in which they run."""
ASM = "asm"
"""The stage of this name lists the machine code."""

Fate = Literal["constant", "removed"]
"""A fate says why a node is in no launch."""
FATES: dict[str | None, str] = {
    "constant": "folded into a constant",
    "removed": "removed",
    None: "in no launch",
}
"""Views describe each fate in these words. None stands for a fate that is not known."""

Ranges = list[tuple[int, int]]
"""These are runs of lines, each given by its first line and its last."""

_MAX_FUSED_NODES_IN_NAME = 4
"""The name of a launch lists this many nodes after the leading one, and counts the rest."""
_SERIAL_NUMBER = r"^.*dispatch_\d+_?|\.\d+$"
"""This matches IREE's prefix, as in `main_dispatch_3_matmul`, and XLA's suffix, as in `fusion.3`."""
_INDUCTORS_KERNEL = r"^(cpp_fused\w*)_\d+(@\d+)?$"
_KERNELS_CACHED = 4096


def weakest(*bases: Basis) -> Basis:
    """Returns the basis of a chain of links, which is known only as well as its weakest one."""
    if "guessed" in bases:
        return "guessed"
    return "inferred" if "inferred" in bases else "exact"


class Node(NamedTuple):
    """A node is one operation of the user's model. All time is carried back to nodes."""

    name: str
    """No other node of the model has this name."""
    type: str
    """This is the type of its op, such as `Conv`."""
    line: int
    """This is its line in the `source` stage."""
    scope: str = ""
    """This is the path of the module that it belongs to, such as `/encoder/layer.0`."""
    where: str = ""
    """This is its place in the user's file, if that is a text whose lines are not those of `source`."""
    fate: Fate | None = None
    """This says why it is in no launch, if that is so and the reason is known."""
    frames: Stack = ()
    """These lines of Python led to it, if they are known."""


class Remark(NamedTuple):
    """A remark is a compiler's own report of what it did, or could not do, for a node."""

    node: int
    """The remark is about this node."""
    kind: str
    """This names the optimisation, such as vectorising or running in parallel."""
    applied: bool
    """This says whether the compiler applied the optimisation."""
    text: str
    """This is what the compiler said."""


def scope_of(name: str) -> str:
    """Returns the module path that exporters write into a name: `/layer.0` for `/layer.0/MatMul`."""
    return name.rstrip("/").rpartition("/")[0]


def enclosing_scopes(scope: str) -> Iterator[str]:
    """Yields a scope, and then each that it is in."""
    while scope:
        yield scope
        scope = scope.rpartition("/")[0]


class Line(NamedTuple):
    """This is one line of a stage, with its links to an earlier stage and to the model."""

    text: str
    """This is the line as it is shown."""
    op: str = ""
    """This operation starts on the line. It is empty for labels, closing braces and continuations."""
    parent: int = 0
    """The op that encloses this one starts on that line."""
    weight: int = 0
    """This is a rank, not a cost. Of the lines that could account for some time, the highest *leads*."""
    origins: tuple[int, ...] = ()
    """The op came from these lines of the stage's base."""
    basis: Basis | None = None
    """This says how the origins are known. It is None for an op that leads back to nothing."""
    nodes: tuple[int, ...] = ()
    """The op came from these nodes of the model."""


new_line = maker_of(Line)


class Listing:
    """A listing holds the lines of one stage. It is indexed by their numbers, which start at 1."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, number: int) -> Line:
        if number < 1:
            raise IndexError(number)
        return self.lines[number - 1]

    def __iter__(self) -> Iterator[tuple[int, Line]]:
        """Yields the number of each line with that line."""
        return enumerate(self.lines, 1)

    def count_bases(self) -> Counter[Basis | None]:
        """Counts the ops by their basis."""
        return Counter([line.basis for line in self.lines if line.op])

    def ancestors(self, number: int) -> Iterator[int]:
        """Yields the lines of the ops that enclose this line, the innermost first."""
        parent = self[number].parent
        while parent:
            yield parent
            parent = self[parent].parent

    def inside(self, number: int) -> range:
        """Returns the lines that the op at `number` encloses."""
        last = number
        while last < len(self.lines) and self.lines[last].parent >= number:
            last += 1
        return range(number + 1, last + 1)

    def leading(self, numbers: Iterable[int]) -> int:
        """Returns the heaviest of these lines, which stands for them all, or 0 if there are none."""
        return max(numbers, key=lambda number: self[number].weight, default=0)

    def by_origin(self) -> dict[int, list[int]]:
        """Returns, for each line of the base stage, the lines here that came from it."""
        derived: dict[int, list[int]] = {}
        for number, line in self:
            for origin in line.origins:
                derived.setdefault(origin, []).append(number)
        return derived

    def nodes_of(self, numbers: Sequence[int]) -> tuple[int, ...]:
        """Returns the nodes of these lines. Those of one line keep their order, and others are sorted."""
        if len(numbers) == 1:
            return self[numbers[0]].nodes
        return tuple(sorted({node for number in numbers for node in self[number].nodes}))


class Edit(NamedTuple):
    """An edit names a function or module that a stage changed, and says where its text stood before."""

    unit: str
    """This is the name of the function or module."""
    lines: Ranges
    """Its new text is on these lines of the stage."""
    before: str | None
    """This stage has its old text. It is None if no stage has."""
    before_lines: Ranges
    """Its old text is on these lines of that stage."""


class NodeChange(NamedTuple):
    """This is what one stage did to the ops of one node."""

    stage: str
    """This stage made the change."""
    removed: dict[str, int]
    """The node lost this many ops of each type."""
    added: dict[str, int]
    """The node gained this many ops of each type."""
    ops: int
    """The node has this many ops afterwards, in the whole program."""
    fused_with: list[int]
    """The node now shares an op with these nodes, and did not before."""


@dataclass
class Stage:
    """A stage is the program at one point of its compilation. Its lines are kept apart, in a `Listing`."""

    name: str
    """Commands and other stages refer to it by this name, which is unique in a capture."""
    title: str
    """Views describe it by this, such as the name of its pass or of its file."""
    kind: StageKind
    """This says what part it plays."""
    base: str | None = None
    """The origins of its lines point into this stage. `source` has no base."""
    whole: bool = True
    """This is false if it holds only the functions that a pass changed."""
    ops: int = 0
    """It has this many ops."""
    ops_with_origin: int = 0
    """The compiler kept the origin of this many ops."""
    ops_inferred: int = 0
    """The origin of this many ops was recovered from structure, or guessed."""
    origins_lost: int = 0
    """This many more ops than before are without an origin, constants aside."""
    removed: dict[str, int] = field(default_factory=dict)
    """It has this many fewer ops of each type than there were before."""
    added: dict[str, int] = field(default_factory=dict)
    """It has this many more ops of each type than there were before."""

    def count_ops(self, listing: Listing) -> None:
        """Sets `ops`, `ops_with_origin` and `ops_inferred` from the stage's lines."""
        counts = listing.count_bases()
        self.ops = counts.total()
        self.ops_with_origin = counts["exact"]
        self.ops_inferred = self.ops - self.ops_with_origin - counts[None]


class Place(NamedTuple):
    """A place is one line of one stage."""

    stage: str
    """This is the name of the stage."""
    line: int
    """This is the number of the line."""


class Kernel(NamedTuple):
    """A kernel is a function of the binary, which takes up a run of lines in `asm`."""

    name: str
    """A launch refers to it by this name."""
    first: int
    """This is the line of its first instruction."""
    last: int
    """This is the line of its last instruction."""


class Code(NamedTuple):
    """This is what the `asm` stage holds beside its text."""

    architecture: str
    """The code is for this instruction set, such as `x86-64`."""
    addresses: list[int]
    """Each line's instruction is at this address."""
    encodings: list[str]
    """Each line's instruction has these bytes, in hexadecimal."""
    kernels: list[Kernel]
    """The lines are divided into these functions."""


class Launch(NamedTuple):
    """A launch is a unit of work that a runtime starts and that can be timed, such as one fused op.

    It may run many times in an inference, as in a loop. Each execution is a `Span`.
    """

    name: str
    """Views show it by this name, which is made of its nodes' names if it has nodes."""
    type: str
    """This is the type of its leading node, or that of its own op if it computes no node.

    On a device, it is the innermost op around the launch call."""
    kernel: str | None
    """It runs the kernel of this name, if that is known."""
    nodes: tuple[int, ...]
    """It computes these nodes, with the leading one first. A launch without nodes is just unknown."""
    basis: Basis | None
    """This says how its nodes are known."""
    inserted: bool = False
    """It does not compute `nodes`. The compiler added this work for their sake, as with a reorder."""
    site: Place | None = None
    """This line starts the launch."""
    lead: Place | None = None
    """This is its heaviest op, in the last stage where no other launch shares that line."""
    within: int | None = None
    """That launch, of a loop or branch, runs this one. It has only the time that its body leaves over."""

    @property
    def is_matched(self) -> bool:
        """Says whether its nodes are known well enough for a finding, a cause or a verdict to rest on."""
        return bool(self.nodes) and self.basis != "guessed"

    @property
    def plain_kernel(self) -> str:
        """Gives the kernel's name without its serial number, which one more dispatch would change."""
        return _without_serial_number(self.kernel or "")


@lru_cache(maxsize=_KERNELS_CACHED)
def _without_serial_number(kernel: str) -> str:
    return re.sub(_SERIAL_NUMBER, "", re.sub(_INDUCTORS_KERNEL, r"\1", kernel))


def group_name(nodes: list[Node]) -> str:
    """Names fused nodes after the leading one and the others' types: `Conv n87 +BatchNormalization +Relu`."""
    lead, *fused = nodes
    name_states_type = lead.name.startswith(f"{lead.type}#")
    words = [lead.name if name_states_type else f"{lead.type} {lead.name}"]
    if not fused:
        return words[0]
    for node in fused[:_MAX_FUSED_NODES_IN_NAME]:
        # Two calls of one function launch the same nodes, and only the call's own name tells them apart.
        label = node.name if node.type.endswith("call") else node.type
        words.append(f"+{label}")
    if len(fused) > _MAX_FUSED_NODES_IN_NAME:
        words.append(f"+{len(fused) - _MAX_FUSED_NODES_IN_NAME} more")
    return " ".join(words)
