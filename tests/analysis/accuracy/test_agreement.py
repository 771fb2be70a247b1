import json

import ml_dtypes
import numpy as np
import pytest

from opblame.analysis.accuracy.agreement import compare_arrays, compare_outputs, outputs_verdict
from opblame.analysis.accuracy.tolerances import Tolerance

NAN, INF = float("nan"), float("inf")


def agree(expected, actual, dtype=np.float32, **tolerance):
    row = compare_arrays("y", np.array(expected, dtype), np.array(actual, dtype), Tolerance(**tolerance))
    json.dumps(row, allow_nan=False)
    return row["ok"]


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [
        (np.float64, 1e-11, 1e-7),
        (np.float32, 1e-4, 1e-2),
        (np.float16, 2e-3, 0.05),
        (ml_dtypes.bfloat16, 0.02, 0.2),
    ],
)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_tolerance_suits_the_type_at_any_scale(dtype, near, far, scale):
    values = np.array([1, -2, 0.5]) * scale
    assert agree(values, values * (1 + near), dtype)
    assert not agree(values, values * (1 + far), dtype)


def test_a_value_near_zero_may_have_the_error_of_the_others():
    assert agree([1, 2, 3, 1e-9], [1, 2, 3, 1e-5])
    assert not agree([1, 2, 3, 1e-9], [1, 2, 3, 1e-2])


def test_a_masks_huge_value_excuses_nothing():
    assert not agree([1, 2, 3, -1e9], [1, 2, 3.1, -1e9])


def test_nan_and_infinity_must_meet_their_like():
    assert agree([NAN, INF, -INF, 1], [NAN, INF, -INF, 1])
    for expected, actual in ((NAN, 1), (1, NAN), (INF, -INF), (INF, NAN), (INF, 3e38)):
        assert not agree([expected, 1], [actual, 1], rtol=10, atol=10)


def test_integers_are_exact_unless_a_tolerance_is_given():
    assert not agree([2**60], [2**60 + 1], np.int64)
    assert not agree([0], [255], np.uint8, atol=1)
    assert agree([255], [254], np.uint8, atol=1)
    assert not agree([True], [False], bool)
    assert not agree(["a"], ["b"], str)


def test_the_worst_value_is_named():
    row = compare_arrays("y", np.ones((2, 3), np.float32), np.array([[1, 1.5, 1], [1, 1, 3]], np.float32))
    assert (row["wrong"], row["max_error"]) == (2, 2.0)
    assert row["worst"] == {"index": [1, 2], "expected": "1.0", "actual": "3.0"}


def test_shapes_scalars_and_nothing():
    assert not agree([1, 1], [[1, 1]])
    assert agree([], [])
    assert agree(1, 1)
    assert not agree(1, 2)


def test_outputs_pair_by_name_then_by_position():
    one, two = np.ones(2), np.full(2, 2.0)
    assert all(row["ok"] for row in compare_outputs({"x": one, "y": two}, {"y": two, "z": one}))
    assert [row["problem"] for row in compare_outputs({"x": one}, {"x": one, "z": one})] == [
        None,
        "only the second side has it",
    ]
    assert outputs_verdict(compare_outputs({"x": one}, {"x": two}), repeatable=False)["agree"] is None
    assert outputs_verdict(compare_outputs({"x": one}, {"x": two}), repeatable=True)["agree"] is False
