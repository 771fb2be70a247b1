"""Runs onnx-mlir in a reproducer's script. The worker calls a model through `Caller` too.

`runtime/reproducer_script.py` copies everything from `load` on, so all that it needs must stand below it.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Compiles the model. Returns the compiler's version, and a function that makes one inference.

    The compiler is `onnx-mlir` on PATH, or the one that $ONNX_MLIR names.
    """
    import subprocess
    import tempfile

    compiler = os.environ.get("ONNX_MLIR", "onnx-mlir")
    os.environ.update(settings["environment"])
    with tempfile.TemporaryDirectory() as built:
        command = [compiler, *settings["flags"], str(folder / settings["model"]), "-o", f"{built}/model"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        library = open_library(f"{built}/model.so")
        infer = Caller(library, inputs)
    version = subprocess.check_output([compiler, "--version"], text=True).partition("\n")[0]
    return version, lambda: read_outputs(library, infer())


ONNX_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
"""The element types that can be passed, by ONNX's numbers for them. Number 8 is for strings."""


def open_library(path: str) -> Any:
    """Loads a compiled model, which looks for its file of constants beside itself."""
    import ctypes

    os.environ["OM_CONSTANT_PATH"] = str(Path(path).parent)
    return ctypes.CDLL(path, use_errno=True)


def c_function(library: Any, name: str, result_type: Any, *argument_types: Any) -> Any:
    """Returns a function of the library's C interface."""
    import ctypes

    return ctypes.CFUNCTYPE(result_type, *argument_types, use_errno=True)((name, library))


class Caller:
    """Makes one inference on fixed inputs each time it is called.

    A call returns an `OMTensorList` for `read_outputs`, which is valid until the next call.
    """

    def __init__(self, library: Any, inputs: dict[str, Any]) -> None:
        from ctypes import c_int64, c_void_p

        # The library only borrows the arrays and the table of tensors, so they are kept here.
        self._arrays = [np.require(array, requirements=["C", "A"]) for array in inputs.values()]
        tensors = [create_tensor(library, array) for array in self._arrays]
        self._table = (c_void_p * len(tensors))(*tensors)
        create_list = c_function(library, "omTensorListCreate", c_void_p, c_void_p, c_int64)
        self._inputs = create_list(self._table, len(tensors))
        self._run = c_function(library, "run_main_graph", c_void_p, c_void_p)
        self._destroy_list = c_function(library, "omTensorListDestroy", None, c_void_p)
        self._outputs = None

    def __call__(self) -> Any:
        self._destroy_list(self._outputs)
        self._outputs = self._run(self._inputs)
        if not self._outputs:
            from ctypes import get_errno

            raise RuntimeError(f"the model refused its inputs: {os.strerror(get_errno())}")
        return self._outputs


def create_tensor(library: Any, array: Any) -> Any:
    """Returns an `OMTensor` that points at the data of a contiguous array."""
    from ctypes import c_int, c_int64, c_void_p

    type_numbers = {np.dtype(name): number for number, name in ONNX_DTYPES.items()}
    if array.dtype not in type_numbers:
        raise TypeError(f"an input of the type {array.dtype} cannot be passed")
    create = c_function(library, "omTensorCreate", c_void_p, c_void_p, c_void_p, c_int64, c_int)
    shape = (c_int64 * array.ndim)(*array.shape)
    return create(array.ctypes.data, shape, array.ndim, type_numbers[array.dtype])


def read_outputs(library: Any, tensor_list: Any) -> list[Any]:
    """Copies the arrays out of an `OMTensorList`."""
    from ctypes import POINTER, c_int, c_int64, c_void_p, memmove

    get_size = c_function(library, "omTensorListGetSize", c_int64, c_void_p)
    get_tensor = c_function(library, "omTensorListGetOmtByIndex", c_void_p, c_void_p, c_int64)
    get_type = c_function(library, "omTensorGetDataType", c_int, c_void_p)
    get_shape = c_function(library, "omTensorGetShape", POINTER(c_int64), c_void_p)
    get_rank = c_function(library, "omTensorGetRank", c_int64, c_void_p)
    get_data = c_function(library, "omTensorGetDataPtr", c_void_p, c_void_p)

    arrays = []
    for index in range(get_size(tensor_list)):
        tensor = get_tensor(tensor_list, index)
        type_number = get_type(tensor)
        if type_number not in ONNX_DTYPES:
            raise TypeError(f"result {index} has ONNX's type {type_number}, which cannot be read")
        shape = get_shape(tensor)[: get_rank(tensor)]
        array = np.empty(shape, ONNX_DTYPES[type_number])
        memmove(array.ctypes.data, get_data(tensor), array.nbytes)
        arrays.append(array)
    return arrays
