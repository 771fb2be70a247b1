"""Builds the TensorFlow graph of a function. Calls are inlined, and stateful ops run in their order."""

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import tensorflow as tf

from opblame.tools.tensorflow.dialect.module import Block, Module, Operation
from opblame.tools.tensorflow.executor.op_builder import failure, is_stateful, make_op, refusal

Values = MutableMapping[str, Any]
Body = Callable[[Sequence[Any]], list[Any]]

_CALLS = ("func.call", "tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall")
_WRAPPERS = ("tf_device.cluster", "tf_device.launch")
_BODIES = {"tf.If": ("then_branch", "else_branch"), "tf.While": ("cond", "body"), "tf.Case": ("branches",)}


def has_state(module: Module, op: Operation) -> bool:
    return any(map(is_stateful, module.within([op])))


def _truth(tensor: Any) -> Any:
    is_plain = tensor.dtype == tf.bool and tensor.shape.rank == 0
    return tensor if is_plain else tf.raw_ops.ToBool(input=tensor)


class Builder:
    def __init__(
        self,
        module: Module,
        hoisted: Mapping[int, Mapping[str, Any]],
        handles: Mapping[int, Any] | None = None,
    ) -> None:
        """`hoisted` has, by line, the results that are needed of an op that has been run already, and
        `handles` the variables' handles that were made outside."""
        self._handles = handles or {}
        self._module, self._hoisted = module, hoisted
        self._calling: list[str] = []
        self.last: Any = None
        """The stateful op that the next one must wait for."""
        self.shapes: dict[int, list[Any]] = {}
        """Of each op's results, by line."""

    def block(self, block: Block, arguments: Sequence[Any], around: Values | None = None) -> list[Any]:
        values: Values = ChainMap(dict(zip(block.arguments, arguments, strict=False)), around or {})
        for op in block.ops:
            self.add(op, values)
        return [values[name] for name in block.returned]

    def add(self, op: Operation, values: Values) -> None:
        if op.line in self._hoisted:
            values.update(
                {name: tf.constant(array, name="hoisted") for name, array in self._hoisted[op.line].items()}
            )
            return
        if op.line in self._handles:
            values.update(dict.fromkeys(op.results, self._handles[op.line]))
            return
        inputs, stateful = [values[name] for name in op.operands], has_state(self._module, op)
        kind = op.kind.removesuffix("Region")
        if kind in (*_CALLS, *_WRAPPERS):
            with tf.name_scope(op.mark):
                results = self._bodies(op, ("f",), values)[0](inputs)
        else:
            with tf.control_dependencies([self.last] if stateful and self.last is not None else []):
                made, results = (
                    self._control(op, kind, inputs, values)
                    if kind in _BODIES
                    else make_op(self._module, op, inputs)
                )
            self.last = made if stateful else self.last
        values.update(zip(op.results, results, strict=True))
        shapes = [each.shape.as_list() if each.shape.rank is not None else None for each in results]
        # A function that is called on two shapes has neither.
        self.shapes[op.line] = shapes if self.shapes.get(op.line, shapes) == shapes else [None] * len(shapes)

    def _bodies(self, op: Operation, keys: Sequence[str], values: Values) -> list[Body]:
        if op.regions:
            return [lambda given, block=block: self.block(block, given, values) for block in op.regions]  # type: ignore[misc]
        named = [op.attributes[key] for key in keys]
        return [
            self._callee(op, each.name)
            for value in named
            for each in (value if type(value) is list else [value])
        ]

    def _callee(self, op: Operation, name: str) -> Body:
        def call(arguments: Sequence[Any]) -> list[Any]:
            if name not in self._module.functions:
                raise refusal(self._module, op, f"calls @{name}, which has no body", "add that function")
            if name in self._calling:
                raise refusal(
                    self._module, op, f"calls @{name} from within itself", "write the recursion as a loop"
                )
            self._calling.append(name)
            results = self.block(self._module.functions[name].body, arguments)
            self._calling.pop()
            return results

        return call

    def _run(self, body: Body, arguments: Sequence[Any], after: Any = None) -> list[Any]:
        """A body in a graph of its own. Its last result is a token, ready when its stateful ops are."""
        outer, self.last = self.last, after
        results = body(arguments)
        with tf.control_dependencies([] if self.last is None else [self.last]):
            token = tf.constant(True)
        self.last = outer
        return [*results, token]

    def _control(self, op: Operation, kind: str, inputs: list[Any], values: Values) -> tuple[Any, list[Any]]:
        bodies = self._bodies(op, _BODIES[kind], values)
        try:
            with tf.name_scope(op.mark):
                if kind == "tf.While":
                    made = self._loop(bodies[0], bodies[1], inputs, has_state(self._module, op))
                else:
                    branches = [lambda body=body: self._run(body, inputs[1:]) for body in bodies]
                    made = (
                        tf.cond(_truth(inputs[0]), *branches)
                        if kind == "tf.If"
                        else tf.switch_case(inputs[0], branches)
                    )
        except (TypeError, ValueError) as error:
            raise failure(self._module, op, str(error)) from None
        *results, token = tf.nest.flatten(made)
        return token.op, results

    def _loop(self, condition: Body, body: Body, inputs: list[Any], stateful: bool) -> Any:
        def goes_on(*state: Any) -> Any:
            first, *_, token = self._run(
                condition, state[:-1], tf.identity(state[-1]).op if stateful else None
            )
            return tf.logical_and(_truth(first), token) if stateful else _truth(first)

        def step(*state: Any) -> list[Any]:
            return self._run(body, state[:-1], tf.identity(state[-1]).op if stateful else None)

        start = [*inputs, tf.constant(True)]
        shapes = [
            each.shape if each.dtype in (tf.resource, tf.variant) else tf.TensorShape(None) for each in start
        ]
        return tf.while_loop(goes_on, step, start, shapes, parallel_iterations=1)
