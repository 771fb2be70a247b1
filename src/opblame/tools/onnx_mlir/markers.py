"""Finds which timed op each instruction runs for, in a binary built with `--profile-ir`.

The calls to the timer before and after an op are, to DWARF, an inlined function `__omip:<op>:<name>`. LLVM
lays blocks out in any order, so the code between them is found along the jumps, and not by address.
"""

from collections import Counter

from opblame.formats.machine_code.elf import Binary, Function
from opblame.formats.machine_code.instructions import ARCHITECTURES, basic_blocks
from opblame.formats.mlir.onnx_dialect import Timer

MARKER = "__omip:"

_CALL_MNEMONICS = ("call", "bl", "blr")
_MAX_NESTED_TIMERS = 16
_MAX_VISITS_OF_A_BLOCK = 2
"""These two limits end the walk where calls to the timer do not pair up."""

_TimerStack = tuple[Timer, ...]
"""The timers that are running, with the innermost last."""


def timed_instructions(binary: Binary) -> dict[int, Timer]:
    """Returns, by address, the innermost timer that runs during each instruction."""
    timers: dict[int, Timer] = {}
    if binary.architecture in ARCHITECTURES:
        for function in binary.functions:
            timers |= _timers_by_address(binary.architecture, function)
    return timers


def _timer_calls(function: Function) -> dict[int, Timer]:
    """Returns the timer that each call starts or stops, by the index of the instruction.

    A listing leaves a marker standing over what follows, so only calls to the commonest target count.
    """
    marked_calls = {
        index: instruction
        for index, instruction in enumerate(function.instructions)
        if instruction.inlined.startswith(MARKER) and instruction.mnemonic in _CALL_MNEMONICS
    }
    if not marked_calls:
        return {}
    [(timer_function, _)] = Counter(call.operands for call in marked_calls.values()).most_common(1)
    timers = {}
    for index, call in marked_calls.items():
        if call.operands == timer_function:
            op, _, name = call.inlined.removeprefix(MARKER).partition(":")
            timers[index] = (op, name)
    return timers


def _timers_by_address(architecture: str, function: Function) -> dict[int, Timer]:
    """Walks the control flow from the function's entry, and keeps track of the running timers."""
    timer_calls = _timer_calls(function)
    if not timer_calls:
        return {}
    addresses = [instruction.address for instruction in function.instructions]
    blocks = basic_blocks(
        architecture, addresses, [instruction.text for instruction in function.instructions]
    )

    timers: dict[int, Timer | None] = {}
    stacks_on_entry: dict[int, set[_TimerStack]] = {}
    pending: list[tuple[int, _TimerStack]] = [(0, ())]
    while pending:
        block, running = pending.pop()
        seen = stacks_on_entry.setdefault(block, set())
        if running in seen or len(seen) >= _MAX_VISITS_OF_A_BLOCK or len(running) > _MAX_NESTED_TIMERS:
            continue
        seen.add(running)
        for index in blocks[block].indexes:
            if index in timer_calls:
                running = _start_or_stop(running, timer_calls[index])
            innermost = running[-1] if running else None
            if timers.setdefault(addresses[index], innermost) != innermost:
                timers[addresses[index]] = None  # Code that two ops share is neither's.
        pending += [(successor, running) for successor in blocks[block].successors]
    return {address: timer for address, timer in timers.items() if timer}


def _start_or_stop(running: _TimerStack, timer: Timer) -> _TimerStack:
    """Returns the timers after a call. The call stops the innermost one if it names that, or starts one."""
    if running and running[-1] == timer:
        return running[:-1]
    return (*running, timer)
