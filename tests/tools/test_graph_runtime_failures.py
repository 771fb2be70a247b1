"""What ONNX Runtime and OpenVINO refuse: one clear message each, and nothing left behind."""

import re
import signal
import subprocess
import sys

import openvino as ov
import pytest
from scene import Scene
from support import bodies_model, model, node, saved, tensor

pytestmark = pytest.mark.runtime


@pytest.fixture(params=["ort", "openvino"])
def scene(tmp_path, request):
    return Scene(tmp_path, request.param)


@pytest.mark.parametrize(
    ("on", "words"),
    [
        ("ort,thread=1", "ort has no option 'thread'"),
        ("ort,opt=7", "opt=7 is not known"),
        ("ort,provider=cuda", "has no provider 'cuda'"),
        ("ort,enable_mem_pattern=maybe", "enable_mem_pattern=maybe is not known"),
        ("ort,python=absent/python", "is no program and no virtual environment"),
        ("openvino,opt=1", "openvino has no option 'opt'"),
        ("openvino,precision=f8", "precision=f8 is not known"),
        ("openvino,device=TPU", "finds no device TPU"),
        ("openvino,NO_SUCH_PROPERTY=1", "NO_SUCH_PROPERTY"),
        ("openvino,PERF_COUNT=NO", "cannot measure with PERF_COUNT set"),
    ],
)
def test_a_bad_setup(tmp_path, on, words):
    assert words in Scene(tmp_path, on).start("--no-passes").message()


def test_a_runtime_that_is_not_installed(scene):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", scene.root / "empty"], check=True)
    message = scene.start("--on", f"{scene.on},python={scene.root / 'empty'}").message()
    assert "cannot import" in message
    assert "-m pip install" in message


def test_an_unsupported_op_is_named(scene):
    nodes = [node("Relu", "x", "r"), node("Mystery", "r", "y", "the culprit", domain="custom")]
    saved(model(nodes, [tensor("x", [8])], [tensor("y", [8])]), scene.model)
    message = scene.start().message()
    assert "Mystery" in message
    assert "m.onnx" in message
    assert ".cpp" not in message


def test_a_kernel_that_fails_at_run_time(scene):
    nodes = [node("Reshape", "x to", "y", "the culprit")]
    saved(model(nodes, [tensor("x", [7]), tensor("to", [2], "int64")], [tensor("y", None)]), scene.model)
    assert re.search("cannot run the model: .*Reshape node", scene.start("--no-passes").message())


def test_a_format_that_the_backend_does_not_read(scene):
    scene.model.write_text("func.func @main() {\n  return\n}\n")
    assert "use --on iree" in scene.start().message()


def test_a_model_that_never_ends(scene):
    bodies_model(scene.model, trips=2**31 - 2)
    assert "was stopped" in scene.start("--no-passes", "--timeout", "5").message()


def test_a_crash(scene):
    bodies_model(scene.model, trips=2**31 - 2)
    scene.start("--no-passes").child("server.py").send_signal(signal.SIGSEGV)
    assert "crashed (SIGSEGV)" in scene.message()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda xml, weights: weights.unlink(), "m.bin, which is missing"),
        (lambda xml, weights: weights.write_bytes(weights.read_bytes()[:99]), "cut off at 99"),
        (lambda xml, weights: xml.write_bytes(xml.read_bytes()[:600]), "cut off or damaged"),
    ],
)
def test_damaged_openvino_ir(tmp_path, damage, words):
    scene = Scene(tmp_path, "openvino")
    ov.save_model(ov.Core().read_model(scene.model), xml := tmp_path / "m.xml")
    scene.model = xml
    damage(xml, tmp_path / "m.bin")
    assert words in scene.start().message()
