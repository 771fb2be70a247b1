"""An HLO module as XLA prints it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from opblame.formats.elided_weights import MOST_ELEMENTS, STRING, without_encoded_bytes, without_long_lists
from opblame.model.dtypes import BOOL, with_short_sign
from opblame.model.graph import UNKNOWN, Tensor

_HEADER = re.compile(r"(ENTRY )?%?([\w.\-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%?([\w.\-]+) = (\(.*?\)|\S+) ([a-z][\w\-]*)\((.*?)\)(,.*|)$")
_METADATA = re.compile(rf',? metadata=\{{((?:[^"}}]|{STRING})*)\}}')
_FIELD = re.compile(r'(op_name|op_type)="((?:[^"\\]|\\.)*)"')
_CALLED = re.compile(r"\b(calls|to_apply|body|condition|\w+_computations?)=(\{[^}]*\}|%?[\w.\-]+)")
_NAME = re.compile(r"%([\w.\-]+)")
_ARRAY = re.compile(r"(\w+)\[([\d,<=]*)\](?:\{([\d,]*)[^}]*\})?")
_CONSTANT = re.compile(r"\s+(?:ROOT )?%?[\w.\-]+ = (\(.*?\)|\S+) constant\(")
_PARENTHESIS = re.compile(r"[()]")
_INDEX_COMMENT = re.compile(r"/\*i\d+=\d+\*/")
_LIST = re.compile(r"\{(?!\s*\"?[A-Za-z_]\w*\"?[=:])|\[")
_LITERAL_START = re.compile(r"constant\(|literal=")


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
    op_type: str
    line: int
    attributes: str

    @property
    def tensor(self) -> Tensor:
        if not (found := _ARRAY.fullmatch(self.type)):
            return UNKNOWN
        sizes, order = (list(map(int, re.findall(r"\d+", part or ""))) for part in (found[2], found[3]))
        dtype = BOOL.name if found[1] == "pred" else with_short_sign(found[1])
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

    @property
    def is_whole(self) -> bool:
        """Its entry is closed, and all that it calls is there, and comes before its caller."""
        lines = {name: each.line for name, each in self.computations.items()}
        calls = ((each, one) for each in self.computations.values() for one in each.instructions)
        are_known = all(
            lines.get(name, each.line) < each.line for each, one in calls for name in one.called.values()
        )
        return bool(self.entry.root) and self.texts[-1].startswith("}") and are_known


def _called(attributes: str) -> dict[str, str]:
    called: dict[str, str] = {}
    for role, names in _CALLED.findall(attributes):
        listed = re.findall(r"[\w.\-]+", names)
        called |= {role if len(listed) == 1 else f"branch{index}": name for index, name in enumerate(listed)}
    return called


def _whole_lines(text: str) -> Iterator[str]:
    """A literal of several dimensions may run over several lines."""
    held: list[str] = []
    depth = 0
    for line in text.split("\n"):
        if held or _LITERAL_START.search(line):
            bare = re.sub(STRING, "", line)
            depth += bare.count("{") - bare.count("}") + bare.count("(") - bare.count(")")
            held.append(line.strip() if held else line)
            if depth <= 0:
                yield " ".join(held)
                held, depth = [], 0
        else:
            yield line


def _without_values(line: str) -> str:
    """XLA prints large constants on request, and always the literals of custom calls."""
    if constant := _CONSTANT.match(line):
        shapes = (re.findall(r"\d+", array[2]) for array in _ARRAY.finditer(constant[1]))
        if sum(math.prod(map(int, sizes)) for sizes in shapes) > MOST_ELEMENTS:
            depth, end = 1, len(line)
            for mark in _PARENTHESIS.finditer(line, constant.end()):
                depth += 1 if mark[0] == "(" else -1
                if not depth:
                    end = mark.start()
                    break
            line = f"{constant[0]}{{...}}{line[end:]}"
    if line.count(",") >= MOST_ELEMENTS:
        line = without_long_lists(_INDEX_COMMENT.sub("", line), _LIST)
    return without_encoded_bytes(line)


def read_hlo(text: str) -> Hlo:
    hlo, current = Hlo(), None
    for raw in _whole_lines(text):
        metadata = _METADATA.search(raw)
        line = raw.replace(metadata[0], "") if metadata else raw
        line = _without_values(line) if current else line
        if current and (found := _INSTRUCTION.match(line)):
            root, name, kind, opcode, operands, rest = found.groups()
            stated = dict(_FIELD.findall(metadata[1])) if metadata else {}
            current.root = name if root else current.root
            current.instructions.append(
                Instruction(
                    name,
                    opcode,
                    kind,
                    _NAME.findall(operands)
                    or re.findall(r"\b[A-Za-z_][\w.\-]*(?=,|$)", operands) * (opcode != "constant"),
                    _called(rest),
                    stated.get("op_name", ""),
                    stated.get("op_type", ""),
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
