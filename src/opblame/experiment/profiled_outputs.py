"""Checks that the profiler did not change what the model computes."""

import numpy as np

from opblame.experiment.variation import further_outputs
from opblame.model.dtypes import is_sequence
from opblame.model.notes import Unmeasured
from opblame.runtime.inputs import Array
from opblame.runtime.runner import Runner

_RTOL = 1e-3
_ATOL = 1e-5
"""Outputs need not be the same bit for bit: threads may add up in another order."""
_MAX_SIZE_RATIO = 10
"""Outputs that vary from run to run still agree in their size, within this factor."""
_TINY = 1e-30
"""It gives outputs that are empty or all zeros a size above 0."""
_TEXT_KINDS = "SU"
_OBJECT_KIND = "O"
"""These are values of numpy's `dtype.kind`."""


def _same(a: Array, b: Array) -> bool:
    if is_sequence(a) and is_sequence(b):
        return _all_same(list(a), list(b))
    if a.shape != b.shape:
        return False
    if a.tobytes() == b.tobytes():
        return True
    if a.dtype.kind in _TEXT_KINDS:
        return False
    return np.allclose(a.astype(complex), b.astype(complex), _RTOL, _ATOL, equal_nan=True)


def _all_same(a: list[Array], b: list[Array]) -> bool:
    return len(a) == len(b) and all(map(_same, a, b))


def _size(arrays: list[Array]) -> float:
    """Returns the root of the mean square of the numbers in them."""
    numeric = [array for array in arrays if array.dtype.kind not in _TEXT_KINDS + _OBJECT_KIND]
    numbers = [np.abs(array.astype(complex)).ravel() for array in numeric]
    magnitudes = np.concatenate([np.array([_TINY]), *numbers])
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(magnitudes))))


def output_notes(expected: list[Array], profiled: list[Array], plain: Runner) -> list[str]:
    """Compares the outputs of a plain and of a profiled inference. If they differ, it runs `plain` again."""
    if _all_same(expected, profiled):
        return []
    further = further_outputs(plain)
    again = next(further)
    sizes = [_size(expected), _size(again)]
    varies = not _all_same(expected, again) and not _all_same(profiled, again)
    if not varies:
        for later in further:
            if not _all_same(again, later):
                varies = True
                sizes.append(_size(later))
                break
    if varies and min(sizes) / _MAX_SIZE_RATIO < _size(profiled) < max(sizes) * _MAX_SIZE_RATIO:
        return [
            "the outputs vary between plain runs too, so those of the profiled run are checked only by size"
        ]
    return [Unmeasured("THE OUTPUTS DIFFER between the profiled and the plain run: do not trust these times")]
