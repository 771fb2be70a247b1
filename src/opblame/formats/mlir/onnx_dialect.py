"""What onnx-mlir calls an op, and which of the model's nodes that means.

An op that a pass made gets the names in its location, joined by `-`, and a counter: `conv2_6`, `bn2-conv2_1`.
If its location has no name, it gets its type, after the name of *another* node if that feeds it:
`relu1_onnx.Im2Col_6`. Lowering wraps a location in the op's type, which then looks like a name.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from opblame.formats.mlir.locations import Index
from opblame.formats.mlir.syntax import STRING, unquote
from opblame.model.compilation import Basis

NAME_ATTRIBUTE = "onnx_node_name"

_STATED = re.compile(rf"{NAME_ATTRIBUTE} = ({STRING})")
_TYPE = r"(?:onnx|zhigh)\.[A-Z][A-Za-z0-9]*"
_WRAPPER = re.compile(_TYPE)
_MADE_UP = re.compile(rf"(?:.*_)?{_TYPE}_\d+|NOTSET")
_COUNTED = re.compile(r"(.+)_(\d{1,9})", re.DOTALL)
_RENAMED = re.compile(r"^onnx\.|(?:SingleOut|InferenceMode|V\d+)$")
_MOST_PARTS = 64

Found = tuple[tuple[int, ...], Basis | None]


def stated_name(text: str) -> str | None:
    found = _STATED.search(text) if NAME_ATTRIBUTE in text else None
    return unquote(found[1]) if found else None


def is_wrapper(name: str) -> bool:
    return bool(_WRAPPER.fullmatch(name))


def is_made_up(name: str) -> bool:
    """Whether it says nothing of the op's own node."""
    return bool(_MADE_UP.fullmatch(name))


def onnx_type(op: str) -> str:
    """As the standard spells it."""
    return _RENAMED.sub("", op)


def _joined(index: Index, stem: str) -> tuple[int, ...]:
    """A node's own name may have a `-` too, so the longest that is known is tried first."""
    parts = stem.split("-", _MOST_PARTS)
    rest: dict[int, tuple[int, ...]] = {len(parts): ()}
    for start in reversed(range(len(parts))):
        for end in sorted(rest, reverse=True):
            if lines := index.lines("-".join(parts[start:end])):
                rest[start] = (*lines, *rest[end])
                break
    return rest.get(0, ())


def named_lines(index: Index, op: str, name: str) -> Found:
    """A generated name may be another node's real one. That node is meant only if it has the op's type."""
    own = index.lines(name)
    if any(onnx_type(index.listing[line].op) == onnx_type(op) for line in own):
        return own, "exact"
    counted = None if is_made_up(name) else _COUNTED.fullmatch(name)
    if counted and (lines := _joined(index, counted[1])):
        return lines, "guessed"
    return own, "exact" if own else None


def likely_nodes(ops: Sequence[tuple[str, str]]) -> list[str]:
    """With no model: the node of each op and name. `Conv_3` may be a real name, so a counter is dropped only
    where a constant has the name without it, or the next op has it too and is of another type."""
    counted = [_COUNTED.fullmatch(name) for _, name in ops]
    stems = {name for op, name in ops if op == "onnx.Constant"}
    stems -= {name for op, name in ops if op != "onnx.Constant"}
    for ((op, _), a), ((other, _), b) in pairwise(zip(ops, counted, strict=True)):
        if a and b and a[1] == b[1] and a[2] != b[2] and op != other:
            stems.add(a[1])
    return [
        found[1] if found and found[1] in stems and not is_made_up(name) else name
        for (_, name), found in zip(ops, counted, strict=True)
    ]


Timer = tuple[str, str]
"""An op and its name. One name may belong to two ops."""


HAS_ONNX_DIALECT = re.compile(rb'(?<!torch\.operator )"onnx\.\w+"\(|onnx-mlir\.|= onnx\.Constant')
"""Finds a sign that onnx-mlir wrote a module. IREE's importer wraps the same names in `torch.operator`."""
