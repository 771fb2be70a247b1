"""Builds one function in a TensorFlow session, and calls it with as little overhead as there can be."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.protobuf import config_pb2

from opblame.model.errors import ExecutorError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import Function, Module, Type
from opblame.tools.tensorflow.executor.arguments import checked_arguments
from opblame.tools.tensorflow.executor.failures import failed_function
from opblame.tools.tensorflow.executor.graph_builder import GraphBuilder
from opblame.tools.tensorflow.executor.hoisting import Hoisted
from opblame.tools.tensorflow.executor.op_builder import dtype_of
from opblame.tools.tensorflow.executor.state import variable_handles

_MAX_CHECKED_SIGNATURES = 256
"""The cache of checked argument types is emptied beyond this size, since every call may have new shapes."""
_OP_WITH_FRESH_RESULT = re.compile(
    r"(Batch)?MatMul(V\d)?|Conv\dD|BiasAdd|Add(V2)?|Sub|Mul|(Real)?Div|M(in|ax)imum|Pow|Neg|Square|R?[sS]qrt"
    r"|Exp|Log(1p)?|Sin|Cos|Tanh|Erf|Sigmoid|Relu6?|(Log)?Softmax|Gather(V2)?"
)
"""This matches common ops whose result is never another tensor's memory."""


def _may_hold_memory(op: Any) -> bool:
    """Says whether an op's result may be memory that outlives the call, such as a constant or an argument."""
    return (
        not op.inputs
        or op.op_def.is_stateful
        or any(operand.dtype == tf.variant for operand in op.inputs)
        or op.type.endswith(("If", "While", "Case"))
    )


def _may_be_aliased(result: Any) -> bool:
    """Says whether a result may share memory with something that outlives the call.

    TensorFlow hands out its own memory, and a kernel with nothing to do often passes on its input.
    """
    pending = [result.op]
    visited = set()
    while pending:
        op = pending.pop()
        if op in visited or _OP_WITH_FRESH_RESULT.fullmatch(op.type):
            continue
        if _may_hold_memory(op):
            return True
        visited.add(op)
        for operand in op.inputs:
            if operand.dtype == result.dtype or op.type == "Bitcast":
                pending.append(operand.op)
    return False


def _plain_dtype(function: Function, index: int, declared: Type) -> Any:
    """Returns the `tf.DType` of an argument or a result, and refuses one that numpy cannot hold."""
    try:
        if not declared.is_handle:
            return dtype_of(declared)
    except TypeError:
        pass  # TensorFlow has no such data type.
    raise UnsupportedOpError(
        f"argument {index} or a result of @{function.name} is {declared.text}, which numpy cannot hold",
        "give a function of plain tensors; for one with variables, give its SavedModel",
    )


def _result_converters(results: list[Any], jit: bool) -> list[Callable[[Any], NDArray[Any]]]:
    """Returns `np.array` for each result that must be copied, and `np.asarray` for the rest."""
    counts = Counter(result.name for result in results)
    converters: list[Callable[[Any], NDArray[Any]]] = []
    for result in results:
        needs_copy = not jit and (counts[result.name] > 1 or _may_be_aliased(result))
        converters.append(np.array if needs_copy else np.asarray)
    return converters


def _fetchable(results: list[Any], feeds: list[Any]) -> list[Any]:
    """Puts an identity op on a result that is fed or repeated, since TensorFlow cannot fetch that."""
    taken = {id(feed) for feed in feeds}
    fetches = []
    for result in results:
        fetches.append(tf.identity(result, "result") if id(result) in taken else result)
        taken.add(id(result))
    return fetches


class LoadedFunction:
    """Holds one function of a module, built in a session's graph for arguments of these shapes.

    Without `input_shapes`, it takes all that the function's types allow. With `jit`, XLA compiles it whole.
    """

    def __init__(
        self,
        module: Module,
        function: Function,
        session: Any,
        *,
        input_shapes: Sequence[Sequence[int]] | None,
        hoisted: Hoisted,
        jit: bool,
    ) -> None:
        self._module = module
        self._function = function
        self._session = session
        self._jit = jit
        argument_types = list(function.body.arguments.values())
        dtypes = [_plain_dtype(function, index, declared) for index, declared in enumerate(argument_types)]
        self._numpy_dtypes = [np.dtype(dtype.as_numpy_dtype) for dtype in dtypes]
        self._checked_signatures: set[tuple[Any, ...]] = set()
        """Arguments with these data types and shapes have passed the checks before."""

        shapes: Sequence[Any] = input_shapes or [declared.shape for declared in argument_types]
        with session.graph.as_default():
            handles = variable_handles(module) if jit else {}  # XLA takes a variable only as an argument.
            builder = GraphBuilder(module, hoisted, handles)
            feeds = [
                tf.compat.v1.placeholder(dtype, shape, name="argument")
                for dtype, shape in zip(dtypes, shapes, strict=True)
            ]
            results = self._build_body(builder, feeds)
            self._result_converters = _result_converters(results, jit)
            fetches = _fetchable(results, feeds)
            targets = []
            if builder.last_stateful_op is not None and not jit:
                targets.append(builder.last_stateful_op)
            elif not fetches:
                targets.append(tf.no_op())  # TensorFlow refuses a call that asks for nothing.

        self.shapes = builder.shapes
        """This gives the shapes that TensorFlow inferred for an op's results, by the op's line."""
        self.options = config_pb2.CallableOptions(
            feed=[feed.name for feed in feeds],
            fetch=[fetch.name for fetch in fetches],
            target=[target.name for target in targets],
        )
        self.run = self.instantiate(self.options)
        """This is TensorFlow's own callable, which checks nothing."""

    def _build_body(self, builder: GraphBuilder, feeds: list[Any]) -> list[Any]:
        def body(*arguments: Any) -> list[Any]:
            return builder.add_block(self._function.body, arguments)

        build = tf.function(body, jit_compile=True, autograph=False) if self._jit else body
        results: list[Any] = build(*feeds)
        for index, result in enumerate(results):
            _plain_dtype(self._function, index, Type(f"!tf_type.{result.dtype.name}"))
        return results

    def instantiate(self, options: Any) -> Any:
        """Has TensorFlow make the kernels, and returns its callable."""
        try:
            return self._session._make_callable_from_options(options)
        except tf.errors.OpError as error:
            raise self.explain(error) from None

    def call(self, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        """Runs the function, and returns results that the caller may change.

        This is a hot path, so arrays of types and shapes that were checked before cost one look-up.
        """
        try:
            is_checked = (
                type(arrays) in (list, tuple)
                and tuple([(array.dtype, array.shape) for array in arrays]) in self._checked_signatures
            )
        except (AttributeError, TypeError):
            is_checked = False
        if not is_checked:
            arrays = self._check(arrays)
        try:
            results = self.run(*arrays)
        except tf.errors.OpError as error:
            raise self.explain(error) from None
        return list(map(operator.call, self._result_converters, results))

    def explain(self, error: Any) -> ExecutorError:
        """Turns an error that TensorFlow raised for this function into one about the module's op."""
        return failed_function(self._module, self._function, error.message, jit=self._jit)

    def _check(self, arguments: Sequence[Any]) -> list[NDArray[Any]]:
        arrays = checked_arguments(self._function, self._numpy_dtypes, arguments)
        if len(self._checked_signatures) > _MAX_CHECKED_SIGNATURES:
            self._checked_signatures.clear()
        self._checked_signatures.add(tuple((array.dtype, array.shape) for array in arrays))
        return arrays
