"""Classifies the lines of a schedule, whose ops may be of any of a compiler's low-level dialects."""

from functools import cache

from opblame.model.op_kinds.kind import matches

_MEMORY_OPS = (
    "(de)?allocactivation|tensorview|touch",  # Glow
    "bitcast",  # XLA
    r"stream\.resource\.\w+|stream\.tensor\.(im|ex)port|stream\.cmd\.(flush|invalidate|discard)",  # IREE
)
_CONTROL_OPS = (
    r"stream\.cmd\.(execute|concurrent|serial)",  # IREE's regions of commands
    r"(s?cf|util|func)\..*",  # Control flow, calls and globals
    r".*\.func|.*module",  # Functions and modules of any dialect
)


@cache
def manages_memory(op: str) -> bool:
    """Returns whether a line of a schedule only takes, returns or renames storage."""
    return matches(_MEMORY_OPS, op)


@cache
def is_control(op: str) -> bool:
    """Returns whether a line of a schedule only holds or orders others."""
    return matches(_CONTROL_OPS, op)
