"""Gives types to what the worker saw of each compilation, and finds the calls of each graph."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from opblame.tools.pytorch.traced import Traced


class GraphOp(msgspec.Struct):
    """A node of a graph after some pass."""

    name: str
    op: str
    text: str
    origins: list[int]
    """These are positions among the nodes of Dynamo's graph."""
    is_exact: bool
    """It is false if we recovered them, since a rewrite had lost them."""


class Pass(msgspec.Struct):
    """A pass that changed a graph, with its result."""

    title: str
    ops: list[GraphOp]


class IrNode(msgspec.Struct):
    """A node of Inductor's scheduler: some loops, or a call of a library."""

    op: str
    text: str
    nodes: list[str]
    """It computes these of the ATen nodes that were lowered."""


class Written(msgspec.Struct):
    """A launch as Inductor wrote its code."""

    function: str | None
    buffer: str | None
    """A call of a library fills this buffer. It is None for a kernel of C++."""
    nodes: list[str]
    tags: list[str] = []
    """Each line of a kernel's C++ was written for this ATen node. It is empty for a line of none."""


class Statement(msgspec.Struct):
    """A launch as it stands in the generated Python."""

    line: int
    function: str
    reads: list[str]
    writes: list[str]


class Alias(msgspec.Struct):
    """A buffer that lies in another's memory: a view of it, or new contents that reuse it."""

    of: str
    is_reuse: bool


class CppKernel(msgspec.Struct):
    """A kernel's lines in the generated Python, and its files."""

    first: int
    last: int
    library: str
    source: str
    """The library's line table calls the file of C++ by this name."""
    first_in_source: int | None


class CompiledGraph(msgspec.Struct):
    """What became of one of Dynamo's graphs. A part that this release of PyTorch did not show is empty."""

    number: int
    ends_at: tuple[str, int] | None
    """A graph break on this line of that file has ended it."""
    passes: list[Pass] = []
    ops: list[GraphOp] = []
    ir: dict[str, list[IrNode]] = {}
    written: list[Written] = []
    buffers: dict[str, tuple[str, list[int]]] = {}
    text: str = ""
    launches: list[Statement] = []
    aliases: dict[str, Alias] = {}
    elements: dict[str, str] = {}
    """Each of these buffers is an element of the tuple that a launch returned."""
    parameters: list[str] = []
    results: list[str | None] = []
    kernels: dict[str, CppKernel] = {}


class Interruption(msgspec.Struct):
    """A graph break, or a function that was compiled again."""

    frames: list[tuple[str, int, str]]
    reason: str
    function: str = ""
    count: int = 0
    """The function of a recompile was compiled this often."""


class Compilation(msgspec.Struct):
    """All that `torch.compile` did for the traced inference."""

    graphs: list[CompiledGraph]
    is_watched: bool
    """It is false if this release gave us no way to see a graph compiled."""
    breaks: list[Interruption]
    recompiles: list[Interruption] = []


class CalledGraph(NamedTuple):
    """A graph with its calls in an inference. One graph may serve every layer, each with nodes of its own."""

    compiled: CompiledGraph
    first_nodes: list[int]
    """The nodes of each call start at this one of the model's."""

    def nodes(self, origins: Iterable[int]) -> list[tuple[int, ...]]:
        """Returns, for each call, the model's nodes that are at these positions of Dynamo's graph."""
        positions = list(dict.fromkeys(origins))
        return [tuple(first + position for position in positions) for first in self.first_nodes]


def called_graphs(compilation: Compilation, traced: Traced) -> list[CalledGraph]:
    """Returns each graph with its calls."""
    return [
        CalledGraph(graph, [step.first_op for step in traced.steps if step.graph == graph.number])
        for graph in compilation.graphs
    ]
