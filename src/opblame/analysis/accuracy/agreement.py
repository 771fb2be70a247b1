"""Compares the outputs of two runs, value by value."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from opblame.analysis.accuracy.tolerances import Array, Tolerance, default_atol, rtol_of
from opblame.analysis.results.runs import OutputRow, Outputs, not_compared
from opblame.model.dtypes import is_integral, is_sequence, is_text, type_name
from opblame.model.tensors import paired_names

_DEFAULT_TOLERANCE = Tolerance()


class _Errors(NamedTuple):
    """How two arrays of numbers differ. Each array here has their shape, or broadcasts to it."""

    rtol: float
    atol: Array
    is_finite: Array
    """Whether both sides have a finite number."""
    is_special_mismatch: Array
    """Whether one side has a NaN or an infinity that the other does not."""
    is_wrong: Array
    absolute: Array
    """The absolute error, which is 0 where a side is not finite."""
    excess: Array
    """The error as a multiple of what is allowed."""


def _new_row(name: str, expected: Array, actual: Array, problem: str | None) -> OutputRow:
    """Returns a row in which no values are compared yet. With a problem, all of them count as wrong."""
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


def severity(row: OutputRow) -> tuple[bool, float]:
    """Ranks a wrong row above a right one, and then ranks by how much of the tolerance a row uses."""
    return not row["ok"], math.inf if row["excess"] is None and not row["ok"] else row["excess"] or 0.0


def _compare_sequences(name: str, expected: Array, actual: Array, tolerance: Tolerance) -> OutputRow:
    """Returns the row of the sequence's worst element, with the counts of all its elements."""
    element_rows = [
        compare_arrays(name, expected_element, actual_element, tolerance)
        for expected_element, actual_element in zip(expected, actual, strict=True)
    ]
    if not element_rows:
        return _new_row(name, expected, actual, None)
    worst = max(range(len(element_rows)), key=lambda index: severity(element_rows[index]))
    row = element_rows[worst].copy()
    row["dtype"] = type_name(actual)
    row["shape"] = list(actual.shape)
    row["compared"] = sum(element["compared"] for element in element_rows)
    row["wrong"] = sum(element["wrong"] for element in element_rows)
    if row["problem"]:
        row["problem"] = f"in element {worst}, {row['problem']}"
    return row


def _compare_texts(name: str, expected: Array, actual: Array) -> OutputRow:
    wrong = int((expected.astype(str) != actual.astype(str)).sum())
    row = _new_row(name, expected, actual, "its texts differ" if wrong else None)
    row["compared"] = expected.size
    row["wrong"] = wrong
    return row


def _measure_errors(name: str, expected: Array, actual: Array, tolerance: Tolerance) -> _Errors:
    """Sets each number against its tolerance. By default, that is the tolerance of the coarser type."""
    coarser_dtype = max(expected.dtype, actual.dtype, key=rtol_of)
    rtol = rtol_of(coarser_dtype) if tolerance.rtol is None else tolerance.rtol
    is_complex = "c" in (expected.dtype.kind, actual.dtype.kind)
    wide_type = complex if is_complex else float
    with np.errstate(all="ignore"):
        wide_expected = expected.astype(wide_type)
        wide_actual = actual.astype(wide_type)
        is_finite = np.isfinite(wide_expected) & np.isfinite(wide_actual)
        are_both_nan = np.isnan(wide_expected) & np.isnan(wide_actual)
        is_special_mismatch = ~is_finite & ~((wide_expected == wide_actual) | are_both_nan)

        absolute = np.where(is_finite, np.abs(wide_actual - wide_expected), 0.0)
        if is_integral(expected.dtype) and is_integral(
            actual.dtype
        ):  # A double cannot tell large integers apart.
            absolute = np.maximum(absolute, expected != actual)

        magnitudes = np.where(is_finite, np.abs(wide_expected), 0.0)
        if tolerance.atol is None:
            atol = default_atol(magnitudes, rtol, coarser_dtype.name, name in tolerance.probabilities)
        else:
            atol = np.asarray(tolerance.atol)
        allowed = atol + rtol * magnitudes
        finite_excess = np.where(absolute > 0, absolute / allowed, 0.0)
        return _Errors(
            rtol=rtol,
            atol=atol,
            is_finite=is_finite,
            is_special_mismatch=is_special_mismatch,
            is_wrong=(absolute > allowed) | is_special_mismatch,
            absolute=absolute,
            excess=np.where(is_special_mismatch, np.inf, finite_excess),
        )


def _worst_position(errors: _Errors, is_excess_finite: bool) -> int:
    """Returns the flat index of the value that shows the mismatch best."""
    if errors.is_special_mismatch.any():
        return int(np.argmax(errors.is_special_mismatch))
    if is_excess_finite:
        return int(np.argmax(errors.excess))
    # Where no error is allowed, every excess is infinite, so the errors themselves decide.
    return int(np.argmax(np.where(errors.is_wrong, errors.absolute, 0.0)))


def _compare_numbers(name: str, expected: Array, actual: Array, tolerance: Tolerance) -> OutputRow:
    errors = _measure_errors(name, expected, actual, tolerance)
    max_excess = errors.excess.max(initial=0.0)
    is_excess_finite = bool(np.isfinite(max_excess))

    row = _new_row(name, expected, actual, None)
    row["rtol"] = errors.rtol
    row["compared"] = int(errors.is_finite.sum())
    row["wrong"] = int(errors.is_wrong.sum())
    row["max_error"] = float(min(errors.absolute.max(initial=0.0), np.finfo(float).max))
    row["excess"] = float(max_excess) if is_excess_finite else None
    if not expected.size:
        return row

    worst = _worst_position(errors, is_excess_finite)
    row["atol"] = float(np.broadcast_to(errors.atol, expected.shape).flat[worst])
    if not row["wrong"]:
        return row

    row["ok"] = False
    row["worst"] = {
        "index": [int(coordinate) for coordinate in np.unravel_index(worst, expected.shape)],
        "expected": str(expected.flat[worst]),
        "actual": str(actual.flat[worst]),
    }
    special_count = int(errors.is_special_mismatch.sum())
    if special_count:
        row["problem"] = f"{special_count:,} of {expected.size:,} values are NaN or infinity on one side only"
    else:
        row["problem"] = f"{row['wrong']:,} of {expected.size:,} values are beyond tolerance"
    return row


def compare_arrays(
    name: str, expected: Array, actual: Array, tolerance: Tolerance = _DEFAULT_TOLERANCE
) -> OutputRow:
    """Compares one tensor or sequence with what was expected.

    A NaN must meet a NaN, and an infinity one of its sign. By default, integers must be equal.
    """
    if is_sequence(expected) != is_sequence(actual):
        return _new_row(name, expected, actual, "it is a sequence on one side only")
    if expected.shape != actual.shape:
        problem = f"its shape is {list(actual.shape)}, not {list(expected.shape)}"
        return _new_row(name, expected, actual, problem)
    if is_sequence(expected):
        return _compare_sequences(name, expected, actual, tolerance)
    if is_text(expected.dtype) or is_text(actual.dtype):
        return _compare_texts(name, expected, actual)
    return _compare_numbers(name, expected, actual, tolerance)


def with_only_wrong_values(name: str, expected: Array, actual: Array, tolerance: Tolerance) -> Array:
    """Returns `expected` with those values of `actual` that are beyond tolerance."""
    if expected.shape != actual.shape or is_sequence(expected) or is_text(expected.dtype):
        return actual
    is_wrong = _measure_errors(name, expected, actual, tolerance).is_wrong
    return np.where(is_wrong, actual.astype(expected.dtype), expected)


def compare_outputs(
    expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: Tolerance = _DEFAULT_TOLERANCE
) -> list[OutputRow]:
    """Returns a row for each output of either side."""
    pairs = paired_names(expected, actual)
    rows = []
    for name, array in expected.items():
        if name in pairs:
            rows.append(compare_arrays(name, array, actual[pairs[name]], tolerance))
        else:
            rows.append(_new_row(name, array, array, "only the first side has it"))
    for name, array in actual.items():
        if name not in pairs.values():
            rows.append(_new_row(name, array, array, "only the second side has it"))
    return rows


def outputs_agree(
    expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: Tolerance = _DEFAULT_TOLERANCE
) -> bool:
    """Says whether every output is within tolerance."""
    return all(row["ok"] for row in compare_outputs(expected, actual, tolerance))


def outputs_verdict(rows: list[OutputRow], repeatable: bool) -> Outputs:
    """Says whether the outputs of two sides agree, if that can be known.

    `repeatable` is false if either side's outputs vary between its own runs. A difference then means nothing.
    """
    agree = all(row["ok"] for row in rows)
    was_any_compared = len(not_compared(rows)) < len(rows)
    is_known = was_any_compared and (agree or repeatable)
    return {"agree": agree if is_known else None, "rows": rows, "shared_weights": []}
