"""The arithmetic of attention and of recurrent layers, against the products that they stand for."""

import pytest

from opblame.build.operation_counts import operations
from opblame.model.graph import UNKNOWN, Op, Tensor

BATCH, HEADS, NEW, PAST, SIZE = 2, 4, 3, 10, 8
WIDTH = HEADS * SIZE
FLAT = (BATCH, NEW, WIDTH)


def products(keys, value_size=SIZE):
    """Scores, and then the weighted sum of the values."""
    return 2 * BATCH * HEADS * NEW * keys * SIZE + 2 * BATCH * HEADS * NEW * keys * value_size


def cache(length, heads=HEADS):
    return BATCH, heads, length, SIZE


def count(op_type, inputs, outputs, **attributes):
    """An input or output that is None is left out."""
    names = ["" if shape is None else f"in{at}" for at, shape in enumerate(inputs)]
    tensors = [
        [UNKNOWN if shape is None else Tensor("f32", shape) for shape in each] for each in (inputs, outputs)
    ]
    return operations(Op("op", op_type, names, ["out"], attributes), *tensors)


PROJECTIONS = 2 * BATCH * NEW * WIDTH * 3 * WIDTH
GQA_INPUTS = [(BATCH, NEW, 2 * WIDTH), None, None]


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "expected"),
    [
        ("Attention", [cache(NEW), cache(7, 2), (BATCH, 2, 7, 5)], [(BATCH, HEADS, NEW, 5)], products(7, 5)),
        ("Attention", [FLAT, FLAT, FLAT, None, cache(PAST)], [FLAT], products(PAST + NEW)),
        ("Attention", [FLAT, (WIDTH, 3 * WIDTH)], [FLAT], PROJECTIONS + products(NEW)),
        (
            "Attention",
            [FLAT, (WIDTH, 3 * WIDTH), None, None, (2, *cache(PAST))],
            [FLAT],
            PROJECTIONS + products(PAST + NEW),
        ),
        ("MultiHeadAttention", [FLAT, (BATCH, 7, WIDTH), (BATCH, 7, WIDTH)], [FLAT], products(7)),
        ("MultiHeadAttention", [FLAT, cache(7), cache(7)], [FLAT], products(7)),
        ("MultiHeadAttention", [FLAT, (BATCH, 7, HEADS, 2, SIZE)], [FLAT], products(7)),
        ("MultiHeadAttention", [(BATCH, NEW, HEADS, 3, SIZE)], [FLAT], products(NEW)),
        ("MultiHeadAttention", [FLAT] * 3 + [None] * 3 + [cache(PAST)] * 2, [FLAT], products(PAST + NEW)),
        ("MultiHeadAttention", [FLAT] * 3 + [None] * 3 + [cache(PAST)] * 2 + [(1,)], [FLAT], None),
        ("GroupQueryAttention", [*GQA_INPUTS, cache(PAST, 2)], [FLAT, cache(13, 2)], products(13)),
        ("GroupQueryAttention", [*GQA_INPUTS, cache(99, 2)], [FLAT, cache(99, 2)], None),
        ("LSTM", [(5, BATCH, 6), (2, 4 * 7, 6), (2, 4 * 7, 7)], [None], 5 * BATCH * 2 * 4 * 2 * 7 * (6 + 7)),
        ("GRU", [(5, BATCH, 6), (1, 3 * 7, 6), (1, 3 * 7, 7)], [None], 5 * BATCH * 3 * 2 * 7 * (6 + 7)),
    ],
)
def test_the_count_is_that_of_the_products(op_type, inputs, outputs, expected):
    assert count(op_type, inputs, outputs) == expected


def test_a_window_that_hides_keys_has_no_count():
    inputs, outputs = [*GQA_INPUTS, cache(PAST, 2)], [FLAT, cache(13, 2)]
    assert count("GroupQueryAttention", inputs, outputs, local_window_size="4") is None
    assert count("GroupQueryAttention", inputs, outputs, local_window_size="64") == products(13)
