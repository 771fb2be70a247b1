"""Names the stream dialect's commands, and follows calls and loops in the host code that issues them."""

import re

from opblame.formats.mlir.syntax import VALUE, symbols
from opblame.model.compilation import Listing

EXECUTE = "stream.cmd.execute"
DISPATCH = "stream.cmd.dispatch"
FILL = "stream.cmd.fill"
COPY = "stream.cmd.copy"
COMMANDS = (DISPATCH, FILL, COPY)

MODULE_LINE = 1
"""The outermost module opens on this line, so it is the parent of each host function."""
OPERAND = rf"{VALUE.pattern}(?:#\d+)?"
"""A pattern for a value such as `%0`, or one of several results such as `%0#1`."""

_CAPTURE = re.compile(rf"({OPERAND}) as ({OPERAND})")
_BLOCK_LABEL = re.compile(r"\^\w+")


def captured_values(execute_text: str) -> dict[str, str]:
    """Returns the outer name of each value that goes by a name such as `%arg7` inside an execution region."""
    return {inner: outer for outer, inner in _CAPTURE.findall(execute_text)}


def kernel_name(dispatch_text: str) -> str:
    """Returns the kernel of a dispatch, which names it as `@executable::@kernel`."""
    return symbols(dispatch_text)[1]


def functions_run_by(listing: Listing, entry: str) -> list[int]:
    """Returns the lines of the host functions that a call of `entry` can reach."""
    function_lines = {
        symbols(line.text)[0]: number
        for number, line in listing
        if line.parent == MODULE_LINE and line.op.endswith(".func")
    }
    if entry not in function_lines:
        return []
    reached = [function_lines[entry]]
    for function in reached:  # The list grows as callees are found.
        for number in listing.inside(function):
            line = listing[number]
            if not line.op.endswith("call"):
                continue
            callee = function_lines.get(symbols(line.text)[0])
            if callee and callee not in reached:
                reached.append(callee)
    return sorted(reached)


def lines_in_loops(listing: Listing, function: int) -> set[int]:
    """Returns the lines of a function that can run more than once in a call."""
    label_lines: dict[str, int] = {}
    in_loops: set[int] = set()
    for number in listing.inside(function):
        line = listing[number]
        if line.op in ("scf.for", "scf.while"):
            in_loops.update(listing.inside(number))
        elif line.op.startswith("cf."):
            # A branch to a label that was seen before is a back edge.
            for target in label_lines.keys() & _BLOCK_LABEL.findall(line.text):
                in_loops.update(range(label_lines[target], number))
        elif line.parent == function and (label := _BLOCK_LABEL.match(line.text.lstrip())):
            label_lines[label[0]] = number
    return in_loops
