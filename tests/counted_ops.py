"""Contractions, each with the operations that PyTorch's `FlopCounterMode` counts for the same work.

`benchmarks/operation_counts.py` checks these counts against PyTorch. That counts no product with a vector,
so a vector is given to it as a matrix of one row or column.
"""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    type: str
    left: tuple[int, ...]
    right: tuple[int, ...]
    attributes: dict
    in_torch: Callable
    """Takes the `torch` module and the two operands."""
    count: int


def product(torch, a, b):
    return a @ b


def conv(name, **options):
    return lambda torch, x, w: getattr(torch.nn.functional, name)(x, w, **options)


def einsum(equation, left, right, count):
    return Case(
        "Einsum", left, right, {"equation": equation}, lambda t, a, b: t.einsum(equation, a, b), count
    )


CASES = {
    "matrices": Case("MatMul", (24, 40), (40, 56), {}, product, 107_520),
    "batch_on_the_left": Case("MatMul", (3, 24, 40), (40, 56), {}, product, 322_560),
    "batch_on_the_right": Case("MatMul", (24, 40), (3, 40, 56), {}, product, 322_560),
    "broadcast_batches": Case("MatMul", (2, 1, 24, 40), (5, 40, 8), {}, product, 153_600),
    "vector_on_the_right": Case("MatMul", (64, 24, 64), (64,), {}, lambda t, a, b: a @ b[:, None], 196_608),
    "matrix_by_vector": Case("MatMul", (24, 40), (40,), {}, lambda t, a, b: a @ b[:, None], 1_920),
    "vector_on_the_left": Case("MatMul", (40,), (40, 40, 24), {}, lambda t, a, b: a[None] @ b, 76_800),
    "two_vectors": Case("MatMul", (4000,), (4000,), {}, lambda t, a, b: a[None] @ b[:, None], 8_000),
    "gemm_a_transposed": Case("Gemm", (40, 24), (40, 56), {"transA": 1}, lambda t, a, b: a.T @ b, 107_520),
    "gemm_b_transposed": Case("Gemm", (24, 40), (56, 40), {"transB": 1}, lambda t, a, b: a @ b.T, 107_520),
    "conv": Case(
        "Conv", (2, 16, 12, 12), (32, 16, 3, 3), {"pads": [1] * 4}, conv("conv2d", padding=1), 2_654_208
    ),
    "conv_of_odd_channels": Case("Conv", (1, 20, 12, 12), (21, 20, 3, 3), {}, conv("conv2d"), 756_000),
    "conv_strided_dilated": Case(
        "Conv",
        (1, 3, 21, 19),
        (8, 3, 3, 2),
        {"strides": [2, 1], "dilations": [2, 2]},
        conv("conv2d", stride=(2, 1), dilation=2),
        44_064,
    ),
    "conv_grouped": Case(
        "Conv", (1, 32, 9, 9), (64, 8, 3, 3), {"group": 4}, conv("conv2d", groups=4), 451_584
    ),
    "conv_depthwise": Case(
        "Conv", (1, 20, 9, 9), (20, 1, 3, 3), {"group": 20}, conv("conv2d", groups=20), 17_640
    ),
    "conv_1d": Case("Conv", (2, 8, 50), (12, 8, 5), {}, conv("conv1d"), 88_320),
    "conv_3d": Case("Conv", (1, 4, 6, 7, 8), (6, 4, 3, 3, 3), {}, conv("conv3d"), 155_520),
    "transposed": Case(
        "ConvTranspose",
        (1, 8, 7, 9),
        (8, 6, 4, 4),
        {"strides": [2, 2]},
        conv("conv_transpose2d", stride=2),
        96_768,
    ),
    "transposed_grouped_1d": Case(
        "ConvTranspose", (2, 8, 30), (8, 3, 4), {"group": 2}, conv("conv_transpose1d", groups=2), 11_520
    ),
    "einsum_of_heads": einsum("bqhd,bkhd->bhqk", (2, 12, 4, 16), (2, 20, 4, 16), 61_440),
    "einsum_with_ellipsis": einsum("...ij,...jk->...ik", (3, 12, 16), (3, 16, 20), 23_040),
}
