"""Whether two runs computed the same."""

from collections.abc import Mapping

import numpy as np

from opblame.analysis.accuracy.tolerances import Array, Tolerance, default_atol, rtol_of
from opblame.analysis.results.runs import OutputRow, Outputs, not_compared
from opblame.model.dtypes import is_sequence, is_text, is_whole, type_name

_BY_TYPE = Tolerance()


def _row(name: str, expected: Array, actual: Array, problem: str | None) -> OutputRow:
    return {
        "name": name,
        "dtype": type_name(actual),
        "shape": list(actual.shape),
        "ok": problem is None,
        "problem": problem,
        "compared": 0,
        "wrong": 0 if problem is None else expected.size,
        "max_error": None,
        "excess": None,
        "rtol": 0.0,
        "atol": 0.0,
        "worst": None,
    }


def _compare_sequences(name: str, expected: Array, actual: Array, tolerance: Tolerance) -> OutputRow:
    """The row of the first element that is wrong, or else of the worst, with the counts of all."""
    rows = [compare_arrays(name, x, y, tolerance) for x, y in zip(expected, actual, strict=True)]
    if not rows:
        return _row(name, expected, actual, None)
    index = min(range(len(rows)), key=lambda at: (rows[at]["ok"], -(rows[at]["excess"] or 0.0)))
    row = rows[index].copy()
    row["dtype"], row["shape"] = type_name(actual), list(actual.shape)
    row["compared"], row["wrong"] = (
        sum(each["compared"] for each in rows),
        sum(each["wrong"] for each in rows),
    )
    if row["problem"]:
        row["problem"] = f"in element {index}, {row['problem']}"
    return row


def _compare_texts(name: str, expected: Array, actual: Array) -> OutputRow:
    wrong = int((expected.astype(str) != actual.astype(str)).sum())
    row = _row(name, expected, actual, "its texts differ" if wrong else None)
    row["compared"], row["wrong"] = expected.size, wrong
    return row


def compare_arrays(name: str, expected: Array, actual: Array, tolerance: Tolerance = _BY_TYPE) -> OutputRow:
    """NaN must meet NaN, and an infinity one of its sign. By default, integers must be equal."""
    if is_sequence(expected) != is_sequence(actual):
        return _row(name, expected, actual, "it is a sequence on one side only")
    if expected.shape != actual.shape:
        return _row(name, expected, actual, f"its shape is {list(actual.shape)}, not {list(expected.shape)}")
    if is_sequence(expected):
        return _compare_sequences(name, expected, actual, tolerance)
    if is_text(expected.dtype) or is_text(actual.dtype):
        return _compare_texts(name, expected, actual)
    return _compare_numbers(name, expected, actual, tolerance)


def _compare_numbers(name: str, expected: Array, actual: Array, tolerance: Tolerance) -> OutputRow:
    row, coarser = _row(name, expected, actual, None), max(expected.dtype, actual.dtype, key=rtol_of)
    rtol = rtol_of(coarser) if tolerance.rtol is None else tolerance.rtol
    is_complex = "c" in expected.dtype.kind + actual.dtype.kind
    with np.errstate(all="ignore"):
        x, y = (each.astype(complex if is_complex else float) for each in (expected, actual))
        finite = np.isfinite(x) & np.isfinite(y)
        errors = np.where(finite, np.abs(y - x), 0.0)
        if is_whole(expected.dtype) and is_whole(actual.dtype):  # A double cannot tell large integers apart.
            errors = np.maximum(errors, expected != actual)
        sizes = np.where(finite, np.abs(x), 0.0)
        if tolerance.atol is None:
            atol = default_atol(sizes, rtol, coarser.name, name in tolerance.probabilities)
        else:
            atol = np.asarray(tolerance.atol)
        allowed = atol + rtol * sizes
        special = ~finite & ~((x == y) | (np.isnan(x) & np.isnan(y)))
        wrong = (errors > allowed) | special
        excess = np.where(special, np.inf, np.where(errors > 0, errors / allowed, 0.0))
    row["rtol"], row["compared"], row["wrong"] = rtol, int(finite.sum()), int(wrong.sum())
    row["max_error"] = float(min(errors.max(initial=0.0), np.finfo(float).max))
    row["excess"] = float(most) if np.isfinite(most := excess.max(initial=0.0)) else None
    if not expected.size:
        return row
    at = int(np.argmax(special if special.any() else errors * wrong if row["excess"] is None else excess))
    row["atol"] = float(np.broadcast_to(atol, expected.shape).flat[at])
    if row["wrong"]:
        index = [int(each) for each in np.unravel_index(at, expected.shape)]
        row["worst"] = {"index": index, "expected": str(expected.flat[at]), "actual": str(actual.flat[at])}
        what = "NaN or infinity on one side only" if special.any() else "beyond tolerance"
        count = int(special.sum()) or row["wrong"]
        row["ok"], row["problem"] = False, f"{count:,} of {expected.size:,} values are {what}"
    return row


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


def outputs_agree(
    expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: Tolerance = _BY_TYPE
) -> bool:
    return all(row["ok"] for row in compare_outputs(expected, actual, tolerance))


def outputs_verdict(
    a: Mapping[str, Array], b: Mapping[str, Array], repeatable: bool, tolerance: Tolerance = _BY_TYPE
) -> Outputs:
    """`repeatable` is false if either side's outputs vary between its own runs."""
    rows = compare_outputs(a, b, tolerance)
    agree = all(row["ok"] for row in rows)
    is_known = len(not_compared(rows)) < len(rows) and (agree or repeatable)
    return {"agree": agree if is_known else None, "rows": rows, "shared_weights": []}
