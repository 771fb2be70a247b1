"""From a program that MLIR's and LLVM's own tools lower and build, and the real perf samples."""

import shutil

import pytest
from mlir_tools import HOT, HOT_LINE, PROGRAM, build, changing, lower, profile, run
from support import assert_conserved_everywhere, cli, one_error

import opblame

pytestmark = pytest.mark.runtime

DUMP = ("--mlir-print-ir-after-all", "--mlir-print-debuginfo")


@pytest.fixture(scope="module")
def lowered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowered")
    (folder / "prog.mlir").write_text(PROGRAM)
    lower(folder, *DUMP, log="after.log")
    build(folder, "low.mlir", "prog")
    return folder


@pytest.fixture(scope="module")
def sampled(lowered):
    profile(lowered, "prog", "perf.data")
    profile(lowered, "prog", "chains.data", "-g")
    return lowered


def imported(folder, *names):
    return opblame.import_files([folder / name for name in names], folder / "run.opb")


def hottest(run, stage):
    shown = run.show(stage)
    row = max(shown["rows"], key=lambda row: row["ms"])
    return row, sum(each["ms"] for each in shown["rows"] if each["nodes"] == [HOT]) / shown["total_ms"]


def test_the_planted_op_is_blamed_at_each_stage(sampled):
    with imported(sampled, "perf.data", "prog", "low.mlir", "after.log", "prog.mlir") as found:
        stages = found.passes()["rows"]
        assert [row["name"] for row in stages] == ["prog.mlir", *changing(), "low.mlir", "asm"]
        for stage in stages:
            row, share = hottest(found, stage["stage"])
            assert (row["nodes"], share > 0.8) == ([HOT], True), stage["stage"]
        assert hottest(found, "source")[0]["line"] == HOT_LINE
        assert "llvm.fmul" in hottest(found, "low")[0]["text"]
        instruction = hottest(found, "asm")[0]
        assert instruction["ir"]["line"] == HOT_LINE
        assert bytes.fromhex(instruction["bytes"]) in (sampled / "prog").read_bytes()
        assert found.blame(instruction["address"])["nodes"] == [HOT]
        assert found.blame(HOT)["hot_loop"]["is_loop"]
        assert "main" not in {row["kernel"] for row in found.show("asm", hot=True)["rows"] if row["nodes"]}
        assert_conserved_everywhere(found)


@pytest.mark.parametrize("data", ["perf.data", "chains.data"])
@pytest.mark.parametrize(
    "fields",
    [
        (),
        ("-F", "ip,sym,dso"),
        ("--show-mmap-events", "-F", "comm,pid,tid,time,ip,dso"),
        ("--ns", "--header"),
    ],
)
def test_each_print_of_a_recording_gives_the_same_samples(sampled, data, fields):
    run(sampled, "perf", "script", "-i", data, *fields, into="script.txt")
    counts = []
    for name in (data, "script.txt"):
        with imported(sampled, "prog.mlir", "prog", name) as found:
            counts.append({row["name"]: row["samples"] for row in found.top()["rows"]})
    assert counts[0] == counts[1]
    assert next(iter(counts[0])) == HOT


def test_objdumps_text_gives_what_the_binary_does(sampled):
    run(sampled, "objdump", "-dl", "prog", into="listing.txt")
    run(sampled, "objdump", "--dwarf=decodedline", "prog", into="table.txt")
    run(sampled, "llvm-objdump", "-dl", "prog", into="llvm.txt")
    answers = []
    for names in (["prog"], ["listing.txt", "table.txt"], ["llvm.txt", "table.txt"], ["prog", "listing.txt"]):
        with imported(sampled, "prog.mlir", "perf.data", *names) as found:
            rows = found.show("asm", node=HOT)["rows"]
            answers.append([[row[key] for key in ("address", "bytes", "text", "ms", "ir")] for row in rows])
    assert answers[0] == answers[1] == answers[2] == answers[3] != []


def test_lines_into_a_file_without_locations_lead_back_through_its_dump(sampled):
    """The instructions then have their own lines of LLVM's dialect."""
    run(sampled, "mlir-opt", "low.mlir", "--strip-debuginfo", "-o", "bare.mlir")
    run(
        sampled,
        "mlir-opt",
        "bare.mlir",
        "--ensure-debug-info-scope-on-llvm-func",
        DUMP[1],
        "-o",
        "again.mlir",
    )
    build(sampled, "again.mlir", "fine")
    profile(sampled, "fine", "fine.data")
    with imported(sampled, "prog.mlir", "after.log", "bare.mlir", "fine", "fine.data") as found:
        assert hottest(found, "source")[0]["line"] == HOT_LINE
        rows = found.show("asm", node=HOT)["rows"]
        assert {row["ir"]["stage"] for row in rows} == {"bare"}
        assert any("llvm.fmul" in row["ir"]["text"] for row in rows if "mul" in row["text"])


def test_a_binary_that_is_not_the_one_profiled_is_refused(sampled, tmp_path):
    build(sampled, "low.mlir", "other", "-O0")
    shutil.copy(sampled / "other", tmp_path / "prog")
    run(sampled, "perf", "script", "-i", "perf.data", into="script.txt")
    for data, why in (
        ("perf.data", "its build ID is"),
        ("script.txt", "do not lie at the start of an instruction"),
    ):
        said = cli("import", "prog", sampled / data, cwd=tmp_path, status=2).stderr
        assert f"prog is not the binary that {sampled / data} profiled" in one_error(said)
        assert why in said
    shutil.copy(sampled / "prog", tmp_path / "renamed")
    assert HOT in cli("import", "renamed", sampled / "perf.data", sampled / "prog.mlir", cwd=tmp_path).stdout


def test_without_perf_its_data_names_the_other_way(sampled, tmp_path):
    done = cli("import", sampled / "prog", sampled / "perf.data", cwd=tmp_path, env={"PATH": ""}, status=2)
    assert "import the output of: perf script" in one_error(done.stderr)


@pytest.mark.parametrize("name", ["prog", "perf.data"])
def test_a_binary_file_that_is_cut_off(sampled, tmp_path, name):
    for each in ("prog", "perf.data"):
        data = (sampled / each).read_bytes()
        (tmp_path / each).write_bytes(data[: 200 if each == name else None])
    assert name in one_error(cli("import", "prog", "perf.data", cwd=tmp_path, status=2).stderr).split("\n")[0]


@pytest.mark.parametrize(
    "flags",
    [
        ("--mlir-print-ir-before-all",),
        ("--mlir-print-ir-before-all", "--mlir-print-ir-after-all", "--mlir-print-local-scope"),
        ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change", "--mlir-disable-threading"),
        ("--mlir-print-ir-after-all", "--mlir-print-ir-tree-dir=dumps/tree"),
    ],
)
def test_each_way_to_dump_gives_one_stage_for_a_pass(lowered, flags):
    (lowered / "dumps").mkdir(exist_ok=True)
    lower(lowered, *flags, "--mlir-print-debuginfo", output="other.mlir", log="other.log")
    with imported(lowered, "prog.mlir", "dumps" if "tree" in flags[-1] else "other.log") as found:
        # Before the first pass comes the input as the printer writes it.
        rows = [row for row in found.passes()["rows"] if row["name"] != "input"]
        assert [row["name"] for row in rows] == ["prog.mlir", *changing()]
        assert (rows[1]["removed"]["linalg.matmul"], rows[1]["removed"]["linalg.generic"]) == (1, 1)
        assert (rows[1]["whole"], rows[-1]["whole"]) == (False, True)
        assert any(row["added"].get("affine.for") == 3 for row in found.passes(node=HOT)["rows"])


def test_the_whole_module_for_each_function_in_the_generic_form(lowered):
    flags = ("--mlir-print-ir-module-scope", "--mlir-disable-threading", "--mlir-print-op-generic")
    lower(lowered, *DUMP, *flags, output="other.mlir", log="generic.log")
    with imported(lowered, "prog.mlir", "generic.log") as found:
        changed = found.show("convert-func-to-llvm", diff=True, node=HOT)["rows"]
        assert {row["unit"] for row in changed} == {"llvm.func @main_graph"}


def test_a_log_without_locations_has_passes_and_diffs_and_names_the_flag(lowered):
    lower(lowered, "--mlir-print-ir-before-all", output="other.mlir", log="bare.log")
    done = cli("show", "bare.log", "lower-affine", "--diff", cwd=lowered)
    assert "-  affine.for" in done.stdout
    assert "+  scf.for" in done.stdout
    assert "--mlir-print-debuginfo" in done.stdout
    assert "Most origins were lost" not in cli("passes", "bare.log", cwd=lowered).stdout
