"""Whatever a runtime runs, opblame runs."""

import resource
import sys

import cases
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import cli, cli_json, node, one_error, runs_alone

import opblame

pytestmark = pytest.mark.runtime

VALUES = np.array([1, -2, 3, 0, 6])


def cast_model(path, source, target=np.float32):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    return cases.save(
        path, [node("Cast", "x", "y", "cast", to=to)], [("x", [5], source)], [("y", [5], target)], opset=21
    )


def outputs(model, on, folder, **arrays):
    """What the model computes on that setup, as `check` saves it."""
    np.savez(folder / "in.npz", **arrays)
    result = opblame.check(model, on, against="reference", inputs=folder / "in.npz", dump=folder / "dump")
    assert result["ok"], result["rows"]
    return np.load(folder / "dump" / result["dumped"][-1]["file"])


@pytest.mark.parametrize(
    ("on", "dtype"),
    [
        *(("ort", name) for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "int4")),
        *(("openvino,precision=f32", name) for name in ("bfloat16", "float8_e5m2", "int4")),
        ("iree", "bfloat16"),
    ],
)
def test_narrow_types_go_in_as_numpy_saves_them_and_come_out(tmp_path, on, dtype):
    narrow = getattr(ml_dtypes, dtype)
    given = outputs(cast_model(tmp_path / "in.onnx", narrow), on, tmp_path, x=VALUES.astype(narrow))
    assert given.tolist() == VALUES.tolist()
    made = outputs(cast_model(tmp_path / "out.onnx", np.float32, narrow), on, tmp_path, x=VALUES)
    assert made.tolist() == VALUES.tolist()


@pytest.mark.parametrize("on", ["ort", "openvino", "iree"])
def test_a_reproducer_takes_a_narrow_type(tmp_path, on):
    opblame.repro(cast_model(tmp_path / "m.onnx", ml_dtypes.bfloat16), "cast", tmp_path / "bug", on)
    runs_alone(tmp_path / "bug/run.py")


def test_raw_bytes_of_another_width_are_refused(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.ones(5, ml_dtypes.bfloat16))
    with pytest.raises(opblame.OpblameError, match="save it as float32"):
        opblame.check(cast_model(tmp_path / "m.onnx", np.float32), inputs=tmp_path / "in.npz")


def test_unsigned_results_keep_their_values_on_iree(tmp_path):
    """From integers, since IREE casts floats as if to int8, which on AVX2 stops at 127."""
    model = cast_model(tmp_path / "m.onnx", np.int32, np.uint8)
    assert outputs(model, "iree", tmp_path, x=np.arange(5) + 200).tolist() == [200, 201, 202, 203, 204]


def test_text_runs(tmp_path):
    ends = [("x", [2], object)], [("y", [2], object)]
    model = cases.save(tmp_path / "m.onnx", [node("StringConcat", "x x", "y", "twice")], *ends, opset=20)
    assert outputs(model, "ort", tmp_path, x=np.array(["Mö", "Tue"])).tolist() == ["MöMö", "TueTue"]
    assert cli_json("record", model, "--runs", 2, cwd=tmp_path)["about"]["inputs"] == {"x": "str[2]"}
    np.savez(tmp_path / "in.npz", x=np.array(["a", "b"], object))
    assert "dtype=str" in one_error(cli("top", model, "--inputs", tmp_path / "in.npz", status=2).stderr)


def test_sequences_and_optionals_run(tmp_path):
    sequence = helper.make_tensor_sequence_value_info("s", TensorProto.FLOAT, ["n"])
    optional = helper.make_value_info(
        "o", helper.make_optional_type_proto(helper.make_tensor_type_proto(1, [1]))
    )
    nodes = [node("OptionalGetElement", "o", "e"), node("SequenceInsert", "s e", "t", "insert")]
    nodes += [node("ConcatFromSequence", "t", "y", "join", axis=0)]
    model = cases.save(tmp_path / "m.onnx", nodes, [sequence, optional], [("y", None)])
    assert outputs(model, "ort", tmp_path, **{"s[1]": [3], "s[0]": [1, 2], "o": [4]}).tolist() == [1, 2, 3, 4]
    assert outputs(model, "ort", tmp_path, s=[[1], [2]], o=[4]).tolist() == [1, 2, 4]
    opblame.repro(model, "join", tmp_path / "bug", shapes={"n": 3})
    runs_alone(tmp_path / "bug/run.py")


@pytest.mark.parametrize("on", ["ort", "openvino", "iree"])
def test_a_dimension_may_be_empty(tmp_path, on):
    nodes = [node("Concat", "past x", "all", "append", axis=0), node("Relu", "all", "y", "relu")]
    model = cases.save(tmp_path / "m.onnx", nodes, [("past", ["n", 4]), ("x", [1, 4])], [("y", None)])
    result = cli_json("check", model, "--on", on, "--shape", "n=0")
    assert result["rows"][0]["shape"] == [1, 4]


def test_a_library_of_custom_ops_is_loaded_on_both_sides(tmp_path):
    from onnxruntime_extensions import get_library_path

    ends, domain = ([("x", [1], object)], [("y", [1], object)]), "ai.onnx.contrib"
    model = cases.save(
        tmp_path / "m.onnx", [node("StringUpper", "x", "y", domain=domain)], *ends, domains={domain: 1}
    )
    assert "library=" in one_error(cli("top", model, status=2).stderr)
    result = opblame.check(model, f"ort,library={get_library_path()}")
    assert result["ok"]
    assert result["against"].startswith("ort,opt=0,library=.../")


def test_an_ort_file_is_named(tmp_path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(cases.product(tmp_path / "m.onnx"), options)
    for command in ("record", "top"):
        assert "an .ort file" in one_error(cli(command, "m.ort", status=2, cwd=tmp_path).stderr)


def test_a_misspelt_configuration_key_is_refused(tmp_path, older):
    model = cases.product(tmp_path / "m.onnx")
    keys = ["session.intra_op.allow_spinning", "session.disable_prepacking", "session.set_denormal_as_zero"]
    keys += ["session.disable_quant_qdq", "session.dynamic_block_base", "entry.session.of_my_own_build"]
    for backend in ("ort", f"ort,python={older[0]}"):
        with pytest.raises(opblame.OpblameError, match=r"did you mean session\.intra_op\.allow_spinning\?"):
            opblame.bench(model, f"{backend},session.intra_op.allow_spining=0", count=1)
        assert opblame.bench(model, ",".join([backend, *(f"{key}=1" for key in keys)]), count=1)["rows"]


@pytest.mark.parametrize("hard", [4096, 90])
def test_the_sampler_gets_by_with_few_descriptors(tmp_path, hard):
    """24 threads on 2 CPUs are as much too many for these limits as 48 on 32 are for 1,024."""
    if "perf" not in str(
        cli_json("record", cases.product(tmp_path / "p.onnx"), "--runs", 2, cwd=tmp_path)["about"]
    ):
        pytest.skip("perf_event_open is refused here")
    model, on = cases.big_and_tiny(tmp_path / "m.onnx", 0), "ort,threads=32,session.intra_op.allow_spinning=0"
    limits = (40, min(hard, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    result = cli_json(
        *("record", model, "--on", on, "--runs", 30),
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits),
    )
    assert result["rows"][0]["samples"] > 0
    assert not [note for note in result["notes"] if "perf_event_open" in note]


def test_a_worker_behind_a_launcher_is_the_one_that_is_measured(tmp_path):
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit\n')
    launcher.chmod(0o755)
    result = opblame.bench(cases.product(tmp_path / "m.onnx"), f"ort,python={launcher}", count=1)
    assert result["resident_bytes"] > 20e6


def test_a_classifiers_map_of_probabilities_is_held_to_float32(tmp_path):
    nodes = [node("Softmax", "x", "s"), node("ZipMap", "s", "y", classlabels_int64s=[0, 1, 2])]
    nodes[1].domain = "ai.onnx.ml"
    scores = helper.make_map_type_proto(
        TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    maps = helper.make_value_info("y", helper.make_sequence_type_proto(scores))
    model = cases.save(tmp_path / "m.onnx", nodes, [("x", [4, 3])], [maps], domains={"ai.onnx.ml": 1})
    (row,) = opblame.check(model)["rows"]
    assert (row["ok"], row["compared"], row["rtol"]) == (True, 12, 1e-3)
    done = cli("repro", model, "type:ZipMap", "-o", tmp_path / "bug", status=2)
    assert "whose result is no tensor" in done.stderr


def test_a_reproducer_keeps_a_sparse_weight(tmp_path):
    model = onnx.load(cases.product(tmp_path / "m.onnx"))
    values, places = (
        numpy_helper.from_array(cases.normal(64), "w"),
        numpy_helper.from_array(np.arange(64) * 65),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [64, 64]))
    del model.graph.initializer[:]
    onnx.save(model, tmp_path / "m.onnx")
    cli("repro", tmp_path / "m.onnx", "mm", "--seeded-weights", "-o", tmp_path / "bug")
    (kept,) = onnx.load(tmp_path / "bug/model.onnx").graph.sparse_initializer
    assert kept.indices == places
    assert kept.values.raw_data != values.raw_data
