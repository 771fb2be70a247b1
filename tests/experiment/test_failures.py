"""Each bad day ends in one message, with nothing left behind and the capture at -o as it was."""

import resource
import signal
import subprocess
import time

import pytest
from scene import Scene
from support import cli, cli_json, model, node, saved, tensor, weight

pytestmark = pytest.mark.runtime

ENDLESS = """\
func.func @main(%n: i64) -> i64 {
  %r = scf.while (%i = %n) : (i64) -> i64 {
    %zero = arith.constant 0 : i64
    %more = arith.cmpi ne, %i, %zero : i64
    scf.condition(%more) %i : i64
  } do {
  ^bb0(%j: i64):
    %two = arith.constant 2 : i64
    %next = arith.addi %j, %two : i64
    scf.yield %next : i64
  }
  return %r : i64
}
"""


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, "iree")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda whole: b"not a model", "m.onnx is neither an ONNX model nor MLIR"),
        (lambda whole: whole[:5000], "m.onnx starts like an ONNX model, but is cut off"),
        (lambda whole: ENDLESS[:200].encode(), "m.onnx:6:9: IREE cannot read"),
    ],
)
def test_a_bad_file(scene, content, words):
    scene.model.write_bytes(content(scene.model.read_bytes()))
    assert words in scene.start().message()


def test_unknown_dimensions(scene):
    saved(model([node("Relu", "x", "y")], [tensor("x", ["n", "m"])], [tensor("y", ["n", "m"])]), scene.model)
    assert "give them: --shape x=1x128" in scene.start().message()


def test_a_node_whose_input_does_not_exist(scene):
    saved(model([node("Add", "x z", "y", "sum")], [tensor("x", [2])], [tensor("y", [2])]), scene.model)
    assert "cannot import node 'sum' (Add)" in scene.start().message()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--on", "tvm"], "there is no backend 'tvm'"),
        (["--on", "iree,thread=2"], "iree has no option 'thread'"),
        (["--on", "iree,threads=0"], "not a positive whole number"),
        (["--on", "iree,flag=--compile-to=flow"], "opblame sets --compile-to itself"),
        (["--shape", "x=1y2"], "is not NAME=SIZES"),
        (["--inputs", "absent.npz"], "absent.npz: no such file"),
        (["--runs", "0"], "--runs is 0"),
        (["-o", "/dev/null"], "it is not a file"),
        (["-o", "absent/run.opb"], "cannot write absent/run.opb"),
        (["--on", "iree,flag=--iree-no-such-flag"], "Unknown command line argument '--iree-no-such-flag'"),
    ],
)
def test_a_bad_option(scene, arguments, words):
    assert words in scene.start(*arguments).message()


def test_the_capture_never_replaces_the_model(scene):
    assert "overwrite its own input" in scene.start("-o", scene.model).message()


def test_an_op_that_cannot_be_compiled_is_named_and_the_passes_are_kept(scene):
    nodes = [node("MatMul", "x w", "m", "fine"), node("Mystery", "m", "y", "the culprit", domain="custom")]
    saved(model(nodes, [tensor("x", [8, 8])], [tensor("y", [8, 8])], [weight("w", 8, 8)]), scene.model)
    message = scene.start().message(kept=True)
    assert "cannot compile node 'the culprit' (Mystery)" in message
    assert "(pass torch-reduce-op-variants)" in message
    assert "run.failed.opb" in message

    fresh = scene.root / "fresh.opb"
    cli("record", scene.model, "--on", "iree", "-o", fresh, status=2)
    passes = cli_json("passes", fresh)
    assert "convert-torch-onnx-to-torch" in [row["name"] for row in passes["rows"]]
    assert "the culprit" in passes["notes"][0]
    assert "onnx.Mystery" in cli("show", fresh, passes["rows"][-1]["stage"], "--node", "the culprit").stdout
    assert "no times" in cli("top", fresh).stdout
    assert "was not compiled to the end" in cli("blame", fresh, "fine").stdout


def test_a_compiler_crash(scene):
    # LLVM does not handle this signal. Its handler of SIGSEGV aborts or hangs if it interrupts the allocator.
    scene.start().child("--compile-to=executable-targets").send_signal(signal.SIGVTALRM)
    assert "in phase executable-targets, crashed (SIGVTALRM)" in scene.message(kept=True)
    assert "stream" in [row["stage"] for row in cli_json("passes", scene.out / "run.failed.opb")["rows"]]


def test_a_compiler_that_hangs_in_its_crash_handler(scene):
    symbolizer = scene.root / "symbolizer"
    symbolizer.write_text("#!/bin/sh\nexec sleep 600\n")
    symbolizer.chmod(0o755)
    setup = f"iree,flag=--opt-pipeline-trigger-crash,env.LLVM_SYMBOLIZER_PATH={symbolizer}"
    scene.start("--no-passes", "--on", setup)
    assert "crashed (and hung in its crash handler)" in scene.message(kept=True)


def test_a_runtime_that_refuses_its_flags(scene):
    message = scene.start("--no-passes", "--on", "iree,run_flag=--parameters=absent.irpa").message(kept=True)
    assert "IREE's runtime cannot run the model" in message
    assert "absent.irpa" in message


def test_a_compiler_that_hangs(scene):
    scene.start("--timeout", "12").child("--compile-to=input").suspend()
    assert "in phase input, was stopped: the whole run took more than 12 s" in scene.message(kept=True)


def test_a_model_that_never_ends(scene):
    scene.model.write_text(ENDLESS)
    assert "IREE's runtime was stopped" in scene.start("--no-passes", "--timeout", "12").message(kept=True)


@pytest.mark.parametrize(
    ("during", "number"),
    [("--compile-to=stream", signal.SIGINT), ("--device_profiling_mode", signal.SIGTERM)],
)
def test_an_interrupt(scene, during, number):
    scene.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)).child(during)
    scene.process.send_signal(number)
    assert "interrupted" in scene.message(status=128 + number)


def test_children_die_with_a_parent_that_is_killed(scene):
    scene.model.write_text(ENDLESS)
    child = scene.start("--no-passes").child("--benchmark_repetitions")
    scene.process.kill()
    scene.process.communicate()
    deadline = time.monotonic() + 10
    while scene.processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert child not in scene.processes()
    assert scene.capture.read_bytes() == scene.before


def test_a_limit_on_file_size(scene):
    scene.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)))
    assert "no space left" in scene.message()


@pytest.mark.parametrize(("folder", "size"), [("tmp", "200k"), ("tmp", "2m"), ("out", "240k")])
def test_a_full_disk(scene, folder, size):
    target = scene.root / folder
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", target], capture_output=True
    ).returncode:
        pytest.skip("this machine forbids mounting a small file system")
    try:
        scene.capture.write_bytes(scene.before)
        assert f"no space left to write in {target}" in scene.start("--runs", "1").message()
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)
