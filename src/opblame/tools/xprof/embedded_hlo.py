"""Prints the modules that a profile embeds as one listing of HLO. No value of a constant is read."""

import re
from collections.abc import Sequence
from typing import Any

from opblame.model.python_lines import MAX_FRAMES, Frame, Stack
from opblame.tools.xla.hlo import Computation, HloModule, Instruction

_TUPLE = 13
_ELEMENT_TYPES = {
    **{1: "pred", 2: "s8", 3: "s16", 4: "s32", 5: "s64", 6: "u8", 7: "u16", 8: "u32", 9: "u64"},
    **{10: "f16", 11: "f32", 12: "f64", 15: "c64", 16: "bf16", 17: "token", 18: "c128", 21: "s4", 22: "u4"},
    **{19: "f8e5m2", 20: "f8e4m3fn", 24: "f8e5m2fnuz", 25: "f8e4m3fnuz", 32: "f4e2m1fn", 33: "f8e8m0fnu"},
}
_ROLES = {"fusion": ("calls",), "while": ("body", "condition"), "conditional": ()}
"""An instruction's called computations have these roles. Those of a conditional are its branches."""


def _type_text(shape: Any) -> str:
    if shape.element_type == _TUPLE:
        return f"({', '.join(map(_type_text, shape.tuple_shapes))})"
    return f"{_ELEMENT_TYPES.get(shape.element_type, 'opaque')}[{','.join(map(str, shape.dimensions))}]"


def _item(items: Sequence[Any], number: int) -> Any:
    """Returns an item of one of the tables of frames, which count from 1, or None if there is none."""
    return items[number - 1] if 0 < number <= len(items) else None


def _frames(metadata: Any, index: Any) -> Stack:
    frames: list[Frame] = []
    frame_id = metadata.frame_id
    while (frame := _item(index.frames, frame_id)) is not None and len(frames) < MAX_FRAMES:
        location = _item(index.locations, frame.location_id)
        if location is None or not (file := _item(index.files, location.file_id)):
            break
        frames.append(Frame(file, location.line, _item(index.functions, location.function_id) or ""))
        frame_id = frame.parent_id if frame.parent_id < frame_id else 0
    if not frames and metadata.source_file.endswith(".py"):
        return (Frame(metadata.source_file, metadata.source_line),)
    return tuple(reversed(frames))


def _called(opcode: str, names: list[str]) -> dict[str, str]:
    roles = _ROLES.get(opcode, ("to_apply",))
    return {
        roles[index] if index < len(roles) else f"branch{index}": name for index, name in enumerate(names)
    }


class EmbeddedHlo:
    """Gathers modules into `hlo`, whose entry has the instructions of all their entries.

    Modules use the same names, so an instruction goes by `module:name`. The text has the plain names.
    """

    def __init__(self) -> None:
        self.hlo = HloModule()

    def _add_line(self, text: str) -> int:
        self.hlo.texts.append(text)
        return len(self.hlo.texts)

    def _start_computation(self, name: str, header: str) -> Computation:
        computation = Computation(name, self._add_line(f"{header} {{"))
        self.hlo.computations[name] = computation
        return computation

    def _end_computation(self, computation: Computation, is_entry: bool) -> None:
        self._add_line("}")
        if is_entry:
            self.hlo.entry.instructions += computation.instructions
            self.hlo.entry.root = computation.root

    def add_module(self, title: str, module: Any) -> None:
        """Adds the computations of a `Module` message, which lists each before those that call it."""
        self._add_line(f"HloModule {title}")
        earlier: dict[int, str] = {}
        for stated in module.computations:
            is_entry = stated.id == module.entry_id
            computation = self._start_computation(
                f"{title}:{stated.name}", f"{'ENTRY ' if is_entry else ''}%{stated.name}"
            )
            names = {instruction.id: instruction.name for instruction in stated.instructions}
            computation.root = f"{title}:{names.get(stated.root_id, '')}"
            for instruction in stated.instructions:
                operands = [names[number] for number in instruction.operand_ids if number in names]
                called = _called(
                    instruction.opcode, [earlier[each] for each in instruction.called_ids if each in earlier]
                )
                root = "ROOT " if instruction.id == stated.root_id else ""
                computation.instructions.append(
                    self._add_instruction(title, instruction, root, operands, called, module)
                )
            self._end_computation(computation, is_entry)
            earlier[stated.id] = stated.name

    def _add_instruction(
        self, title: str, stated: Any, root: str, operands: list[str], called: dict[str, str], module: Any
    ) -> Instruction:
        attributes = "".join(f", {role}=%{name}" for role, name in called.items())
        if stated.custom_call_target:
            attributes += f', custom_call_target="{stated.custom_call_target}"'
        type_text = _type_text(stated.shape)
        arguments = ", ".join(f"%{name}" for name in operands)
        return Instruction(
            name=f"{title}:{stated.name}",
            opcode=stated.opcode,
            type=type_text,
            operands=[f"{title}:{name}" for name in operands],
            called={role: f"{title}:{name}" for role, name in called.items()},
            op_name=stated.metadata.op_name,
            op_type=stated.metadata.op_type,
            line=self._add_line(
                f"  {root}%{stated.name} = {type_text} {stated.opcode}({arguments}){attributes}"
            ),
            attributes=attributes,
            frames=_frames(stated.metadata, module.frame_index),
        )

    def add_named_only(self, ops: Sequence[tuple[str, str, str]]) -> None:
        """Adds ops of which only the events tell. Each has its own name, its framework's, and its type."""
        computation = self._start_computation("", "not in the profile's HLO")
        for name, op_name, op_type in ops:
            opcode = op_type or re.sub(r"^.*:|[._]\d+$", "", name)
            line = self._add_line(f"  {name} = {opcode}()")
            computation.instructions.append(Instruction(name, opcode, "", [], {}, op_name, op_type, line, ""))
        self._end_computation(computation, is_entry=True)
