"""The commands on the demo's capture, which holds every pass."""

import json
import re
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import made_up
import pytest
import zstandard
from support import (
    OPBLAME,
    assert_conserved,
    assert_conserved_everywhere,
    cli,
    cli_json,
    matmul_model,
    one_error,
)

import opblame
from opblame.tools.iree.installation import compiler_tool

CONV = "block2/conv1"


def test_the_demo_fits_a_screen_and_its_next_commands_work(demo_output):
    folder, screen = demo_output
    assert len(screen.splitlines()) <= 34
    assert re.search(r"(?s)The slowest layer is wide/conv.*Pass \S+ fused it with.*hot loop", screen)
    commands = [shlex.split(line)[1:] for line in screen.splitlines() if line.startswith("  opblame ")]
    *views, record, tune = commands
    assert len(views) == 4
    for words in views:
        assert cli(*words, cwd=folder).stdout.count("\n") > 5
    assert record[0] == "record"
    assert tune[0] == "tune"
    assert (folder / tune[1]).is_file()


def test_the_json_contract(demo):
    top, passes, asm = (
        cli_json(word, demo.path, *more) for word, *more in (["top"], ["passes"], ["show", "asm"])
    )
    assert {"schema_version", "notes", "latency_ms", "total_ms", "unattributed_ms"} <= top.keys()
    assert {"id", "name", "type", "ms", "calls", "nodes", "basis"} <= top["rows"][0].keys()
    assert {"stage", "name", "ops", "ops_with_origin"} <= passes["rows"][0].keys()
    assert {"line", "text", "ms", "nodes", "address", "bytes"} <= asm["rows"][0].keys()
    assert (top, passes, asm) == (demo.top(), demo.passes(), demo.show("asm"))
    assert cli_json("blame", demo.path, CONV) == demo.blame(CONV)


def test_time_is_conserved_and_every_id_can_be_blamed(demo):
    assert_conserved_everywhere(demo)
    for by in ("launch", "node", "kernel", "type", "scope"):
        for row in demo.top(by)["rows"]:
            assert demo.blame(row["id"])["ms"] >= row["ms"] * 0.999


def test_every_stage_can_be_cut_diffed_and_blamed(demo):
    for row in demo.passes()["rows"]:
        changed = demo.show(row["stage"], diff=True)
        assert_conserved(changed)
        assert_conserved(demo.show(row["stage"], node=CONV))
        if row["kind"] == "pass":
            assert {line["change"] for line in changed["rows"]} & {"+", "-"}, row["stage"]
    for row in demo.passes()["rows"][::15]:
        hottest = max(demo.show(row["stage"])["rows"], key=lambda line: line["ms"])
        assert demo.blame(f"{row['stage']}:{hottest['line']}")["ms"] == pytest.approx(hottest["ms"])


def test_the_passes_come_in_the_compilers_order(demo):
    rows = demo.passes()["rows"]
    names = [row["name"] for row in rows]
    landmarks = [
        "source",
        "import",
        "convert-torch-to-linalg",
        "input",
        "iree-flow-deduplicate-executables",
        "flow",
    ]
    landmarks += ["iree-codegen-generic-vectorization", "iree-convert-to-llvm", "executable-targets", "asm"]
    assert [name for name in names if name in landmarks] == landmarks
    lowering = rows[names.index("convert-torch-to-linalg")]
    assert lowering["added"]["linalg.conv_2d_nchw_fchw"] == lowering["removed"]["torch.aten.convolution"] == 8
    assert all(0 <= row["ops_with_origin"] + row["ops_inferred"] <= row["ops"] for row in rows)


def test_a_node_keeps_its_time_through_every_pass_that_holds_its_code(demo):
    ms = demo.blame(CONV)["ms"]
    for row in demo.passes()["rows"]:
        if row["whole"] and row["kind"] != "asm":
            assert sum(line["ms"] for line in demo.show(row["stage"], node=CONV)["rows"]) == pytest.approx(ms)
    hottest = max(demo.show("convert-torch-to-linalg", node=CONV)["rows"], key=lambda line: line["ms"])
    assert "linalg.conv_2d" in hottest["text"]


def test_a_nodes_story(demo):
    blamed = demo.blame(CONV)
    [fusion] = [step for step in blamed["story"]["steps"] if step["fused_with"]]
    assert (fusion["name"], fusion["fused_with"]) == (
        "iree-dispatch-creation-form-dispatch-regions",
        ["block2/bn1", "block2/relu1"],
    )
    assert blamed["story"]["steps"][0]["removed"] == {"onnx.Conv": 1}
    assert blamed["launches"][0]["shares_kernel_with"]
    assert blamed["hot_loop"]["mix"]["multiply-add"] > 0
    text = cli("show", demo.path, "asm", "--node", CONV, "--hot").stdout
    assert re.search(rf"; {CONV}  executable-targets:\d+ .*llvm\..*\n.* 0x[0-9a-f]+  [0-9a-f]+ +\w", text)


def test_show_all_writes_files_that_mlir_reads_back(demo, tmp_path):
    cli("show", demo.path, "--all", "-o", tmp_path)
    (tmp_path / "mine.txt").touch()
    index = demo.write_stages(tmp_path)
    assert index == json.loads((tmp_path / "index.json").read_text())
    files = {row["stage"]: row["file"] for row in index["rows"]}
    assert sorted(path.name for path in tmp_path.iterdir()) == [*files.values(), "index.json", "mine.txt"]
    for stage in ("input", "dispatch-creation", "executable-targets"):
        command = [compiler_tool("iree-opt"), tmp_path / files[stage], "--mlir-print-debuginfo"]
        assert f'"{CONV}"' in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = (tmp_path / files["input"]).read_text().splitlines()
    [origin] = re.findall(rf'conv_2d.*loc\("{CONV}"\("{files["import"]}":(\d+)', "\n".join(lines))
    assert "onnx.Conv" in (tmp_path / files["import"]).read_text().splitlines()[int(origin) - 1]


def test_show_all_leaves_a_folder_of_other_numbered_files_alone(toy, tmp_path):
    (tmp_path / "000-source.txt").write_text("mine")
    assert "name a new folder" in one_error(cli("show", toy.path, "--all", "-o", tmp_path, status=2).stderr)
    assert (tmp_path / "000-source.txt").read_text() == "mine"


def test_a_capture_holds_no_path_of_this_machine_and_no_weights(demo):
    database = sqlite3.connect(demo.path)
    blobs = [zstandard.decompress(data) for (data,) in database.execute("SELECT data FROM blobs")]
    everything = b"".join([demo.path.read_bytes(), *blobs]).decode(errors="replace")
    database.close()
    for private in (tempfile.gettempdir() + "/", sys.prefix, str(Path.cwd()), 'dense<"0x'):
        assert private not in everything
    assert not re.search(r"dense<\[[^>]{400}", everything)


@pytest.mark.parametrize("words", [["top"], ["passes"], ["blame", CONV], ["show", "flow"], ["show", "asm"]])
def test_views_fit_the_terminal(demo, words):
    text = cli(words[0], demo.path, *words[1:], env={"COLUMNS": "70"}).stdout
    assert max(map(len, text.splitlines())) <= 70
    assert "\x1b" not in text


def test_a_closed_pipe_is_no_error(demo):
    command = f"{shlex.join([*OPBLAME, 'show', str(demo.path), 'asm'])} | head -1"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("\n")) == (0, "", 1)


def test_names_cannot_reach_the_terminal(tmp_path):
    names = ["\x1b]0;x\x07", "two\nlines", "\u202eabc", "名前" * 40, "-dash", "f"]
    path = made_up.write(tmp_path / "toy.opb", names)
    for words in (["top", path, "--by", "node"], ["blame", path, hex(made_up.FMA)], ["show", path, "own"]):
        text = cli(*words, env={"COLUMNS": "60"}).stdout
        assert all(line.isprintable() for line in text.split("\n"))
    assert "two\\nlines" in cli("top", path, "--by", "node").stdout
    assert "名前" not in cli("top", path, "--by", "node", env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.runtime
def test_a_model_can_stand_for_a_run(tmp_path):
    matmul_model(tmp_path / "m.onnx")
    assert cli_json("top", "m.onnx", "--on", "iree,threads=1", cwd=tmp_path)["rows"][0]["nodes"] == [
        "mm",
        "relu",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_debug_shows_the_traceback(toy):
    assert "Traceback" in cli("blame", toy.path, "nothing", "--debug", status=1).stderr


@pytest.mark.runtime
def test_doctor(cpp_compiler):
    checks = {row["name"]: row for row in opblame.doctor()["rows"]}
    for backend in ("iree", "torch", "inductor"):
        assert checks[backend]["ok"], checks[backend]
    assert all(row["ok"] or row["fix"] for row in checks.values())


def test_views_load_nothing_heavy(demo):
    code = f"import opblame, sys; opblame.open({str(demo.path)!r}).blame({CONV!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "onnx", "iree", "capstone"} & set(loaded.split())
