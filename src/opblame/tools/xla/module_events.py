"""Picks the events of one module out of a trace. Instructions of other modules may have the same names."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opblame.formats.timeline.events import XlaModule
from opblame.formats.timeline.op_times import TracedOp


class ModuleEvents(NamedTuple):
    """The traced ops that count for one module. An op's `type` is the name of its instruction."""

    ops: list[TracedOp]
    doubt: str = ""
    """Why they may hold the time of another module too. It is empty if they do not."""


def events_of_module(
    ops: Sequence[TracedOp],
    module: XlaModule,
    instructions: Collection[str],
    lookalikes: Collection[XlaModule],
) -> ModuleEvents:
    """Returns the ops of `module`. `lookalikes` are the dumped modules that share an instruction's name."""
    if not any(op.module for op in ops):
        matched = [op for op in ops if op.type in instructions]
        if lookalikes:
            doubt = "the events name no module, and other modules have instructions of the same names"
            return ModuleEvents(matched, doubt)
        return ModuleEvents(matched)

    # A program is one compilation of a module. Its id is empty where the trace or the dump gives none.
    programs = {op.module.program for op in ops if op.module and op.module.name == module.name}
    is_ambiguous = len(programs) > 1 or any(other.name == module.name for other in lookalikes)
    if module.program:
        if module.program in programs:
            programs = {module.program}
            is_ambiguous = False
        elif is_ambiguous and "" not in programs:  # The events are all of other compilations.
            return ModuleEvents([])

    candidates = [
        op for op in ops if op.module and op.module.name == module.name and op.module.program in programs
    ]
    matched = [op for op in candidates if op.type in instructions]
    if is_ambiguous or len(matched) < len(candidates):
        doubt = f"{module.name} was compiled more than once, and the events do not say which ran"
        return ModuleEvents(matched, doubt)
    return ModuleEvents(matched)


def time_of_other_modules(ops: Sequence[TracedOp], counted: Sequence[TracedOp]) -> Counter[str]:
    """Returns the nanoseconds of the instructions that are not among `counted`, by module."""
    counted_ids = {id(op) for op in counted}
    nanoseconds: Counter[str] = Counter()
    for op in ops:
        if op.module and id(op) not in counted_ids:
            nanoseconds[op.scope] += op.nanoseconds
    return nanoseconds
