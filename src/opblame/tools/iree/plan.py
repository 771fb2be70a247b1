"""Reads IREE's plan for its transient memory.

In the finished phase every binding covers the whole allocation, so the plan is read from two passes before:
the first names each slice, and the second gives the slices their offsets. Their commands are the schedule's.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.formats.mlir.outline import outline
from opblame.formats.mlir.syntax import symbols
from opblame.model.compilation import SCHEDULE, Listing
from opblame.model.memory import Buffer, Plan
from opblame.tools.iree.host_code import COMMANDS
from opblame.tools.iree.transient_memory import READ_ONLY, WRITE_ONLY, NotStatic, TransientMemory

_SLICING_PASS = "iree-stream-schedule-allocation"
_LAYOUT_PASS = "iree-stream-layout-slices"
PLANNING_PASSES = (_SLICING_PASS, _LAYOUT_PASS)


class _Use(NamedTuple):
    line: int
    """The command's line in the schedule."""
    mode: str


@dataclass
class _Slice:
    """The commands that use a slice, and where the layout put it."""

    uses: list[_Use] = field(default_factory=list)
    arena: str = ""
    offset: int = 0


def read_plan(dumps: Mapping[str, list[str]], schedule: Listing) -> Plan | None:
    """Returns the plan, given the dumps of `PLANNING_PASSES` by pass.

    There is none for a program with dynamic sizes or control flow, or if the passes did not run.
    """
    try:
        return _read_static_plan(dumps, schedule)
    except NotStatic:
        return None


def _read_static_plan(dumps: Mapping[str, list[str]], schedule: Listing) -> Plan | None:
    buffers: list[Buffer] = []
    arena_sizes: dict[str, int] = {}
    for function, command_lines in _commands_by_function(schedule):
        sliced = _read_function(dumps.get(_SLICING_PASS, []), function)
        laid_out = _read_function(dumps.get(_LAYOUT_PASS, []), function)
        if sliced is None:
            return None
        if laid_out is None:  # The function has no slices, so the pass changed nothing.
            laid_out = sliced

        titles = {arena: f"transient {i}" for i, arena in enumerate(laid_out.arenas, len(arena_sizes))}
        for arena, title in titles.items():
            arena_sizes[title] = laid_out.size_of(arena)
        for (arena, name), used_slice in _used_slices(sliced, laid_out, command_lines).items():
            size = sliced.size_of(name or arena)  # An arena that is not packed is one slice without a name.
            buffer = _buffer(f"slice {len(buffers)}", size, used_slice.uses, schedule)
            buffers.append(buffer._replace(arena=titles[used_slice.arena], offset=used_slice.offset))
    return Plan(SCHEDULE, buffers, arena_sizes, "IREE's stream plan")


def _commands_by_function(schedule: Listing) -> Iterator[tuple[str, list[int]]]:
    """Yields the name of each function that has commands, and their lines."""
    for number, line in schedule:
        if line.parent:
            continue
        commands = [inner for inner in schedule.inside(number) if schedule[inner].op in COMMANDS]
        if commands:
            yield symbols(line.text)[0], commands


def _read_function(dumps: list[str], name: str) -> TransientMemory | None:
    """Reads a function as the last run of a pass left it. Returns None if no dump has it."""
    for dump in reversed(dumps):
        if f"@{name}(" not in dump and f'@"{name}"(' not in dump:
            continue
        module = outline(dump)
        for start, (text, op) in enumerate(zip(module.texts, module.ops, strict=True)):
            if op == "util.func" and symbols(text)[0] == name:
                end = _closing_brace(module.texts, start)
                return TransientMemory(module.texts[start:end], module.ops[start:end])
    return None


def _closing_brace(texts: list[str], start: int) -> int:
    """Returns the index of the line that closes the op at `start`, which is indented as that is."""
    indent = texts[start].removesuffix(texts[start].lstrip())
    return next(index for index in range(start, len(texts)) if texts[index].startswith(indent + "}"))


def _used_slices(
    sliced: TransientMemory, laid_out: TransientMemory, command_lines: list[int]
) -> dict[tuple[str, str], _Slice]:
    """Pairs the accesses before and after the layout. Returns the slices by their old arena and name."""
    if not len(sliced.accesses_by_command) == len(laid_out.accesses_by_command) == len(command_lines):
        raise NotStatic
    slices: dict[tuple[str, str], _Slice] = {}
    for index, line in enumerate(command_lines):
        accesses_before = sliced.accesses_by_command[index]
        accesses_after = laid_out.accesses_by_command[index]
        if len(accesses_before) != len(accesses_after):
            raise NotStatic
        for before, after in zip(accesses_before, accesses_after, strict=True):
            used_slice = slices.setdefault((before.arena, before.offset.slice), _Slice())
            used_slice.uses.append(_Use(line, before.mode))
            used_slice.arena = after.arena
            used_slice.offset = after.offset.bytes - before.offset.bytes
    return slices


def _buffer(name: str, size: int, uses: list[_Use], schedule: Listing) -> Buffer:
    """Returns a buffer that lives from the first of its uses to the last."""
    first_line = uses[0].line
    writers = [use.line for use in uses if use.mode != READ_ONLY]
    # The first `rw` of a slice only writes a part of it.
    readers = [use.line for use in uses if use.mode != WRITE_ONLY and use.line != first_line]
    return Buffer(
        name,
        size,
        first=_concurrent_lines(schedule, first_line)[0],
        last=_concurrent_lines(schedule, uses[-1].line)[-1],
        writers=tuple(dict.fromkeys(writers)),
        readers=tuple(dict.fromkeys(readers)),
    )


def _concurrent_lines(schedule: Listing, command: int) -> list[int]:
    """Returns the lines of the commands that may run at once with this one, itself included."""
    for ancestor in schedule.ancestors(command):
        if schedule[ancestor].op == "stream.cmd.concurrent":
            return [number for number in schedule.inside(ancestor) if schedule[number].op]
    return [command]
