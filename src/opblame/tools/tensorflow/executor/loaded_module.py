"""A module in a TensorFlow session, and its functions, ready to be called."""

import operator
import re
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.protobuf import config_pb2

from opblame.model.errors import ArgumentError, KernelError, UnknownFunctionError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import (
    Block,
    Dense,
    Function,
    Module,
    Operation,
    Type,
    marked_line,
)
from opblame.tools.tensorflow.executor.graph_builder import Builder
from opblame.tools.tensorflow.executor.hoisting import hoist
from opblame.tools.tensorflow.executor.loading import plain_session
from opblame.tools.tensorflow.executor.op_builder import dtype_of, failure, refusal
from opblame.tools.tensorflow.executor.state import initial_assignments, restoring_ops, variable_handles

_NODE = re.compile(r"\{\{node (\S+?)\}\}")
_SIGNATURES_KEPT = 256
_COMPUTES = re.compile(
    r"(Batch)?MatMul(V\d)?|Conv\dD|BiasAdd|Add(V2)?|Sub|Mul|(Real)?Div|M(in|ax)imum|Pow|Neg|Square|R?[sS]qrt"
    r"|Exp|Log(1p)?|Sin|Cos|Tanh|Erf|Sigmoid|Relu6?|(Log)?Softmax|Gather(V2)?"
)
"""Common ops whose result is never another tensor's memory."""


def _may_be_shared(result: Any) -> bool:
    """TensorFlow hands out its own memory, and a kernel with nothing to do often passes on its input."""
    pending, seen = [result.op], set()
    while pending:
        op = pending.pop()
        if op not in seen and not _COMPUTES.fullmatch(op.type):
            if not op.inputs or op.op_def.is_stateful or any(each.dtype == tf.variant for each in op.inputs):
                return True
            if op.type.endswith(("If", "While", "Case")):
                return True
            seen.add(op)
            pending += [each.op for each in op.inputs if each.dtype == result.dtype or op.type == "Bitcast"]
    return False


def _parameter(function: Function, index: int, kind: Type) -> Any:
    try:
        if not kind.is_handle:
            return dtype_of(kind)
    except TypeError:
        pass
    raise UnsupportedOpError(
        f"argument {index} or a result of @{function.name} is {kind.text}, which numpy cannot hold",
        "give a function of plain tensors; for one with variables, give its SavedModel",
    )


def raise_failure(module: Module, function: Function, said: str, jit: bool) -> NoReturn:
    """What TensorFlow said of a graph node, about that node's op."""
    line = next(filter(None, map(marked_line, _NODE.findall(said))), 0)
    op = next((op for op in module.within(function.body.ops) if op.line == line), None)
    if op is None:
        reason = " ".join(said.split())[:400]
        raise KernelError(f"@{function.name} failed: {reason}", "check its inputs") from None
    if re.search(r"No (OpKernel was registered|registered '\w+' OpKernel)", said):
        where = "that XLA can compile" if jit else "for the CPU"
        raise refusal(
            module, op, f"has no kernel {where}, with these types", "replace it, or cast its operands"
        ) from None
    raise failure(module, op, said) from None


class Callable:
    def __init__(
        self, program: "Program", function: Function, shapes: Sequence[Sequence[int]] | None
    ) -> None:
        self._program, self._function = program, function
        self._types = list(function.body.arguments.values())
        dtypes = [_parameter(function, index, kind) for index, kind in enumerate(self._types)]
        self._dtypes = [np.dtype(dtype.as_numpy_dtype) for dtype in dtypes]
        self._fitting: set[tuple[Any, ...]] = set()
        with program.graph.as_default():  # XLA takes a variable only as an argument.
            handles = variable_handles(program.module) if program.jit else {}
        self._builder = builder = Builder(program.module, program.hoisted, handles)

        def body(*arguments: Any) -> list[Any]:
            return builder.block(function.body, arguments)

        with program.graph.as_default():
            sizes: Sequence[Any] = shapes or [kind.shape for kind in self._types]
            feeds = [tf.compat.v1.placeholder(*each, "argument") for each in zip(dtypes, sizes, strict=True)]
            if program.jit:
                results, builder.last = tf.function(body, jit_compile=True, autograph=False)(*feeds), None
            else:
                results = body(*feeds)
            for index, result in enumerate(results):
                _parameter(function, index, Type(f"!tf_type.{result.dtype.name}"))
            repeated = Counter(each.name for each in results)
            self._copies = [
                np.array
                if not program.jit and (repeated[each.name] > 1 or _may_be_shared(each))
                else np.asarray
                for each in results
            ]
            # A tensor cannot be fetched if it is fed, nor twice.
            results = [
                tf.identity(each, "result")
                if any(each is other for other in (*feeds, *results[:index]))
                else each
                for index, each in enumerate(results)
            ]
            targets = [builder.last or tf.no_op()] if builder.last is not None or not results else []
        self.options = config_pb2.CallableOptions(
            feed=[each.name for each in feeds],
            fetch=[each.name for each in results],
            target=[t.name for t in targets],
        )
        self.run = self.instantiated(self.options)
        """Unchecked."""

    @property
    def shapes(self) -> dict[int, list[Any]]:
        return self._builder.shapes

    def instantiated(self, options: Any) -> Any:
        """This is where TensorFlow makes the kernels."""
        try:
            return self._program.session._make_callable_from_options(options)
        except tf.errors.OpError as error:
            self.fail(error)

    def call(self, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        try:
            fits = (
                type(arrays) in (list, tuple) and tuple([(a.dtype, a.shape) for a in arrays]) in self._fitting
            )
        except (AttributeError, TypeError):
            fits = False
        try:
            return list(
                map(operator.call, self._copies, self.run(*(arrays if fits else self._checked(arrays))))
            )
        except tf.errors.OpError as error:
            self.fail(error)

    def fail(self, error: Any) -> NoReturn:
        raise_failure(self._program.module, self._function, error.message, self._program.jit)

    def _checked(self, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        name, wanted = self._function.name, ", ".join(kind.text for kind in self._types)
        if not isinstance(arrays, Sequence) or isinstance(arrays, str | bytes):
            raise ArgumentError(
                f"the arguments of @{name} are a {type(arrays).__name__}", f"give a list: {wanted}"
            )
        if len(arrays) != len(self._types):
            raise ArgumentError(
                f"@{name} takes {len(self._types)} arguments, and got {len(arrays)}", f"give: {wanted}"
            )
        checked = [self._argument(index, given) for index, given in enumerate(arrays)]
        if len(self._fitting) > _SIGNATURES_KEPT:
            self._fitting.clear()
        self._fitting.add(tuple((array.dtype, array.shape) for array in checked))
        return checked

    def _argument(self, index: int, given: Any) -> NDArray[Any]:
        """An array must have the type. A Python number or list gets it, if that loses no more than digits."""
        kind, dtype = self._types[index], self._dtypes[index]
        about = f"argument {index} of @{self._function.name} must be {kind.text}"
        try:
            array = np.asarray(given)
        except (ValueError, TypeError) as error:
            raise ArgumentError(f"{about}, and is no array", "give a numpy array") from error
        if dtype.kind == "O" and array.dtype.kind in "SU":
            array = array.astype(object)
        elif not hasattr(given, "dtype") and array.dtype.kind in "biuf" and dtype.kind != "O":
            with np.errstate(all="ignore"):
                cast = array.astype(dtype)
            array = cast if dtype.kind not in "biu" or np.array_equal(cast, array) else array
        if array.dtype != dtype:
            raise ArgumentError(f"{about}, and is {array.dtype}", f"convert it: array.astype('{dtype}')")
        shape = array.shape if kind.shape is None else kind.shape
        if len(shape) != array.ndim or any(
            a is not None and a != b for a, b in zip(shape, array.shape, strict=True)
        ):
            raise ArgumentError(
                f"{about}, and has the shape {list(array.shape)}", "keep its rank and its fixed sizes"
            )
        return array


class Program:
    def __init__(self, module: Module, threads: int, jit: bool = False) -> None:
        """With `jit`, XLA compiles each function whole, and folds constants by itself."""
        self.module, self.jit = module, jit
        self.hoisted = {} if jit else hoist(module)
        self.graph = tf.Graph()
        self.session = plain_session(self.graph, threads)
        self._ready: dict[str, Callable] = {}
        self._building = threading.Lock()
        with self.graph.as_default():
            if assignments := initial_assignments(module):
                self.session.run(assignments)

    def restoring_ops(self) -> list[Any]:
        """After its functions are built: the ops that put its state back. Empty if it has no state."""
        return restoring_ops(self.module, self.graph)

    def function(self, name: str, shapes: Sequence[Sequence[int]] | None = None) -> Callable:
        """With `shapes`, the first time, it is built for arguments of those."""
        try:
            return self._ready[name]
        except (KeyError, TypeError):
            pass
        if not isinstance(name, str) or name not in self.module.functions:
            known = ", ".join(function.name for function in self.module.functions.values() if function.public)
            raise UnknownFunctionError(f"the module has no function '{name}'", f"it has: {known}")
        with self._building:
            if name not in self._ready:
                self._ready[name] = Callable(self, self.module.functions[name], shapes)
        return self._ready[name]

    def empty_like(self, name: str, shapes: Sequence[Sequence[int]]) -> Callable:
        """A function with that one's arguments, that only returns a number."""
        number = Type("tensor<f32>")
        constant = Operation("tf.Const", 0, 0, [], {"%c": number}, {"value": Dense("1.0", number)})
        block = Block(self.module.functions[name].body.arguments, [constant], ["%c"])
        return Callable(self, Function("empty", False, 0, 0, block), shapes)

    def close(self) -> None:
        self._ready.clear()
        self.session.close()
