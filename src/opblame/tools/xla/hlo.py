"""The parts of an HLO module: computations, and the instructions in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from opblame.model.dtypes import BOOL, with_short_sign
from opblame.model.graph import UNKNOWN, Tensor
from opblame.model.python_lines import Stack

FORWARDING_OPCODES = ("parameter", "tuple", "get-tuple-element")
"""These only pass values on, and run no code."""
NO_WORK_OPCODES = (*FORWARDING_OPCODES, "constant")

ARRAY_TYPE = re.compile(r"(?P<element>\w+)\[(?P<sizes>[\d,<=]*)\](?:\{(?P<layout>[\d,]*)[^}]*\})?")
"""Matches a type such as `f32[2,<=3]{1,0}`. The layout lists the dimensions from minor to major."""


def integers_in(text: str) -> list[int]:
    """Returns the numbers in a list of sizes or in a layout."""
    return [int(digits) for digits in re.findall(r"\d+", text)]


@dataclass
class Instruction:
    """One line of a computation."""

    name: str
    opcode: str
    type: str
    operands: list[str]
    called: dict[str, str]
    """The computations that it calls, by their role, such as `body`."""
    op_name: str
    """The framework's op that it came from, as its metadata says."""
    op_type: str
    line: int
    attributes: str
    """All the text after its operands."""
    frames: Stack = ()
    """The lines of Python that its metadata names."""

    @property
    def tensor(self) -> Tensor:
        """Its result, which has a layout only if that is not row-major. A tuple is unknown."""
        array = ARRAY_TYPE.fullmatch(self.type)
        if not array:
            return UNKNOWN
        dtype = BOOL.name if array["element"] == "pred" else with_short_sign(array["element"])
        minor_to_major = integers_in(array["layout"] or "")
        is_row_major = minor_to_major == sorted(minor_to_major, reverse=True)
        layout = "" if is_row_major else "{" + array["layout"] + "}"
        return Tensor(dtype, tuple(integers_in(array["sizes"])), layout)

    @property
    def is_one_kernel(self) -> bool:
        """Whether its body is compiled into it. XLA does that to a fusion, and to a small loop too."""
        return self.opcode == "fusion" or "xla_cpu_small_call" in self.attributes

    @property
    def bodies(self) -> dict[str, str]:
        """Those of the called computations whose instructions run as launches of their own."""
        if self.opcode in ("while", "conditional", "call") and not self.is_one_kernel:
            return self.called
        return {}


@dataclass
class Computation:
    """HLO's kind of function."""

    name: str
    line: int
    instructions: list[Instruction] = field(default_factory=list)
    root: str = ""
    """The instruction whose result it returns."""


@dataclass
class HloModule:
    """A module, with the text that its line numbers refer to."""

    texts: list[str] = field(default_factory=list)
    """Its lines, without metadata and without blank lines."""
    computations: dict[str, Computation] = field(default_factory=dict)
    """Each comes before those that call it."""
    entry: Computation = field(default_factory=lambda: Computation("", 0))

    @property
    def is_whole(self) -> bool:
        """Whether the entry is closed, and each computation that is called stands before its caller."""
        if not self.entry.root or not self.texts[-1].startswith("}"):
            return False
        for caller in self.computations.values():
            for instruction in caller.instructions:
                for name in instruction.called.values():
                    callee = self.computations.get(name)
                    if callee is None or callee.line >= caller.line:
                        return False
        return True

    def scheduled(self, computation: Computation | None = None) -> Iterator[Instruction]:
        """Yields the instructions of the entry and of its bodies, but none inside a fusion or a reducer."""
        for instruction in (computation or self.entry).instructions:
            yield instruction
            for name in instruction.bodies.values():
                yield from self.scheduled(self.computations[name])

    def members(self, instruction: Instruction) -> Iterator[Instruction]:
        """Yields the instructions of all the computations that this one calls, at any depth."""
        for name in instruction.called.values():
            if name not in self.computations:
                continue
            for member in self.computations[name].instructions:
                yield member
                yield from self.members(member)
