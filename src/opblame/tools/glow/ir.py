"""Reads Glow's low-level IR, whose instructions read and write buffers."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.compilation import SCHEDULE
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.memory import Buffer, Plan
from opblame.tools.glow.types import read_type, result_name, without_values

ALLOCATION = "allocactivation"
DEALLOCATION = "deallocactivation"
VIEW = "tensorview"
TOUCH = "touch"
"""This instruction does no work. It starts a concatenation, whose parts `inserttensor` then writes."""
INSERT = "inserttensor"

_WEIGHT = re.compile(r"\s*%(?P<name>\S+) = WeightVar (?P<type>.*>) (?P<mutability>const|mutable)\b")
_INSTRUCTION = re.compile(r"\s*(?:\d+ )?%(?P<name>\S+) = (?P<kind>\w+)(?P<rest>.*)")
_OPERAND = re.compile(r"@(?P<mode>in|out|inout) %(?P<buffer>[^\s,]+)")
_TYPE = re.compile(r"\bTy: (?P<type>\S[^<]*<[^>]*>)")
_SIZE = re.compile(r"// size: (?P<bytes>\d{1,18})")


class Operand(NamedTuple):
    """A buffer or a view that an instruction uses."""

    mode: str
    """This is `in`, `out` or `inout`."""
    buffer: str


class Instruction(NamedTuple):
    """One line of a function's code."""

    name: str
    kind: str
    line: int
    operands: tuple[Operand, ...] = ()
    size: int = 0
    """An allocation takes this many bytes."""

    @property
    def is_work(self) -> bool:
        """Says whether it is more than the allocation or the release of a buffer."""
        return self.kind not in (ALLOCATION, DEALLOCATION)


@dataclass
class Function:
    """One dump of a function's IR."""

    name: str
    lines: list[str] = field(default_factory=list)
    """The lines lack the lists of users, which change with every instruction that a pass adds."""
    instructions: list[Instruction] = field(default_factory=list)
    types: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, bool] = field(default_factory=dict)
    """This says of each `WeightVar` whether it is constant. The others are inputs and outputs."""


class Dataflow(NamedTuple):
    """The values that flow through a function's buffers, as a graph."""

    graph: Graph
    op_at_line: dict[int, int]
    """This gives the index of the op for the line of each instruction that is work."""


def _add_instruction(function: Function, line: str) -> None:
    match = _INSTRUCTION.match(line)
    if not match:
        raise ValueError(f"this is not an instruction: {line.strip()[:80]}")
    name, kind, rest = match.groups()
    if stated_type := _TYPE.search(rest):
        function.types[name] = read_type(stated_type["type"])
    if stated_size := _SIZE.search(rest):
        size = int(stated_size["bytes"])
    else:
        size = function.types.get(name, UNKNOWN).bytes or 0
    without_comment = rest.partition("//")[0]
    operands = tuple(Operand(mode, buffer) for mode, buffer in _OPERAND.findall(without_comment))
    function.instructions.append(Instruction(name, kind, len(function.lines), operands, size))


def read_function(lines: list[str]) -> Function:
    """Reads the lines from `function NAME` to the brace that closes its code.

    Raises ValueError for a line of the code that is not an instruction.
    """
    function = Function(lines[0].removeprefix("function "))
    in_code = False
    for line in lines:
        if not line.strip():
            continue
        function.lines.append(without_values(line.partition(" // Users:")[0].rstrip()))
        if in_code:
            if line != "}":
                _add_instruction(function, line)
        elif weight := _WEIGHT.match(line):
            function.types[weight["name"]] = read_type(weight["type"])
            function.weights[weight["name"]] = weight["mutability"] == "const"
        elif line.startswith("code {"):
            in_code = True
    return function


def _viewed_buffers(function: Function) -> dict[str, str]:
    """Returns the buffer behind each view, also for a view of a view."""
    viewed: dict[str, str] = {}
    for instruction in function.instructions:
        if instruction.kind == VIEW and instruction.operands:
            source = instruction.operands[0].buffer
            viewed[instruction.name] = viewed.get(source, source)
    return viewed


class _Write(NamedTuple):
    """The instruction on this line wrote this value. Line 0 stands for the start of the function."""

    line: int
    value: str


class _DataflowBuilder:
    """Follows the writes to each buffer, which turns the instructions into ops on values."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._viewed = _viewed_buffers(function)
        self._graph = Graph()
        self._op_at_line: dict[int, int] = {}
        self._last_writes: dict[str, _Write] = {}
        self._open_concats: dict[str, int] = {}
        """This gives the index of the Concat op for each buffer that is being filled part by part."""

    def build(self) -> Dataflow:
        function = self._function
        graph = self._graph
        graph.tensors = {name: function.types[name] for name in function.weights}
        graph.constants = {name: "" for name, is_constant in function.weights.items() if is_constant}
        for instruction in function.instructions:
            if instruction.is_work:
                self._add(instruction)
        mutable = [name for name, is_constant in function.weights.items() if not is_constant]
        graph.inputs = [name for name in mutable if name not in self._last_writes]
        graph.outputs = [self._last_writes[name].value for name in mutable if name in self._last_writes]
        return Dataflow(graph, self._op_at_line)

    def _value_in(self, buffer: str) -> str:
        """Returns what was last written to a buffer or view, or to the buffer behind that view."""
        direct = self._last_writes.get(buffer, _Write(0, buffer))
        behind = self._last_writes.get(self._viewed.get(buffer, buffer), _Write(0, ""))
        return max(direct, behind).value

    def _add(self, instruction: Instruction) -> None:
        operands = instruction.operands
        written = [operand.buffer for operand in operands if operand.mode != "in"]
        if not written and instruction.kind == VIEW:
            written = [instruction.name]

        if instruction.kind == INSERT and written and written[0] in self._open_concats:
            concat = self._open_concats[written[0]]
            self._op_at_line[instruction.line] = concat
            parts = [self._value_in(operand.buffer) for operand in operands if operand.mode == "in"]
            self._graph.ops[concat].inputs += parts
            return

        inputs = [self._value_in(operand.buffer) for operand in operands if operand.mode != "out"]
        outputs = [result_name(instruction.name, number) for number in range(len(written))]
        self._op_at_line[instruction.line] = len(self._graph.ops)
        for buffer, value in zip(written, outputs, strict=True):
            self._write(instruction, buffer, value)
        op_type = "Concat" if instruction.kind == TOUCH else instruction.kind
        self._graph.ops.append(Op(instruction.name, op_type, inputs, outputs))

    def _write(self, instruction: Instruction, buffer: str, value: str) -> None:
        self._graph.tensors[value] = self._function.types.get(buffer, UNKNOWN)
        write = _Write(instruction.line, value)
        self._last_writes[buffer] = write
        if instruction.kind != VIEW:
            self._last_writes[self._viewed.get(buffer, buffer)] = write
        if instruction.kind == TOUCH:
            self._open_concats[buffer] = self._op_at_line[instruction.line]
        else:
            self._open_concats.pop(buffer, None)


def read_dataflow(function: Function) -> Dataflow:
    """Returns the function's dataflow. The instructions that together fill one buffer are one op."""
    return _DataflowBuilder(function).build()


def _after_use(buffer: Buffer, instruction: Instruction, operand: Operand) -> Buffer:
    if instruction.kind == DEALLOCATION:
        return buffer._replace(last=instruction.line)
    if instruction.kind == VIEW:
        return buffer.with_use(instruction.line, "view")
    return buffer.with_use(instruction.line, "read" if operand.mode == "in" else "write")


def read_plan(function: Function) -> Plan:
    """Returns the lifetime and the uses of each buffer that the function allocates."""
    viewed = _viewed_buffers(function)
    buffers = {
        instruction.name: Buffer(
            instruction.name, instruction.size, first=instruction.line, last=len(function.lines)
        )
        for instruction in function.instructions
        if instruction.kind == ALLOCATION
    }
    for instruction in function.instructions:
        if instruction.kind == TOUCH:
            continue
        for operand in instruction.operands:
            name = viewed.get(operand.buffer, operand.buffer)
            if name in buffers:
                buffers[name] = _after_use(buffers[name], instruction, operand)
    return Plan(SCHEDULE, list(buffers.values()), arenas={}, source="Glow's IR")
