import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import psutil
import pytest
import tf_samples
from tf_modules import CONTROL, LAYER, typed

import opblame

pytestmark = pytest.mark.runtime

needs_samples = pytest.mark.skipif(not tf_samples.FOLDER.exists(), reason="../shared is missing")
X = np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)


@pytest.fixture
def executor():
    with opblame.Executor() as made:
        yield made


def run(executor, text, *arrays, function="main"):
    executor.prepare(typed(text))
    return executor.execute(function, list(arrays))


def conv(x, w):
    """SAME padding with stride 3: 17 rows give 6, and need one more at the end."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)]), (3, 3), (1, 2)
    )
    return [np.einsum("nhwcij,ijco->nhwo", windows[:, ::3, ::3], w)]


def mlp(x, mean, scale, w1, b1, s1, t1, w2, b2, s2, t2, w3, b3):
    hidden = np.maximum((np.log1p(x) - mean) * scale @ w1 + b1, 0) * s1 + t1
    return [(np.maximum(hidden @ w2 + b2, 0) * s2 + t2) @ w3 + b3]


def squash(x):
    v = (x - 8.52547168) * 0.00508870464
    return [np.sign(v) * (np.minimum(abs(v), 1) + np.log(np.maximum(1, abs(v))))]


IN_NUMPY = {
    "bladedisc_cast_d_f32tof16": lambda x: [x.astype(np.float16)],
    "bladedisc_concat_v2_d_f32": lambda *parts: [np.hstack(parts)],
    "bladedisc_conv2d_d_f32": conv,
    "bladedisc_epilogue_fusion_gemm_gelu_f32": lambda a, b: [
        a @ b / 2 * (1 + np.vectorize(math.erf)(a @ b / math.sqrt(2)))
    ],
    "bladedisc_layer_norm": lambda x: [
        (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * 2.3 + 3.3
    ],
    "bladedisc_softmax_d_f32": lambda x: [np.exp(x) / np.exp(x).sum(-1, keepdims=True)],
    "bladedisc_split_d_f32": lambda x: np.hsplit(x, 2),
    "bladedisc_strided_slice_d_f32": lambda x, a, b: [x[: b[0], a[1] :], x[None, : b[1]]],
    "bladedisc_topk_d_f32": lambda x, k: [-np.sort(-x)[:, :k], np.argsort(-x)[:, :k]],
    "tfrt_compute13": mlp,
    "tfrt_factorized0": squash,
    "tfrt_fresh1": lambda a, b, c: [((a - b) * c).transpose(0, 2, 1)],
    "tfrt_fresh2": lambda gate, old, new, bias: [gate * old + (1 - gate) * np.tanh(new + bias)],
}


def assert_close(actual, expected):
    assert [each.shape for each in actual] == [each.shape for each in expected]
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-5)


@needs_samples
@pytest.mark.parametrize("name", tf_samples.NAMES)
def test_a_sample_op_by_op_and_on_xla_against_numpy(executor, name):
    from opblame.tools.tensorflow.executor.loaded_module import LoadedModule
    from opblame.tools.tensorflow.executor.reading import read_module

    path, function, arrays = tf_samples.sample(name)
    expected = IN_NUMPY[name](*(a.astype(float) if a.dtype.kind == "f" else a for a in arrays))
    assert_close(run(executor, path.read_text(), *arrays, function=function), expected)
    compiled = LoadedModule(read_module(path.read_text()).module, 0, jit=True)
    assert_close(compiled.function(function).call(arrays), expected)
    compiled.close()


def on_iree(text, function, arrays):
    from iree import compiler, runtime

    from opblame.tools.tensorflow.executor.reading import read_module
    from opblame.tools.tensorflow.executor.stablehlo import lower

    lowered, fixed = lower(read_module(text).module, function, arrays, "lines")
    assert '"lines":' in lowered
    assert ".py" not in lowered
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
    module = runtime.load_vm_flatbuffer(compiler.compile_str(lowered, extra_args=flags), driver="local-sync")
    results = module.main(*arrays)
    return [each.to_host().copy() for each in (results if isinstance(results, tuple) else [results])], fixed


@needs_samples
@pytest.mark.parametrize("name", tf_samples.NAMES)
def test_a_sample_on_iree_against_numpy(name):
    path, function, arrays = tf_samples.sample(name)
    results, fixed = on_iree(path.read_text(), function, arrays)
    assert_close(results, IN_NUMPY[name](*arrays))
    assert fixed == [index for index, array in enumerate(arrays) if array.dtype.kind == "i"]


def test_a_loop_and_a_branch_on_iree():
    results, fixed = on_iree(CONTROL, "main", [X, np.array(1, np.int32)])
    assert_close(results, [np.cos(X), np.array(1)])
    assert fixed == []


@pytest.mark.parametrize("threads", [0, 2])
def test_loops_branches_calls_and_several_results(threads):
    with opblame.Executor(threads) as executor:
        executor.prepare(CONTROL)
        for trips, then in ((0, np.negative), (2, np.negative), (5, np.square)):
            expected = X
            for _ in range(trips):
                expected = np.cos(expected)
            results = executor.execute("main", [X, trips])
            assert_close(results, [-then(expected), np.array(trips)])
            assert all(type(each) is np.ndarray for each in results)
        assert_close(executor.execute("square", [X[:1]]), [X[:1] ** 2])


def test_regions_use_the_values_around_them(executor):
    text = """func.func @main(%x: tensor<*xf32>, %n: $N) -> (tensor<*xf32>, tensor<*xf32>) {
      %one = "tf.Const"() {value = dense<1> : $N} : () -> $N
      %axis = arith.constant dense<0> : $N
      %r:2 = "tf.WhileRegion"(%n, %x) ({
        ^bb0(%i: $N, %v: tensor<*xf32>):
          %more = "tf.Greater"(%i, %axis) : ($N, $N) -> $B
          "tf.Yield"(%more) : ($B) -> ()
        }, {
        ^bb0(%i: $N, %v: tensor<*xf32>):
          %j = "tf.Sub"(%i, %one) : ($N, $N) -> $N
          %w = "tf.ConcatV2"(%v, %x, %axis) : (tensor<*xf32>, tensor<*xf32>, $N) -> tensor<*xf32>
          "tf.Yield"(%j, %w) : ($N, tensor<*xf32>) -> ()
      }) {is_stateless = true} : ($N, tensor<*xf32>) -> ($N, tensor<*xf32>)
      %c = "tf.CaseRegion"(%n) ({
          "tf.Yield"(%x) : (tensor<*xf32>) -> ()
        }, {
          %e = "tf.Exp"(%x) : (tensor<*xf32>) -> tensor<*xf32>
          "tf.Yield"(%e) : (tensor<*xf32>) -> ()
      }) {is_stateless = true} : ($N) -> tensor<*xf32>
      return %r#1, %c : tensor<*xf32>, tensor<*xf32>
    }"""
    assert_close(run(executor, text, X, 2), [np.vstack([X] * 3), np.exp(X)])
    assert_close(executor.execute("main", [X[0], 0]), [X[0], X[0]])


VARIABLE = "tensor<!tf.resource<tensor<f32>>>"
HANDLE = f'%v = "tf.VarHandleOp"() {{container = "", shared_name = "count"}} : () -> {VARIABLE}'
COUNTER = f"""
func @reset(%x: tensor<f32>) {{
  {HANDLE}
  "tf.AssignVariableOp"(%v, %x) : ({VARIABLE}, tensor<f32>) -> ()
  return
}}
func @double(%n: $N) -> (tensor<f32>, tensor<f32>) {{
  {HANDLE}
  %before = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> tensor<f32>
  %r:2 = "tf.While"(%n, %v) {{cond = @more, body = @step, is_stateless = false}}
    : ($N, {VARIABLE}) -> ($N, {VARIABLE})
  %after = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> tensor<f32>
  %one = constant dense<1.0> : tensor<f32>
  "tf.AssignAddVariableOp"(%v, %one) : ({VARIABLE}, tensor<f32>) -> ()
  return %before, %after : tensor<f32>, tensor<f32>
}}
func private @more(%n: $N, %v: {VARIABLE}) -> $N {{
  return %n : $N
}}
func private @step(%n: $N, %v: {VARIABLE}) -> ($N, {VARIABLE}) {{
  %one = "tf.Const"() {{value = dense<1> : $N}} : () -> $N
  %x = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> tensor<f32>
  "tf.AssignAddVariableOp"(%v, %x) : ({VARIABLE}, tensor<f32>) -> ()
  %m = "tf.Sub"(%n, %one) : ($N, $N) -> $N
  return %m, %v : $N, {VARIABLE}
}}"""


def test_stateful_ops_run_in_order_and_finish_in_the_old_syntax():
    with opblame.Executor(3) as executor, opblame.Executor() as other:
        assert run(executor, COUNTER, 1.0, function="reset") == []
        count = 1
        for _ in range(5):
            assert executor.execute("double", [3]) == [count, count * 8]
            count = count * 8 + 1
        with pytest.raises(opblame.KernelError, match=r"tf\.ReadVariableOp at line 9"):
            run(other, COUNTER, 1, function="double")


def test_ops_that_depend_on_no_argument_run_once_and_random_ones_each_time(executor):
    from opblame.tools.tensorflow.executor.profiling import OpProfiler

    assert_close(run(executor, LAYER, X, X), [np.sin(X @ X) * math.sqrt(2) - X])
    profiler = OpProfiler(executor._loaded.function("main"))
    profiler.call([X, X])
    assert [name for name, _, _ in profiler.finish()[0] if name[0] == "L"] == ["L5", "L6", "L7", "L8"]
    text = """func.func @main() -> tensor<4xf32> {
      %shape = "tf.Const"() {value = dense<4> : tensor<1xi32>} : () -> tensor<1xi32>
      %r = "tf.RandomUniform"(%shape) : (tensor<1xi32>) -> tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    assert (run(executor, text)[0] != executor.execute("main", [])[0]).any()


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        (
            "dense<[0x7FC00000, 0xFF800000, -1.5e-3]> : tensor<3xf32>",
            np.array([np.nan, -np.inf, -1.5e-3], "f"),
        ),
        ("dense<[1.5, 0x7C00]> : tensor<2xf16>", np.array([1.5, np.inf], np.float16)),
        ("dense<-2.5> : tensor<2x3xbf16>", np.full((2, 3), -2.5, ml_dtypes.bfloat16)),
        ("dense<[(1.0,-2.0), (0.5,0.0)]> : tensor<2xcomplex<f32>>", np.array([1 - 2j, 0.5], np.complex64)),
        ("dense<[18446744073709551615, 1]> : tensor<2xui64>", np.array([2**64 - 1, 1], np.uint64)),
        ("dense<[[-128], [127]]> : tensor<2x1xi8>", np.array([[-128], [127]], np.int8)),
        (f"dense<{list(range(300))}> : tensor<300xi64>", np.arange(300)),
        (
            f"dense<{str([True, False, False] * 70).lower()}> : tensor<210xi1>",
            np.array([True, False, False] * 70),
        ),
        ("dense<> : tensor<0x2xf64>", np.zeros((0, 2))),
        (
            'dense<["func @a>", "\\FF\\22"]> : tensor<2x!tf_type.string>',
            np.array([b"func @a>", b'\xff"'], object),
        ),
    ],
    ids=lambda value: value.rpartition(" ")[2] if isinstance(value, str) else "",
)
def test_every_spelling_of_a_constant(executor, literal, expected):
    kind = literal.rpartition(" : ")[2]
    constant = f'%c = "tf.Const"() {{value = {literal}}} : () -> {kind}'
    text = f"func.func @main() -> {kind} {{\n{constant}\nreturn %c : {kind}}}"
    [actual] = run(executor, text)
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_results_are_the_callers_own_and_arguments_are_left_alone(executor):
    text = """func.func @main(%x: $F) -> ($F, $F, $F, tensor<2xf32>) {
      %y = "tf.Neg"(%x) : ($F) -> $F
      %c = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
      return %x, %y, %y, %c : $F, $F, $F, tensor<2xf32>
    }"""
    given = np.asfortranarray(X)[:, ::2]
    for result in run(executor, text, given):
        result[...] = 7
    assert_close(executor.execute("main", (given,)), [X[:, ::2], -X[:, ::2], -X[:, ::2], np.array([1, 2])])


def test_each_executor_has_pools_of_its_own_size_even_after_tensorflow_was_used():
    import tensorflow as tf

    tf.matmul(X, X)
    process, added = psutil.Process(), {}
    with opblame.Executor(1) as first:
        run(first, LAYER, X, X)
    for threads in (5, 2, 0):
        before = {thread.id for thread in process.threads()}
        with opblame.Executor(threads) as executor:
            run(executor, LAYER, X, X)
            added[threads] = len({thread.id for thread in process.threads()} - before)
    assert added == {5: 10, 2: 4, 0: 1}  # With 0, TensorFlow still makes a pool of one, which gets no work.


def test_calls_from_several_threads(executor):
    executor.prepare(LAYER)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: executor.execute("main", [X * n, X])[0], range(40)))
    assert_close(results, [np.sin(X * n @ X) * math.sqrt(2) - X * n for n in range(40)])


@pytest.mark.parametrize(
    "save",
    [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, lambda t: t.encode("utf-16"), str.encode],
)
def test_text_as_it_is_saved(executor, save):
    executor.prepare(save(LAYER))
    assert executor.execute("main", [X, X])[0].shape == (4, 4)


def unary(op, result="$F"):
    return f"func @main(%x: $F) -> {result} {{\n  %y = {op} : ($F) -> {result}\n  return %y : {result}\n}}"


@pytest.mark.parametrize(
    ("text", "error", "words", "place"),
    [
        (unary('"tf.Neg"(%z)'), opblame.ParseError, "undeclared SSA value", (2, 17)),
        ("func @main(%x: tensr<f32>) {}", opblame.ParseError, "line 1, column 15", (1, 15)),
        (unary('"tf.AddV2"(%x)'), opblame.ParseError, "expected 2 operands", (2, 8)),
        (LAYER[:300], opblame.ParseError, "line 4, column 75", None),
        ("", opblame.ParseError, "has no function", (None, None)),
        (None, opblame.ParseError, "not NoneType", (None, None)),
        (
            unary('"tf.Nope"(%x)'),
            opblame.UnsupportedOpError,
            "tf.Nope at line 2, column 8 is not an op of",
            (2, 8),
        ),
        (unary('"my.op"(%x)'), opblame.UnsupportedOpError, "line 2", None),
        (unary("call @main(%x)"), opblame.UnsupportedOpError, "calls @main from within itself", (2, 8)),
        (
            unary('"tf.PyFunc"(%x) {token = "0"}'),
            opblame.UnsupportedOpError,
            "tf.PyFunc at line 2, column 8 is refused",
            (2, 8),
        ),
        (
            """func @main(%x: tensor<2x2xbf16>) -> tensor<2x2xbf16> {
            %y = "tf.Cholesky"(%x) : (tensor<2x2xbf16>) -> tensor<2x2xbf16>
            return %y : tensor<2x2xbf16> }""",
            opblame.ExecutorError,
            "line 2",
            (2, 18),
        ),
        (
            """func @main(%x: $F, %b: $B) -> $F {
            %g = tf_executor.graph {
              %s:3 = tf_executor.Switch %x, %b : $F
              tf_executor.fetch %s#0 : $F
            }
            return %g : $F }""",
            opblame.UnsupportedOpError,
            "tf_executor.Switch is control flow of TensorFlow 1",
            None,
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_module_names_its_place_and_the_old_one_stays(executor, text, error, words, place):
    executor.prepare(LAYER)
    with pytest.raises(error) as caught:
        executor.prepare(text and typed(text))
    assert words in caught.value.message
    assert place is None or (caught.value.line, caught.value.column) == place
    assert executor.execute("main", [X, X])[0].shape == (4, 4)


@pytest.mark.parametrize(
    ("function", "arrays", "error", "words"),
    [
        ("mian", [X, X], opblame.UnknownFunctionError, "no function 'mian'\n  it has: main"),
        ("main", [X], opblame.ArgumentError, "takes 2 arguments, and got 1"),
        ("main", np.stack([X, X]), opblame.ArgumentError, "give a list"),
        (
            "main",
            [X, X.astype(float)],
            opblame.ArgumentError,
            "argument 1 of @main must be tensor<?x?xf32>, and is float64",
        ),
        (
            "main",
            [X[0], X],
            opblame.ArgumentError,
            "argument 0 of @main must be tensor<?x?xf32>, and has the shape [4]",
        ),
        ("main", [X, None], opblame.ArgumentError, "argument 1"),
        (
            "main",
            [X, X[:3]],
            opblame.KernelError,
            "tf.MatMul 'product' in @main failed: Matrix size-incompatible",
        ),
        (
            "main",
            [X, X[:, :3]],
            opblame.KernelError,
            "tf.Sub 'a \"quoted\" <name>' in @main failed: Incompatible shapes",
        ),
    ],
)
def test_a_bad_call_names_its_place_and_the_next_one_works(executor, function, arrays, error, words):
    expected = run(executor, LAYER, X, X)
    with pytest.raises(error) as caught:
        executor.execute(function, arrays)
    assert words in str(caught.value)
    assert_close(executor.execute("main", [X, X]), expected)


def test_a_kernel_that_fails_in_a_branch_fails_only_when_that_is_taken(executor):
    text = """func.func @main(%b: $B) -> $N {
      %r = "tf.IfRegion"(%b) ({
          %zero = "tf.Const"() {value = dense<0> : $N} : () -> $N
          %bad = "tf.FloorDiv"(%zero, %zero) : ($N, $N) -> $N
          "tf.Yield"(%bad) : ($N) -> ()
        }, {
          %one = "tf.Const"() {value = dense<1> : $N} : () -> $N
          "tf.Yield"(%one) : ($N) -> ()
      }) {is_stateless = true} : ($B) -> $N
      return %r : $N
    }"""
    assert run(executor, text, False) == [1]
    with pytest.raises(opblame.KernelError, match=r"tf\.FloorDiv at line 4, column 18 failed: .*by zero"):
        executor.execute("main", [True])


def test_before_prepare_and_with_bad_threads():
    with pytest.raises(opblame.UnknownFunctionError, match="no module is prepared"):
        opblame.Executor().execute("main", [])
    with pytest.raises(opblame.ExecutorError, match="threads is -1"):
        opblame.Executor(-1)


def test_nothing_else_imports_tensorflow_and_its_absence_names_the_extra():
    code = """
import importlib, pkgutil, sys, opblame
sys.modules["tensorflow"] = None
tools = ["tensorflow", "tensorflow.dialect", "xla", "iree.tf_frontend"]
for package in ("api", "cli", *(f"tools.{name}" for name in tools)):
    module = importlib.import_module(f"opblame.{package}")
    for each in pkgutil.iter_modules(getattr(module, "__path__", [])):
        importlib.import_module(f"opblame.{package}.{each.name}")
try:
    opblame.Executor()
except opblame.ExecutorError as error:
    print(error.hint)
"""
    assert 'pip install ".[tf]"' in subprocess.check_output([sys.executable, "-c", code], text=True)
