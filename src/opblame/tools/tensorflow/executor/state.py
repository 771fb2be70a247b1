"""Sets up and restores the state that a module keeps between calls: its variables and its tables."""

from typing import Any

import tensorflow as tf

from opblame.tools.tensorflow.dialect.module import CONSTANTS, Module, Operation
from opblame.tools.tensorflow.dialect.variables import INITIALIZER
from opblame.tools.tensorflow.executor.op_builder import make_op

_HANDLE_OP = "tf.VarHandleOp"


def _make_value(module: Module, op: Operation) -> Any:
    """Builds an op that has no operands, and returns its one result."""
    return make_op(module, op, []).outputs[0]


def variable_handles(module: Module) -> dict[int, Any]:
    """Builds each op that names a variable in the current graph, and returns the handles by line."""
    handles = {}
    for function in module.functions.values():
        for op in function.body.walk():
            if op.kind == _HANDLE_OP:
                handles[op.line] = _make_value(module, op)
    return handles


def initial_assignments(module: Module) -> list[Any]:
    """Builds, in the current graph, the ops that give variables the values that the module holds for them."""
    if INITIALIZER not in module.functions:
        return []
    ops = module.functions[INITIALIZER].body.ops
    values = [_make_value(module, op) for op in ops if op.kind in CONSTANTS]
    handles = [_make_value(module, op) for op in ops if op.kind == _HANDLE_OP]
    # A variable that shared its constant's memory would be copied by its first update, inside the timer.
    return [
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.raw_ops.DeepCopy(x=value))
        for handle, value in zip(handles, values, strict=True)
    ]


def _clear_table(table: Any) -> Any:
    no_keys = tf.zeros([0], table.get_attr("key_dtype"))
    no_values = tf.zeros([0], table.get_attr("value_dtype"))
    return tf.raw_ops.LookupTableImportV2(table_handle=table.outputs[0], keys=no_keys, values=no_values)


def restoring_ops(module: Module, graph: Any) -> list[Any]:
    """Builds the ops that put all state back as it was before the first call."""
    with graph.as_default():
        clearing_ops = [
            tf.raw_ops.DestroyResourceOp(resource=handle, ignore_lookup_error=True)
            for handle in variable_handles(module).values()
        ]
        tables = [op for op in graph.get_operations() if op.type == "MutableHashTableV2"]
        clearing_ops += [_clear_table(table) for table in tables]
        with tf.control_dependencies(clearing_ops):
            return [*clearing_ops, *initial_assignments(module)]
