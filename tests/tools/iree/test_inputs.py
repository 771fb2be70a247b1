"""The kinds of model that `record` takes, and that tracing them changes neither code nor results."""

import gzip
import platform
import re
import subprocess
import sys
import tempfile

import numpy as np
import onnx
import onnxruntime
import pytest
from elftools.elf.elffile import ELFFile
from onnx import helper, numpy_helper
from support import assert_conserved_everywhere, matmul_model, model, node, record, saved, tensor, weight

import opblame
from opblame.build.builder import CaptureBuilder
from opblame.experiment.request import Request
from opblame.formats.onnx.demo_models import residual_network
from opblame.model.capture import Discard
from opblame.model.setup import Setup
from opblame.runtime.processes import Processes
from opblame.tools.iree.installation import compiler_tool
from opblame.tools.iree.options import Options

pytestmark = pytest.mark.runtime

MLIR = """\
// A product in a loop, then a tanh.
func.func @run(%a: tensor<?x128xf32>, %w: tensor<128x128xf32>, %n: i32) -> tensor<?x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %steps = arith.index_cast %n : i32 to index
  %rows = tensor.dim %a, %c0 : tensor<?x128xf32>
  %r = scf.for %i = %c0 to %steps step %c1 iter_args(%x = %a) -> tensor<?x128xf32> {
    %e = tensor.empty(%rows) : tensor<?x128xf32>
    %f = linalg.fill ins(%zero : f32) outs(%e : tensor<?x128xf32>) -> tensor<?x128xf32>
    %m = linalg.matmul ins(%x, %w : tensor<?x128xf32>, tensor<128x128xf32>)
        outs(%f : tensor<?x128xf32>) -> tensor<?x128xf32>
    scf.yield %m : tensor<?x128xf32>
  }
  %t = math.tanh %r : tensor<?x128xf32> loc("head/tanh")
  return %t : tensor<?x128xf32>
}
func.func @other(%a: tensor<4xbf16>, %b: tensor<4xi1>, %c: tensor<4xui8>)
    -> (tensor<4xbf16>, tensor<4xi1>, tensor<4xui8>) {
  %r = arith.addf %a, %a : tensor<4xbf16>
  return %r, %b, %c : tensor<4xbf16>, tensor<4xi1>, tensor<4xui8>
}
"""


def prepared(path, setup, inspect, **options):
    """Runs `inspect(session, folder)` while the session's temporary files still exist."""
    request = Request(path, setup, **options)
    with request.compiled(CaptureBuilder(Discard(request.about)), passes=True) as session:
        return inspect(session, session.job.processes.folder)


def text_section(folder):
    [binary] = folder.iterdir()
    with binary.open("rb") as file:
        return ELFFile(file).get_section_by_name(".text").data()


@pytest.mark.parametrize("setup", ["iree", "iree,weights=inline,flag=--iree-opt-level=O3"])
def test_the_code_is_that_of_a_one_step_compile_and_the_results_are_right(tmp_path, setup):
    path = saved(residual_network(), tmp_path / "m.onnx")
    image = np.random.default_rng(1).normal(size=(1, 3, 14, 14)).astype(np.float32)
    np.savez(tmp_path / "in.npz", image=image)

    def inspect(session, folder):
        runner = session.start()
        runner.run(1)
        return text_section(folder / "binaries"), runner.outputs()

    traced, outputs = prepared(path, setup, inspect, inputs=tmp_path / "in.npz")
    named_main = onnx.load(path)
    named_main.graph.name = "main"
    importer = [
        sys.executable,
        "-m",
        "iree.compiler.tools.import_onnx",
        saved(named_main, path),
        "-o",
        "m.mlir",
    ]
    subprocess.run(importer + ["--externalize-params"] * ("inline" not in setup), cwd=tmp_path, check=True)
    options = Options(Setup.parse(setup))
    flags = [
        *options.compile_flags,
        *options.linker_flags(tmp_path),
        "--iree-hal-dump-executable-binaries-to=bin",
    ]
    subprocess.run(
        [compiler_tool("iree-compile"), "m.mlir", "-o", "m.vmfb", *flags], cwd=tmp_path, check=True
    )

    assert traced == text_section(tmp_path / "bin")
    [expected] = onnxruntime.InferenceSession(path).run(None, {"image": image})
    np.testing.assert_allclose(outputs[0], expected, rtol=1e-3, atol=1e-4)


def test_an_old_opset_with_external_data_unnamed_nodes_and_symbolic_dimensions(tmp_path):
    nodes = [node("MatMul", "x a", "p", "same"), node("Softmax", "p", "s", axis=1)]
    nodes += [node("MatMul", "s b", "m", "same"), node("Unsqueeze", "m", "y", axes=[0])]
    inputs, outputs = (
        [tensor("x", ["batch", 4, 256]), tensor("a", [256, 256])],
        [tensor("y", [1, "batch", 4, 512])],
    )
    proto = model(nodes, inputs, outputs, [weight("a", 256, 256), weight("b", 256, 512)], opset=9)
    (folder := tmp_path / "my modèle's").mkdir()
    path = saved(proto, folder / "m.onnx", save_as_external_data=True, location="w.bin")
    with record(path, shapes={"batch": 32}) as run:
        assert {row["nodes"][0] for row in run.top()["rows"]} == {"MatMul#0", "Softmax#1", "MatMul#2"}
        assert "f32[32,4,512]" in run.blame("MatMul#2")["story"]["text"]
        unsqueeze = run.blame("Unsqueeze#3")
        assert (unsqueeze["ms"], unsqueeze["launches"]) == (0, [])
        assert unsqueeze["story"]["fate"] != "runs"
    with record(path, "iree,shapes=dynamic", shapes={"batch": 32}) as run:
        assert "f32[batch,4,512]" in run.blame("MatMul#2")["story"]["text"]
        assert run.blame("MatMul#2")["ms"] > 0


def test_bodies_and_functions(tmp_path):
    shape = [128, 128]
    taken = helper.make_graph([node("MatMul", "f w", "t")], "then", [], [tensor("t", shape)])
    other = helper.make_graph([node("Exp", "f", "e")], "else", [], [tensor("e", shape)])
    inner = [node("MatMul", "a a", "b"), node("Tanh", "b", "c")]
    function = helper.make_function("custom", "Block", ["a"], ["c"], inner, [helper.make_opsetid("", 17)])
    nodes = [node("Block", "x", "f", "block", domain="custom")]
    nodes += [node("If", "go", "y", then_branch=taken, else_branch=other)]
    inputs = [tensor("x", shape), tensor("go", [], bool)]
    proto = model(nodes, inputs, [tensor("y", shape)], [weight("w", *shape)], functions=[function])
    with record(saved(proto, tmp_path / "m.onnx")) as run:
        ran = {row["nodes"][0] for row in run.top()["rows"] if row["kernel"] and not row["inserted"]}
        assert ran >= {"block", "If#1/then_branch/MatMul#0"}
        assert "the nodes of its body take" in run.blame("If#1")["notes"][-1]
        assert "was not seen to run" in run.blame("If#1/else_branch/Exp#0")["story"]["fate"]


def test_names_stay_text(tmp_path):
    names = ['a" loc("b") {', "\x1b[31mred\nline", "$(touch x) 'é'", "launch:0"]
    nodes = [node("MatMul", f't{k} w"{k}', f"t{k + 1}", name) for k, name in enumerate(names)]
    weights = [weight(f'w"{k}', 64, 64) for k in range(4)]
    path = saved(
        model(nodes, [tensor("t0", [64, 64])], [tensor("t4", [64, 64])], weights), tmp_path / "m.onnx"
    )
    with record(path) as run:
        rows = run.top("node")["rows"]
        assert {run.blame(row["id"])["name"] for row in rows} == set(names)
        assert_conserved_everywhere(run)


def test_mlir_whose_ops_are_the_nodes(tmp_path):
    (path := tmp_path / "m.mlir").write_bytes(gzip.compress(MLIR.replace("\n", "\r\n").encode("utf-16")))
    np.savez(tmp_path / "in.npz", arg2=3)
    with record(
        path, "iree,function=run", shapes={"arg0": (512, 128)}, inputs=tmp_path / "in.npz", passes=True
    ) as run:
        rows = {row["nodes"][0]: row for row in run.top()["rows"] if row["kernel"] and not row["inserted"]}
        assert {name: row["calls"] for name, row in rows.items()} == {
            "scf.for#5/body/linalg.matmul#2": 3,
            "head/tanh": 1,
        }
        assert run.blame("scf.for#5/body/linalg.matmul#2")["story"]["where"] == "line 11"
        assert_conserved_everywhere(run)
    with record(path, "iree,function=other,device=local-sync") as run:
        assert run.blame("arith.addf#0")["ms"] > 0


@pytest.mark.parametrize("phase", ["flow", "stream"])
def test_bytecode_that_is_compiled_in_part(tmp_path, phase):
    importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", matmul_model(tmp_path / "m.onnx")]
    subprocess.run([*importer, "-o", tmp_path / "m.mlir"], check=True)
    flags = [*Options(Setup("iree")).compile_flags, f"--compile-to={phase}", "--emit-mlir-bytecode"]
    subprocess.run(
        [compiler_tool("iree-compile"), "m.mlir", "-o", "m.mlirbc", *flags], cwd=tmp_path, check=True
    )
    if phase == "stream":
        with pytest.raises(opblame.OpblameError, match="--compile-from=stream"):
            record(tmp_path / "m.mlirbc")
    with record(tmp_path / "m.mlirbc", f"iree,flag=--compile-from={phase}", runs=100) as run:
        hottest = max(run.show("source")["rows"], key=lambda row: row["ms"])
        assert re.search(r"linalg\.(matmul|generic)|arith\.(addf|mulf)", hottest["text"])
        assert hottest["nodes"][0] in run.top()["rows"][0]["nodes"]


def test_code_for_another_processor_is_listed_though_it_cannot_run(tmp_path):
    flags = ["target-triple=aarch64-linux-gnu", "target-cpu=generic", "link-embedded=true"]
    if platform.machine() == "aarch64":
        flags[0] = "target-triple=x86_64-linux-gnu"
    with pytest.raises(opblame.RunError, match="cannot run the model: INCOMPATIBLE") as failure:
        record(matmul_model(tmp_path / "m.onnx"), ",flag=--iree-llvmcpu-".join(["iree", *flags]))
    with opblame.open(failure.value.capture) as run:
        assert any(
            "mul" in row["text"] or "fmla" in row["text"] for row in run.show("asm", node="mm")["rows"]
        )


def test_outputs_that_change_under_the_profiler_are_reported_loudly(tmp_path, monkeypatch):
    """No model is known to do this on IREE, so the input file is spoilt between the two runs."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def spoil(step):
        for path in tmp_path.glob("opblame-*/input-0.bin") if step.startswith("profiling") else ():
            path.write_bytes(bytes(path.stat().st_size))

    with record(matmul_model(tmp_path / "m.onnx"), progress=spoil) as run:
        assert any(note.startswith("THE OUTPUTS DIFFER") for note in run.top()["notes"])


def test_a_model_with_no_kernel(tmp_path):
    shape = numpy_helper.from_array(np.array([4, 2]), "shape")
    proto = model([node("Reshape", "x shape", "y")], [tensor("x", [2, 4])], [tensor("y", [4, 2])], [shape])
    with record(saved(proto, tmp_path / "m.onnx")) as run:
        assert not any(row["kernel"] for row in run.top()["rows"])
        assert_conserved_everywhere(run)


@pytest.mark.parametrize("setup", ["iree", "iree,flag=--iree-llvmcpu-link-embedded=true"])
def test_either_linker_of_the_wheel_with_none_on_the_path(tmp_path, monkeypatch, setup):
    monkeypatch.setenv("PATH", str(tmp_path))
    with record(matmul_model(tmp_path / "m.onnx", 512), setup, runs=100) as run:
        loop = run.blame("mm")["hot_loop"]
        assert loop["mix"]["multiply-add"] > 0
        assert loop["ms"] > 0.5 * loop["launch_ms"]


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--iree-llvmcpu-debug-symbols=false", "no line table"),
        ("--iree-hal-local-target-device-backends=vmvx", "there is no `asm`"),
    ],
)
def test_flags_that_hide_the_instructions_leave_launch_times_and_a_note(tmp_path, flag, words):
    with record(matmul_model(tmp_path / "m.onnx", 128), f"iree,flag={flag}", runs=50) as run:
        top = run.top()
        assert any(words in note for note in top["notes"])
        assert top["rows"][0]["nodes"][0] == "mm"
        assert run.blame("mm")["ms"] > 0
        assert_conserved_everywhere(run)


def test_the_printer_of_dumps_never_starts_the_verifier(tmp_path, monkeypatch):
    """If it does, the compiler can deadlock. That is too rare to wait for, so this checks its commands."""
    commands = []
    start = Processes.start

    def noting_start(processes, what, command, **options):
        commands.append(" ".join(map(str, command)))
        return start(processes, what, command, **options)

    monkeypatch.setattr(Processes, "start", noting_start)
    record(matmul_model(tmp_path / "m.onnx", 8), runs=1).close()
    dumping = [command for command in commands if "--mlir-print-ir-" in command]
    assert dumping
    assert all("--mlir-print-assume-verified" in command for command in dumping)
