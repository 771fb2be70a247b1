"""Reads XLA's buffer assignment and live ranges, and makes a memory plan of them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from opblame.model.compilation import SCHEDULE
from opblame.model.memory import Buffer, Plan
from opblame.tools.xla.hlo import FORWARDING_OPCODES, HloModule

_ALLOCATION = re.compile(
    r"allocation (?P<number>\d+): (?:0x[0-9a-f]+, )?size (?P<size>\d+)(?:, page \d+)?,? ?(?P<purpose>.*?):?$"
)
_VALUE = re.compile(
    r"\s*value: <\d+ (?P<instruction>[\w.\-]+)(?P<part>\{[\d,]*\})?.*?> "
    r"\(size=(?P<size>\d+),offset=(?P<offset>\d+)\): (?P<type>.*)"
)
_LIVE_RANGES_HEADER = re.compile(r"^HloLiveRange \(max (?P<end>\d+)\)", re.MULTILINE)
_STEP = re.compile(r"^ +(\d+):([\w.\-]+)$", re.MULTILINE)
"""Matches an instruction's step in the sequence, such as `3:fusion.1`."""
_LIVE_RANGE = re.compile(r"^ +([\w.\-]+\{[\d,]*\}):(\d+)-(\d+)$", re.MULTILINE)
"""Matches the first and last step of a value, such as `fusion.1{}:3-5`."""

_WHOLE_RESULT = "{}"
_NON_ACTIVATION_PURPOSES = ("parameter", "constant", "thread-local")
_VIEW_OPCODES = ("bitcast", *FORWARDING_OPCODES)


class Value(NamedTuple):
    """An instruction's result, or a part of it, and the bytes that it is assigned."""

    instruction: str
    part: str
    """Its place in a tuple, such as `{1}`, or `{}` for the whole result."""
    allocation: int
    offset: int
    size: int
    is_tuple: bool


class Allocation(NamedTuple):
    """A block of memory, which values share."""

    number: int
    size: int
    purpose: str
    """XLA's own words, such as `parameter 0` or `preallocated-temp`."""


def read_buffers(text: str) -> tuple[list[Allocation], list[Value]]:
    """Reads the allocations of a buffer assignment, and the values in them."""
    allocations: list[Allocation] = []
    values = []
    for line in text.partition("\nTotal bytes used")[0].split("\n"):
        if match := _ALLOCATION.match(line):
            allocations.append(Allocation(int(match["number"]), int(match["size"]), match["purpose"]))
        elif allocations and (match := _VALUE.match(line)):
            value = Value(
                instruction=match["instruction"],
                part=match["part"] or _WHOLE_RESULT,
                allocation=allocations[-1].number,
                offset=int(match["offset"]),
                size=int(match["size"]),
                is_tuple=match["type"].startswith("("),
            )
            values.append(value)
    return allocations, values


class _LiveRanges:
    """Translates live ranges from the steps of XLA's sequence to the lines of the schedule."""

    def __init__(self, text: str, end: int, schedule_lines: Mapping[str, int]) -> None:
        self._end = end
        self._ranges = {name: (int(first), int(last)) for name, first, last in _LIVE_RANGE.findall(text)}
        steps_and_lines = sorted(
            (int(step), schedule_lines[name]) for step, name in _STEP.findall(text) if name in schedule_lines
        )
        self._steps = [step for step, _ in steps_and_lines]
        self._lines = [line for _, line in steps_and_lines]

    def live_lines(self, value: Value) -> range:
        """Returns the lines on which a value is live. An output, which lives to the end, gets none."""
        first, last = self._ranges.get(value.instruction + value.part, (0, self._end))
        if last >= self._end:
            return range(0)
        lines = self._lines[bisect_left(self._steps, first) : bisect_right(self._steps, last)]
        return range(min(lines), max(lines) + 1) if lines else range(0)


class _Consumers(NamedTuple):
    """The lines of the schedule that use each instruction's result, by that instruction's name."""

    readers: dict[str, list[int]]
    views: dict[str, list[int]]
    """These only give it another shape or pass it on."""


def read_plan(text: str, hlo: HloModule, schedule_lines: Mapping[str, int]) -> Plan | None:
    """Returns the plan of the activations, or None unless `text` has an assignment and live ranges.

    `schedule_lines` has each instruction's line of the schedule.
    """
    allocations, values = read_buffers(text)
    header = _LIVE_RANGES_HEADER.search(text)
    if not header or not allocations:
        return None
    live_ranges = _LiveRanges(text[header.end() :], int(header["end"]), schedule_lines)
    purposes = {allocation.number: allocation.purpose for allocation in allocations}
    consumers = _find_consumers(hlo, schedule_lines)

    buffers = []
    for value in values:
        if value.is_tuple or purposes[value.allocation].startswith(_NON_ACTIVATION_PURPOSES):
            continue
        if live := live_ranges.live_lines(value):
            buffers.append(_buffer(value, live, schedule_lines.get(value.instruction), consumers))

    sizes = {_arena_name(allocation.number): allocation.size for allocation in allocations}
    used_arenas = {buffer.arena for buffer in buffers}
    arenas = {name: size for name, size in sizes.items() if name in used_arenas}
    return Plan(SCHEDULE, _merge_in_place_updates(buffers), arenas, "XLA's buffer assignment")


def _arena_name(allocation: int) -> str:
    return f"allocation {allocation}"


def _buffer(value: Value, live: range, producer_line: int | None, consumers: _Consumers) -> Buffer:
    def while_live(lines: list[int]) -> tuple[int, ...]:
        return tuple(line for line in lines if line in live)

    return Buffer(
        name=value.instruction + value.part.removesuffix(_WHOLE_RESULT),
        bytes=value.size,
        first=live[0],
        last=live[-1],
        writers=() if producer_line is None else while_live([producer_line]),
        readers=while_live(consumers.readers.get(value.instruction, [])),
        views=while_live(consumers.views.get(value.instruction, [])),
        arena=_arena_name(value.allocation),
        offset=value.offset,
    )


def _find_consumers(hlo: HloModule, schedule_lines: Mapping[str, int]) -> _Consumers:
    """Finds the uses of each result. A use of a view counts as a use of what lies behind it."""
    consumers = _Consumers(readers={}, views={})
    behind_view: dict[str, list[str]] = {}
    for instruction in hlo.scheduled():
        producers: dict[str, None] = {}
        for operand in instruction.operands:
            producers.update(dict.fromkeys(behind_view.get(operand, [operand])))
        is_view = instruction.opcode in _VIEW_OPCODES
        if is_view:
            behind_view[instruction.name] = list(producers)
        if instruction.name in schedule_lines:
            uses = consumers.views if is_view else consumers.readers
            for producer in producers:
                uses.setdefault(producer, []).append(schedule_lines[instruction.name])
    return consumers


def _merge_in_place_updates(buffers: list[Buffer]) -> list[Buffer]:
    """Merges values that have bytes in common while both are live: they are one buffer, updated in place."""
    ended: list[Buffer] = []
    live: list[Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.first):
        ended += [earlier for earlier in live if earlier.last < buffer.first]
        still_live = [earlier for earlier in live if earlier.last >= buffer.first]
        live = []
        merged = buffer
        for earlier in still_live:
            if _overlap(earlier, merged):
                merged = _union(earlier, merged)
            else:
                live.append(earlier)
        live.append(merged)
    return ended + live


def _extent(buffer: Buffer) -> range:
    assert buffer.offset is not None
    return range(buffer.offset, buffer.offset + buffer.bytes)


def _overlap(a: Buffer, b: Buffer) -> bool:
    """Says whether two buffers have bytes in common."""
    if a.arena != b.arena:
        return False
    extent_a, extent_b = _extent(a), _extent(b)
    return max(extent_a.start, extent_b.start) < min(extent_a.stop, extent_b.stop)


def _union(earlier: Buffer, later: Buffer) -> Buffer:
    """Returns a buffer with the earlier one's name, and the bytes, the lifetime and the uses of both."""
    start = min(_extent(earlier).start, _extent(later).start)
    stop = max(_extent(earlier).stop, _extent(later).stop)
    return Buffer(
        name=earlier.name,
        bytes=stop - start,
        first=min(earlier.first, later.first),
        last=max(earlier.last, later.last),
        writers=tuple(sorted({*earlier.writers, *later.writers})),
        readers=tuple(sorted({*earlier.readers, *later.readers})),
        views=tuple(sorted({*earlier.views, *later.views})),
        arena=earlier.arena,
        offset=start,
    )
