"""The layers in the files of `trtexec` are tied to the nodes of the ONNX model."""

import json

import pytest
from support import matmul_model, model, node, saved, tensor, weight

import opblame

REFORMAT = "Reformatting CopyNode for Input Tensor 0 to /c1/Conv + /act/Relu"


@pytest.fixture
def onnx_file(tmp_path):
    nodes = [
        node("Conv", "x w", "c", "/c1/Conv"),
        node("Relu", "c", "r", "/act/Relu"),
        node("Sigmoid", "r", "s", "/gate/Sigmoid"),
        node("Mul", "r s", "m", "/gate/Mul"),
        node("Softmax", "m", "y", "/head/Softmax"),
    ]
    ends = [tensor("x", [1, 4, 8, 8])], [tensor("y", [1, 16, 8, 8])]
    return saved(model(nodes, *ends, [weight("w", 16, 4, 1, 1)]), tmp_path / "net.onnx")


def profile(path, times):
    rows = [{"name": name, "timeMs": 10 * ms, "averageMs": ms, "percentage": 1} for name, ms in times.items()]
    path.write_text(json.dumps([{"count": 10}, *rows], indent=1))
    return path


def layers(path, metadata, tactic="fast"):
    """Writes the control characters as they are, as TensorRT does."""
    stated = [
        {"Name": name, "LayerType": "kgen", "TacticName": tactic, "Metadata": text}
        for name, text in metadata.items()
    ]
    path.write_text(json.dumps({"Layers": stated}).replace("\\u001e", "\x1e").replace("\\u001f", "\x1f"))
    return path


def nodes_and_times(run):
    return [(sorted(row["nodes"]), row["ms"], row["inserted"]) for row in run.top(limit=None)["rows"]]


BY_NAME = {
    REFORMAT: 0.25,
    "w + /c1/Conv + /act/Relu": 4,
    "PWN(PWN(/gate/Sigmoid), /gate/Mul)": 2,
    "/head/Softmax": 1,
}
EXPECTED = [
    (["/act/Relu", "/c1/Conv"], 4, False),
    (["/gate/Mul", "/gate/Sigmoid"], 2, False),
    (["/head/Softmax"], 1, False),
    ([], 0.25, True),
]


def test_layers_are_tied_by_their_names(imported, tmp_path, onnx_file):
    run = imported(profile(tmp_path / "p.json", BY_NAME), onnx_file)
    assert nodes_and_times(run) == EXPECTED
    result = run.top()
    assert (result["timeline"], result["total_ms"], result["device"]["bound"]) == ("device", 7.25, None)


@pytest.mark.parametrize("with_model", [True, False])
def test_layers_are_tied_by_their_metadata(imported, tmp_path, onnx_file, with_model):
    metadata = {
        REFORMAT: "",
        "__myl_Conv_myl0_1": "[ONNX Layer: /c1/Conv]\x1e[ONNX Layer: /act/Relu]",
        "__myl_NegExpAddDivMul_myl0_2": "[ONNX Layer: /gate/Sigmoid]\x1f[ONNX Layer: /gate/Mul]",
        "__myl_MaxSubExpSumDiv_myl0_3": "[ONNX Layer: /head/Softmax]",
    }
    files = [
        profile(tmp_path / "p.json", dict(zip(metadata, BY_NAME.values(), strict=True))),
        layers(tmp_path / "l.json", metadata),
    ]
    assert nodes_and_times(imported(*files, *([onnx_file] if with_model else []))) == EXPECTED


def test_a_foreign_node_has_the_nodes_between_its_ends(imported, tmp_path, onnx_file):
    times = {"/c1/Conv + /act/Relu": 1, "{ForeignNode[/gate/Sigmoid.../head/Softmax]}": 5}
    result = imported(profile(tmp_path / "p.json", times), onnx_file).top()
    first = result["rows"][0]
    assert (first["ms"], first["inserted"]) == (5, False)
    assert sorted(first["nodes"]) == ["/gate/Mul", "/gate/Sigmoid", "/head/Softmax"]
    assert first["basis"] == "inferred"


def test_the_files_of_another_engine_or_model_are_refused(imported, tmp_path):
    times = profile(tmp_path / "p.json", BY_NAME)
    with pytest.raises(opblame.OpblameError, match=r"l\.json lacks"):
        imported(times, layers(tmp_path / "l.json", {"other": ""}))
    with pytest.raises(opblame.OpblameError, match=r"other\.onnx"):
        imported(times, matmul_model(tmp_path / "other.onnx", 4))


def test_a_profile_that_is_cut_off_is_refused(tmp_path):
    path = profile(tmp_path / "p.json", BY_NAME)
    path.write_text(path.read_text()[:-40])
    with pytest.raises(opblame.OpblameError, match="cut off or damaged"):
        opblame.open(path)


def test_a_layer_without_a_time_is_not_left_out_in_silence(tmp_path):
    path = profile(tmp_path / "p.json", BY_NAME)
    path.write_text(path.read_text().replace('"averageMs": 2', '"averageMs": null'))
    with pytest.raises(opblame.OpblameError, match="without averageMs"):
        opblame.open(path)


def test_files_whose_keys_were_sorted_are_read(imported, tmp_path):
    files = profile(tmp_path / "p.json", BY_NAME), tmp_path / "l.json"
    files[1].write_text(json.dumps({"Layers": list(BY_NAME), "Bindings": ["x", "y"]}))
    for file in files:
        file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True))
    assert imported(*files).top()["total_ms"] == 7.25


def test_a_slower_layer_fails_the_gate_with_its_tactic_as_the_cause(imported, tmp_path, onnx_file):
    def engine(name, softmax_ms):
        times = profile(tmp_path / f"{name}.json", BY_NAME | {"/head/Softmax": softmax_ms})
        return imported(
            times, layers(tmp_path / f"{name}-l.json", dict.fromkeys(BY_NAME, ""), name), onnx_file
        )

    result = opblame.diff(engine("fast", 1), engine("slow", 3), fail_above=10)
    first = result["rows"][0]
    assert (first["nodes"], first["verdict"]) == (["/head/Softmax"], "slower")
    assert "slow" in json.dumps(first["causes"])
    assert any("Softmax" in failure for failure in result["failures"])
