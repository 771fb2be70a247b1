"""Turns TensorFlow's errors, which are about graph nodes, into errors about the ops of the module."""

import re

from opblame.model.errors import ExecutorError, KernelError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import Function, Module, Operation, line_in_node_name

_NODE_REFERENCE = re.compile(r"\{\{node (\S+?)\}\}")
_NO_KERNEL = re.compile(r"No (OpKernel was registered|registered '\w+' OpKernel)")
_GRAPH_DETAILS = re.compile(
    r"\[\[.*"  # A list of nodes follows the reason.
    r"| for '\{\{node.*?'(?= with input shapes)"  # Shape inference quotes the node's whole definition.
    r"|\{\{\w+ \S+\}\}"  # This refers to a node or a function.
    r"|^Detected at.*",  # This starts a Python stack trace.
    re.DOTALL,
)
_MAX_REASON_LENGTH = 400


def _one_line(message: str) -> str:
    return " ".join(message.split())[:_MAX_REASON_LENGTH]


def unsupported_op(module: Module, op: Operation, why: str, hint: str) -> UnsupportedOpError:
    """Returns the error for an op that cannot be run. `why` continues a sentence that names the op."""
    return UnsupportedOpError(f"{module.describe(op)} {why}", hint, *(op.position or ()))


def failed_op(module: Module, op: Operation, message: str) -> KernelError:
    """Returns the error for an op that failed, with the reason from TensorFlow's message."""
    reason = _one_line(_GRAPH_DETAILS.sub("", message))
    return KernelError(
        f"{module.describe(op)} failed: {reason}",
        "check the shapes and the values that reach it",
        *(op.position or ()),
    )


def _mentioned_op(module: Module, function: Function, message: str) -> Operation | None:
    for node_name in _NODE_REFERENCE.findall(message):
        if line := line_in_node_name(node_name):
            return next((op for op in module.reachable_ops(function.body.ops) if op.line == line), None)
    return None


def failed_function(module: Module, function: Function, message: str, *, jit: bool) -> ExecutorError:
    """Returns the error for a function that failed, about the op that TensorFlow's message names, if any."""
    op = _mentioned_op(module, function, message)
    if op is None:
        return KernelError(f"@{function.name} failed: {_one_line(message)}", "check its inputs")
    if _NO_KERNEL.search(message):
        where = "that XLA can compile" if jit else "for the CPU"
        why = f"has no kernel {where}, with these types"
        return unsupported_op(module, op, why, "replace it, or cast its operands")
    return failed_op(module, op, message)
