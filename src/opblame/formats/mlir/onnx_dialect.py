"""Works out which of the model's nodes is meant by the name that onnx-mlir gives an op.

An op that a pass made gets the names in its location, joined by `-`, and a counter: `conv2_6`, `bn2-conv2_1`.
If its location has no name, it gets its type, after the name of *another* node if that feeds it:
`relu1_onnx.Im2Col_6`. Lowering wraps a location in the op's type, which then looks like a name.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.locations import LocationIndex
from opblame.formats.mlir.syntax import unquote
from opblame.model.compilation import Basis

HAS_ONNX_DIALECT = re.compile(rb'(?<!torch\.operator )"onnx\.\w+"\(|onnx-mlir\.|= onnx\.Constant')
"""Finds a sign that onnx-mlir wrote a module. IREE's importer wraps the same names in `torch.operator`."""

SourceLines = tuple[tuple[int, ...], Basis | None]
"""The source lines that a name stands for, and how well that is known."""
Timer = tuple[str, str]
"""An op's type and its name, which together identify its timer. One name may belong to two ops."""

_NAME_ATTRIBUTE = "onnx_node_name"
_STATED_NAME = re.compile(rf"{_NAME_ATTRIBUTE} = ({STRING})")
_OP_TYPE = re.compile(r"(?:onnx|zhigh)\.[A-Z][A-Za-z0-9]*")
_MADE_UP_NAME = re.compile(rf"(?:.*_)?{_OP_TYPE.pattern}_\d+|NOTSET")
_NAME_WITH_COUNTER = re.compile(r"(?P<stem>.+)_(?P<counter>\d{1,9})", re.DOTALL)
_DIALECT_AFFIX = re.compile(r"^onnx\.|(?:SingleOut|InferenceMode|V\d+)$")
_MAX_JOINED_NAMES = 64


def stated_name(text: str) -> str | None:
    """Returns the `onnx_node_name` of the op on this line, if it has one."""
    if _NAME_ATTRIBUTE not in text:
        return None
    match = _STATED_NAME.search(text)
    return unquote(match[1]) if match else None


def is_wrapper(name: str) -> bool:
    """Says whether a name in a location is only the op's type, which lowering wrapped around it."""
    return bool(_OP_TYPE.fullmatch(name))


def is_made_up(name: str) -> bool:
    """Says whether onnx-mlir made the name up, so that it says nothing of the op's own node."""
    return bool(_MADE_UP_NAME.fullmatch(name))


def onnx_type(op: str) -> str:
    """Returns an op's type as the ONNX standard spells it."""
    return _DIALECT_AFFIX.sub("", op)


def _lines_of_joined_names(index: LocationIndex, stem: str) -> tuple[int, ...]:
    """Splits `a-b-c` into known names and returns their lines, or nothing if it cannot be split so.

    A node's own name may have a `-` too, so the longest name that is known is tried first.
    """
    parts = stem.split("-", _MAX_JOINED_NAMES)
    lines_of_suffix: dict[int, tuple[int, ...]] = {len(parts): ()}  # The key is the suffix's first part.
    for start in reversed(range(len(parts))):
        for end in sorted(lines_of_suffix, reverse=True):
            if lines := index.lines("-".join(parts[start:end])):
                lines_of_suffix[start] = (*lines, *lines_of_suffix[end])
                break
    return lines_of_suffix.get(0, ())


def named_lines(index: LocationIndex, op: str, name: str) -> SourceLines:
    """Returns the source lines that an op of this type and name stands for, and how well that is known.

    A generated name may be another node's real one. That node is preferred only if it has the op's type.
    """
    same_name = index.lines(name)
    if any(onnx_type(index.listing[line].op) == onnx_type(op) for line in same_name):
        return same_name, "exact"
    with_counter = _NAME_WITH_COUNTER.fullmatch(name)
    if with_counter and not is_made_up(name):
        lines = _lines_of_joined_names(index, with_counter["stem"])
        if lines:
            return lines, "guessed"
    if same_name:
        return same_name, "exact"
    return (), None


def _stems_of_generated_names(ops: Sequence[tuple[str, str]]) -> set[str]:
    """Returns the names that onnx-mlir evidently added a counter to.

    Only a constant has such a name without a counter, or else two neighbours of different types share it.
    """
    stems = {name for op, name in ops if op == "onnx.Constant"}
    stems -= {name for op, name in ops if op != "onnx.Constant"}
    for (op, name), (next_op, next_name) in pairwise(ops):
        first = _NAME_WITH_COUNTER.fullmatch(name)
        second = _NAME_WITH_COUNTER.fullmatch(next_name)
        if first and second and first["stem"] == second["stem"] and name != next_name and op != next_op:
            stems.add(first["stem"])
    return stems


def likely_nodes(ops: Sequence[tuple[str, str]]) -> list[str]:
    """Guesses the node's name for each pair of a type and a name, where there is no model to look it up in.

    `Conv_3` may be a real name, so a counter is dropped only where there is evidence that it was added.
    """
    stems = _stems_of_generated_names(ops)
    nodes = []
    for _, name in ops:
        with_counter = _NAME_WITH_COUNTER.fullmatch(name)
        if with_counter and with_counter["stem"] in stems and not is_made_up(name):
            nodes.append(with_counter["stem"])
        else:
            nodes.append(name)
    return nodes
