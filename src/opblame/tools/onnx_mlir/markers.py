"""Which timed op an instruction runs for, in a binary built with `--profile-ir`.

The calls to the timer before and after an op are, to DWARF, an inlined function `__omip:<op>:<name>`. LLVM
lays blocks out in any order, so the code between them is found along the jumps, and not by address.
"""

from collections import Counter

from opblame.formats.machine_code.elf import Binary, Function
from opblame.formats.machine_code.instructions import ARCHITECTURES, basic_blocks
from opblame.formats.mlir.onnx_dialect import Timer

MARKER = "__omip:"

_DEEPEST = 16


def _calls(function: Function) -> dict[int, Timer]:
    """A listing leaves a marker standing over what follows, so only calls to the commonest target count."""
    marked = {
        index: item
        for index, item in enumerate(function.instructions)
        if item.inlined.startswith(MARKER) and item.mnemonic in ("call", "bl", "blr")
    }
    targets = Counter(item.operands for item in marked.values()).most_common(1)
    named = (
        (index, item.inlined.removeprefix(MARKER).partition(":"), item) for index, item in marked.items()
    )
    return {index: (op, name) for index, (op, _, name), item in named if item.operands == targets[0][0]}


def _timed(architecture: str, function: Function) -> dict[int, Timer]:
    items, calls = function.instructions, _calls(function)
    if not calls:
        return {}
    blocks = basic_blocks(architecture, [item.address for item in items], [item.text for item in items])
    found: dict[int, Timer | None] = {}
    pending: list[tuple[int, tuple[Timer, ...]]] = [(0, ())]
    entered: dict[int, set[tuple[Timer, ...]]] = {}
    while pending:
        block, running = pending.pop()
        states = entered.setdefault(block, set())
        if running in states or len(states) > 1 or len(running) > _DEEPEST:
            continue
        states.add(running)
        for index in blocks[block].indexes:
            if timer := calls.get(index):
                running = running[:-1] if running[-1:] == (timer,) else (*running, timer)
            owner = running[-1] if running else None
            # Code that two ops share is neither's.
            found[items[index].address] = owner if found.get(items[index].address, owner) == owner else None
        pending += [(following, running) for following in blocks[block].successors]
    return {address: timer for address, timer in found.items() if timer}


def timed_instructions(binary: Binary) -> dict[int, Timer]:
    """By address."""
    functions = binary.functions if binary.architecture in ARCHITECTURES else []
    return {at: timer for each in functions for at, timer in _timed(binary.architecture, each).items()}
