"""numpy's data types, with those that it lacks by itself."""

from importlib import import_module
from typing import Any

import numpy as np


def dtype_named(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        import_module("ml_dtypes")  # Teaches numpy bfloat16 and its like, but takes a second to load.
    return np.dtype(name)
