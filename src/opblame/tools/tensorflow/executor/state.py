"""The state that a module keeps between calls: its variables and its tables."""

from typing import Any

import tensorflow as tf

from opblame.tools.tensorflow.dialect.module import CONSTANTS, Module, Operation
from opblame.tools.tensorflow.dialect.variables import INITIALIZER
from opblame.tools.tensorflow.executor.op_builder import make_op

_HANDLE = "tf.VarHandleOp"


def _handle_ops(module: Module) -> list[Operation]:
    return [op for function in module.functions.values() for op in function.body.walk() if op.kind == _HANDLE]


def variable_handles(module: Module) -> dict[int, Any]:
    """In the current graph, the handle of each op that names a variable, by its line."""
    return {op.line: make_op(module, op, [])[1][0] for op in _handle_ops(module)}


def initial_assignments(module: Module) -> list[Any]:
    """In the current graph, the ops that give variables the values that the module holds for them."""
    ops = module.functions[INITIALIZER].body.ops if INITIALIZER in module.functions else []
    values = [make_op(module, op, [])[1][0] for op in ops if op.kind in CONSTANTS]
    handles = [make_op(module, op, [])[1][0] for op in ops if op.kind == _HANDLE]
    # A variable that shared its constant's memory would be copied by its first update, inside the timer.
    return [
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.raw_ops.DeepCopy(x=value))
        for handle, value in zip(handles, values, strict=True)
    ]


def restoring_ops(module: Module, graph: Any) -> list[Any]:
    """The ops that put all state back as it was before the first call."""
    with graph.as_default():
        ops = [
            tf.raw_ops.DestroyResourceOp(resource=handle, ignore_lookup_error=True)
            for handle in variable_handles(module).values()
        ]
        for table in [op for op in graph.get_operations() if op.type == "MutableHashTableV2"]:
            keys, values = (tf.zeros([0], table.get_attr(name)) for name in ("key_dtype", "value_dtype"))
            ops.append(
                tf.raw_ops.LookupTableImportV2(table_handle=table.outputs[0], keys=keys, values=values)
            )
        with tf.control_dependencies(ops):
            return [*ops, *initial_assignments(module)]
