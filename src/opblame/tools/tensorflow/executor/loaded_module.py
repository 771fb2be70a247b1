"""Keeps a module in a TensorFlow session, and builds its functions when they are first needed."""

import threading
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from opblame.model.errors import UnknownFunctionError
from opblame.tools.tensorflow.dialect.module import Block, Dense, Function, Module, Operation, Type
from opblame.tools.tensorflow.executor.hoisting import hoist
from opblame.tools.tensorflow.executor.loaded_function import LoadedFunction
from opblame.tools.tensorflow.executor.session_setup import plain_session
from opblame.tools.tensorflow.executor.state import initial_assignments, restoring_ops


class LoadedModule:
    """Holds a module's graph and session, and with that its variables.

    With `jit`, XLA compiles each function whole, and folds constants by itself.
    """

    def __init__(self, module: Module, threads: int, jit: bool = False) -> None:
        self.module = module
        self.jit = jit
        self.hoisted = {} if jit else hoist(module)
        self.graph = tf.Graph()
        self.session = plain_session(self.graph, threads)
        self._functions: dict[str, LoadedFunction] = {}
        self._build_lock = threading.Lock()
        with self.graph.as_default():
            if assignments := initial_assignments(module):
                self.session.run(assignments)

    def restoring_ops(self) -> list[Any]:
        """Returns the ops that put its state back, if it has any. Its functions must be built first."""
        return restoring_ops(self.module, self.graph)

    def function(self, name: str, input_shapes: Sequence[Sequence[int]] | None = None) -> LoadedFunction:
        """Returns a function, ready to be called. `input_shapes` count only when it is first asked for."""
        try:
            return self._functions[name]
        except (KeyError, TypeError):  # The user may pass a name that cannot be hashed.
            pass
        if not isinstance(name, str) or name not in self.module.functions:
            public = [function.name for function in self.module.functions.values() if function.public]
            raise UnknownFunctionError(f"the module has no function '{name}'", f"it has: {', '.join(public)}")
        with self._build_lock:
            if name not in self._functions:
                self._functions[name] = self._build(self.module.functions[name], input_shapes)
        return self._functions[name]

    def empty_function(self, name: str, input_shapes: Sequence[Sequence[int]]) -> LoadedFunction:
        """Returns a function that takes the arguments of the named one, and only returns a number."""
        scalar = Type("tensor<f32>")
        constant = Operation(
            "tf.Const", line=0, results={"%c": scalar}, attributes={"value": Dense("1.0", scalar)}
        )
        body = Block(self.module.functions[name].body.arguments, ops=[constant], returned=["%c"])
        return self._build(Function("empty", public=False, line=0, last_line=0, body=body), input_shapes)

    def _build(self, function: Function, input_shapes: Sequence[Sequence[int]] | None) -> LoadedFunction:
        return LoadedFunction(
            self.module, function, self.session, input_shapes=input_shapes, hoisted=self.hoisted, jit=self.jit
        )

    def close(self) -> None:
        """Ends the session and its threads."""
        self._functions.clear()
        self.session.close()
