"""Reads a model that ONNX Runtime saved after optimising it, with the hints that its conventions give."""

import re
from pathlib import Path

import onnx

from opblame.build.matching.hints import HintedOp, Hints, with_hints
from opblame.formats.onnx.graph_reader import read_graph
from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.tools.ort.sites import REORDER_OUTPUT, OpId

_BLOCKED_DOMAIN = "com.microsoft.nchwc"
_BLOCKED_LAYOUT = "NCHWc"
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
