"""Writes the inputs and reads the outputs of IREE's command-line tools."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.formats.mlir.source_nodes import tensor_spec
from opblame.model.dtypes import BY_NUMPY, COMPLEX64, COMPLEX128, is_narrow
from opblame.model.tensors import Dimension, TensorSpec
from opblame.runtime.arrays import bits_of, from_bytes, tagged, to_bytes, untagged
from opblame.runtime.inputs import Array

_COMPLEX_NAMES = {COMPLEX64: "cf32", COMPLEX128: "cf64"}


def element_name(numpy_type: np.dtype[np.generic]) -> str:
    """Returns the type's name in `--input`. It is MLIR's, but the runtime's integers have no sign."""
    dtype = BY_NUMPY.get(numpy_type.name)
    if dtype is None or dtype.mlir is None:
        prefix = "f" if numpy_type.kind == "f" else "i"
        return f"{prefix}{numpy_type.itemsize * 8}"
    if dtype.kind == "int":
        return f"i{dtype.bits}"
    return _COMPLEX_NAMES.get(dtype, dtype.mlir)


def write_input(folder: Path, index: int, array: Array, is_tensor: bool) -> str:
    """Returns the value of `--input` for one argument. A tensor goes to a file, and a scalar is inline."""
    if not is_tensor:
        scalar = array.item()
        return str(int(scalar) if isinstance(scalar, bool) else scalar)
    path = folder / f"input-{index}.bin"
    packed = to_bytes(tagged(array)) if is_narrow(array.dtype) else array
    path.write_bytes(packed.tobytes())
    shape_and_type = "x".join([*map(str, array.shape), element_name(array.dtype)])
    return f"{shape_and_type}=@{path}"


class OutputFile(NamedTuple):
    """The file that one result is written to.

    IREE cannot write every element type as .npy, and the others come back as flat bytes.
    """

    path: Path
    spec: TensorSpec | None
    """The result's declared type, or None if that cannot be read."""

    @classmethod
    def for_result(cls, folder: Path, index: int, type_text: str) -> "OutputFile":
        """Chooses the file for a result of this MLIR type."""
        spec = tensor_spec("", type_text)
        suffix = "npy" if spec is not None and BY_NUMPY[spec.dtype].in_numpy else "bin"
        return cls(folder / f"output-{index}.{suffix}", spec)

    def read(self) -> Array:
        """Reads the result as an array of its declared type."""
        if self.spec is None:
            return np.fromfile(self.path, np.uint8)
        dtype = self.spec.dtype
        if BY_NUMPY[dtype].in_numpy:
            array: Array = np.load(self.path)
            if dtype.startswith("uint") and array.dtype.kind == "i":  # The runtime's integers have no sign.
                return array.view(dtype)
            return array
        content = self.path.read_bytes()
        shape = _actual_shape(self.spec.shape, element_count=len(content) * 8 // bits_of(dtype))
        return np.asarray(untagged(from_bytes(content, dtype, shape)))


def _actual_shape(declared: Sequence[Dimension] | None, element_count: int) -> list[int]:
    """Fills in a dynamic dimension. The shape is flat if the element count does not decide it."""
    if declared is None:
        return [element_count]
    static_sizes = [size for size in declared if isinstance(size, int)]
    dynamic_count = len(declared) - len(static_sizes)
    if not dynamic_count:
        return static_sizes
    if dynamic_count > 1 or 0 in static_sizes:
        return [element_count]
    dynamic_size = element_count // math.prod(static_sizes)
    return [size if isinstance(size, int) else dynamic_size for size in declared]
