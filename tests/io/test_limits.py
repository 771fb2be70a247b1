"""Past a limit comes a clear refusal, within a cap on memory."""

import gzip
import resource

import numpy as np
import onnx
import pytest
import zstandard
from support import cli, model, node, one_error, saved, tensor

import opblame
from opblame.formats.onnx.loading import load_light
from opblame.io import limits
from opblame.io.files import unpacked

CAP = 1536 << 20


def refusal(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    return one_error(cli(*words, status=2, preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1"}).stderr)


def packed(path, start, filling, megabytes):
    block = zstandard.compress(filling * ((16 << 20) // len(filling)))
    path.write_bytes(zstandard.compress(start) + block * (megabytes // 16))
    return path


@pytest.mark.runtime
@pytest.mark.parametrize("command", ["import", "record"])
def test_a_file_that_unpacks_too_far(tmp_path, command):
    path = packed(tmp_path / "big.zst", b"module {\n", b"// more\n", 100_000)
    assert "big.zst unpacks to more than 2 GB" in refusal(command, path, "-o", tmp_path / "run.opb")
    assert [each.name for each in tmp_path.iterdir()] == ["big.zst"]


@pytest.mark.slow
def test_a_line_that_is_too_long(tmp_path):
    assert "one.zst has a line of more than 256 MB" in refusal(
        "top", packed(tmp_path / "one.zst", b"", b"x", 512)
    )


@pytest.mark.slow
def test_a_text_that_is_too_large_to_hold(tmp_path):
    path = packed(tmp_path / "m.zst", b"HloModule m\n", b"x" * 1023 + b"\n", 1024)
    assert "m.zst has more than 512 MB" in refusal("top", path)


@pytest.mark.slow
def test_a_large_file_may_unpack_in_proportion(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    (path := tmp_path / "m.gz").write_bytes(gzip.compress(data := np.arange(100_000).tobytes()))
    assert unpacked(path, tmp_path).read_bytes() == data


DEEP = 5000
LAYER = '<layer id="0" name="l" type="Loop"><data execOrder="0"/><body><layers>'


@pytest.mark.parametrize(
    "text",
    [
        '{"traceEvents": [{"ph": "X", "args": ' + "[" * DEEP + "]" * DEEP + "}]}",
        '{"log": "Glow Compilation Log", "passes": ' + "[" * DEEP + "]" * DEEP + "}",
        "<net><layers>" + LAYER * DEEP + "</layers></body></layer>" * DEEP + "</layers></net>",
        "module {\n" + '"a.b"() : () -> () loc(' + "fused[" * DEEP + '"x"' + "]" * DEEP + ")\n}\n",
        "module {\n" * DEEP + '"a.b"() : () -> ()\n' + "}\n" * DEEP,
    ],
    ids=["trace", "glow", "xml", "location", "regions"],
)
def test_deep_nesting_is_read_or_refused_by_name(tmp_path, text):
    (path := tmp_path / "deep").write_text(text)
    try:
        with opblame.open(path) as run:
            said = run.top()["model"]
    except opblame.OpblameError as error:
        said = error.message
    assert "deep" in said


def nested(path, depth):
    top = model([node("Not", "x", "y")], [tensor("x", [], bool)], [tensor("y", [], bool)])
    graph = top.graph
    for _ in range(depth):
        graph = (
            graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        )
    graph.name = "innermost"
    return saved(top, path)


def test_bodies_nest_thirty_deep(tmp_path):
    path = nested(tmp_path / "m.onnx", 30)
    assert b"innermost" in load_light(path, path).SerializeToString()
    with pytest.raises(opblame.OpblameError, match="30 deep"):
        load_light(nested(path, 40), path)
