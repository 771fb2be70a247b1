import pytest

from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.origins import link, stated_origins
from opblame.formats.mlir.outline import outline
from opblame.model.compilation import Listing
from opblame.model.graph import Tensor


@pytest.mark.parametrize(
    ("spelling", "tensor"),
    [
        ("tensor<4x?xf32>", Tensor("f32", (4, None))),
        ("!torch.vtensor<[4,?],si8>", Tensor("i8", (4, None))),
        ("tensor<4x2x!quant.uniform<i8:f32, 0.5:3>>", Tensor("i8", (4, 2))),
        ("tensor<4x2x!quant.uniform<u8<1:255>:f32:1, {0.5, 0.25}>>", Tensor("u8", (4, 2))),
        ("tensor<4x2x!tf_type.string>", Tensor("string", (4, 2))),
    ],
)
def test_the_type_of_an_argument_and_of_a_result(spelling, tensor):
    found = outline(
        f"""func.func @f(%a: {spelling}) -> {spelling} {{
  %0 = "some.op"(%a) : ({spelling}) -> {spelling}
  return %0 : {spelling}
}}"""
    )
    listing = link(found, stated_origins(found, lambda location: ()), Listing([]))
    assert read_dataflow(listing, [1]).tensors == {"%a": tensor, "%0": tensor}
