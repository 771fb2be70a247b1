"""Runs TensorFlow inside a worker.

Unlike other backends' files, it loads opblame's `executor`, from where this file lies. That needs Python
3.11, but no package other than TensorFlow.
"""

import importlib.util
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

_OVERHEAD_CALLS = 200
"""The overhead of a call is the median of this many empty ones."""


def _load_opblame() -> None:
    """Makes the package that this file is part of importable, without adding its parent to `sys.path`."""
    spec = importlib.util.spec_from_file_location("opblame", Path(__file__).parents[2] / "__init__.py")
    assert spec
    assert spec.loader
    package = importlib.util.module_from_spec(spec)
    sys.modules["opblame"] = package
    spec.loader.exec_module(package)


def _parse_normal_form(path: str, file_name: str) -> Any:
    from opblame.tools.tensorflow.dialect.parser import parse

    return parse(Path(path).read_text(encoding="utf-8"), file_name)


def _for_tensorflow(array: Any) -> Any:
    from opblame.runtime.arrays import untagged

    is_text = array.dtype.kind == "U"
    return array.astype(object) if is_text else untagged(array)


def _anonymous_code_ranges() -> list[range]:
    """Returns the addresses of each executable mapping of this process that has no file."""
    ranges = []
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, permissions, _offset, _device, _inode, *file = line.split()
        if permissions.startswith("r-x") and not file:
            start, end = addresses.split("-")
            ranges.append(range(int(start, 16), int(end, 16)))
    return ranges


class Runtime:
    """Serves one model. The main process calls these methods by their names."""

    def __init__(self) -> None:
        # It would put oneDNN's kernels in the place of TensorFlow's own, on some processors only.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        os.environ["KERAS_BACKEND"] = "tensorflow"
        self._tf = importlib.import_module("tensorflow")
        _load_opblame()
        self._loaded: Any = None
        self._function_name = ""
        self._function: Any = None
        self._restoring_ops: list[Any] = []
        self._inputs: list[Any] = []
        self._profiler: Any = None

    def about(self) -> dict[str, Any]:
        """Returns TensorFlow's version."""
        return {"version": self._tf.__version__}

    def load_op_libraries(self, libraries: list[str]) -> None:
        """Loads the user's custom ops."""
        for library in libraries:
            self._tf.load_op_library(library)

    def read(
        self, path: str, model_format: str, file_name: str, signature: str | None, normal_form: str
    ) -> list[str] | None:
        """Writes the model to the file `normal_form`. Returns its inputs' names, if the format has any."""
        from opblame.tools.tensorflow.executor.reading import read_module
        from opblame.tools.tensorflow.executor.saved_models import read_keras, read_saved_model

        if model_format == "tf-mlir":
            text = read_module(Path(path).read_text(encoding="utf-8", errors="replace"), file_name).text
            input_names = None
        else:
            saved = (
                read_keras(path, file_name) if model_format == "keras" else read_saved_model(path, signature)
            )
            text = read_module(saved.text, file_name, saved.captured).text
            input_names = saved.inputs
        Path(normal_form).write_text(text, encoding="utf-8")
        return input_names

    def lower(
        self, normal_form: str, file_name: str, function: str, inputs: str, stamp: str, path: str
    ) -> list[int]:
        """Writes StableHLO to `path`, and returns the arguments that it holds as constants.

        Its ops are located in a file named `stamp`.
        """
        from opblame.runtime.arrays import load_values
        from opblame.tools.tensorflow.executor.stablehlo import lower

        arrays = [_for_tensorflow(array) for array in load_values(inputs).values()]
        lowered = lower(_parse_normal_form(normal_form, file_name), function, arrays, location_file=stamp)
        Path(path).write_text(lowered.text, encoding="utf-8")
        return lowered.fixed_arguments

    def load(
        self,
        normal_form: str,
        file_name: str,
        function: str,
        shapes: list[list[int]],
        threads: int,
        jit: bool,
    ) -> dict[str, Any]:
        """Builds the function for inputs of these shapes, and returns what was learnt about its ops."""
        from opblame.tools.tensorflow.executor.loaded_module import LoadedModule

        self._loaded = LoadedModule(_parse_normal_form(normal_form, file_name), threads, jit)
        self._function_name = function
        self._function = self._loaded.function(function, shapes)
        self._restoring_ops = self._loaded.restoring_ops()
        return {
            "hoisted": list(self._loaded.hoisted),
            "shapes": list(self._function.shapes.items()),
            "keeps_state": bool(self._restoring_ops),
        }

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that runs one inference on these inputs."""
        arrays = [_for_tensorflow(array) for array in inputs.values()]
        self._inputs = arrays

        def infer() -> Any:
            if self._profiler:
                return self._profiler.call(arrays)
            return self._function.call(arrays)

        if self._restoring_ops:  # The timing loop calls `infer.restore` to put the model's state back.
            vars(infer)["restore"] = self._restore_state
        return infer

    def _restore_state(self) -> None:
        self._loaded.session.run(self._restoring_ops)

    def outputs(self, result: Any) -> Any:
        """Returns an inference's result, which is a list of arrays already."""
        return result

    def call_overhead(self) -> float:
        """Returns the median ms of a call that takes the same arguments and returns a constant."""
        empty = self._loaded.empty_function(self._function_name, [array.shape for array in self._inputs])
        seconds = []
        for _ in range(_OVERHEAD_CALLS):
            start = time.perf_counter()
            empty.call(self._inputs)
            seconds.append(time.perf_counter() - start)
        return sorted(seconds)[len(seconds) // 2] * 1e3

    def start_profile(self, folder: str) -> None:
        """Has the following inferences profiled."""
        from opblame.tools.tensorflow.executor.profiling import OpProfiler, ThunkProfiler

        self._function.call(self._inputs)  # XLA compiles now.
        if self._loaded.jit:
            restores_state = bool(self._restoring_ops)
            self._profiler = ThunkProfiler(self._function, Path(folder), restores_state=restores_state)
        else:
            self._profiler = OpProfiler(self._function)

    def end_profile(self, path: str) -> None:
        """Stops the profiler, and writes the spans of each inference as JSON."""
        profiler = self._profiler
        self._profiler = None
        Path(path).write_text(json.dumps(profiler.finish()))

    def generated_code(self, addresses: list[int]) -> list[tuple[int, str]]:
        """Returns the start and the hex bytes of each mapping of generated code that holds an address."""
        import ctypes

        if not addresses:
            return []
        mappings = []
        for code in _anonymous_code_ranges():
            if any(address in code for address in addresses):
                mappings.append((code.start, ctypes.string_at(code.start, len(code)).hex()))
        return mappings

    def save_graph(self, path: str) -> dict[str, list[str]]:
        """Writes the graph for a reproducer, and returns the names of what a call feeds and runs."""
        Path(path).write_bytes(self._loaded.graph.as_graph_def().SerializeToString())
        options = self._function.options
        return {
            "feed": list(options.feed),
            "fetch": list(options.fetch),
            "target": list(options.target),
            "restore": [op.name for op in self._restoring_ops],
        }
