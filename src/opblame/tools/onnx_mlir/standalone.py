"""onnx-mlir in a reproducer's script. See `script.py`. The worker calls a model through `bound` too."""

import os
from pathlib import Path
from typing import Any

import numpy as np


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """The compiler is `onnx-mlir` on PATH, or the one that $ONNX_MLIR names."""
    import subprocess
    import tempfile

    compiler = os.environ.get("ONNX_MLIR", "onnx-mlir")
    os.environ.update(settings["environment"])
    with tempfile.TemporaryDirectory() as built:
        words = [compiler, *settings["flags"], str(folder / settings["model"]), "-o", f"{built}/model"]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        infer, read = bound(opened(f"{built}/model.so"), inputs)
    version = subprocess.check_output([compiler, "--version"], text=True).partition("\n")[0]
    return version, lambda: read(infer())


def opened(path: str) -> Any:
    import ctypes

    os.environ["OM_CONSTANT_PATH"] = str(Path(path).parent)
    return ctypes.CDLL(path, use_errno=True)


def bound(library: Any, inputs: dict[str, Any]) -> tuple[Any, Any]:
    """A function that makes one inference, and one that copies the arrays out of its latest result."""
    import ctypes

    pointer, number = ctypes.c_void_p, ctypes.c_int64
    # By ONNX's numbers for them.
    types = dict(enumerate(["f4", "u1", "i1", "u2", "i2", "i4", "i8", "", "?", "f2", "f8", "u4", "u8"], 1))
    codes = {np.dtype(name): code for code, name in types.items() if name}

    def function(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments, use_errno=True)((name, library))

    def of_tensor(name: str, result: Any, tensor: int) -> Any:
        return function(f"omTensorGet{name}", result, pointer)(tensor)

    arrays = [np.require(array, requirements=["C", "A"]) for array in inputs.values()]
    if odd := [array.dtype for array in arrays if array.dtype not in codes]:
        raise TypeError(f"an input of the type {odd[0]} cannot be passed")
    create = function("omTensorCreate", pointer, pointer, pointer, number, ctypes.c_int)
    tensors = [create(a.ctypes.data, (number * a.ndim)(*a.shape), a.ndim, codes[a.dtype]) for a in arrays]
    table = (pointer * len(tensors))(*tensors)
    given = function("omTensorListCreate", pointer, pointer, number)(table, len(tensors))
    run, destroy = (
        function("run_main_graph", pointer, pointer),
        function("omTensorListDestroy", None, pointer),
    )
    held: list[Any] = [None, arrays, table]  # The library only borrows the last two.

    def infer() -> Any:
        destroy(held[0])
        held[0] = run(given)
        if not held[0]:
            raise RuntimeError(f"the model refused its inputs: {os.strerror(ctypes.get_errno())}")
        return held[0]

    def read(result: Any) -> list[Any]:
        found = []
        for index in range(function("omTensorListGetSize", number, pointer)(result)):
            tensor = function("omTensorListGetOmtByIndex", pointer, pointer, number)(result, index)
            if not (name := types.get(code := of_tensor("DataType", ctypes.c_int, tensor))):
                raise TypeError(f"result {index} has ONNX's type {code}, which cannot be read")
            shape = of_tensor("Shape", ctypes.POINTER(number), tensor)[: of_tensor("Rank", number, tensor)]
            array = np.empty(shape, name)
            ctypes.memmove(array.ctypes.data, of_tensor("DataPtr", pointer, tensor), array.nbytes)
            found.append(array)
        return found

    return infer, read
