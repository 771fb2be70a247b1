"""Whether two runs computed the same."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.analysis.results.runs import OutputRow, Outputs

Array = NDArray[Any]


class Tolerance(NamedTuple):
    """A value may be off by `atol + rtol * |expected|`. What is None follows from the type and the values."""

    rtol: float | None = None
    atol: float | None = None


_BY_TYPE = Tolerance()
_RTOL = {"float64": 1e-9, "complex128": 1e-9, "float16": 1e-2, "bfloat16": 5e-2}
_RTOL_32, _RTOL_8 = 1e-3, 0.25
_OF_THE_SCALE = 0.1
"""`atol` is this share of `rtol` times the tensor's typical size: a sum near 0 has the error of its terms."""


def _rtol(array: Array) -> float:
    if array.dtype.kind in "biuSUO":
        return 0.0
    return _RTOL_8 if array.dtype.itemsize == 1 else default_rtol(array.dtype.name)


def default_rtol(dtype: str) -> float:
    return _RTOL.get(dtype, _RTOL_32)


def epsilon(dtype: str) -> float:
    return 2.0 ** -{"float64": 52, "complex128": 52, "float16": 10, "bfloat16": 7}.get(dtype, 23)


def _row(name: str, expected: Array, actual: Array, problem: str | None) -> OutputRow:
    return {
        "name": name,
        "dtype": actual.dtype.name,
        "shape": list(actual.shape),
        "ok": problem is None,
        "problem": problem,
        "wrong": 0 if problem is None else expected.size,
        "max_error": None,
        "excess": None,
        "rtol": 0.0,
        "atol": 0.0,
        "worst": None,
    }


def compare_arrays(name: str, expected: Array, actual: Array, tolerance: Tolerance = _BY_TYPE) -> OutputRow:
    """NaN must meet NaN, and an infinity one of its sign. By default, integers must be equal."""
    if expected.shape != actual.shape:
        return _row(name, expected, actual, f"its shape is {list(actual.shape)}, not {list(expected.shape)}")
    row = _row(name, expected, actual, None)
    rtol = max(_rtol(expected), _rtol(actual)) if tolerance.rtol is None else tolerance.rtol
    kinds = expected.dtype.kind + actual.dtype.kind
    if set(kinds) & set("SUO"):
        row["wrong"] = int((expected.astype(str) != actual.astype(str)).sum())
        row["ok"], row["problem"] = not row["wrong"], "its texts differ" if row["wrong"] else None
        return row
    with np.errstate(all="ignore"):
        x, y = (each.astype(complex if "c" in kinds else float).ravel() for each in (expected, actual))
        finite = np.isfinite(x) & np.isfinite(y)
        errors = np.where(finite, np.abs(y - x), 0.0)
        if set(kinds) <= set("biu"):  # A double cannot tell large integers apart.
            errors = np.maximum(errors, (expected != actual).ravel())
        sizes = np.where(finite, np.abs(x), 0.0)
        atol = _OF_THE_SCALE * rtol * _scale(sizes) if tolerance.atol is None else tolerance.atol
        allowed = atol + rtol * sizes
        special = ~finite & ~((x == y) | (np.isnan(x) & np.isnan(y)))
        wrong = (errors > allowed) | special
        excess = np.where(special, np.inf, np.where(errors > 0, errors / allowed, 0.0))
    row["rtol"], row["atol"], row["wrong"] = rtol, atol, int(wrong.sum())
    row["max_error"] = float(min(errors.max(initial=0.0), np.finfo(float).max))
    row["excess"] = float(most) if np.isfinite(most := excess.max(initial=0.0)) else None
    if row["wrong"]:
        at = int(np.argmax(special if special.any() else excess if row["excess"] else errors * wrong))
        index = [int(each) for each in np.unravel_index(at, expected.shape)]
        row["worst"] = {"index": index, "expected": str(expected.flat[at]), "actual": str(actual.flat[at])}
        what = "NaN or infinity on one side only" if special.any() else "beyond tolerance"
        count = int(special.sum()) or row["wrong"]
        row["ok"], row["problem"] = False, f"{count:,} of {expected.size:,} values are {what}"
    return row


def _scale(sizes: Array) -> float:
    """A large value of the tensor, but no outlier: one mask of -1e9 must not excuse all the rest."""
    sizes = sizes[:: 1 + len(sizes) // 100_000]
    sizes = sizes[sizes > 0]
    return float(min(sizes.max(), 20 * np.quantile(sizes, 0.25))) if len(sizes) else 1e-3


def compare_outputs(
    expected: Mapping[str, Array],
    actual: Mapping[str, Array],
    tolerance: Tolerance = _BY_TYPE,
) -> list[OutputRow]:
    """By name; those that only one side names, in order."""
    spare = iter([name for name in actual if name not in expected])
    rows = []
    for name, array in expected.items():
        other = name if name in actual else next(spare, None)
        if other is None:
            rows.append(_row(name, array, array, "only the first side has it"))
        else:
            rows.append(compare_arrays(name, array, actual[other], tolerance))
    return rows + [_row(name, actual[name], actual[name], "only the second side has it") for name in spare]


def outputs_verdict(a: Mapping[str, Array], b: Mapping[str, Array], repeatable: bool) -> Outputs:
    """`repeatable` is false if either side's outputs vary between its own runs."""
    rows = compare_outputs(a, b)
    agree = all(row["ok"] for row in rows)
    return {"agree": agree if agree or repeatable else None, "rows": rows}
