"""Follows jumps to find the paths from a pause back to itself on which a thread only polls.

A compiler scatters such a loop over its function, between the code that runs the tasks. A path ends where
work may begin: at arithmetic on floats or vectors, at an indirect call, or at a call that is not a poll.
"""

from collections.abc import Callable, Iterable

from opblame.formats.machine_code.disassembly import Decoded, Region
from opblame.formats.machine_code.instructions import (
    ARITHMETIC,
    call_target,
    is_call,
    kind_of,
    next_addresses,
)

_MAX_LOOP_DISTANCE = 4096
"""A polling loop lies within this many bytes of its pause."""
_MAX_FUNCTION_DISTANCE = 512
"""A polled function lies within this many bytes of its entry."""
_WORK_KINDS = (*ARITHMETIC, "unknown")

_Successors = dict[Decoded, list[int]]
"""A control-flow graph, which maps each instruction to the addresses that can follow it."""


def _reachable_without_work(
    region: Region, start: int, max_distance: int, may_call: Callable[[int | None], bool]
) -> _Successors:
    """Returns the control-flow graph of the code that is reached from `start` before any work."""
    successors: _Successors = {}
    seen = set()
    worklist = [start]
    while worklist:
        address = worklist.pop()
        if address in seen or abs(address - start) > max_distance or address < region.address:
            continue
        seen.add(address)
        instruction = next(region.decode(address, address + 1), None)
        if instruction is None:
            continue
        text = instruction.text
        if kind_of(region.architecture, text) in _WORK_KINDS:
            continue
        if is_call(text) and not may_call(call_target(text)):
            continue
        successors[instruction] = next_addresses(region.architecture, text, address + instruction.size)
        worklist += successors[instruction]
    return successors


def _leading_to(successors: _Successors, goals: Iterable[int]) -> set[Decoded]:
    """Returns the instructions from which one of the addresses `goals` can be reached."""
    predecessors: dict[int, list[Decoded]] = {}
    for instruction, addresses in successors.items():
        for address in addresses:
            predecessors.setdefault(address, []).append(instruction)
    reached: set[Decoded] = set()
    worklist = list(goals)
    while worklist:
        new = set(predecessors.get(worklist.pop(), ())) - reached
        reached |= new
        worklist += [instruction.address for instruction in new]
    return reached


def _polling_paths(region: Region, entry: int | None) -> set[Decoded]:
    """Returns the instructions on the paths through a function that call nothing and do no work."""
    if entry is None:
        return set()
    successors = _reachable_without_work(region, entry, _MAX_FUNCTION_DISTANCE, may_call=lambda _: False)
    returns = {instruction for instruction in successors if instruction.mnemonic == "ret"}
    return returns | _leading_to(successors, (instruction.address for instruction in returns))


def polling_around(region: Region, address: int) -> set[int]:
    """Returns the addresses on the paths from this one back to it, and in the functions that they poll."""

    def is_poll(entry: int | None) -> bool:
        return bool(_polling_paths(region, entry))

    successors = _reachable_without_work(region, address, _MAX_LOOP_DISTANCE, may_call=is_poll)
    loop = _leading_to(successors, [address])
    polled = [_polling_paths(region, call_target(instruction.text)) for instruction in loop]
    return {instruction.address for instruction in loop.union(*polled)}
