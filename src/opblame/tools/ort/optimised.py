"""Reads a model that ONNX Runtime saved after optimising it, with the hints that its conventions give."""

import re
from pathlib import Path

import onnx

from opblame.build.matching.hints import NO_HINTS, HintedOp, Hints, with_hints
from opblame.formats.onnx.graph_reader import read_graph
from opblame.io.files import file_sha256
from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.tools.ort.sites import REORDER_OUTPUT, OpId

_BLOCKED_DOMAIN = "com.microsoft.nchwc"
_BLOCKED_LAYOUT = "NCHWc"
_BLOCKED_MARK = "_nchwc"
_BLOCKED_OP_NAME = re.compile(r"(?P<tensor>.+?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?", re.DOTALL)
_ACTIVATION_NODE_TYPES = {"HardSwish": ("HardSwish", "HardSigmoid", "Mul")}
"""A fused activation may stand for nodes of these types. Any other stands for a node of its own type."""


def tensor_in_name(op_name: str) -> str:
    """Returns the tensor that an NCHWc op is named after, or "" for any other op.

    The NCHWc rewrite renames tensors, but names each op after the tensor that it wrote at that time.
    """
    match = _BLOCKED_OP_NAME.fullmatch(op_name)
    return match["tensor"] if match else ""


def edgeless_op(name: str, op_id: OpId) -> HintedOp:
    """Returns an op that is known only from a profile's events. Its one hint is in their name."""
    hints = Hints(named_after=tensor_in_name(op_id.name))
    return HintedOp(name, op_id.type, inputs=[], outputs=[], hints=hints)


def _hints_for(op: Op) -> Hints:
    if "activation" not in op.attributes and _BLOCKED_MARK not in op.name:
        return NO_HINTS
    ends_with: tuple[str, ...] = ()
    if activation := op.attributes.get("activation", "").strip('"'):
        ends_with = _ACTIVATION_NODE_TYPES.get(activation, (activation,))
    return Hints(named_after=tensor_in_name(op.name), ends_with=ends_with)


def _add_hints(graph: Graph) -> None:
    graph.ops = [with_hints(op, _hints_for(op)) for op in graph.ops]
    for op in graph.ops:
        for body in op.bodies.values():
            _add_hints(body)


def _mark_blocked_tensors(model: Graph) -> None:
    """Sets the layout of each NCHWc op's results, and follows it through other ops up to a reorder."""
    if all(op.details.get("domain") != _BLOCKED_DOMAIN for _, op in model.walk()):
        return
    for graph, op in model.walk():
        is_blocked_op = op.details.get("domain") == _BLOCKED_DOMAIN
        has_blocked_input = any(graph.tensors.get(name, UNKNOWN).layout for name in op.inputs)
        if (is_blocked_op or has_blocked_input) and op.type != REORDER_OUTPUT:
            for name in op.outputs:
                graph.tensors[name] = graph.tensors.get(name, UNKNOWN)._replace(layout=_BLOCKED_LAYOUT)


def read_optimised(path: Path) -> Graph:
    """Returns the saved graph. Each of its ops, and of those of its bodies, is a `HintedOp`."""
    graph = read_graph(onnx.ModelProto.FromString(path.read_bytes()).graph)
    _add_hints(graph)
    _mark_blocked_tensors(graph)
    return graph


class SavedGraphs:
    """Names the file into which the graph of each level is saved, and reads it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_digest = ""
        self.last_graph = Graph()

    def file_for(self, level: int) -> Path:
        """Returns a file in a folder of its own, since two levels may be saved at once."""
        folder = self._folder / f"level-{level}"
        folder.mkdir(exist_ok=True)
        return folder / "optimised.onnx"

    def repeats_last(self, level: int) -> bool:
        """Says whether a level's file is the same as the last that was read."""
        return file_sha256(self.file_for(level)) == self._last_digest

    def read(self, level: int) -> Graph:
        """Returns a level's graph, which is the very one of the level before if it changed nothing."""
        file = self.file_for(level)
        digest = file_sha256(file)
        if digest != self._last_digest:
            self.last_graph = read_optimised(file)
            self._last_digest = digest
        file.unlink()
        return self.last_graph
