"""A model that ONNX Runtime saved after optimising it, with the hints that its conventions hold."""

import re
from pathlib import Path

import onnx

from opblame.build.matching.hints import HintedOp, Hints, with_hints
from opblame.formats.onnx.graph_reader import read_graph
from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.tools.ort.sites import OpId

_BLOCKED_DOMAIN, _BLOCKED = "com.microsoft.nchwc", "NCHWc"
_BLOCKED_NAME = re.compile(r"(.+?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?", re.DOTALL)
_PARTS = {"HardSwish": ("HardSwish", "HardSigmoid", "Mul")}


def named_after(op: str) -> str:
    """The NCHWc rewrite renames tensors, but names each op after the tensor that it wrote at that time."""
    named = _BLOCKED_NAME.fullmatch(op)
    return named[1] if named else ""


def edgeless_op(name: str, stated: OpId) -> HintedOp:
    """Returns an op that only a profile's events tell of. Its one hint is in the name that they state."""
    return HintedOp(name, stated.type, [], [], hints=Hints(named_after=named_after(stated.name)))


def _hints(op: Op) -> Hints:
    ends_with: tuple[str, ...] = ()
    if activation := op.attributes.get("activation", "").strip('"'):
        ends_with = _PARTS.get(activation, (activation,))
    return Hints(named_after=named_after(op.name), ends_with=ends_with)


def _add_hints(graph: Graph) -> None:
    graph.ops = [with_hints(op, _hints(op)) for op in graph.ops]
    for op in graph.ops:
        for body in op.bodies.values():
            _add_hints(body)


def read_optimised(path: Path) -> Graph:
    """Returns the saved graph. Each of its ops, and of those of its bodies, is a `HintedOp`."""
    graph = read_graph(onnx.ModelProto.FromString(path.read_bytes()).graph)
    _add_hints(graph)
    for holder, op in graph.walk():
        blocked = op.details.get("domain") == _BLOCKED_DOMAIN
        fed_blocked = any(holder.tensors.get(name, UNKNOWN).layout for name in op.inputs)
        if (blocked or fed_blocked) and op.type != "ReorderOutput":
            for name in op.outputs:
                holder.tensors[name] = holder.tensors.get(name, UNKNOWN)._replace(layout=_BLOCKED)
    return graph
