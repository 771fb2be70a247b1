"""The real outputs of onnx-mlir, against the answers in tests/fixtures/onnx_mlir/README.md."""

import gzip
import re
import shutil

import pytest
from packed_fixtures import unpack, unpacked_names
from places import FIXTURES, SHARED
from support import assert_conserved_everywhere, cli, cli_json, matmul_model, one_error

import opblame

PACKED = FIXTURES / "onnx_mlir"
SAMPLES = SHARED / "samples/onnx-mlir"
UNCUT = SAMPLES / "tiny"
"""The files that the fixtures were cut from, and one more build. NOTES.md there has their answers."""
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="../shared is missing")

SAMPLES_BY_LINE = {20: 2100, 17: 249, 24: 16, 23: 6, 21: 2, 18: 1, 19: 1}
"""The samples of the `debug` build on each line of tiny.input.mlir."""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return unpack(PACKED, tmp_path_factory.mktemp("onnx_mlir"))


@pytest.fixture
def imported(tiny, tmp_path):
    """Imports fixtures by their names, and other files by their absolute paths."""
    runs = []

    def make(*names):
        runs.append(opblame.import_files([tiny / name for name in names], tmp_path / f"{len(runs)}.opb"))
        return runs[-1]

    yield make
    for run in runs:
        run.close()


def shares(run, by="node"):
    top = run.top(by)
    return {row["name"]: round(100 * row["ms"] / top["total_ms"], 2) for row in top["rows"]}


def stage_names(run):
    return [row["name"] for row in run.passes()["rows"]]


def samples_by_line(run, stage):
    shown = run.show(stage)
    one = float(re.search(r"of ([\d,]+) samples in", " ".join(shown["notes"]))[1].replace(",", ""))
    return {row["line"]: round(row["ms"] / shown["total_ms"] * one) for row in shown["rows"] if row["ms"]}


def assert_conv2_is_hottest_in_every_stage(run):
    for stage in run.passes()["rows"]:
        rows = run.show(stage["stage"], hot=True)["rows"]
        hottest = max(rows, key=lambda row: row["ms"])
        assert hottest["nodes"] == ["conv2"], stage["stage"]


def test_samples_reach_the_lines_of_the_line_table_and_every_pass(imported):
    run = imported("tiny.onnx", "debug")
    assert samples_by_line(run, "tiny.input.mlir") == SAMPLES_BY_LINE
    top = run.top("node")
    assert (top["rows"][0]["name"], top["rows"][0]["samples"], top["rows"][0]["basis"]) == (
        "conv2",
        2100,
        "exact",
    )
    assert top["total_ms"] == pytest.approx(2378 * 1.001001)
    assert any("119 of 2,497 samples lie outside tiny.so" in note for note in top["notes"])
    assert_conv2_is_hottest_in_every_stage(run)
    hottest = max(run.show("asm")["rows"], key=lambda row: row["ms"])
    assert (hottest["ir"]["line"], len(hottest["bytes"]) > 0) == (20, True)
    assert run.blame(hottest["address"])["nodes"] == ["conv2"]
    assert run.blame("conv2")["hot_loop"]["scalar"]
    assert_conserved_everywhere(run)


@needs_samples
def test_samples_reach_the_passes_down_to_llvm(imported):
    """The fixture's pass log ends at the first lowering."""
    run = imported(UNCUT / "tiny.onnx", UNCUT / "debug")
    assert "convert-krnl-to-llvm" in stage_names(run)
    assert_conv2_is_hottest_in_every_stage(run)
    assert_conserved_everywhere(run)


def test_gzipped_files_are_read_as_they_lie(imported):
    run = imported(PACKED / "tiny.onnx.gz", PACKED / "debug")
    first = run.top("node")["rows"][0]
    assert (first["name"], first["samples"], first["basis"]) == ("conv2", 2100, "exact")


def test_line_0_goes_to_no_neighbour(imported):
    run = imported("debug-fused")
    [first, *_] = run.top()["rows"]
    assert (first["type"], first["nodes"], first["samples"]) == ("no line", [], 2604)
    source = run.show("source")
    assert source["unattributed_ms"] / source["total_ms"] == pytest.approx(2604 / 2626)
    assert any("99.2%" in note and "fused location" in note for note in source["notes"])
    assert run.blame(run.blame(first["id"])["hot_loop"]["rows"][0]["address"])["nodes"] == []


def test_without_the_line_table_a_label_is_a_guess_and_the_return_gets_nothing(imported):
    run = imported(
        *(f"debug-fused/{name}" for name in ("tiny.input.mlir", "objdump-dl.txt", "perf-script.txt"))
    )
    source = run.show("source")
    assert any(note.startswith("THE LINES ARE GUESSED") for note in source["notes"])
    assert source["unattributed_ms"] > 0.99 * source["total_ms"]
    assert source["basis_ms"]["exact"] == 0


@needs_samples
def test_two_steps_keep_the_lines_of_fused_ops(imported):
    alone = imported(UNCUT / "debug-two-step")
    joined = imported(UNCUT / "debug-two-step", "tiny.onnx")
    lines = samples_by_line(alone, "source")
    assert (lines[11], lines[9], 3187 - sum(lines.values())) == (2523, 380, 251)
    assert alone.top()["rows"][0]["nodes"] == ["bn2-conv2_1"]
    first = joined.top()["rows"][0]
    assert (first["nodes"], first["basis"]) == (["conv2", "bn2"], "guessed")
    assert joined.top("node")["rows"][0]["name"] == "conv2"


def test_a_binary_and_its_samples_need_no_ir(imported):
    """By the line table, 342 of this cut's 388 samples in tiny.so are on line 20, and 40 on line 17."""
    run = imported("debug/objdump-dl.txt", "debug/decodedline.txt", "perf-default/perf-script.txt")
    first, second, *_ = run.top("node")["rows"]
    assert (first["name"], first["samples"]) == ("tiny.input.mlir:20", 342)
    assert (second["name"], second["samples"]) == ("tiny.input.mlir:17", 40)
    assert shares(run)["tiny.input.mlir:20"] == round(100 * 342 / 388, 2)


def test_a_pass_log_stands_in_for_the_file_that_it_points_into(imported):
    names = ("after-all.log", "objdump-dl.txt", "decodedline.txt", "perf-script.txt")
    story = imported(*(f"debug/{name}" for name in names)).blame("conv2")
    assert (story["launches"][0]["samples"], story["story"]["where"]) == (2100, "tiny.input.mlir:20")


def test_without_a_profile_there_is_the_listing(imported):
    run = imported("debug/tiny.input.mlir", "debug/objdump-dl.txt", "debug/decodedline.txt")
    rows = run.show("asm", node="conv2")["rows"]
    assert {row["ir"]["line"] for row in rows} == {20}
    assert (run.top()["total_ms"], run.blame("conv2")["story"]["fate"]) == (
        0,
        "has no time, since there is no profile",
    )
    # Its bytes go on in a second line.
    assert [row["bytes"] for row in run.show("asm")["rows"] if row["address"] == "0x23e4"] == [
        "4889bc2468010000"
    ]


@pytest.mark.parametrize(
    "beside", [(), ("tiny.onnx",), ("plain/tiny.input.mlir",), ("passes/after-all.log",)]
)
def test_perf_report_times_go_back_to_the_nodes(imported, beside):
    run = imported("profile/run.log", *beside)
    assert run.top()["total_ms"] == pytest.approx(121.127)
    assert (shares(run)["conv2"], shares(run)["conv1"]) == (87.88, 10.76)
    assert [round(100 * run.blame(name)["ms"] / 121.127, 2) for name in ("conv2_6", "conv2_8")] == [
        65.92,
        21.97,
    ]
    assert_conserved_everywhere(run)


def test_a_timer_holds_the_elementwise_ops_that_have_none_and_its_own_op_in_a_pass(imported):
    run = imported("tiny.onnx", "profile/run.log", "passes/after-all.log")
    assert run.blame("bn1_4")["nodes"] == ["bn1", "relu1"]
    rows = run.show("set-onnx-node-name", node="conv2")["rows"]
    held = {re.search(r"onnx\.\w+", row["text"])[0]: row["ms"] for row in rows if row["ms"] > 1}
    assert held == pytest.approx({"onnx.Im2Col": 79.84, "onnx.Gemm": 26.61}, abs=0.01)


def test_a_fused_name_is_both_nodes_and_the_conv_leads(imported):
    run = imported("tiny.onnx", "profile/run-fused.log", "passes/after-all-fused.log")
    first, second, *_ = run.top()["rows"]
    assert (first["nodes"], first["basis"], second["nodes"]) == (["conv2", "bn2"], "exact", ["conv1", "bn1"])
    assert list(shares(run).values())[:2] == [87.0, 9.93]
    assert [s["name"] for s in run.blame("conv2")["story"]["steps"] if s["fused_with"] == ["bn2"]] == [
        "onnx-hybrid-transform"
    ]
    assert imported("tiny.onnx", "profile/run-fused.log").top()["rows"][0]["nodes"] == ["conv2", "bn2"]


def test_a_name_that_is_another_nodes_is_not_trusted(imported):
    alone = imported("profile/run-preserveMLIR.log")
    assert list(shares(alone).items())[:2] == [("relu1_onnx.Im2Col_6", 70.3), ("onnx.Gemm_8", 18.57)]
    guessed = imported("profile/run-preserveMLIR.log", "tiny.onnx")
    for run in (alone, guessed):
        assert any(
            "relu1_onnx.Im2Col_6" in note and "cannot be trusted" in note for note in run.top()["notes"]
        )
    known = imported(
        "profile/run-preserveMLIR.log", "tiny.onnx", "debug/tiny.input.mlir", "debug/after-all.log"
    )
    for run, basis in ((guessed, "guessed"), (known, "exact")):
        first = run.top("node")["rows"][0]
        assert (first["name"], first["basis"], shares(run)["conv2"]) == ("conv2", basis, 88.87)


def test_remarks_are_on_their_nodes(imported):
    run = imported("tiny.onnx", "reports/simd-march.log", "reports/parallel.log")
    remarks = run.blame("conv2")["story"]["remarks"]
    assert [(each["kind"], each["applied"]) for each in remarks if "Gemm" in each["text"]] == [
        ("simd", True),
        ("par", True),
        ("par", False),
    ]
    assert "onnx.Gemm conv2_8 is vectorised, 16 lanes, 4,096 trips" in cli("show", run.path, "source").stdout
    assert "no par dim with enough work in softmax" in cli("blame", run.path, "softmax").stdout


def test_nested_name_locations_and_unnamed_nodes(imported):
    run = imported("tiny.onnx", "locations")
    rows = run.show("llvm")["rows"]
    exact = {name for row in rows if row["basis"] == "exact" for name in row["nodes"]}
    assert {"conv1", "conv2", "res_add", "fc", "softmax"} <= exact
    assert {row["basis"] for row in rows if row["nodes"] == ["MaxPool#7"] and row["origins"]} == {"inferred"}
    unnamed = {row["line"]: row["nodes"] for row in run.show("input")["rows"] if row["basis"] == "inferred"}
    assert (unnamed[23], unnamed[25]) == (["Relu#5"], ["MaxPool#7"])


def assert_imports_alone(path, tmp_path, least_stages):
    with opblame.import_files(path, tmp_path / "run.opb") as run:
        assert run.show("source")["rows"]
        assert len(run.passes()["rows"]) >= least_stages
        assert not any("skipped" in note and "SIG" not in note for note in run.top()["notes"])


TEXTS = [name for name in unpacked_names(PACKED) if name.endswith((".mlir", ".log"))]


@pytest.mark.parametrize("name", TEXTS)
def test_every_text_imports_alone(tiny, tmp_path, name):
    # The first dump of a log is a stage, and so is the last, which lowers every op.
    assert_imports_alone(tiny / name, tmp_path, least_stages=2 if "after-all" in name else 1)


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "bert_docs.perf.log",
        "instrument_dwarf_marker.mlir",
        "onnx_canonicalization_locations.mlir",
        "onnx_constprop_locations.mlir",
        "onnx_location.mlir",
        "onnx_recompose_locations.mlir",
        "tiny/debug-fused/after-all.log.gz",
        "tiny/debug-fused/tiny.llvm.mlir",
        "tiny/debug-two-step/tiny.onnx.mlir",
        "tiny/debug/after-all.log.gz",
        "tiny/debug/tiny.llvm.mlir",
        "tiny/passes/after-all-fused.log.gz",
        "tiny/passes/after-all.log.gz",
        "tiny/plain/tiny.llvm.mlir",
    ],
)
def test_every_other_text_imports_alone(tmp_path, name):
    assert_imports_alone(SAMPLES / name, tmp_path, least_stages=21 if "after-all" in name else 1)


@needs_samples
def test_one_name_for_two_ops_and_a_clock_since_1970(tmp_path):
    with opblame.import_files(SAMPLES / "bert_docs.perf.log", tmp_path / "run.opb") as run:
        rows = {row["name"]: row["ms"] for row in run.top("node")["rows"]}
    assert rows == pytest.approx({"bert/encoder/Reshape__27": 0.002, "bert/encoder/Reshape": 0.001})


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (
            "debug/objdump-dl.txt debug-fused/perf-script.txt",
            "is not the binary that .* profiled: .* do not lie at",
        ),
        (
            "debug-fused/objdump-dl.txt perf-default/perf-script.txt debug-fused/segments.txt",
            "is not the binary",
        ),
        ("debug/objdump-dl.txt debug-fused/decodedline.txt", "does not match the binary that .* lists"),
        (
            "locations/tiny.input.mlir debug/objdump-dl.txt debug/decodedline.txt",
            "another version of tiny.input.mlir",
        ),
        ("locations/tiny.input.mlir debug/after-all.log", "another version of tiny.input.mlir"),
        ("tiny.onnx debug/objdump-dl.txt", "points into tiny.input.mlir, which is not among the files"),
        ("debug debug-fused", "both hold a"),
        ("plain locations", "have one name"),
        ("passes", "are both pass logs"),
        ("profile", "builds that differ in --disable-conv-to-matmul"),
        ("profile/run.log passes/after-all-fused.log", "builds that differ in --disable-conv-to-matmul"),
        ("debug profile/run.log", "are of two builds"),
        ("debug/perf-script.txt", "add the binary"),
        ("debug/decodedline.txt", "add the binary"),
        ("tiny.onnx", "is a model"),
        ("README.md", "is nothing that import reads(?s:.*)pass logs"),
    ],
)
def test_files_that_do_not_belong_together(imported, tmp_path, names, words):
    with pytest.raises(opblame.OpblameError, match=words):
        imported(*names.split())
    assert not list(tmp_path.iterdir())


@needs_samples
def test_the_line_table_of_the_same_code_from_another_file_is_refused(imported):
    with pytest.raises(opblame.OpblameError, match=r"does not match the binary that .* lists"):
        imported(UNCUT / "debug-two-step/objdump-dl.txt", "debug-fused/decodedline.txt")


@pytest.mark.parametrize(
    "name",
    ["profile/run.log", "plain/tiny.input.mlir", "passes/after-all.log", "locations/tiny.llvm.mlir"],
)
def test_the_files_of_another_model(imported, tmp_path, name):
    with pytest.raises(opblame.OpblameError, match=r"does not match other\.onnx: most of the nodes"):
        imported(matmul_model(tmp_path / "other.onnx", 4), name)


def padded(data):
    return data.replace(b"\n", b"  \n")


def stamped(data):
    return b"".join(b"2026-01-02T03:04:05.1234567Z \x1b[32m" + line for line in data.splitlines(True))


def as_powershell_saves(data):
    return data.replace(b"\n", b"\r\n").decode().encode("utf-16")


@pytest.mark.parametrize("save", [as_powershell_saves, stamped, padded, gzip.compress])
def test_a_folder_as_people_save_it(tiny, imported, tmp_path, save):
    folder = tmp_path / "saved"
    folder.mkdir()
    for path in (tiny / "debug").iterdir():
        (folder / path.name).write_bytes(save(path.read_bytes()))
    (folder / "read me.txt").write_text("from a colleague")
    run = imported(folder)
    assert shares(run)["conv2"] == 88.31
    assert stage_names(run) == stage_names(imported("debug"))
    assert "convert-onnx-to-krnl" in stage_names(run)
    assert "not read, being no file that import knows: read me.txt" in run.top()["notes"]


def test_a_file_stands_for_a_run_and_may_come_from_a_pipe(tiny, tmp_path):
    assert cli_json("top", tiny / "debug", "--by", "node")["rows"][0]["name"] == "conv2"
    assert '"onnx.Conv"' in cli("show", tiny / "plain/tiny.input.mlir", "source").stdout
    piped = cli("import", "-", tiny / "tiny.onnx", cwd=tmp_path, input=(tiny / "profile/run.log").read_text())
    assert "tiny.onnx on onnx-mlir: 121 ms in all" in piped.stdout
    assert (tmp_path / "log.opb").exists()


def test_diff_sets_logs_of_other_lengths_against_each_other_by_inference(tiny, tmp_path):
    text = (tiny / "profile/run.log").read_text()
    (tmp_path / "twice.log").write_text(text + text)
    result = opblame.diff(tiny / "profile/run.log", tmp_path / "twice.log")
    assert result["a"]["total_ms"] == pytest.approx(result["b"]["total_ms"]) == pytest.approx(121.127 / 20)
    assert not {"slower", "faster"} & set(result["counts"])


def test_diff_refuses_samples_of_an_unknown_number_of_inferences(tiny, tmp_path):
    shutil.copytree(tiny / "debug-fused", tmp_path / "sampled")
    cli("import", "sampled", cwd=tmp_path)
    said = cli("diff", "sampled.opb", "sampled.opb", cwd=tmp_path, status=2).stderr
    assert "samples of an unknown number of inferences" in one_error(said)
