"""TensorFlow inside a worker.

Unlike other backends' files, it loads opblame's `executor`, from where this file lies. That needs Python
3.11, but no package other than TensorFlow.
"""

import importlib.util
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_OVERHEAD_CALLS = 200


def _load_opblame() -> None:
    spec = importlib.util.spec_from_file_location("opblame", Path(__file__).parents[2] / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules["opblame"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def _module(normal_form: str, shown: str) -> Any:
    from opblame.tools.tensorflow.dialect.parser import parse

    return parse(Path(normal_form).read_text(encoding="utf-8"), shown)


def _for_tensorflow(array: Any) -> Any:
    from opblame.runtime.arrays import untagged

    return array.astype(object) if array.dtype.kind == "U" else untagged(array)


class Runtime:
    def __init__(self) -> None:
        # It would put oneDNN's kernels in the place of TensorFlow's own, on some processors only.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        os.environ["KERAS_BACKEND"] = "tensorflow"
        self._tf = importlib.import_module("tensorflow")
        _load_opblame()
        self._profiler: Any = None

    def about(self) -> dict[str, Any]:
        return {"version": self._tf.__version__}

    def extend(self, libraries: list[str]) -> None:
        for library in libraries:
            self._tf.load_op_library(library)

    def read(
        self, path: str, kind: str, shown: str, signature: str | None, normal_form: str
    ) -> list[str] | None:
        """Writes the normal form. Returns the names of the inputs, if the format has any."""
        from opblame.tools.tensorflow.executor.reading import read_module
        from opblame.tools.tensorflow.executor.saved_models import read_keras, read_saved_model

        if kind == "tf-mlir":
            given = Path(path).read_text(encoding="utf-8", errors="replace")
            text, names = read_module(given, shown)[0], None
        else:
            with tempfile.TemporaryDirectory() as scratch:
                is_keras = kind == "keras"
                found = (
                    read_keras(path, shown, Path(scratch)) if is_keras else read_saved_model(path, signature)
                )
            text, names = read_module(found.text, shown, found.captured)[0], found.inputs
        Path(normal_form).write_text(text, encoding="utf-8")
        return names

    def lower(
        self, normal_form: str, shown: str, function: str, inputs: str, stamp: str, path: str
    ) -> list[int]:
        """Writes StableHLO. Returns the arguments that it holds as constants."""
        from opblame.runtime.arrays import load_values
        from opblame.tools.tensorflow.executor.stablehlo import lower

        arrays = list(map(_for_tensorflow, load_values(inputs).values()))
        text, fixed = lower(_module(normal_form, shown), function, arrays, stamp)
        Path(path).write_text(text, encoding="utf-8")
        return fixed

    def load(
        self, normal_form: str, shown: str, function: str, shapes: list[list[int]], threads: int, jit: bool
    ) -> dict[str, Any]:
        from opblame.tools.tensorflow.executor.loaded_module import Program

        self._program = Program(_module(normal_form, shown), threads, jit)
        self._name, self._function = function, self._program.function(function, shapes)
        self._restoring = self._program.restoring_ops()
        return {
            "hoisted": list(self._program.hoisted),
            "shapes": list(self._function.shapes.items()),
            "keeps_state": bool(self._restoring),
        }

    def caller(self, inputs: dict[str, Any]) -> Any:
        arrays = self._arrays = list(map(_for_tensorflow, inputs.values()))

        def infer() -> Any:
            return self._profiler.call(arrays) if self._profiler else self._function.call(arrays)

        if self._restoring:
            vars(infer)["restore"] = self._restore
        return infer

    def _restore(self) -> None:
        self._program.session.run(self._restoring)

    def outputs(self, result: Any) -> Any:
        return result

    def call_overhead(self) -> float:
        """The median ms of a call that takes the same arguments and returns a constant."""
        empty = self._program.empty_like(self._name, [array.shape for array in self._arrays])
        times = []
        for _ in range(_OVERHEAD_CALLS):
            start = time.perf_counter()
            empty.call(self._arrays)
            times.append(time.perf_counter() - start)
        return sorted(times)[len(times) // 2] * 1e3

    def start_profile(self, folder: str) -> None:
        from opblame.tools.tensorflow.executor.profiling import OpProfiler, ThunkProfiler

        self._function.call(self._arrays)  # XLA compiles now.
        self._profiler = (
            ThunkProfiler(self._function, Path(folder), bool(self._restoring))
            if self._program.jit
            else OpProfiler(self._function)
        )

    def end_profile(self, path: str) -> None:
        profiler, self._profiler = self._profiler, None
        Path(path).write_text(json.dumps(profiler.finish()))

    def generated_code(self, addresses: list[int]) -> list[tuple[int, str]]:
        """The start and the bytes of each mapping of code without a file that holds one of these."""
        import ctypes

        found = []
        for fields in map(str.split, Path("/proc/self/maps").read_text().splitlines() if addresses else ()):
            start, end = (int(each, 16) for each in fields[0].split("-"))
            if fields[1].startswith("r-x") and not fields[5:] and any(start <= at < end for at in addresses):
                found.append((start, ctypes.string_at(start, end - start).hex()))
        return found

    def save_graph(self, path: str) -> dict[str, list[str]]:
        Path(path).write_bytes(self._program.graph.as_graph_def().SerializeToString())
        options = self._function.options
        return {
            "feed": list(options.feed),
            "fetch": list(options.fetch),
            "target": list(options.target),
            "restore": [op.name for op in self._restoring],
        }
