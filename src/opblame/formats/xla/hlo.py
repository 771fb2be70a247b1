"""An HLO module as XLA prints it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.formats.mlir.syntax import STRING
from opblame.model.graph import UNKNOWN, Tensor

_HEADER = re.compile(r"(ENTRY )?%?([\w.\-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%?([\w.\-]+) = (\(.*?\)|\S+) ([a-z][\w\-]*)\((.*?)\)(,.*|)$")
_METADATA = re.compile(rf',? metadata=\{{((?:[^"}}]|{STRING})*)\}}')
_OP_NAME = re.compile(r'op_name="([^"]*)"')
_CALLED = re.compile(r"\b(calls|to_apply|body|condition|\w+_computations?)=(\{[^}]*\}|%?[\w.\-]+)")
_NAME = re.compile(r"%([\w.\-]+)")
_ARRAY = re.compile(r"(\w+)\[([\d,<=]*)\](?:\{([\d,]*)[^}]*\})?")
_ALLOCATION = re.compile(r"allocation (\d+): size (\d+)(?:, page \d+)?,? ?(.*?):?$")
_VALUE = re.compile(r"\s*value: <\d+ ([\w.\-]+).*?> \(size=(\d+),offset=(\d+)\): (.*)")


@dataclass
class Instruction:
    name: str
    opcode: str
    type: str
    operands: list[str]
    called: dict[str, str]
    """Computations, by their role."""
    op_name: str
    """What the metadata says it came from."""
    line: int
    attributes: str

    @property
    def tensor(self) -> Tensor:
        if not (found := _ARRAY.fullmatch(self.type)):
            return UNKNOWN
        sizes, order = (list(map(int, re.findall(r"\d+", part or ""))) for part in (found[2], found[3]))
        dtype = {"pred": "bool"}.get(found[1]) or re.sub(r"^s(?=\d)", "i", found[1])
        return Tensor(dtype, tuple(sizes), "" if order == sorted(order, reverse=True) else f"{{{found[3]}}}")


@dataclass
class Computation:
    name: str
    line: int
    instructions: list[Instruction] = field(default_factory=list)
    root: str = ""


@dataclass
class Hlo:
    texts: list[str] = field(default_factory=list)
    """Its lines, without metadata and blank ones."""
    computations: dict[str, Computation] = field(default_factory=dict)
    """Each comes before those that call it."""
    entry: Computation = field(default_factory=lambda: Computation("", 0))


def _called(attributes: str) -> dict[str, str]:
    called: dict[str, str] = {}
    for role, names in _CALLED.findall(attributes):
        listed = re.findall(r"[\w.\-]+", names)
        called |= {role if len(listed) == 1 else f"branch{index}": name for index, name in enumerate(listed)}
    return called


def read_hlo(text: str) -> Hlo:
    hlo, current = Hlo(), None
    for raw in text.split("\n"):
        metadata = _METADATA.search(raw)
        line = raw.replace(metadata[0], "") if metadata else raw
        if current and (found := _INSTRUCTION.match(line)):
            root, name, kind, opcode, operands, rest = found.groups()
            source = _OP_NAME.search(metadata[1]) if metadata else None
            current.root = name if root else current.root
            current.instructions.append(
                Instruction(
                    name,
                    opcode,
                    kind,
                    _NAME.findall(operands),
                    _called(rest),
                    source[1] if source else "",
                    len(hlo.texts) + 1,
                    rest,
                )
            )
        elif not current and (header := _HEADER.match(line)):
            current = hlo.computations[header[2]] = Computation(header[2], len(hlo.texts) + 1)
            hlo.entry = current if header[1] else hlo.entry
        elif current and line.startswith("}"):
            current = None
        elif not (current and line.strip()) and not line.startswith("HloModule"):
            continue  # The tables of file names and stack frames.
        hlo.texts.append(line)
    return hlo


class Value(NamedTuple):
    instruction: str
    allocation: int
    offset: int
    size: int


class Allocation(NamedTuple):
    number: int
    size: int
    purpose: str


def read_buffers(text: str) -> tuple[list[Allocation], list[Value]]:
    """From a `buffer-assignment.txt`."""
    allocations: list[Allocation] = []
    values = []
    for line in text.partition("\nTotal bytes used")[0].split("\n"):
        if found := _ALLOCATION.match(line):
            allocations.append(Allocation(int(found[1]), int(found[2]), found[3]))
        elif allocations and (found := _VALUE.match(line)):
            values.append(Value(found[1], allocations[-1].number, int(found[3]), int(found[2])))
    return allocations, values
