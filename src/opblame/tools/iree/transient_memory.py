"""Reads which transient memory each command of a stream function touches.

An arena is one transient allocation. `stream.resource.pack` divides it into slices, whose offsets are still
symbols until a later pass lays them out.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from opblame.formats.mlir.syntax import VALUE
from opblame.tools.iree.host_code import COMMANDS, DISPATCH, EXECUTE, OPERAND, captured_values

READ_ONLY = "ro"
WRITE_ONLY = "wo"

_OPERAND = re.compile(OPERAND)
_BINDING = re.compile(rf"\b(?P<mode>ro|wo|rw) (?P<resource>{OPERAND})\[(?P<offset>{OPERAND}) for")
"""Matches a line in a dispatch, such as `ro %arg0[%c0 for %c64]`."""
_RESOURCE_AT_OFFSET = re.compile(rf"(?P<resource>{OPERAND})\[(?P<offset>{OPERAND})")
_TRANSIENT_TYPE = re.compile(rf"!stream\.resource<transient>\{{(?P<size>{OPERAND})\}}")
_SLICE = re.compile(rf"\s*\[\d+, \d+\] = (?P<size>{OPERAND})")
"""Matches a line in a pack, such as `[0, 2] = %c64`."""
_INDEX_CONSTANT = re.compile(r"constant (\d+) : index")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "arith.addi": lambda a, b: a + b,
    "arith.muli": lambda a, b: a * b,
    "util.align": lambda value, alignment: (value + alignment - 1) // alignment * alignment,
}


class NotStatic(Exception):
    """A size, an offset or a buffer is known only at run time."""


class Offset(NamedTuple):
    """A number of bytes after the start of a slice."""

    slice: str
    """It is empty for the start of the arena, and for a plain number."""
    bytes: int


class Address(NamedTuple):
    """A place in transient memory."""

    arena: str
    offset: Offset


class Access(NamedTuple):
    """One use of transient memory by a command."""

    arena: str
    offset: Offset
    mode: str
    """It is `ro`, `wo` or `rw`, as in a dispatch's binding."""


def _result_name(text: str) -> str:
    name: str = VALUE.findall(text)[0]
    return name


class TransientMemory:
    """Interprets the lines of one function. It raises `NotStatic` on control flow or an unknown offset."""

    def __init__(self, texts: list[str], ops: list[str]) -> None:
        self.accesses_by_command: list[list[Access]] = []
        self.arenas: list[str] = []
        self._size_values: dict[str, str] = {}
        """For each arena and slice, the name of the value that holds its size."""
        self._indexes: dict[str, Offset] = {}
        """The index values that are known, by name."""
        self._resources: dict[str, Address] = {}
        """The resource values that lie in an arena, by name."""
        self._captured: dict[str, str] = {}
        """The outer name of each argument of the current execution region."""
        self._pack = ""
        self._slices_in_pack = 0
        for text, op in zip(texts, ops, strict=True):
            if op:
                self._read_op(text, op)
            else:
                self._read_continuation(text)

    def size_of(self, arena_or_slice: str) -> int:
        """Returns the size in bytes."""
        return self._index(self._size_values[arena_or_slice]).bytes

    def _read_op(self, text: str, op: str) -> None:
        if op.startswith(("cf.", "scf.")):
            raise NotStatic
        if op == "arith.constant":
            if number := _INDEX_CONSTANT.search(text):
                self._indexes[_result_name(text)] = Offset("", int(number[1]))
        elif op in _ARITHMETIC:
            self._read_arithmetic(text, op)
        elif op == "stream.resource.pack":
            self._pack = _result_name(text)
            self._slices_in_pack = 0
        elif op in ("stream.resource.alloca", "stream.resource.alloc"):
            self._read_allocation(text)
        elif op == "stream.resource.subview":
            self._read_subview(text)
        elif op == "stream.timepoint.await":
            self._read_await(text)
        elif op == EXECUTE:
            self._captured = captured_values(text)
        elif op in COMMANDS:
            self._read_command(text, op)

    def _read_continuation(self, text: str) -> None:
        """Reads a line that starts no op: a slice of a pack, or a binding of a dispatch."""
        if packed := _SLICE.match(text):
            self._slices_in_pack += 1  # Result 0 of the pack is its total size.
            name = f"{self._pack}#{self._slices_in_pack}"
            self._indexes[name] = Offset(name, 0)
            self._size_values[name] = packed["size"]
        elif binding := _BINDING.search(text):
            self._add_access(binding["mode"], binding["resource"], binding["offset"])

    def _read_arithmetic(self, text: str, op: str) -> None:
        result, left_name, right_name = _OPERAND.findall(text)[:3]
        if left_name in self._indexes and right_name in self._indexes:
            left = self._indexes[left_name]
            right = self._indexes[right_name]
            self._indexes[result] = Offset(
                left.slice or right.slice, _ARITHMETIC[op](left.bytes, right.bytes)
            )

    def _read_allocation(self, text: str) -> None:
        if transient := _TRANSIENT_TYPE.search(text):
            arena = _result_name(text)
            self._resources[arena] = Address(arena, Offset("", 0))
            self._size_values[arena] = transient["size"]
            self.arenas.append(arena)

    def _read_subview(self, text: str) -> None:
        source = _RESOURCE_AT_OFFSET.search(text)
        if source and source["resource"] in self._resources:
            self._resources[_result_name(text)] = self._address(source["resource"], source["offset"])

    def _read_await(self, text: str) -> None:
        """Reads `%r = stream.timepoint.await %t => %a, %b : ...`, whose results alias `%a` and `%b`."""
        results, _, rest = text.partition(" = ")
        awaited = _OPERAND.findall(rest.partition("=>")[2].partition(" : ")[0])
        for index, resource in enumerate(awaited):
            if resource in self._resources:
                alias = _result_name(results)
                if len(awaited) > 1:
                    alias += f"#{index}"
                self._resources[alias] = self._resources[resource]

    def _read_command(self, text: str, op: str) -> None:
        self.accesses_by_command.append([])
        if op == DISPATCH:  # Its bindings follow on lines of their own.
            return
        # The target stands last. A copy has its source before that, and a fill has none.
        places = reversed(_RESOURCE_AT_OFFSET.findall(text))
        for mode, (resource, offset) in zip((WRITE_ONLY, READ_ONLY), places, strict=False):
            self._add_access(mode, resource, offset)

    def _add_access(self, mode: str, region_argument: str, offset: str) -> None:
        resource = self._captured.get(region_argument, "")
        if resource in self._resources:
            address = self._address(resource, offset)
            self.accesses_by_command[-1].append(Access(address.arena, address.offset, mode))

    def _address(self, resource: str, offset_value: str) -> Address:
        arena, start = self._resources[resource]
        offset = self._index(offset_value)
        return Address(arena, Offset(offset.slice or start.slice, start.bytes + offset.bytes))

    def _index(self, value: str) -> Offset:
        if value not in self._indexes:
            raise NotStatic
        return self._indexes[value]
