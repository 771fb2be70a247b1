"""Each dialect's table, against what the ops' own documentation says of them."""

import pytest

from opblame.model.op_kinds import (
    Kind,
    draws_random_numbers,
    is_varying,
    keeps_state,
    kind_of_op,
    may_draw_random_numbers,
)
from opblame.tools.glow.kinds import matching_kind

KINDS = {
    Kind.CONV: "FusedConv GroupConvolution tf.Conv2D Conv2D DepthwiseConv2dNative aten::conv2d convolution",
    Kind.MATMUL: "Gemm FullyConnected tf.BatchMatMulV2 tf.Einsum aten::addmm stablehlo.dot_general",
    Kind.CONTROL: "Loop TensorIterator tf.While tf.IfRegion",
    Kind.REDUCE: "ReduceSum tf.Sum tf.Max aten::sum",
    Kind.ARITHMETIC: "Sum Max tf.BiasAdd tf.Maximum aten::add_",
    Kind.GATHER: "Gather tf.GatherV2 aten::embedding gather",
    Kind.OTHER: "Subgraph BiasAdd tf.PartitionedCall tf.ConvertToCooTensor aten::to mine::conv2d fusion",
}


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_type_has_the_kind_that_its_own_dialect_gives_it(kind):
    types = KINDS[kind].split()
    assert {each: kind_of_op(each) for each in types} == dict.fromkeys(types, kind)


@pytest.mark.parametrize(
    "op_type", ["RandomNormalLike", "Bernoulli", "tf.RandomUniform", "TruncatedNormal", "aten::randn"]
)
def test_an_op_that_draws_keeps_no_state(op_type):
    assert draws_random_numbers(op_type)
    assert may_draw_random_numbers(op_type)
    assert is_varying(op_type)
    assert not keeps_state(op_type)


@pytest.mark.parametrize("op_type", ["ReadValue", "MemoryInput"])
def test_an_op_with_state_varies_and_draws_nothing(op_type):
    assert keeps_state(op_type)
    assert is_varying(op_type)
    assert not may_draw_random_numbers(op_type)


@pytest.mark.parametrize("op_type", ["Dropout", "BiasDropout", "tf.StatelessRandomUniformV2"])
def test_an_op_whose_inputs_decide_whether_it_varies_only_may_draw(op_type):
    assert may_draw_random_numbers(op_type)
    assert not is_varying(op_type)


def test_a_node_and_what_glow_makes_of_it_have_one_kind():
    lowerings = [
        "Conv Convolution cpuconvdkkc8",
        "Relu Max cpumaxsplat",
        "Flatten Reshape tensorview",
        "Save save",
    ]
    kinds = [set(map(matching_kind, types.split())) for types in lowerings]
    assert kinds == [{Kind.CONV}, {Kind.ARITHMETIC}, {Kind.VIEW}, {Kind.IDENTITY}]
