"""Questions about the lines of a schedule, whose ops may be of any of a compiler's low-level dialects."""

import re
from functools import cache


@cache
def manages_memory(op: str) -> bool:
    """Returns whether a line of a schedule only takes, returns or renames storage."""
    return bool(
        re.fullmatch(
            r"(de)?allocactivation|tensorview|touch|bitcast|stream\.(resource\.\w+|tensor\.(im|ex)port)"
            r"|stream\.cmd\.(flush|invalidate|discard)",
            op,
        )
    )


@cache
def is_control(op: str) -> bool:
    """Returns whether a line of a schedule only holds or orders others."""
    return bool(
        re.fullmatch(r"stream\.cmd\.(execute|concurrent|serial)|(s?cf|util|func)\..*|.*\.func|.*module", op)
    )
