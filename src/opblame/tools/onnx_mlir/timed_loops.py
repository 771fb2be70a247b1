"""Reads the module after onnx-mlir has made loops of all ops, with a timer around the loops of each.

LLVM gives line 0 to an op whose location is fused, and refuses debug information for one that is a name. So
this text is compiled again without its locations, and the line table then points at its own lines.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.document import Document, read_document
from opblame.formats.mlir.elided_constants import without_weights
from opblame.formats.mlir.onnx_dialect import Timer
from opblame.formats.mlir.op_roles import Role, role
from opblame.formats.mlir.syntax import ALIAS_NAME, split_locations, unquote
from opblame.model.compilation import Listing
from opblame.tools.onnx_mlir.timers import CONSTANT_OPS, NO_NODES, OpNodes, nodes_leading_first

_TIMER_OP = "krnl.runtime_instrument"

_ALIAS = re.compile(rf"{ALIAS_NAME} = (?P<location>loc\()?")
_NODE_NAME = re.compile(rf"(?<=nodeName = ){STRING}")
_OP_NAME = re.compile(rf"(?<=opName = ){STRING}")
_TAG = re.compile(r"\btag = (\d+)")
_BEFORE_OP_BIT = 1
"""This bit of a timer's tag is set in the call before the op."""


class TimedOp(NamedTuple):
    """An op of the ONNX dialect, as the lines between two calls of a timer."""

    timer: Timer
    line: int
    """The line of the call that starts the timer."""
    body: list[int]
    """The lines of the ops up to the call that stops it, except for those inside inner timers."""
    within: int | None
    """The index of the timed op that holds this one, such as a loop."""


def _timer_of(text: str) -> Timer | None:
    """Returns the timer that a line calls, or None for any other line."""
    if f'{_TIMER_OP}"' not in text:
        return None
    op = _OP_NAME.search(text)
    if not op:
        return None
    name = _NODE_NAME.search(text)
    return unquote(op[0]), unquote(name[0]) if name else ""


def _starts_timer(text: str) -> bool:
    tag = _TAG.search(
        text.rpartition("opName")[2]
    )  # The node's name stands before that, and may be anything.
    return bool(tag and int(tag[1]) & _BEFORE_OP_BIT)


def _without_idle_timers(lines: Iterable[str]) -> Iterator[str]:
    """Drops the timers of constants, and those that stop as soon as they start.

    The latter are of an op whose work has gone into the loop of the op before.
    """
    pending_start = None
    for line in lines:
        timer = _timer_of(line)
        if timer and timer[0] in CONSTANT_OPS:
            continue
        is_start = timer is not None and _starts_timer(line)
        is_stop = timer is not None and not is_start
        if pending_start and is_stop:
            pending_start = None
            continue
        if pending_start:
            yield pending_start
            pending_start = None
        if is_start:
            pending_start = line
        else:
            yield line


class _TimerNumbers:
    """Numbers the timers in the order in which they start, which is that of their launches."""

    def __init__(self) -> None:
        self._count = 0
        self._running: list[int] = []

    def number_of_call(self, line: str) -> int:
        """Returns the number of the timer that the next call starts or stops."""
        if not _starts_timer(line):
            return self._running.pop()
        self._running.append(self._count)
        self._count += 1
        return self._running[-1]


def write_without_locations(located: Path, bare: Path) -> Document:
    """Copies the module `located` to `bare`. Returns it as a document, whose lines are numbered as `bare`'s.

    In `bare`, a timer is named by its number, since a report cuts a long name off.
    """
    body_lines = []
    alias_lines = []
    # A document's lines leave out the aliases. Those that `bare` still needs share the next op's line.
    pending_aliases = ""
    timer_numbers = _TimerNumbers()
    with (
        located.open(encoding="utf-8", errors="replace") as source,
        bare.open("w", encoding="utf-8") as target,
    ):
        non_blank_lines = filter(None, map(str.rstrip, source))
        for line in _without_idle_timers(non_blank_lines):
            if alias := _ALIAS.match(line):
                alias_lines.append(line)
                if not alias["location"]:
                    pending_aliases += f"{line} "
                continue
            text = split_locations(line)[0]
            if _timer_of(line):
                text = _NODE_NAME.sub(f'"{timer_numbers.number_of_call(line)}"', text)
            body_lines.append(without_weights(line))
            target.write(f"{pending_aliases}{text}\n")
            pending_aliases = ""
    return read_document("\n".join(body_lines), "\n".join(alias_lines))


def timed_ops(loops: Listing) -> list[TimedOp]:
    """Returns the timed ops in the order in which their timers start."""
    ops: list[TimedOp] = []
    running: list[int] = []
    for number, line in loops:
        timer = _timer_of(line.text) if line.op == _TIMER_OP else None
        if timer is None:
            if running and line.op:
                ops[running[-1]].body.append(number)
        elif _starts_timer(line.text):
            ops.append(TimedOp(timer, number, body=[], within=running[-1] if running else None))
            running.append(len(ops) - 1)
        else:
            running.pop()
    return ops


def nodes_of_timed_op(timed_op: TimedOp, loops: Listing, source: Listing) -> OpNodes:
    """Returns the nodes of the timer's own location, and then those of the ops that compute under it.

    A chain of elementwise ops is one loop under the first one's timer, and each keeps its location.
    """
    computed_origins: set[int] = set()
    for number in timed_op.body:
        line = loops[number]
        if line.basis == "exact" and role(line.op) >= Role.COMPUTE:
            computed_origins.update(line.origins)
    timer_call = loops[timed_op.line]
    ids = [*nodes_leading_first(source, timer_call.origins), *nodes_leading_first(source, computed_origins)]
    if not ids:
        return NO_NODES
    return OpNodes(list(dict.fromkeys(ids)), timer_call.basis or "inferred")
