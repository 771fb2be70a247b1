"""What is made to be shared holds no secret, no folder and no weights."""

import json
import sqlite3
from contextlib import closing

import cases
import numpy as np
import onnx
import pytest
import zstandard
from support import cli, cli_json, node, runs_alone

import opblame
from opblame.model.privacy import shareable_message, without_file_folders
from opblame.model.setup import Setup

SECRET = "hf_SECRET"


def all_text(capture):
    with closing(sqlite3.connect(capture)) as database:
        blobs = [zstandard.decompress(data) for (data,) in database.execute("SELECT data FROM blobs")]
    return b"\n".join([capture.read_bytes(), *blobs]).decode(errors="replace")


def classic_model(path):
    """Its weights and its labels are attributes."""
    ml = {"domain": "ai.onnx.ml"}
    labels = {"keys_int64s": range(777000, 777040), "values_strings": [f"PATIENT{i}" for i in range(40)]}
    nodes = [node("LinearRegressor", "x", "a", "lin", coefficients=[1234.5 + i for i in range(64)], **ml)]
    nodes += [node("Cast", "a", "i", "cast", to=7), node("LabelEncoder", "i", "y", "names", **labels, **ml)]
    nodes[0].doc_string = 'File "/home/user/model.py", line 3'
    return cases.save(path, nodes, [("x", [8, 64])], [("y", [8, 1], object)], domains={"ai.onnx.ml": 2})


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("env.HF_TOKEN=abc", "env.HF_TOKEN=(hidden)"),
        ("env.ANYTHING=abc", "env.ANYTHING=(hidden)"),
        ("env.ANYTHING=12", "env.ANYTHING=12"),
        ("env.CARD_PIN=1234", "env.CARD_PIN=(hidden)"),
        ("env.TF_VAR_db=abc", "env.TF_VAR_db=(hidden)"),
        ("provider.api_key=abc", "provider.api_key=(hidden)"),
        ("env.OMP_WAIT_POLICY=active", "env.OMP_WAIT_POLICY=active"),
        ("env.XLA_FLAGS=--a=/home/me/x --b=/home/me/y", "env.XLA_FLAGS=--a=.../x --b=.../y"),
        ("python=/home/Jo Doe/env", "python=.../env"),
    ],
)
def test_a_setup_keeps_only_what_is_known_to_be_no_secret(given, kept):
    assert Setup.parse(f"ort,{given}").shareable() == f"ort,{kept}"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("load (/home/user/model.py:12)", "load (model.py:12)"),
        ('loc("/srv/a b/net.mlir":3:1)', 'loc("net.mlir":3:1)'),
        ("/opt/x/torch/nn/module.py(15): _call", "module.py(15): _call"),
        (r"C:\Users\Jo Doe\net.py:3", "net.py:3"),
        (r'"C:\\Users\\jo\\net.py"', '"net.py"'),
        ("file:///home/user/libx.so.1", "file:libx.so.1"),
        ("/encoder/layer.0/MatMul", "/encoder/layer.0/MatMul"),
        ("/transformer/h.0/attn/c_attn/Gemm", "/transformer/h.0/attn/c_attn/Gemm"),
        ("torch/nn/module.py(15)", "torch/nn/module.py(15)"),
    ],
)
def test_a_path_loses_its_folders_and_a_name_does_not(given, kept):
    assert without_file_folders(given) == kept


def test_a_message_loses_folders_and_long_lists(tmp_path):
    values = ", ".join(f"{i}.5 : f32" for i in range(20))
    assert shareable_message(f"{tmp_path}/model failed at /layer/Conv: [{values}] [1, 2]") == (
        ".../model failed at /layer/Conv: [... : f32] [1, 2]"
    )


@pytest.mark.runtime
def test_no_file_holds_a_token_or_a_folder(tmp_path):
    cases.product(tmp_path / "m.onnx")
    on = f"ort,env.HF_TOKEN={SECRET},env.OMP_PLACES=cores,env.ORT_DATA={tmp_path}/data"
    out = tmp_path / "out"
    out.mkdir()
    with opblame.record(tmp_path / "m.onnx", on, out / "m.opb", runs=2) as run:
        opblame.report(run).save(out / "m.html")
        run.write_stages(out / "stages")
        for to in ("chrome", "csv", "speedscope"):
            run.export(to, out)
    repro = opblame.repro(tmp_path / "m.onnx", "mm", out / "bug", on)
    opblame.compare(tmp_path / "m.onnx", on=[on, "ort"], rounds=2, passes=False, output=out / "change.opb")
    texts = [path.read_text(errors="replace") for path in out.rglob("*") if path.is_file()]
    texts += [all_text(out / "m.opb"), json.dumps(opblame.compare(out / "change.opb"))]
    assert not [text for text in texts if SECRET in text or str(tmp_path) in text]
    assert "'OMP_PLACES': 'cores'" in (out / "bug/run.py").read_text()
    assert any("env.HF_TOKEN, env.ORT_DATA" in note for note in repro["notes"])
    runs_alone(out / "bug/run.py")


@pytest.mark.runtime
def test_a_long_list_is_left_out_whole(tmp_path):
    with opblame.record(classic_model(tmp_path / "ml.onnx"), output=tmp_path / "ml.opb", runs=2) as run:
        assert "coefficients=[64 values]" in run.show("source")["rows"][1]["text"]
    assert not [word for word in ("1234.5", "PATIENT", "777000") if word in all_text(tmp_path / "ml.opb")]


@pytest.mark.runtime
def test_seeded_weights_make_up_labels_too_and_no_piece_has_a_stack_trace(tmp_path):
    model = classic_model(tmp_path / "ml.onnx")
    opblame.repro(model, "lin", tmp_path / "plain")
    assert b"/home/user" not in (tmp_path / "plain/model.onnx").read_bytes()
    opblame.repro(model, "cast", tmp_path / "seeded", grow=1, seeded_weights=True)
    piece = str(onnx.load(tmp_path / "seeded/model.onnx"))
    assert "LabelEncoder" in piece
    assert not [word for word in ("1234.5", "PATIENT", "777000") if word in piece]


@pytest.mark.runtime
def test_a_failed_capture_has_no_values_and_no_folder(tmp_path):
    nodes = [
        node("Constant", "", "k", "k", value_floats=[5678.5 + i for i in range(64)]),
        node("Mul", "x k", "y"),
    ]
    model = cases.save(tmp_path / "k.onnx", nodes, [("x", [8, 64])], [("y", [8, 64])])
    cli("record", model, "--on", "iree", "--no-passes", "-o", tmp_path / "k.opb", status=2)
    text = all_text(tmp_path / "k.opb")
    assert "onnx.Constant" in text
    assert not [word for word in ("5678.5", "5.6785", str(tmp_path)) if word in text]


def test_an_imported_trace_loses_its_folders(tmp_path):
    names = ["load (/home/user/model.py:12)", "load (/home/other/model.py:12)", "read /home/user/data/batch"]
    events = [
        {"ph": "X", "name": n, "pid": 1, "tid": 1, "ts": 200 * i, "dur": 100} for i, n in enumerate(names)
    ]
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    rows = cli_json("import", "trace.json", cwd=tmp_path)["rows"]
    assert sum(row["ms"] for row in rows) == pytest.approx(0.3)
    assert any("load (model.py:12)" in row["name"] for row in rows)
    assert not [word for word in ("/home", "user") if word in all_text(tmp_path / "trace.opb")]


@pytest.mark.runtime
def test_input_values_are_in_no_capture(tmp_path):
    model = cases.save(
        tmp_path / "m.onnx", [node("Identity", "x", "y")], [("x", [1], object)], [("y", [1], object)]
    )
    np.savez(tmp_path / "in.npz", x=np.array([SECRET]))
    opblame.record(model, output=tmp_path / "m.opb", inputs=tmp_path / "in.npz", runs=2).close()
    assert SECRET not in all_text(tmp_path / "m.opb")
