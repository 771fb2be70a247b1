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
from opblame.tools.tensorflow.dialect.module_text import with_location
from opblame.tools.tensorflow.dialect.parser import parse
from opblame.tools.tensorflow.dialect.variables import INITIALIZER

_VALUE_USE = re.compile(rf"{VALUE.pattern}(?:#\d+)?")


class TfCutter:
    """Implements `Cutter` for the top-level ops of one function, by copying lines of the normal form."""

    suffix = ".mlir"

    def __init__(self, normal_form: str, function: str, source: Listing, nodes: Sequence[Node]) -> None:
        self._lines = normal_form.split("\n")
        self._module = parse(normal_form)
        self._entry = self._module.functions[function]
        body = self._entry.body
        self._types = dict(body.arguments)
        for op in body.ops:
            self._types.update(op.results)

        self.graph = Graph(inputs=list(body.arguments), outputs=body.returned)
        self.nodes_by_op: list[tuple[str, ...]] = []
        for op in body.ops:
            names = self._node_names(op, source, nodes)
            self.nodes_by_op.append(names)
            self.graph.ops.append(
                Op(names[0], op.kind.removeprefix("tf."), op.used_values(), list(op.results))
            )
        state_tokens = self._chain_stateful_ops()
        handles = [name for name, value_type in self._types.items() if value_type.is_handle]
        self.opaque: Collection[str] = {*state_tokens, *handles}

    def _node_names(self, op: Operation, source: Listing, nodes: Sequence[Node]) -> tuple[str, ...]:
        """Returns the names of an op's node and of all the nodes that it can run."""
        names = []
        for inner in self._module.reachable_ops([op]):
            names += [nodes[node].name for node in source[inner.line].nodes]
        return tuple(dict.fromkeys(names))

    def _chain_stateful_ops(self) -> list[str]:
        """Passes a token from each op that uses a resource to the next, and returns the tokens' names.

        Otherwise only their order would connect a read of a variable with the writes before it.
        """
        tokens: list[str] = []
        for op, graph_op in zip(self._entry.body.ops, self.graph.ops, strict=True):
            if any(self._types[name].dtype == "resource" for name in graph_op.inputs):
                if tokens:
                    graph_op.inputs.append(tokens[-1])
                tokens.append(f"state {op.line}")
                graph_op.outputs.append(tokens[-1])
        return tokens

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Writes a piece, and returns the names of its inputs. With a seed, its weights are random."""
        ops = [self._entry.body.ops[index] for index in sorted(piece.ops)]
        initializer_ops = self._initializer_ops(ops)
        lines = list(self._lines)
        if seed is not None:
            random = np.random.default_rng(seed)
            for op in self._module.reachable_ops([*ops, *initializer_ops]):
                lines[op.line - 1] = _with_random_weights(lines[op.line - 1], op, random)

        module_header = lines[0]
        text = [module_header, *self._entry_lines(piece, values, lines)]
        for function in self._module.called_functions(ops):
            header, *body = lines[function.line - 1 : function.last_line]
            text += [header.replace("func.func @", "func.func private @", 1), *body]
        if initializer_ops:
            text.append(f"  func.func private @{INITIALIZER}() {{")
            text += [lines[op.line - 1] for op in initializer_ops]
            text += ["    return", "  }"]
        text.append("}\n")
        path.write_text(without_file_folders("\n".join(text)), encoding="utf-8")
        return [f"arg{index}" for index in range(len(piece.inputs))]

    def _entry_lines(self, piece: Piece, values: Mapping[str, Any], lines: list[str]) -> list[str]:
        """Returns the function that takes the piece's inputs, and holds its fixed values as constants."""
        new_names = {name: f"%piece{index}" for index, name in enumerate([*piece.inputs, *piece.fixed])}
        arguments = ", ".join(f"{new_names[name]}: {self._types[name].text}" for name in piece.inputs)
        result_types = ", ".join(self._types[name].text for name in piece.outputs)
        text = [f"  func.func @{quote(self._entry.name)}({arguments}) -> ({result_types}) {{"]
        for name in piece.fixed:
            value_type = self._types[name]
            value = dense_text(values[name], value_type)
            text.append(f'    {new_names[name]} = "tf.Const"() {{value = {value}}} : () -> {value_type.text}')
        for index in sorted(piece.ops):
            op = self._entry.body.ops[index]
            text += [_rename_values(line, new_names) for line in lines[op.line - 1 : op.last_line]]
            text[-1] = with_location(text[-1], quote(self.graph.ops[index].name))
        text.append(f"    return {', '.join(piece.outputs)} : {result_types}")
        text.append("  }")
        return text

    def _initializer_ops(self, ops: list[Operation]) -> list[Operation]:
        """Returns the ops that give their first values to the variables that these ops use."""
        if INITIALIZER not in self._module.functions:
            return []
        variables = {op.attributes.get("shared_name") for op in self._module.reachable_ops(ops)}
        initializer = self._module.functions[INITIALIZER].body.ops
        # A variable's constant, handle and assignment share one name.
        names = {op.name for op in initializer if op.attributes.get("shared_name", "") in variables}
        return [op for op in initializer if op.name in names]


def _rename_values(line: str, new_names: Mapping[str, str]) -> str:
    if "dense<" in line:  # A constant uses no value, and its line may be huge.
        return line
    return _VALUE_USE.sub(lambda use: new_names.get(use[0], use[0]), line)


def _with_random_weights(line: str, op: Operation, random: np.random.Generator) -> str:
    value = op.attributes.get("value")
    if op.kind not in CONSTANTS or not isinstance(value, Dense):
        return line
    dtype = "object" if value.type.dtype == "string" else value.type.dtype.removeprefix("q")
    original = to_array(value, dtype_named(dtype))
    replacement = seeded_like(original, random)
    if replacement is original:
        return line
    return line.replace(f"dense<{value.values}> : {value.type.text}", dense_text(replacement, value.type))
