"""Writes a part of an MLIR function as a module of its own. The worker's half is `function_cutting.py`."""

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

_WORKER_TITLE = "IREE's MLIR bindings"


def _body_lines(source: Listing, function: str) -> list[int]:
    """Returns the line of each op that stands directly in the function's body."""
    start = next(
        number for number, line in source if is_function(line.op) and symbols(line.text)[:1] == [function]
    )
    return [number for number in source.inside(start) if source[number].parent == start and source[number].op]


def _is_plain_tensor(type_text: str) -> bool:
    return "tensor<" in type_text and tensor_spec("", type_text) is not None


class MlirCutter:
    """The `Cutter` of a model in MLIR. Its graph has the ops that stand directly in one function's body."""

    suffix = ".mlir"

    def __init__(
        self, worker: Worker, content: Path, shown: Path, function: str, source: Listing, nodes: list[Node]
    ) -> None:
        self._worker = worker
        self._content = content
        self._shown = shown
        self._function = function

        self._load_module()
        description = worker.call(_WORKER_TITLE, "describe", function=function)
        types: dict[str, str] = description["types"]
        arguments = [name for name in types if name.startswith("arg")]
        if description["blocks"] > 1 or any(tensor_spec("", types[name]) is None for name in arguments):
            raise OpblameError(
                f"{shown}: function '{function}' has branches or buffers, and cannot be cut into pieces",
                "give the model in a form that takes tensors and has one block",
            )

        *body, return_op = description["ops"]
        self.graph = Graph(arguments, return_op["inputs"])
        self.nodes_by_op: list[tuple[str, ...]] = []
        self.opaque: Collection[str] = {name for name, text in types.items() if not _is_plain_tensor(text)}
        for op, line in zip(body, _body_lines(source, function), strict=False):
            node_ids = [*source[line].nodes, *source.nodes_of(source.inside(line))]
            names = tuple(dict.fromkeys(nodes[node].name for node in node_ids))
            self.graph.ops.append(Op(names[0] if names else "", op["type"], op["inputs"], op["outputs"]))
            self.nodes_by_op.append(names)

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Writes the piece to `path`, and returns the names of its inputs. Fixed values are inputs too."""
        inputs = [*piece.inputs, *piece.fixed]
        self._load_module()  # A cut destroys the module that the worker holds.
        self._worker.call(
            _WORKER_TITLE,
            "cut",
            function=self._function,
            ops={index: self.graph.ops[index].name for index in piece.ops},
            inputs=inputs,
            outputs=piece.outputs,
            seed=seed,
            path=path,
        )
        return [f"arg{index}" for index in range(len(inputs))]

    def _load_module(self) -> None:
        self._worker.call(_WORKER_TITLE, "load", path=self._content, shown=self._shown)
