"""Names from a model stay text: they choose no path, and do not drive the terminal."""

import os

import onnx
import openvino as ov
import pytest
from support import cli, model, saved, tensor, weight

pytestmark = pytest.mark.runtime

CLEAR = "\x1b[2J"


@pytest.mark.parametrize(
    ("on", "file"),
    [("ort", "m.onnx"), ("openvino,precision=f32", "m.xml")],
)
def test_names_that_look_like_paths_write_nothing_elsewhere(tmp_path, on, file):
    work, scratch = tmp_path / "a/b/work", tmp_path / "a/b/scratch"
    work.mkdir(parents=True)
    scratch.mkdir()
    up, absolute = f"../../up\x01{CLEAR}", str(tmp_path / "absolute")
    nodes = [
        onnx.helper.make_node("MatMul", ["../x", "../w"], [f"{absolute}-m"], up),
        onnx.helper.make_node("Softmax", [f"{absolute}-m"], ["../../y"], absolute),
    ]
    proto = model(nodes, [tensor("../x", [64, 64])], [tensor("../../y", [64, 64])], [weight("../w", 64, 64)])
    proto.graph.name = "../../graph"
    ov.save_model(ov.Core().read_model(saved(proto, work / "m.onnx")), work / "m.xml", compress_to_fp16=False)
    for words in [
        ("record", file, "--on", on, "--runs", 3, "-o", "run.opb"),
        ("blame", "run.opb", up),
        ("show", "run.opb", "--all", "-o", "stages"),
        ("check", file, "--on", on, "--dump", "dump"),
        ("repro", file, up, "--on", on, "-o", "bug"),
    ]:
        done = cli(*words, cwd=work, env={"TMPDIR": str(scratch)})
        assert CLEAR not in done.stdout + done.stderr
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {os.path.relpath(path.parent, work) for path in written} == {".", "stages", "dump", "bug"}
    assert all(path.name.isprintable() for path in written)
