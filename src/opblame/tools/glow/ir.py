"""Glow's low-level IR: instructions that read and write buffers."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.compilation import SCHEDULE
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor
from opblame.model.memory import Buffer, Plan
from opblame.tools.glow.types import read_type, without_values

ALLOCATION, RELEASE, VIEW = "allocactivation", "deallocactivation", "tensorview"
_WEIGHT = re.compile(r"\s*%(\S+) = WeightVar (.*>) (const|mutable)\b")
_INSTRUCTION = re.compile(r"\s*(?:\d+ )?%(\S+) = (\w+)(.*)")
_OPERAND = re.compile(r"@(in|out|inout) %([^\s,]+)")
_TYPE = re.compile(r"\bTy: (\S[^<]*<[^>]*>)")
_SIZE = re.compile(r"// size: (\d{1,18})")


class Instruction(NamedTuple):
    name: str
    kind: str
    line: int
    operands: tuple[tuple[str, str], ...] = ()
    """Each is `in`, `out` or `inout`, and a buffer."""
    size: int = 0

    @property
    def is_work(self) -> bool:
        return self.kind not in (ALLOCATION, RELEASE)


@dataclass
class Function:
    name: str
    texts: list[str] = field(default_factory=list)
    """Without the lists of users, which change with every instruction that a pass adds."""
    instructions: list[Instruction] = field(default_factory=list)
    types: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, bool] = field(default_factory=dict)
    """Whether each is constant."""


def read_function(lines: list[str]) -> Function:
    """From `function NAME` to the brace that closes its code. Raises ValueError for a line that is none."""
    function, in_code = Function(lines[0].removeprefix("function ")), False
    for line in filter(str.strip, lines):
        function.texts.append(without_values(line.partition(" // Users:")[0].rstrip()))
        if not in_code and (weight := _WEIGHT.match(line)):
            function.types[weight[1]], function.weights[weight[1]] = (
                read_type(weight[2]),
                weight[3] == "const",
            )
        elif in_code and line != "}":
            if not (found := _INSTRUCTION.match(line)):
                raise ValueError(f"this is no instruction: {line.strip()[:80]}")
            name, kind, rest = found.groups()
            if stated := _TYPE.search(rest):
                function.types[name] = read_type(stated[1])
            operands = tuple(_OPERAND.findall(rest.partition("//")[0]))
            size = int(size[1]) if (size := _SIZE.search(rest)) else function.types.get(name, UNKNOWN).bytes
            function.instructions.append(Instruction(name, kind, len(function.texts), operands, size or 0))
        in_code |= line.startswith("code {")
    return function


def _roots(function: Function) -> dict[str, str]:
    """The buffer behind each view."""
    roots: dict[str, str] = {}
    for each in function.instructions:
        if each.kind == VIEW and each.operands:
            roots[each.name] = roots.get(each.operands[0][1], each.operands[0][1])
    return roots


def dataflow(function: Function) -> tuple[Graph, dict[int, int]]:
    """The values that flow through its buffers, and each line's op. The steps that fill one buffer are one
    op."""
    graph, roots = Graph(), _roots(function)
    graph.tensors = {name: function.types[name] for name in function.weights}
    graph.constants = {name: "" for name, is_constant in function.weights.items() if is_constant}
    values: dict[str, tuple[int, str]] = {}
    """What a buffer or a view holds, and since which line."""
    filling: dict[str, int] = {}
    ops: dict[int, int] = {}

    def held(buffer: str) -> str:
        return max(values.get(buffer, (0, buffer)), values.get(roots.get(buffer, buffer), (0, "")))[1]

    for each in (each for each in function.instructions if each.is_work):
        written = [name for mode, name in each.operands if mode != "in"] or [each.name] * (each.kind == VIEW)
        if each.kind == "inserttensor" and written and written[0] in filling:
            ops[each.line] = filling[written[0]]
            graph.ops[ops[each.line]].inputs += [held(name) for mode, name in each.operands if mode == "in"]
            continue
        read = [held(name) for mode, name in each.operands if mode != "out"]
        outputs = [f"{each.name}:{number}" if number else each.name for number in range(len(written))]
        ops[each.line] = len(graph.ops)
        for buffer, value in zip(written, outputs, strict=True):
            graph.tensors[value], values[buffer] = function.types.get(buffer, UNKNOWN), (each.line, value)
            if each.kind != VIEW:
                values[roots.get(buffer, buffer)] = values[buffer]
            filling.pop(buffer, None)
            if each.kind == "touch":
                filling[buffer] = len(graph.ops)
        graph.ops.append(Op(each.name, "Concat" if each.kind == "touch" else each.kind, read, outputs))
    mutable = [name for name, is_constant in function.weights.items() if not is_constant]
    graph.inputs = [name for name in mutable if name not in values]
    graph.outputs = [values[name][1] for name in mutable if name in values]
    return graph, ops


def read_plan(function: Function) -> Plan:
    roots, last = _roots(function), len(function.texts)
    buffers = {
        each.name: Buffer(each.name, each.size, each.line, last)
        for each in function.instructions
        if each.kind == ALLOCATION
    }
    for each in function.instructions:
        for mode, name in each.operands if each.kind != "touch" else ():
            if (old := buffers.get(root := roots.get(name, name))) is None:
                continue
            if each.kind == RELEASE:
                buffers[root] = old._replace(last=each.line)
            else:
                buffers[root] = old.used(
                    each.line, "view" if each.kind == VIEW else "read" if mode == "in" else "write"
                )
    return Plan(SCHEDULE, list(buffers.values()), {}, "Glow's IR")
