"""Builds the TensorFlow graph of a function. Calls are inlined, and stateful ops run in their order."""

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from opblame.tools.tensorflow.dialect.module import Block, Module, Operation, as_list
from opblame.tools.tensorflow.executor.failures import failed_op, unsupported_op
from opblame.tools.tensorflow.executor.op_builder import BuiltOp, is_stateful, make_op

Values = MutableMapping[str, Any]
"""This maps the name of a value in the module to its tensor in the graph."""
Body = Callable[[Sequence[Any]], list[Any]]
"""This adds a function or a region to the current graph. It takes the arguments, and returns the results."""

_INLINED_OPS = (
    "func.call",
    "tf.PartitionedCall",
    "tf.StatefulPartitionedCall",
    "tf.LegacyCall",
    "tf_device.cluster",
    "tf_device.launch",
)
_BODY_ATTRIBUTES = {
    "tf.If": ("then_branch", "else_branch"),
    "tf.While": ("cond", "body"),
    "tf.Case": ("branches",),
}
"""These attributes name the functions of a control-flow op. Its `...Region` variant has regions instead."""


def has_state(module: Module, op: Operation) -> bool:
    """Says whether an op, or any op that it can run, is stateful."""
    return any(map(is_stateful, module.reachable_ops([op])))


def _as_predicate(tensor: Any) -> Any:
    if tensor.dtype == tf.bool and tensor.shape.rank == 0:
        return tensor
    return tf.raw_ops.ToBool(input=tensor)


def _loop_shape_invariant(tensor: Any) -> Any:
    """Lets a loop change the shape of any value but a handle."""
    if tensor.dtype in (tf.resource, tf.variant):
        return tensor.shape
    return tf.TensorShape(None)


class GraphBuilder:
    """Adds ops of a module to TensorFlow's current graph.

    `hoisted` has, by line, the needed results of the ops that have been run already. `handles` has, by line,
    the handles of variables that were made outside.
    """

    def __init__(
        self,
        module: Module,
        hoisted: Mapping[int, Mapping[str, Any]],
        handles: Mapping[int, Any] | None = None,
    ) -> None:
        self._module = module
        self._hoisted = hoisted
        self._handles = handles or {}
        self._call_stack: list[str] = []
        self.last_stateful_op: Any = None
        """The next stateful op must wait for this one."""
        self.shapes: dict[int, list[Any]] = {}
        """This gives the shapes that TensorFlow inferred for an op's results, by the op's line."""

    def add_block(self, block: Block, arguments: Sequence[Any], outer: Values | None = None) -> list[Any]:
        """Adds a block's ops, and returns its results. A region may use the `outer` values too."""
        local_values = dict(zip(block.arguments, arguments, strict=False))
        values: Values = ChainMap(local_values, outer or {})
        for op in block.ops:
            self.add_op(op, values)
        return [values[name] for name in block.returned]

    def add_op(self, op: Operation, values: Values) -> None:
        """Adds one op, whose operands are in `values`, and puts its results there."""
        if op.line in self._hoisted:
            for name, array in self._hoisted[op.line].items():
                values[name] = tf.constant(array, name="hoisted")
            return
        if op.line in self._handles:
            values.update(dict.fromkeys(op.results, self._handles[op.line]))
            return

        inputs = [values[name] for name in op.operands]
        kind = op.kind.removesuffix("Region")
        if kind in _INLINED_OPS:
            with tf.name_scope(op.node_name):
                body = self._bodies(op, ("f",), values)[0]
                results = body(inputs)
        elif has_state(self._module, op):
            with self._after_last_stateful_op():
                self.last_stateful_op, results = self._build(op, kind, inputs, values)
        else:
            results = self._build(op, kind, inputs, values).outputs
        values.update(zip(op.results, results, strict=True))
        self._record_shapes(op, results)

    def _after_last_stateful_op(self) -> Any:
        """Returns a context in which new ops wait for the last stateful op."""
        return tf.control_dependencies([] if self.last_stateful_op is None else [self.last_stateful_op])

    def _build(self, op: Operation, kind: str, inputs: list[Any], values: Values) -> BuiltOp:
        if kind in _BODY_ATTRIBUTES:
            return self._build_control_flow(op, kind, inputs, values)
        return make_op(self._module, op, inputs)

    def _record_shapes(self, op: Operation, results: list[Any]) -> None:
        shapes = [None if result.shape.rank is None else result.shape.as_list() for result in results]
        if self.shapes.get(op.line, shapes) != shapes:
            shapes = [None] * len(shapes)  # An op of a function that is called on two shapes has neither.
        self.shapes[op.line] = shapes

    def _bodies(self, op: Operation, attribute_names: Sequence[str], values: Values) -> list[Body]:
        """Returns an op's regions, or else the functions that these attributes name."""
        if op.regions:
            return [partial(self.add_block, region, outer=values) for region in op.regions]
        symbols = []
        for name in attribute_names:
            symbols += as_list(op.attributes[name])
        return [partial(self._inline_call, op, symbol.name) for symbol in symbols]

    def _inline_call(self, caller: Operation, name: str, arguments: Sequence[Any]) -> list[Any]:
        module = self._module
        if name not in module.functions:
            raise unsupported_op(module, caller, f"calls @{name}, which has no body", "add that function")
        if name in self._call_stack:
            why = f"calls @{name} from within itself"
            raise unsupported_op(module, caller, why, "write the recursion as a loop")
        self._call_stack.append(name)
        results = self.add_block(module.functions[name].body, arguments)
        self._call_stack.pop()
        return results

    def _add_body_with_token(self, body: Body, arguments: Sequence[Any], after: Any = None) -> list[Any]:
        """Adds the body of a branch or a loop, which TensorFlow puts in a graph of its own.

        Returns its results and then a token, which is ready when its stateful ops have finished. The first of
        those waits for the op `after`.
        """
        outer_stateful_op = self.last_stateful_op
        self.last_stateful_op = after
        results = body(arguments)
        with self._after_last_stateful_op():
            token = tf.constant(True)
        self.last_stateful_op = outer_stateful_op
        return [*results, token]

    def _build_control_flow(self, op: Operation, kind: str, inputs: list[Any], values: Values) -> BuiltOp:
        bodies = self._bodies(op, _BODY_ATTRIBUTES[kind], values)
        try:
            with tf.name_scope(op.node_name):
                if kind == "tf.While":
                    outputs = self._build_loop(bodies[0], bodies[1], inputs, has_state(self._module, op))
                else:
                    outputs = self._build_branches(kind, bodies, inputs)
        except (TypeError, ValueError) as error:
            raise failed_op(self._module, op, str(error)) from None
        *results, token = tf.nest.flatten(outputs)
        return BuiltOp(token.op, results)

    def _build_branches(self, kind: str, bodies: list[Body], inputs: list[Any]) -> Any:
        selector, *arguments = inputs
        branches = [lambda body=body: self._add_body_with_token(body, arguments) for body in bodies]
        if kind == "tf.If":
            return tf.cond(_as_predicate(selector), *branches)
        return tf.switch_case(selector, branches)

    def _build_loop(self, condition: Body, body: Body, inputs: list[Any], stateful: bool) -> Any:
        """Builds a loop that also carries a token, which keeps its stateful ops in order."""

        def add_part(part: Body, loop_values: Sequence[Any]) -> list[Any]:
            *arguments, token = loop_values
            after = tf.identity(token).op if stateful else None
            return self._add_body_with_token(part, arguments, after)

        def loop_condition(*loop_values: Any) -> Any:
            result, *_, token = add_part(condition, loop_values)
            predicate = _as_predicate(result)
            return tf.logical_and(predicate, token) if stateful else predicate

        def loop_body(*loop_values: Any) -> list[Any]:
            return add_part(body, loop_values)

        initial_values = [*inputs, tf.constant(True)]
        invariants = [_loop_shape_invariant(value) for value in initial_values]
        return tf.while_loop(loop_condition, loop_body, initial_values, invariants, parallel_iterations=1)
