"""A model that ONNX Runtime saved after optimising it, with the hints that its conventions hold."""

import re
from pathlib import Path

import onnx

from opblame.formats.onnx.graph import read_graph
from opblame.model.graph import UNKNOWN, Graph

_BLOCKED_DOMAIN, _BLOCKED = "com.microsoft.nchwc", "NCHWc"
_BLOCKED_NAME = re.compile(r"(.+?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?", re.DOTALL)
_PARTS = {"HardSwish": ("HardSwish", "HardSigmoid", "Mul")}


def named_after(op: str) -> str:
    """The NCHWc rewrite renames tensors, but names each op after the tensor that it wrote at that time."""
    named = _BLOCKED_NAME.fullmatch(op)
    return named[1] if named else ""


def read_optimised(path: Path) -> Graph:
    graph = read_graph(onnx.ModelProto.FromString(path.read_bytes()).graph)
    for holder, op in graph.walk():
        op.named_after = named_after(op.name)
        if activation := op.attributes.get("activation", "").strip('"'):
            op.ends_with = _PARTS.get(activation, (activation,))
        blocked = op.details.get("domain") == _BLOCKED_DOMAIN
        fed_blocked = any(holder.tensors.get(name, UNKNOWN).layout for name in op.inputs)
        if (blocked or fed_blocked) and op.type != "ReorderOutput":
            for name in op.outputs:
                holder.tensors[name] = holder.tensors.get(name, UNKNOWN)._replace(layout=_BLOCKED)
    return graph
