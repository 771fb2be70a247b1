"""TensorFlow's operation counts, against the textbook: 2 x places x window x channels in x channels out."""

import pytest

import opblame
from opblame.api.run import file_of
from opblame.build.operation_counts import operations
from opblame.model.graph import Op, Tensor

IMAGE, FILTER, OUTPUT, SIZES = (2, 10, 12, 6), (3, 5, 6, 16), (2, 8, 8, 16), (4,)
PLACES, WINDOW = 2 * 8 * 8, 3 * 5
DENSE = 2 * PLACES * WINDOW * 6 * 16

CASES = {
    "NHWC": ("tf.Conv2D", [IMAGE, FILTER], OUTPUT, DENSE),
    "NCHW": ("tf.Conv2D", [(2, 6, 10, 12), FILTER], (2, 16, 8, 8), DENSE),
    "two groups": ("tf.Conv2D", [IMAGE, (3, 5, 3, 16)], OUTPUT, DENSE // 2),
    "3D": ("tf.Conv3D", [(1, 5, 6, 7, 4), (2, 3, 3, 4, 8)], (1, 4, 4, 5, 8), 2 * 80 * 18 * 4 * 8),
    "multiplier": (
        "tf.DepthwiseConv2dNative",
        [IMAGE, (3, 5, 6, 2)],
        (2, 8, 8, 12),
        2 * PLACES * WINDOW * 12,
    ),
    "transposed": ("tf.Conv2DBackpropInput", [SIZES, FILTER, OUTPUT], IMAGE, DENSE),
    "filter's gradient": ("tf.Conv2DBackpropFilter", [IMAGE, SIZES, OUTPUT], FILTER, DENSE),
    "left transposed": ("tf.MatMul", [(7, 3), (7, 5)], (3, 5), 2 * 3 * 7 * 5),
    "broadcast batch": ("tf.BatchMatMulV2", [(3, 7), (4, 7, 5)], (4, 3, 5), 2 * 4 * 3 * 7 * 5),
    "unknown batch": ("tf.Conv2D", [IMAGE, FILTER], (None, 8, 8, 16), None),
    "unknown filter": ("tf.Conv2D", [IMAGE, None], OUTPUT, None),
    "other channels": ("tf.Conv2D", [IMAGE, FILTER], (2, 8, 8, 32), None),
    "lacks an input": ("tf.Conv2DBackpropInput", [FILTER, OUTPUT], IMAGE, None),
    "unknown layout": ("tf.XlaConvV2", [IMAGE, FILTER], OUTPUT, None),
    "sparse": ("tf.SparseMatMul", [(3, 7), (7, 5)], (3, 5), None),
    "ATen": ("aten::conv2d", [(2, 6, 10, 12), (16, 6, 3, 5)], (2, 16, 8, 8), None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_count_is_right_or_absent(case):
    op_type, inputs, result, expected = CASES[case]
    tensors = [Tensor("f32", shape) for shape in inputs]
    assert operations(Op("", op_type, [], []), tensors, [Tensor("f32", result)]) == expected


NET = """\
func.func @main(%x: tensor<1x34x34x8xf32>, %f: tensor<3x3x8x16xf32>, %d: tensor<3x3x16x2xf32>,
                %t: tensor<2x2x4x32xf32>, %w: tensor<4x24xf32>) -> tensor<1x60x60x24xf32> {
  %c = "tf.Conv2D"(%x, %f) {padding = "VALID", strides = [1, 1, 1, 1]}
    : (tensor<1x34x34x8xf32>, tensor<3x3x8x16xf32>) -> tensor<1x32x32x16xf32> loc("conv")
  %r = "tf.Relu"(%c) : (tensor<1x32x32x16xf32>) -> tensor<1x32x32x16xf32> loc("relu")
  %e = "tf.DepthwiseConv2dNative"(%r, %d) {padding = "VALID", strides = [1, 1, 1, 1]}
    : (tensor<1x32x32x16xf32>, tensor<3x3x16x2xf32>) -> tensor<1x30x30x32xf32> loc("depthwise")
  %s = "tf.Const"() {value = dense<[1, 60, 60, 4]> : tensor<4xi32>} : () -> tensor<4xi32>
  %u = "tf.Conv2DBackpropInput"(%s, %t, %e) {padding = "VALID", strides = [1, 2, 2, 1]}
    : (tensor<4xi32>, tensor<2x2x4x32xf32>, tensor<1x30x30x32xf32>) -> tensor<1x60x60x4xf32> loc("up")
  %y = "tf.BatchMatMulV2"(%u, %w)
    : (tensor<1x60x60x4xf32>, tensor<4x24xf32>) -> tensor<1x60x60x24xf32> loc("product")
  return %y : tensor<1x60x60x24xf32>
}
"""
NET_COUNTS = {
    "conv": 2 * 32 * 32 * 9 * 8 * 16,
    "depthwise": 2 * 30 * 30 * 9 * 16 * 2,
    "up": 2 * 30 * 30 * 4 * 32 * 4,
    "product": 2 * 60 * 60 * 4 * 24,
}


def recorded_counts(folder, backend):
    """Returns the count of each launch that has one, by its leading node."""
    path = folder / "net.mlir"
    path.write_text(NET)
    with opblame.record(path, backend, folder / "run.opb", runs=3, sampler="none") as run:
        capture = file_of(run).contents
        counted = zip(capture.launches, capture.work, strict=True)
        return {capture.nodes[launch.nodes[0]].name: work.flops for launch, work in counted if work.flops}


@pytest.mark.runtime
def test_op_by_op_every_contraction_has_its_count(tmp_path):
    assert recorded_counts(tmp_path, "tf") == NET_COUNTS


@pytest.mark.runtime
@pytest.mark.parametrize("backend", ["xla", "iree"])
def test_a_compiled_contraction_has_its_count_unless_it_was_split(tmp_path, backend):
    counts = recorded_counts(tmp_path, backend)
    assert "conv" in counts
    assert counts.items() <= NET_COUNTS.items()
