"""The work of an op that opblame ran itself. Each expected count is the textbook's."""

import pytest

from opblame.model.graph import Op, Tensor
from opblame.tools.pytorch.traced import Value
from opblame.tools.pytorch.work import eager_work, operations


def counted(op_type, inputs, result, **attributes):
    tensors = {f"in{index}": Tensor("f32", shape) for index, shape in enumerate(inputs)}
    op = Op("op", f"aten::{op_type}", list(tensors), ["out"], attributes)
    return operations(op, tensors | {"out": Tensor("f32", result)})


@pytest.mark.parametrize(
    ("op_type", "inputs", "result", "expected"),
    [
        ("linear", [(2, 5, 16), (32, 16), (32,)], (2, 5, 32), 2 * 10 * 16 * 32),
        ("addmm", [(32,), (10, 16), (16, 32)], (10, 32), 2 * 10 * 16 * 32),
        ("matmul", [(4, 3, 8), (8,)], (4, 3), 2 * 12 * 8),
        ("conv2d", [(1, 8, 9, 9), (16, 2, 3, 3)], (1, 16, 7, 7), 2 * 16 * 49 * 2 * 9),
        ("conv2d", [(8, 9, 9), (16, 8, 3, 3)], (16, 7, 7), 2 * 16 * 49 * 8 * 9),
        ("conv_transpose2d", [(1, 8, 4, 4), (8, 3, 2, 2)], (1, 3, 8, 8), 2 * 8 * 16 * 3 * 4),
        ("scaled_dot_product_attention", [(2, 5, 8), (2, 7, 8), (2, 7, 4)], (2, 5, 4), 2 * 10 * 7 * (8 + 4)),
        ("add", [(4, 8), (8,)], (4, 8), 32),
        ("einsum", [(4, 8), (8, 4)], (4, 4), None),
        ("fft_rfft", [(64,)], (33,), None),
    ],
)
def test_a_count_is_right_or_absent(op_type, inputs, result, expected):
    assert counted(op_type, inputs, result) == expected


def test_causal_attention_has_no_count():
    assert counted("scaled_dot_product_attention", [(2, 5, 8)] * 3, (2, 5, 8), is_causal="True") is None


def moved(op_type, operand, result):
    op = Op("op", f"aten::{op_type}", ["x"], ["y"])
    return eager_work(op, {}, {"x": operand, "y": result}, is_in_place=False).bytes


def test_bytes_count_what_is_really_read_and_written():
    result = Value("float32", [100, 8], [8, 1], "y")
    assert moved("exp", Value("float32", [100, 8], [0, 1], "x"), result) == 4 * (8 + 800)
    assert moved("embedding", Value("float32", [9000, 8], [8, 1], "x"), result) == 4 * (800 + 800)
    assert moved("view", Value("float32", [800], [1], "x"), Value("float32", [100, 8], [8, 1], "x")) is None
