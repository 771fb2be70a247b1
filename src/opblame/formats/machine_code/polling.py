"""Follows jumps to find the ways round a pause on which a thread only polls.

A compiler scatters such a loop over its function, between the code that runs the tasks. A way ends where work
may begin: at arithmetic on floats or vectors, or at a call that is through a pointer or is no poll.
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

_LOOP_REACH, _FUNCTION_REACH = 4096, 512
"""Bytes: from the pause to the rest of its loop, and from a polled function's entry to the rest of it."""

_Flow = dict[Decoded, list[int]]
"""Instructions, with the addresses that can follow each."""


def _text(item: Decoded) -> str:
    return f"{item.mnemonic} {item.operands}"


def _idle_flow(region: Region, start: int, reach: int, may_call: Callable[[int | None], bool]) -> _Flow:
    """What is reached from `start` without work."""
    flow: _Flow = {}
    seen, todo = set(), [start]
    while todo:
        address = todo.pop()
        if address in seen or abs(address - start) > reach or address < region.address:
            continue
        seen.add(address)
        item = next(region.decode(address, address + 1), None)
        if item is None or kind_of(region.architecture, _text(item)) in (*ARITHMETIC, "unknown"):
            continue
        if is_call(_text(item)) and not may_call(call_target(_text(item))):
            continue
        flow[item] = next_addresses(region.architecture, _text(item), address + item.size)
        todo += flow[item]
    return flow


def _leading_to(flow: _Flow, goals: Iterable[int]) -> set[Decoded]:
    sources: dict[int, list[Decoded]] = {}
    for item, following in flow.items():
        for address in following:
            sources.setdefault(address, []).append(item)
    found: set[Decoded] = set()
    todo = list(goals)
    while todo:
        new = set(sources.get(todo.pop(), ())) - found
        found |= new
        todo += [item.address for item in new]
    return found


def _polled_function(region: Region, entry: int | None) -> set[Decoded]:
    """The ways to its returns that call nothing and do no work."""
    if entry is None:
        return set()
    flow = _idle_flow(region, entry, _FUNCTION_REACH, lambda _: False)
    returns = {item for item in flow if item.mnemonic == "ret"}
    return returns | _leading_to(flow, (item.address for item in returns))


def polling_around(region: Region, address: int) -> set[int]:
    """The addresses on the ways from this one back to it, and in the functions that they poll."""
    flow = _idle_flow(region, address, _LOOP_REACH, lambda entry: bool(_polled_function(region, entry)))
    loop = _leading_to(flow, [address])
    polled = [_polled_function(region, call_target(_text(item))) for item in loop]
    return {item.address for item in loop.union(*polled)}
