"""XLA's buffer assignment and live ranges, as a plan."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from opblame.model.compilation import SCHEDULE
from opblame.model.memory import Buffer, Plan
from opblame.tools.xla.hlo import Hlo
from opblame.tools.xla.origins import PLUMBING, scheduled

_ALLOCATION = re.compile(r"allocation (\d+): (?:0x[0-9a-f]+, )?size (\d+)(?:, page \d+)?,? ?(.*?):?$")
_VALUE = re.compile(r"\s*value: <\d+ ([\w.\-]+)(\{[\d,]*\})?.*?> \(size=(\d+),offset=(\d+)\): (.*)")
_END = re.compile(r"^HloLiveRange \(max (\d+)\)", re.MULTILINE)
_STEP = re.compile(r"^ +(\d+):([\w.\-]+)$", re.MULTILINE)
_RANGE = re.compile(r"^ +([\w.\-]+\{[\d,]*\}):(\d+)-(\d+)$", re.MULTILINE)
_NOT_ACTIVATIONS = ("parameter", "constant", "thread-local")


class Value(NamedTuple):
    instruction: str
    part: str
    """Its place in a tuple, such as `{1}`."""
    allocation: int
    offset: int
    size: int
    is_tuple: bool


class Allocation(NamedTuple):
    number: int
    size: int
    purpose: str


def read_buffers(text: str) -> tuple[list[Allocation], list[Value]]:
    allocations: list[Allocation] = []
    values = []
    for line in text.partition("\nTotal bytes used")[0].split("\n"):
        if found := _ALLOCATION.match(line):
            allocations.append(Allocation(int(found[1]), int(found[2]), found[3]))
        elif allocations and (found := _VALUE.match(line)):
            name, part, size, offset, kind = found.groups("{}")
            values.append(Value(name, part, allocations[-1].number, int(offset), int(size), kind[:1] == "("))
    return allocations, values


def _users(hlo: Hlo, lines: Mapping[str, int]) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """By instruction: the lines that read its result, and those that only view it."""
    readers: dict[str, list[int]] = {}
    views: dict[str, list[int]] = {}
    behind: dict[str, list[str]] = {}
    for each in scheduled(hlo):
        sources = list(
            dict.fromkeys(name for operand in each.operands for name in behind.get(operand, [operand]))
        )
        if is_view := each.opcode in ("bitcast", *PLUMBING):
            behind[each.name] = sources
        for name in sources if each.name in lines else ():
            (views if is_view else readers).setdefault(name, []).append(lines[each.name])
    return readers, views


def _merged(buffers: list[Buffer]) -> list[Buffer]:
    """Values that have bytes in common while both are live are one buffer, which is updated in place."""
    done: list[Buffer] = []
    live: list[Buffer] = []
    for each in sorted(buffers, key=lambda each: each.first):
        done += [old for old in live if old.last < each.first]
        others, live = [old for old in live if old.last >= each.first], []
        for old in others:
            assert old.offset is not None
            assert each.offset is not None
            ends = old.offset + old.bytes, each.offset + each.bytes
            if old.arena != each.arena or max(old.offset, each.offset) >= min(ends):
                live.append(old)
                continue
            start = min(old.offset, each.offset)
            writers, readers, views = (
                tuple(sorted({*a, *b})) for a, b in zip(old[4:7], each[4:7], strict=True)
            )
            span = min(old.first, each.first), max(old.last, each.last)
            each = Buffer(old.name, max(ends) - start, *span, writers, readers, views, old.arena, start)
        live.append(each)
    return done + live


def read_plan(text: str, hlo: Hlo, lines: Mapping[str, int]) -> Plan | None:
    """`text` has the assignment and the live ranges, and `lines` each instruction's line of the schedule."""
    allocations, values = read_buffers(text)
    if not (end := _END.search(text)) or not allocations:
        return None
    ranges = {name: (int(first), int(last)) for name, first, last in _RANGE.findall(text, end.end())}
    steps = sorted((int(at), lines[name]) for at, name in _STEP.findall(text, end.end()) if name in lines)
    times, purposes = [at for at, _ in steps], {each.number: each.purpose for each in allocations}
    readers, views = _users(hlo, lines)
    buffers = []
    for value in values:
        name = value.instruction
        first, last = ranges.get(name + value.part, (0, int(end[1])))
        is_output = last >= int(end[1])
        if value.is_tuple or is_output or purposes[value.allocation].startswith(_NOT_ACTIVATIONS):
            continue
        if covered := [line for _, line in steps[bisect_left(times, first) : bisect_right(times, last)]]:
            span = min(covered), max(covered)
            uses = ([lines[name]] if name in lines else [], readers.get(name, []), views.get(name, []))
            own = (tuple(line for line in each if span[0] <= line <= span[1]) for each in uses)
            title, arena = name + value.part.removesuffix("{}"), f"allocation {value.allocation}"
            buffers.append(Buffer._make((title, value.size, *span, *own, arena, value.offset)))
    used = {each.arena for each in buffers}
    arenas = {title: each.size for each in allocations if (title := f"allocation {each.number}") in used}
    return Plan(SCHEDULE, _merged(buffers), arenas, "XLA's buffer assignment")
