"""IREE's plan for its transient memory.

In the finished phase every binding covers the whole allocation, so the plan is read from two passes before:
the first names each slice, and the second gives the slices their offsets. Their commands are the schedule's.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opblame.formats.mlir.syntax import VALUE, outline, symbols
from opblame.model.compilation import SCHEDULE, Listing
from opblame.model.memory import Buffer, Plan

PLANNING = ("iree-stream-schedule-allocation", "iree-stream-layout-slices")
_COMMANDS = ("stream.cmd.dispatch", "stream.cmd.fill", "stream.cmd.copy")
_V = rf"{VALUE.pattern}(?:#\d+)?"
_NAMES = re.compile(_V)
_CAPTURE = re.compile(rf"({_V}) as ({_V})")
_BINDING = re.compile(rf"\b(ro|wo|rw) ({_V})\[({_V}) for")
_PLACE = re.compile(rf"({_V})\[({_V})")
_TRANSIENT = re.compile(rf"!stream\.resource<transient>\{{({_V})\}}")
_SLICE = re.compile(rf"\s*\[\d+, \d+\] = ({_V})")
_ARITHMETIC = {
    "arith.addi": lambda a, b: a + b,
    "arith.muli": lambda a, b: a * b,
    "util.align": lambda a, b: -(-a // b) * b,
}


class _Dynamic(Exception):
    """A size, an offset or a buffer is known only at run time."""


class _Offset(NamedTuple):
    slice: str
    """Empty for the allocation's start."""
    bytes: int


class _Access(NamedTuple):
    arena: str
    offset: _Offset
    mode: str


class _Function:
    """The accesses of each command to transient memory."""

    def __init__(self, texts: list[str], ops: list[str]) -> None:
        self.commands: list[list[_Access]] = []
        self.sizes: dict[str, str] = {}
        """The value with the size of each arena and slice."""
        self.arenas: list[str] = []
        self._values: dict[str, _Offset] = {}
        self._resources: dict[str, tuple[str, _Offset]] = {}
        self._captured: dict[str, str] = {}
        pack, count = "", 0
        for text, op in zip(texts, ops, strict=True):
            if op == "stream.resource.pack":
                pack, count = VALUE.findall(text)[0], 0
            elif not op and (size := _SLICE.match(text)):
                name = f"{pack}#{(count := count + 1)}"
                self._values[name], self.sizes[name] = _Offset(name, 0), size[1]
            else:
                self._read(text, op)

    def _read(self, text: str, op: str) -> None:
        if op.startswith(("cf.", "scf.")):
            raise _Dynamic
        if op == "arith.constant" and (number := re.search(r"constant (\d+) : index", text)):
            self._values[VALUE.findall(text)[0]] = _Offset("", int(number[1]))
        elif op in _ARITHMETIC:
            result, a, b = _NAMES.findall(text)[:3]
            if (left := self._values.get(a)) and (right := self._values.get(b)):
                self._values[result] = _Offset(
                    left.slice or right.slice, _ARITHMETIC[op](left.bytes, right.bytes)
                )
        elif op in ("stream.resource.alloca", "stream.resource.alloc") and (size := _TRANSIENT.search(text)):
            name = VALUE.findall(text)[0]
            self._resources[name], self.sizes[name] = (name, _Offset("", 0)), size[1]
            self.arenas.append(name)
        elif (
            op == "stream.resource.subview" and (place := _PLACE.search(text)) and place[1] in self._resources
        ):
            self._resources[VALUE.findall(text)[0]] = self._at(place[1], place[2])
        elif op == "stream.timepoint.await":
            results, _, rest = text.partition(" = ")
            held = _NAMES.findall(rest.partition("=>")[2].partition(" : ")[0])
            for index, name in enumerate(held):
                if name in self._resources:
                    alias = VALUE.findall(results)[0] + f"#{index}" * (len(held) > 1)
                    self._resources[alias] = self._resources[name]
        elif op == "stream.cmd.execute":
            self._captured = {inner: outer for outer, inner in _CAPTURE.findall(text)}
        elif op in _COMMANDS:
            self.commands.append([])
            places = _PLACE.findall(text) if op != _COMMANDS[0] else []
            for mode, place in zip(("wo", "ro"), reversed(places), strict=False):
                self._access(mode, *place)
        elif not op and (binding := _BINDING.search(text)):
            self._access(*binding.groups())

    def _at(self, resource: str, offset: str) -> tuple[str, _Offset]:
        arena, base = self._resources[resource]
        if offset not in self._values:
            raise _Dynamic
        own = self._values[offset]
        return arena, _Offset(own.slice or base.slice, base.bytes + own.bytes)

    def _access(self, mode: str, inner: str, offset: str) -> None:
        if (resource := self._captured.get(inner, "")) in self._resources:
            self.commands[-1].append(_Access(*self._at(resource, offset), mode))

    def size(self, name: str) -> int:
        if self.sizes[name] not in self._values:
            raise _Dynamic
        return self._values[self.sizes[name]].bytes


def _function(dumps: list[str], name: str) -> _Function | None:
    """As the last run of the pass left it."""
    for found in (outline(text) for text in reversed(dumps) if f"@{name}(" in text or f'@"{name}"(' in text):
        for start, (text, op) in enumerate(zip(found.texts, found.ops, strict=True)):
            if op == "util.func" and symbols(text)[0] == name:
                indent = text[: len(text) - len(text.lstrip())]
                end = next(
                    at for at in range(start, len(found.texts)) if found.texts[at].startswith(f"{indent}}}")
                )
                return _Function(found.texts[start:end], found.ops[start:end])
    return None


def _wave(schedule: Listing, number: int) -> range:
    """The commands of a concurrent region may all run at once."""
    outer = next((n for n in schedule.ancestors(number) if schedule[n].op == "stream.cmd.concurrent"), 0)
    inside = [n for n in schedule.inside(outer) if schedule[n].op] if outer else [number]
    return range(inside[0], inside[-1] + 1)


def _buffers(named: _Function, placed: _Function, schedule: Listing, lines: list[int]) -> Iterator[Buffer]:
    if not len(named.commands) == len(placed.commands) == len(lines):
        raise _Dynamic
    uses: dict[tuple[str, str], list[tuple[int, str]]] = {}
    homes: dict[tuple[str, str], tuple[str, int]] = {}
    for line, before, after in zip(lines, named.commands, placed.commands, strict=True):
        if len(before) != len(after):
            raise _Dynamic
        for old, new in zip(before, after, strict=True):
            key = old.arena, old.offset.slice
            uses.setdefault(key, []).append((line, old.mode))
            homes[key] = new.arena, new.offset.bytes - old.offset.bytes
    for key, own in uses.items():
        writers = tuple(dict.fromkeys(line for line, mode in own if mode != "ro"))
        # The first `rw` of a slice only writes a part of it.
        readers = tuple(dict.fromkeys(line for line, mode in own if mode != "wo" and line != own[0][0]))
        first, last = _wave(schedule, own[0][0])[0], _wave(schedule, own[-1][0])[-1]
        yield Buffer("", named.size(key[1] or key[0]), first, last, writers, readers, (), *homes[key])


def read_plan(dumps: Mapping[str, list[str]], schedule: Listing) -> Plan | None:
    """None for a program with dynamic sizes or control flow, and if the passes did not run."""
    buffers: list[Buffer] = []
    arenas: dict[str, int] = {}
    try:
        for number, line in schedule:
            commands = (
                [n for n in schedule.inside(number) if schedule[n].op in _COMMANDS] if not line.parent else []
            )
            if not commands:
                continue
            named, placed = (_function(dumps.get(title, []), symbols(line.text)[0]) for title in PLANNING)
            if named is None:
                return None
            placed = placed or named  # It has no slices, so the pass changed nothing.
            titles = {name: f"transient {index}" for index, name in enumerate(placed.arenas, len(arenas))}
            arenas |= {title: placed.size(name) for name, title in titles.items()}
            buffers += (
                each._replace(arena=titles[each.arena])
                for each in _buffers(named, placed, schedule, commands)
            )
    except _Dynamic:
        return None
    buffers = [each._replace(name=f"slice {index}") for index, each in enumerate(buffers)]
    return Plan(SCHEDULE, buffers, arenas, "IREE's stream plan")
