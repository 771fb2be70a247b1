"""Works out the Python frames of a node that calls one of the model's own functions.

Such a node stands for all the ops of the function, so it has the outer frames that they have in common. The
TorchScript exporter gives it the trace of just one of those ops.
"""

from collections import Counter

import onnx

from opblame.formats.onnx.loading import in_source_order, nodes_of
from opblame.formats.onnx.torch_metadata import has_own_trace, provenance_of
from opblame.model.graph import Graph
from opblame.model.python_lines import Stack, common_callers

_FunctionId = tuple[str, str, str]
"""A function goes by its domain, its name and its overload."""


def _callee(node: onnx.NodeProto) -> _FunctionId:
    return node.domain, node.op_type, node.overload


def _frames_in_common(functions: dict[_FunctionId, onnx.FunctionProto], start: _FunctionId) -> Stack:
    """Returns the outer frames of all the ops that a function runs, also through other functions."""
    stacks = []
    seen = {start}
    pending = [start]
    while pending:
        for node in in_source_order(functions[pending.pop()]):
            callee = _callee(node)
            if callee not in functions or has_own_trace(node):
                stacks.append(provenance_of(node).frames)
            elif callee not in seen:
                seen.add(callee)
                pending.append(callee)
    return common_callers(stacks)


def set_frames_of_calls(model: onnx.ModelProto, graph: Graph) -> None:
    """Replaces the frames of the graph's ops that call a function, unless they have a trace of their own."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    call_counts = Counter(map(_callee, nodes_of(model)))
    common: dict[_FunctionId, Stack] = {}
    for node, (_, op) in zip(in_source_order(model.graph), graph.walk(), strict=True):
        callee = _callee(node)
        if callee not in functions or has_own_trace(node):
            continue
        if callee not in common:
            common[callee] = _frames_in_common(functions, callee)
        # The function's ops were traced in one of its calls, which may not be this one.
        if op.frames and common[callee]:
            op.frames = common_callers([op.frames, common[callee]])
        else:
            op.frames = common[callee] if call_counts[callee] == 1 else ()
