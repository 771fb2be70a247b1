"""The events of a trace that belong to one module. Instructions of other modules have the same names."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opblame.formats.chrome.op_times import TracedOp, XlaModule


class OwnEvents(NamedTuple):
    ops: list[TracedOp]
    doubt: str
    """Why they may hold the time of another module too. It is empty if they do not."""


def _programs(ops: Sequence[TracedOp], name: str) -> set[str]:
    return {op.module.program for op in ops if op.module and op.module.name == name}


def own_events(
    ops: Sequence[TracedOp], module: XlaModule, instructions: Collection[str], others: Collection[XlaModule]
) -> OwnEvents:
    """`others` are the dumped modules that share the name of an instruction with this one."""
    if not any(op.module for op in ops):
        doubt = "its events name no module, and others have instructions of the same names" if others else ""
        return OwnEvents([op for op in ops if op.type in instructions], doubt)
    programs = _programs(ops, module.name)
    has_namesake = any(other.name == module.name for other in others)
    if module.program and module.program in programs:
        programs, has_namesake = {module.program}, False
    elif "" not in programs and module.program and (has_namesake or len(programs) > 1):
        return OwnEvents([], "")
    named = [
        op for op in ops if op.module and op.module.name == module.name and op.module.program in programs
    ]
    own = [op for op in named if op.type in instructions]
    if has_namesake or len(programs) > 1 or len(own) < len(named):
        return OwnEvents(
            own, f"{module.name} was compiled more than once, and the events do not say which ran"
        )
    return OwnEvents(own, "")


def other_modules(ops: Sequence[TracedOp], own: Sequence[TracedOp]) -> Counter[str]:
    """Returns the nanoseconds of all other instructions, by module."""
    counted = set(map(id, own))
    times: Counter[str] = Counter()
    for op in ops:
        if op.module and id(op) not in counted:
            times[op.scope] += op.nanoseconds
    return times
