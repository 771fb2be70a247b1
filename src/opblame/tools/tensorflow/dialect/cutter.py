"""Writes a part of a function of TensorFlow's dialect as a module of its own."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opblame.formats.mlir.syntax import VALUE, quote
from opblame.formats.seeded_values import seeded_like
from opblame.model.compilation import Listing, Node
from opblame.model.dtypes import dtype_named
from opblame.model.graph import Graph, Op
from opblame.model.piece import Piece
from opblame.model.privacy import without_file_folders
from opblame.tools.tensorflow.dialect.dense_values import dense_text, to_array
from opblame.tools.tensorflow.dialect.module import CONSTANTS, Dense, Operation
from opblame.tools.tensorflow.dialect.module_text import relocated
from opblame.tools.tensorflow.dialect.parser import parse
from opblame.tools.tensorflow.dialect.variables import INITIALIZER

_USE = re.compile(rf"{VALUE.pattern}(?:#\d+)?")


class TfCutter:
    suffix = ".mlir"

    def __init__(self, normal_form: str, function: str, source: Listing, nodes: Sequence[Node]) -> None:
        self._lines, self._module = normal_form.split("\n"), parse(normal_form)
        self._entry = self._module.functions[function]
        body = self._entry.body
        self._types = {
            **body.arguments,
            **{name: kind for op in body.ops for name, kind in op.results.items()},
        }
        self.graph, handles = Graph(list(body.arguments), body.returned), []
        self.nodes_by_op: list[tuple[str, ...]] = []
        last: list[str] = []
        for op in body.ops:
            inside = self._module.within([op])
            names = tuple(
                dict.fromkeys(nodes[node].name for each in inside for node in source[each.line].nodes)
            )
            made = Op(names[0], op.kind.removeprefix("tf."), op.reads(), list(op.results))
            if any(self._types[name].dtype == "resource" for name in made.inputs):
                # Nothing but their order ties a read of a variable to the writes before it.
                made.inputs, last = made.inputs + last, [f"state {op.line}"]
                made.outputs += last
                handles += last
            self.graph.ops.append(made)
            self.nodes_by_op.append(names)
        self.opaque: Collection[str] = {
            *handles,
            *(name for name, kind in self._types.items() if kind.is_handle),
        }

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        ops = [self._entry.body.ops[index] for index in sorted(piece.ops)]
        lines = list(self._lines)
        random = np.random.default_rng(seed)
        initial = self._initial_ops(ops)
        for op in self._module.within([*ops, *initial]) if seed is not None else ():
            lines[op.line - 1] = _made_up(lines[op.line - 1], op, random)
        renamed = {name: f"%piece{index}" for index, name in enumerate([*piece.inputs, *piece.fixed])}

        def typed(names: Sequence[str]) -> list[str]:
            return [self._types[name].text for name in names]

        arguments = ", ".join(map("{}: {}".format, renamed.values(), typed(piece.inputs)))
        results = ", ".join(typed(piece.outputs))
        text = [lines[0], f"  func.func @{quote(self._entry.name)}({arguments}) -> ({results}) {{"]
        for name, kind in ((name, self._types[name]) for name in piece.fixed):
            value = dense_text(values[name], kind)
            text.append(f'    {renamed[name]} = "tf.Const"() {{value = {value}}} : () -> {kind.text}')
        for index, op in zip(sorted(piece.ops), ops, strict=True):
            own = lines[op.line - 1 : op.last_line]
            own = [
                line if "dense<" in line else _USE.sub(lambda v: renamed.get(v[0], v[0]), line)
                for line in own
            ]
            text += [*own[:-1], relocated(own[-1], quote(self.graph.ops[index].name))]
        text += [f"    return {', '.join(piece.outputs)} : {results}", "  }"]
        for function in self._module.reached(ops):
            first, *rest = lines[function.line - 1 : function.last_line]
            text += [first.replace("func.func @", "func.func private @", 1), *rest]
        if initial:
            own = [lines[op.line - 1] for op in initial]
            text += [f"  func.func private @{INITIALIZER}() {{", *own, "    return", "  }"]
        path.write_text(without_file_folders("\n".join([*text, "}\n"])), encoding="utf-8")
        return [f"arg{index}" for index in range(len(piece.inputs))]

    def _initial_ops(self, ops: list[Operation]) -> list[Operation]:
        """The ops that give their values to the variables that these ops name."""
        if INITIALIZER not in self._module.functions:
            return []
        named = {op.attributes.get("shared_name") for op in self._module.within(ops)}
        body = self._module.functions[INITIALIZER].body.ops
        used = {op.name for op in body if op.attributes.get("shared_name", "") in named}
        return [op for op in body if op.name in used]


def _made_up(line: str, op: Operation, random: np.random.Generator) -> str:
    value = op.attributes.get("value")
    if op.kind not in CONSTANTS or not isinstance(value, Dense):
        return line
    dtype = "object" if value.type.dtype == "string" else value.type.dtype.removeprefix("q")
    old = to_array(value, dtype_named(dtype))
    new = seeded_like(old, random)
    return (
        line
        if new is old
        else line.replace(f"dense<{value.values}> : {value.type.text}", dense_text(new, value.type))
    )
