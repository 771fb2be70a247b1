"""Reads the text of an NVTX range, which is an op if PyTorch's `emit_nvtx` made it, and otherwise a scope."""

import json
import re
from typing import NamedTuple

from opblame.formats.timeline.events import EventName, Timeline, input_shapes
from opblame.formats.timeline.roles import Role, role_of
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.privacy import without_paths

_OP_FIELD = re.compile(r", (?:seq|op_id|stashed seq|sizes) = ")
_SEQUENCE_NUMBER = re.compile(r", (?:stashed )?seq = (\d{1,18})")
_SIZES = re.compile(r", sizes = (\[[\[\]\d, ]*\])")
_BACKWARD = re.compile(r"Backward\d*$|^autograd::engine::|^torch::autograd::")
_RANGE_ROLES = (Role.OP, Role.WRAPPER, Role.ANNOTATION, Role.STEP)


class ParsedRange(NamedTuple):
    """This is what the text of a range says."""

    name: int
    sequence_number: int
    """It is -1 if there is none."""
    is_backward: bool


class NvtxNames:
    """Gives the names of ranges their numbers in a timeline."""

    def __init__(self, timeline: Timeline) -> None:
        self._names = timeline.names
        self._known: dict[tuple[str, bool, str], tuple[int, bool] | None] = {}

    def parse(self, text: str) -> ParsedRange | None:
        """Returns None for a range that only repeats another."""
        fields = _OP_FIELD.search(text)
        sizes = fields and _SIZES.search(text, fields.start())
        key = text[: fields.start()] if fields else text, bool(fields), sizes[1] if sizes else ""
        if key not in self._known:
            self._known[key] = self._number(*key)
        known = self._known[key]
        if known is None:
            return None
        number = fields and _SEQUENCE_NUMBER.search(text, fields.start())
        return ParsedRange(known[0], int(number[1]) if number else -1, known[1])

    def _number(self, full_name: str, is_op: bool, sizes: str) -> tuple[int, bool] | None:
        role, text = role_of("cpu_op" if is_op else "user_annotation", full_name)
        if role not in _RANGE_ROLES or not full_name:
            return None
        try:
            shapes = input_shapes(json.loads(sizes or "null"))
        except ValueError:
            shapes = ""
        operands = f"[{sizes},null]" if shapes and kind_of_op(text) in CONTRACTIONS else ""
        name = EventName(role, without_paths(text), shapes, operands=operands)
        return self._names[name], bool(_BACKWARD.search(full_name))
