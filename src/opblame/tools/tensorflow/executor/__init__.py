"""Runs TF-dialect MLIR op by op, on TensorFlow's own kernels.

It imports only numpy, TensorFlow and opblame's `model` and `formats`, so that a worker can load it into an
environment that lacks opblame's other dependencies. TensorFlow is imported by the first `Executor`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray

from opblame.model.errors import ExecutorError, UnknownFunctionError
from opblame.tools.tensorflow.executor.session_setup import import_tensorflow

if TYPE_CHECKING:
    from opblame.tools.tensorflow.executor.loaded_module import LoadedModule


class Executor:
    """Runs a program in this process with no graph optimisation, as the baseline for a compiled model.

    With `threads=0` every op runs on the calling thread. Otherwise it has an inter-op and an intra-op pool of
    its own, each of that size. Every failure is an `ExecutorError`, and leaves it as it was.
    """

    def __init__(self, threads: int = 0) -> None:
        if isinstance(threads, bool) or not isinstance(threads, int) or threads < 0:
            raise ExecutorError(
                f"threads is {threads!r}", "give a whole number, or 0 to run on the calling thread"
            )
        import_tensorflow()
        self._threads = threads
        self._loaded: LoadedModule | None = None

    def prepare(self, mlir_text: str | bytes) -> None:
        """Parses a module, sets up its kernels, and runs the ops that depend on no argument.

        It takes the place of any earlier module, and of that one's variables.
        """
        from opblame.tools.tensorflow.executor.loaded_module import LoadedModule
        from opblame.tools.tensorflow.executor.reading import read_module

        loaded = LoadedModule(read_module(mlir_text).module, self._threads)
        try:
            for function in loaded.module.functions.values():
                if function.public:
                    loaded.function(function.name)
        except BaseException:
            loaded.close()
            raise
        self.close()
        self._loaded = loaded

    def execute(self, function_name: str, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        """Returns the function's results, after its stateful ops have run in the order of the text."""
        if self._loaded is None:
            raise UnknownFunctionError(
                f"there is no function '{function_name}': no module is prepared", "call prepare"
            )
        return self._loaded.function(function_name).call(arrays)

    def close(self) -> None:
        """Ends its threads and drops the module."""
        if self._loaded:
            self._loaded.close()
        self._loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
