"""Writes a part of an MLIR function as a module of its own."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from opblame.formats.mlir.op_roles import is_function
from opblame.formats.mlir.source_nodes import tensor_spec
from opblame.formats.mlir.syntax import symbols
from opblame.model.compilation import Listing, Node
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph, Op
from opblame.model.piece import Piece
from opblame.runtime.worker import Worker

_WHAT = "IREE's MLIR bindings"


class MlirCutter:
    suffix = ".mlir"

    def __init__(
        self, worker: Worker, content: Path, shown: Path, function: str, source: Listing, nodes: list[Node]
    ) -> None:
        self._worker, self._function = worker, function
        self._file = {"path": content, "shown": shown}
        worker.call(_WHAT, "load", **self._file)
        described = worker.call(_WHAT, "describe", function=function)
        start = next(n for n, line in source if is_function(line.op) and symbols(line.text)[:1] == [function])
        lines = [n for n in source.inside(start) if source[n].parent == start and source[n].op]
        *body, (_, returned, _) = described["ops"]
        types: dict[str, str] = described["types"]
        arguments = [name for name in types if name.startswith("arg")]
        if described["blocks"] > 1 or any(tensor_spec("", types[name]) is None for name in arguments):
            raise OpblameError(
                f"{shown}: function '{function}' has branches or buffers, and cannot be cut into pieces",
                "give the model in a form that takes tensors and has one block",
            )
        self.graph = Graph(arguments, returned)
        self.nodes_by_op: list[tuple[str, ...]] = []
        for (kind, inputs, outputs), line in zip(body, lines, strict=False):
            held = [*source[line].nodes, *source.nodes_of(source.inside(line))]
            names = tuple(dict.fromkeys(nodes[node].name for node in held))
            self.graph.ops.append(Op(names[0] if names else "", kind, inputs, outputs))
            self.nodes_by_op.append(names)
        self.opaque: Collection[str] = {
            name for name, text in types.items() if "tensor<" not in text or tensor_spec("", text) is None
        }

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        inputs = [*piece.inputs, *piece.fixed]
        ops = {index: self.graph.ops[index].name for index in piece.ops}
        self._worker.call(_WHAT, "load", **self._file)
        self._worker.call(
            _WHAT,
            "cut",
            function=self._function,
            ops=ops,
            inputs=inputs,
            outputs=piece.outputs,
            seed=seed,
            path=path,
        )
        return [f"arg{index}" for index in range(len(inputs))]
