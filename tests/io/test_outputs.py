"""No command replaces a file that it reads, or one that opblame did not write."""

import json
import shutil

import cases
import made_up
import numpy as np
import pytest
from places import FIXTURES
from support import cli, cli_json, one_error

import opblame

QUICK = ("--runs", "2", "--sampler", "none", "--no-passes")
FORMATS = {
    "chrome": "toy.trace.json",
    "pprof": "toy.pb.gz",
    "speedscope": "toy.speedscope.json",
    "csv": "toy.csv",
    "parquet": "toy.parquet",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    cases.as_ir(cases.product(folder / "a.onnx"))
    cases.product(folder / "b.onnx")
    cases.product(folder / "ext.onnx", save_as_external_data=True, location="ext.onnx.data")
    np.savez(folder / "in.npz", x=np.ones((8, 64), "f4"))
    opblame.record(folder / "a.onnx", output=folder / "a.opb", runs=2, sampler="none").close()
    shutil.copy(FIXTURES / "comparison-format-1.opb", folder / "change.opb")
    return folder


@pytest.fixture
def here(files, tmp_path):
    return shutil.copytree(files, tmp_path / "here")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(folder, *words):
    before = contents(folder)
    message = one_error(cli(*words, status=2, cwd=folder).stderr)
    assert contents(folder) == before
    return message


@pytest.mark.runtime
@pytest.mark.parametrize(
    "words",
    [
        "record ext.onnx -o ext.onnx.data",
        "record a.xml -o a.bin",
        "record a.onnx --inputs in.npz -o in.npz",
        "record a.onnx --on iree,run_flag=--parameters=model=in.npz -o in.npz",
        "report a.onnx --inputs in.npz -o in.npz",
        "report ext.onnx -o ext.onnx.data",
        "report change.opb:B -o change.opb",
        "export a.onnx --to csv -o a.onnx",
        "export change.opb:A --to csv -o change.opb",
        "compare a.onnx ext.onnx -o ext.onnx.data",
    ],
)
def test_not_even_force_replaces_what_the_command_reads(here, words):
    assert "would overwrite its own input" in refused(here, *words.split(), "--force")


@pytest.mark.runtime
def test_a_link_to_an_input_is_that_input(here):
    (here / "soft.opb").symlink_to("ext.onnx.data")
    (here / "hard.opb").hardlink_to(here / "in.npz")
    for name in ("soft.opb", "hard.opb"):
        assert "its own input" in refused(
            here, "record", "ext.onnx", "--inputs", "in.npz", "-o", name, "--force"
        )


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("record a.onnx -o b.onnx", "b.onnx"),
        ("record a.onnx -o change.opb", "change.opb"),
        ("compare a.onnx b.onnx -o a.opb", "a.opb"),
        ("record b.onnx", "b.opb"),
        ("export a.opb --to csv", "a.csv"),
        ("export a.opb --to collapsed", "a.folded"),
        ("export a.opb --to collapsed -o notes.md", "notes.md"),
        ("export a.opb --to model-explorer", "a.overlay.json"),
        ("report a.opb", "a.html"),
        ("graph a.opb", "a.svg"),
        ("demo", "demo.html"),
    ],
)
def test_a_file_of_another_kind_stays(here, words, name):
    if not (here / name).exists():
        (here / name).write_text("my,own,data\n")
    message = refused(here, *words.split())
    assert f"would replace {name}" in message
    assert "--force" in message


@pytest.mark.runtime
def test_force_replaces_another_file_and_a_read_only_one(here):
    (here / "a.csv").write_text("my,own,data\n")
    cli("export", "a.opb", "--to", "csv", "--force", cwd=here)
    assert (here / "a.csv").read_text().startswith("model,")
    (here / "a.opb").chmod(0o444)
    assert "is read-only" in refused(here, "record", "a.onnx")
    cli("record", "a.onnx", "--force", *QUICK, cwd=here)


@pytest.mark.parametrize("to", FORMATS)
def test_an_export_replaces_only_its_own_kind(toy, tmp_path, to):
    assert (
        toy.export(to, tmp_path)["files"]
        == toy.export(to, tmp_path)["files"]
        == [str(tmp_path / FORMATS[to])]
    )
    for other in FORMATS.keys() - {to}:
        with pytest.raises(opblame.OpblameError, match="would replace"):
            toy.export(other, tmp_path / FORMATS[to])


@pytest.mark.runtime
def test_our_own_outputs_and_empty_files_are_replaced(here):
    (here / "empty.html").touch()
    with opblame.open(here / "a.opb") as run:
        for _ in range(2):
            run.export("collapsed", here / "named.folded")
            run.export("model-explorer", here)
            run.graph().save(here / "a.svg")
            run.graph().save(here / "a.dot")
            run.write_stages(here / "stages")
            opblame.report(run).save(here / "empty.html")
    assert "opblame" in (here / "empty.html").read_text()


@pytest.mark.runtime
def test_the_export_of_a_model_is_named_after_it(here):
    assert cli_json("export", "b.onnx", "--to", "csv", cwd=here)["files"] == ["b.csv"]


@pytest.mark.runtime
def test_a_failed_capture_takes_no_other_files_place(here):
    cases.save(
        here / "bad.onnx", [cases.node("Nothing", "x", "y", domain="custom")], [("x", [2])], [("y", [2])]
    )
    (here / "a.failed.opb").write_text("mine")
    cli("record", "bad.onnx", "--on", "iree", "--no-passes", "-o", "a.opb", status=2, cwd=here)
    assert (here / "a.failed.opb").read_text() == "mine"
    assert cli_json("passes", "a.failed-2.opb", cwd=here)["alarms"]


@pytest.mark.runtime
def test_a_reproducer_keeps_the_users_edits_and_its_own_inputs(here):
    words = ("repro", "a.onnx", "mm", "-o", "bug")
    cli(*words, cwd=here)
    cli(*words, cwd=here)
    assert "its own input" in refused(here, "repro", "bug/model.onnx", "mm", "-o", "bug", "--force")
    assert "is not an earlier dump" in refused(here, "check", "a.onnx", "--dump", "bug")
    for name in ("run.py", "README.md"):
        original = (here / "bug" / name).read_text()
        (here / "bug" / name).write_text("# mine\n" + original)
        assert name in refused(here, *words)
        (here / "bug" / name).write_text(original)
    (here / "bug/notes.txt").write_text("mine")
    assert "notes.txt" in refused(here, *words)
    cli(*words, "--force", cwd=here)
    assert (here / "bug/notes.txt").read_text() == "mine"


def test_an_index_of_the_users_lists_nothing_to_delete(tmp_path):
    made_up.write(tmp_path / "toy.opb")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/index.json").write_text(json.dumps({"rows": [{"file": "001-data.txt"}]}))
    (tmp_path / "out/001-data.txt").write_text("mine")
    assert "of its own" in refused(tmp_path, "show", "toy.opb", "--all", "-o", "out")


def test_the_files_of_onednn_replace_only_their_own(tmp_path):
    line = "onednn_verbose,exec,cpu,eltwise,jit:avx2,forward_inference,data_f32::blocked:ab:f0,,"
    line += "alg:eltwise_relu alpha:0 beta:0,8x8,"
    for name, ms in (("a.log", 1), ("b.log", 2)):
        (tmp_path / name).write_text(f"{line}{ms}\n" * 5)
    words = ("onednn", "a.log", "b.log", "-g")
    cli(*words, cwd=tmp_path)
    cli(*words, cwd=tmp_path)
    for name in ("benchdnn_inputs.eltwise", "shape_analysis.csv"):
        (tmp_path / name).write_text("mine\n")
        assert f"would replace {name}" in refused(tmp_path, *words)
        cli(*words, "--force", cwd=tmp_path)
