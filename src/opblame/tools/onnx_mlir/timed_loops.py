"""The module after onnx-mlir has made loops of all ops, with a timer around each op's.

LLVM gives line 0 to an op whose location is fused, and refuses debug information for one that is a name. So
this text is compiled again without its locations, and the line table then points at its own lines.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from opblame.formats.mlir.document import ALIAS_NAME, Document, read_document
from opblame.formats.mlir.onnx_dialect import Timer
from opblame.formats.mlir.op_roles import Role, role
from opblame.formats.mlir.syntax import STRING, split_locations, unquote, without_weights
from opblame.model.compilation import Listing
from opblame.tools.onnx_mlir.timers import CONSTANT_OPS, Owners, leading_first

TIMER_OP = "krnl.runtime_instrument"

_ALIAS = re.compile(rf"{ALIAS_NAME} = (loc\()?")
_NODE_NAME, _OP_NAME = (re.compile(rf"(?<={key} = ){STRING}") for key in ("nodeName", "opName"))
_TAG = re.compile(r"\btag = (\d+)")
_BEFORE = 1


class Timed(NamedTuple):
    timer: Timer
    line: int
    """Of the call that starts it."""
    lines: list[int]
    """Of the ops up to the one that stops it, but for those of inner timers."""
    within: int | None


def _timer(text: str) -> Timer | None:
    op, name = (
        (pattern.search(text) for pattern in (_OP_NAME, _NODE_NAME))
        if f'{TIMER_OP}"' in text
        else (None, None)
    )
    return (unquote(op[0]), unquote(name[0]) if name else "") if op else None


def _starts(text: str) -> bool:
    tag = _TAG.search(text.rpartition("opName")[2])
    return bool(tag and int(tag[1]) & _BEFORE)


def _without_idle_timers(lines: Iterable[str]) -> Iterator[str]:
    """Those of constants, and of an op whose work has gone into the loop of the op before."""
    waiting = None
    for line in lines:
        timer = _timer(line)
        if timer and timer[0] in CONSTANT_OPS:
            continue
        if waiting and timer and not _starts(line):
            waiting = None
            continue
        if waiting:
            yield waiting
        waiting = line if timer and _starts(line) else None
        if not waiting:
            yield line


def without_locations(located: Path, bare: Path) -> Document:
    """Writes `bare`, whose lines are numbered as the document's are.

    There, a timer is named by its number, since a report cuts a long name off.
    """
    body, aliases, opening = [], [], ""
    numbers, running = count(), list[int]()
    with (
        located.open(encoding="utf-8", errors="replace") as source,
        bare.open("w", encoding="utf-8") as target,
    ):
        for line in _without_idle_timers(filter(None, map(str.rstrip, source))):
            if alias := _ALIAS.match(line):
                aliases.append(line)
                opening += "" if alias[1] else f"{line} "
                continue
            text = split_locations(line)[0]
            if _timer(line):
                running += [next(numbers)] if _starts(line) else []
                text = _NODE_NAME.sub(f'"{running[-1] if _starts(line) else running.pop()}"', text)
            body.append(without_weights(line))
            target.write(f"{opening}{text}\n")
            opening = ""
    return read_document("\n".join(body), "\n".join(aliases))


def timed_ops(listing: Listing) -> list[Timed]:
    found: list[Timed] = []
    running: list[int] = []
    for number, line in listing:
        if line.op == TIMER_OP and (timer := _timer(line.text)):
            if _starts(line.text):
                found.append(Timed(timer, number, [], running[-1] if running else None))
                running.append(len(found) - 1)
            else:
                running.pop()
        elif running and line.op:
            found[running[-1]].lines.append(number)
    return found


def owners(timed: Timed, listing: Listing, source: Listing) -> Owners:
    """A chain of elementwise ops is one loop under the first one's timer, and each keeps its location."""
    working = (
        listing[n] for n in timed.lines if listing[n].basis == "exact" and role(listing[n].op) >= Role.COMPUTE
    )
    own, lines = listing[timed.line], {origin for line in working for origin in line.origins}
    lead = leading_first(source, own.origins)
    nodes = list(dict.fromkeys([*lead, *leading_first(source, list(lines))]))
    return nodes, (own.basis or "inferred") if nodes else None
