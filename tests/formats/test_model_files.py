"""Reading the user's files: their format, their nodes, their inputs and the setup."""

import gzip
from pathlib import Path

import numpy as np
import onnx
import pytest
import zstandard
from onnx import helper
from support import matmul_model, model, node, saved, tensor, weight

from opblame import OpblameError
from opblame.formats.model_formats import model_format
from opblame.formats.onnx.convert import convert, tagged_node
from opblame.formats.onnx.graph_reader import read_graph
from opblame.formats.onnx.input_specs import input_specs
from opblame.formats.onnx.loading import load_light, restore_weights
from opblame.formats.pseudocode import read_source
from opblame.io.files import unpacked
from opblame.io.streams import InputFile
from opblame.model.setup import Setup
from opblame.model.tensors import TensorSpec
from opblame.runtime.inputs import InputRequest, make_inputs

TEXT = "func.func @main() {\n  return\n}\n" * 20 + "// é\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode().replace(b"//", b"\x1b[2m//"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("func.func", "\x1b[1;32mfunc.func\x1b[0m").encode(),
        "".join(f"2026-01-02T03:04:05.678Z {line}\n" for line in TEXT.splitlines()).encode(),
        gzip.compress(TEXT.encode()),
        zstandard.compress(TEXT.encode("utf-16")),
    ],
)
def test_text_as_people_save_it(tmp_path, data):
    (path := tmp_path / "m").write_bytes(data)
    content = unpacked(path, tmp_path)
    cleaned = InputFile(content).clean_path(tmp_path)
    assert (model_format(content, path), cleaned.read_bytes().decode()) == (
        "mlir",
        TEXT,
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"hello, world\n", "neither an ONNX model nor MLIR"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (TEXT.encode("utf-16-be"), "UTF-16 without a byte order mark.*save it as UTF-8"),
        (b"PK\x03\x04", "FILE.py:FUNCTION"),
        (gzip.compress(TEXT.encode())[:-12], "cut off"),
        (zstandard.compress(TEXT.encode())[:-4], "cut off"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, data, words):
    (path := tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(OpblameError, match=rf"(?s)m\.onnx.*{words}"):
        model_format(unpacked(path, tmp_path), path)


def test_a_model_cut_off_anywhere_says_so(tmp_path):
    whole = model([node("Relu", "x", "y")], [tensor("x", [2])], [tensor("y", [2])])
    del whole.opset_import[1]
    data = whole.SerializeToString()
    for size in range(1, len(data)):
        (path := tmp_path / "m.onnx").write_bytes(data[:size])
        with pytest.raises(OpblameError, match="cut off or damaged"):
            load_light(path, path)


def test_external_data(tmp_path):
    original = onnx.load(matmul_model(tmp_path / "m.onnx"))
    values = original.graph.initializer[0].raw_data
    path = saved(original, tmp_path / "e.onnx", save_as_external_data=True, location="w.bin")
    light = load_light(path, path)
    assert light.ByteSize() < 1000
    restore_weights(light, path, path)
    assert light.graph.initializer[0].raw_data == values

    (tmp_path / "w.bin").write_bytes(values[:100])
    with pytest.raises(OpblameError, match=r"tensor 'w' ends at byte 262,144 .*w\.bin, which is cut off"):
        load_light(path, path)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(OpblameError, match=r"w\.bin, which is missing"):
        load_light(path, path)
    original.graph.initializer[0].external_data[0].value = "../w.bin"
    path.write_bytes(original.SerializeToString())
    with pytest.raises(OpblameError, match="outside the model's folder"):
        load_light(path, path)


def test_a_link_leads_no_further_than_the_model_itself(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    original = onnx.load(matmul_model(tmp_path / "m.onnx"))
    saved(original, blobs / "m.onnx", save_as_external_data=True, location="w.bin")
    for name in ("m.onnx", "w.bin"):
        (snapshot / name).symlink_to(blobs / name)
    path = snapshot / "m.onnx"
    assert load_light(path, path).graph.initializer[0].name == "w"
    path.unlink()
    path.write_bytes((blobs / "m.onnx").read_bytes())
    with pytest.raises(OpblameError, match="outside the model's folder"):
        load_light(path, path)


def test_node_names():
    body = helper.make_graph([node("Neg", "a", "b"), node("Add", "b b", "c")], "b", [], [tensor("c", [2])])
    nodes = [node("Relu", "x", "r", "twin"), node("Abs", "r", "s", "twin"), node("Neg", "s", "t")]
    nodes += [
        node("Exp", "t", "a", "Neg#2"),
        node("Loop", "n", "y", body=body),
        node("Sin", "y", "z", "a\nb"),
    ]
    found, listing = read_source(read_graph(model(nodes, [tensor("x", [2])], [tensor("z", [2])]).graph))
    assert [each.name for each in found] == [
        *("Relu#0", "Abs#1", "Neg#2'", "Neg#2", "Loop#4", "Loop#4/body/Neg#0", "Loop#4/body/Add#1", "a\nb")
    ]
    assert listing[found[-1].line].text == '  z: f32[2] = Sin(y)  # "a\\nb"'


def test_nodes_that_a_conversion_adds_belong_to_the_node_that_they_replace():
    nodes = [node("Relu", "x", "r"), node("Softmax", "r", "s", axis=1), node("Unsqueeze", "s", "y", axes=[0])]
    converted, notes = convert(
        model(nodes, [tensor("x", [2, 3, 4])], [tensor("y", [1, 2, 3, 4])], opset=9), 17
    )
    owners = [tagged_node(each.name) for each in converted.graph.node]
    assert notes == []
    assert (owners[0], set(owners[1:-2]), owners[-2:]) == (0, {1}, [2, 2])
    assert len(owners) > 5


def test_seeded_inputs_are_valid_for_the_model():
    nodes = [node("Reshape", "ids shape", "flat"), node("Gather", "table flat", "y")]
    inputs = [tensor("ids", ["b", "n"], np.int64), tensor("attention_mask", ["b", "n"], np.int64)]
    specs = input_specs(model(nodes, inputs, [], [weight("table", 7, 4)]), Path("m"))
    arrays = make_inputs(specs, InputRequest({"ids": (2, 100)}))
    assert set(arrays["ids"].flat) == set(range(7))
    assert arrays["attention_mask"].tolist() == [[1] * 100] * 2
    assert np.array_equal(arrays["ids"], make_inputs(specs, InputRequest({"b": (2,), "n": (100,)}))["ids"])


SPECS = [TensorSpec("x", "float32", ("batch", 3)), TensorSpec("i", "int32", ("batch",))]


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({}, r"input 'x' has unknown dimensions \[batch, 3\]\n  give them: --shape x=1x3"),
        ({"x": (2, 4)}, "does not fit"),
        ({"x": (2,)}, "does not fit"),
        ({"x": (2, 3), "batch": (5,)}, "both 2 and 5"),
        ({"batch": (1, 2)}, "one dimension"),
        ({"y": (1,)}, "inputs: x, i; dimensions: batch"),
        ({"batch": (10**17,)}, "does not fit in memory"),
    ],
)
def test_bad_shapes(shapes, words):
    with pytest.raises(OpblameError, match=words):
        make_inputs(SPECS, InputRequest(shapes))


def test_inputs_from_a_file(tmp_path):
    np.savez(path := tmp_path / "in.npz", x=np.full((5, 3), 0.5))
    arrays = make_inputs(SPECS, InputRequest(file=path))
    assert (arrays["x"].dtype, arrays["x"][0, 0], arrays["i"].shape) == (np.float32, 0.5, (5,))
    for content, words in (
        ({"z": np.zeros(1)}, "not an input"),
        ({"i": np.array([0.5])}, "the model takes int32"),
        ({"i": np.array([2**40])}, "the model takes int32"),
        ({"i": np.array([{}])}, "not an .npz file of numbers"),
    ):
        np.savez(path, **content)
        with pytest.raises(OpblameError, match=words):
            make_inputs(SPECS, InputRequest(file=path))


def test_setups():
    text = r"iree,flag=--a=1\,2,flag=--spec=/home/me/t.mlir,env.X=y"
    setup = Setup.parse(text)
    assert (setup.all("flag")[0], setup.environment, str(setup)) == ("--a=1,2", {"X": "y"}, text)
    assert setup.shareable() == r"iree,flag=--a=1\,2,flag=--spec=.../t.mlir,env.X=(hidden)"
    with pytest.raises(OpblameError, match="not key=value"):
        Setup.parse("iree,flag=--a=1,2")
