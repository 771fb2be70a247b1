"""Every inference of a stateful model starts from the same state."""

import subprocess
import sys

import cases
import numpy as np
import pytest
from support import runs_alone

import opblame

pytestmark = pytest.mark.runtime

TENSOR = "tensor<2x2xf32>"
HANDLE = f"tensor<!tf_type.resource<{TENSOR}>>"
UPDATE = f'"tf.AssignAddVariableOp"(%v, %two) : ({HANDLE}, {TENSOR}) -> ()'
WITH_VARIABLE = f"""module attributes {{tf_saved_model.semantics}} {{
  "tf_saved_model.global_tensor"() {{is_mutable, sym_name = "v", tf_saved_model.exported_names = [],
      type = {TENSOR}, value = dense<[[1.0, 2.0], [3.0, 4.0]]> : {TENSOR}}} : () -> ()
  func.func @f(%x: tensor<1x2xf32> {{tf_saved_model.index_path = ["x"]}},
      %v: {HANDLE} {{tf_saved_model.bound_input = @v}})
      -> (tensor<1x2xf32> {{tf_saved_model.index_path = ["y"]}})
      attributes {{tf_saved_model.exported_names = ["serving_default"]}} {{
    %two = "tf.Const"() {{value = dense<2.0> : {TENSOR}}} : () -> {TENSOR}
    UPDATE
    %0 = "tf.ReadVariableOp"(%v) : ({HANDLE}) -> {TENSOR}
    %1 = "tf.MatMul"(%x, %0) : (tensor<1x2xf32>, {TENSOR}) -> tensor<1x2xf32> loc("product")
    return %1 : tensor<1x2xf32>
  }}
}}"""
COUNTER = """
util.global private mutable @sum = dense<0.0> : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %old = util.global.load @sum : tensor<4xf32>
  %new = arith.addf %old, %x : tensor<4xf32>
  util.global.store %new, @sum : tensor<4xf32>
  return %new : tensor<4xf32>
}"""
SAVE_MODELS = """
import keras, tensorflow as tf

class Sum(tf.Module):
    def __init__(self):
        self.total, self.gain = tf.Variable([1.0, 2.0]), tf.Variable(3.0)

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
    def __call__(self, x):
        return self.total.assign_add(x) * self.gain

module = Sum()
tf.saved_model.save(module, "sum", module.__call__)
keras.Sequential([keras.Input([8], name="x"), keras.layers.Dense(4, "relu", name="head")]).save("net.keras")
"""


def assert_restored(result):
    assert result["alarms"] == []
    assert any("keeps state" in note for note in result["notes"])
    assert not [note for note in result["notes"] if "outputs vary" in note]


def written(path, text):
    path.write_text(text)
    return path


def cache_model(path):
    import openvino as ov
    import openvino.opset13 as op

    x = op.parameter([1, 16, 64], np.float32, name="x")
    info = ov.op.util.VariableInfo()
    info.data_shape, info.data_type, info.variable_id = ov.PartialShape([1, -1, 64]), ov.Type.f32, "kv"
    cache = ov.op.util.Variable(info)
    kv = op.concat([op.read_value(op.constant(np.zeros((1, 0, 64), "f4")), cache), x], 1, name="append")
    y = op.matmul(kv, op.constant(cases.normal(64, 64)), False, False, name="ffn")
    ov.save_model(ov.Model([op.result(y)], [op.assign(kv, cache)], [x]), path, compress_to_fp16=False)
    return path


@pytest.fixture(scope="module")
def saved_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    subprocess.run([sys.executable, "-c", SAVE_MODELS], cwd=folder, check=True, capture_output=True)
    return folder


def test_openvinos_cache_does_not_grow(tmp_path):
    model, on = cache_model(tmp_path / "kv.xml"), "openvino,precision=f32"
    result = opblame.check(model, on)
    assert_restored(result)
    assert (result["ok"], result["rows"][0]["shape"]) == (True, [1, 16, 64])
    few, many = (opblame.bench(model, on, requests=2, count=count)["resident_bytes"] for count in (5, 3000))
    assert many < few + 10e6  # 3,000 steps would add 50 MB.


def test_irees_globals_start_afresh(tmp_path):
    model = written(tmp_path / "sum.mlir", COUNTER)
    with opblame.record(model, "iree,threads=1", tmp_path / "run.opb", runs=6, passes=False) as run:
        assert_restored(run.top())
        assert run.top()["rows"]
    outputs = opblame.compare(model, on=["iree,threads=1", "iree,device=local-sync"], budget=1, passes=False)[
        "outputs"
    ]
    assert outputs["agree"]


def test_a_module_runs_with_the_variables_that_it_holds(tmp_path):
    with opblame.Executor() as executor:
        executor.prepare(WITH_VARIABLE.replace("UPDATE", ""))
        assert executor.execute("f", [[[1, 1]]])[0].tolist() == [[4, 6]]
        executor.prepare(WITH_VARIABLE.replace("UPDATE", UPDATE))
        assert [executor.execute("f", [[[1, 1]]])[0].tolist() for _ in range(2)] == [[[8, 10]], [[12, 14]]]
    model = written(tmp_path / "m.mlir", WITH_VARIABLE.replace("UPDATE", ""))
    with opblame.record(model, output=tmp_path / "run.opb", runs=5, sampler="none") as run:
        top = run.top()
    assert list(top["about"]["inputs"]) == ["arg0"]
    assert [row["type"] for row in top["rows"]] == ["tf.MatMul"]


def test_tensorflows_variables_start_afresh(tmp_path):
    model = written(tmp_path / "m.mlir", WITH_VARIABLE.replace("UPDATE", UPDATE))
    result = opblame.check(model, "xla")
    assert_restored(result)
    assert result["ok"]
    assert opblame.repro(model, "product", tmp_path / "bug", grow=3)["nodes"]
    runs_alone(tmp_path / "bug/run.py")


def test_a_saved_model_may_change_its_variables(saved_models, tmp_path):
    result = opblame.check(saved_models / "sum", "xla")
    assert_restored(result)
    assert result["ok"]


def test_a_keras_file_runs(saved_models, tmp_path):
    model = saved_models / "net.keras"
    with opblame.record(model, output=tmp_path / "run.opb", shapes={"x": (2, 8)}, runs=5) as run:
        assert any("head" in name for row in run.top()["rows"] for name in row["nodes"])
