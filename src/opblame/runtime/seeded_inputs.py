"""Makes up values for the inputs that the user did not give, so that they are valid for the model."""

import numpy as np

from opblame.model.dtypes import as_sequence, dtype_named, is_integral, is_narrow, is_text
from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec, shape_text
from opblame.runtime.arrays import bits_of
from opblame.runtime.input_shapes import Shape
from opblame.runtime.value_files import Array

_SEQUENCE_LENGTH = 2
"""A seeded sequence has this many elements."""
_TEXT_NUMBER_LIMIT = 100
"""Seeded text is a number below this. Digits are words, and numbers too for a model that parses its input."""
_BYTE_LIMIT = 128
"""A seeded integer of 8 bits is below this, which fits both int8 and uint8."""


def seeded_input(spec: TensorSpec, shape: Shape, random: np.random.Generator) -> Array:
    """Returns a tensor of this shape, or a sequence of such tensors if the input is a sequence."""
    if spec.is_sequence:
        return as_sequence([_seeded_tensor(spec, shape, random) for _ in range(_SEQUENCE_LENGTH)])
    return _seeded_tensor(spec, shape, random)


def _seeded_tensor(spec: TensorSpec, shape: Shape, random: np.random.Generator) -> Array:
    dtype = dtype_named(spec.dtype)
    try:
        if is_text(dtype):
            return np.asarray(random.integers(0, _TEXT_NUMBER_LIMIT, shape)).astype(str)
        if "mask" in spec.name.lower() or dtype.kind == "b":
            return np.ones(shape, dtype)
        if is_narrow(dtype) and is_integral(dtype):
            signed_limit = 2 ** (bits_of(dtype.name) - 1)
            return np.asarray(random.integers(0, signed_limit, shape)).astype(dtype)
        if not np.issubdtype(dtype, np.integer):
            return np.asarray(random.standard_normal(shape, np.float32)).astype(dtype)
        if spec.index_limit is not None:
            # In a table of unknown size, only the index 0 is sure to exist.
            index_limit = min(spec.index_limit or 1, np.iinfo(dtype).max)
            return np.asarray(random.integers(0, index_limit, shape, dtype))
        if dtype.itemsize == 1:
            return np.asarray(random.integers(0, _BYTE_LIMIT, shape, dtype))
        # Nothing is known of what the numbers mean, and 1 is safe as a count, a divisor and an index.
        return np.ones(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise OpblameError(
            f"input '{spec.name}' of shape {shape_text(shape)} does not fit in memory", "give a smaller shape"
        ) from error
