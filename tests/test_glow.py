"""Glow's real dumps, against the answers in their notes."""

import gzip
import shutil
from pathlib import Path

import onnx
import pytest
from support import assert_conserved, assert_conserved_everywhere, cli, matmul_model, one_error

import opblame

SAMPLES = Path(__file__).parents[2] / "shared/samples/glow"
NET = SAMPLES / "smallnet"
MODEL = NET / "smallnet.onnx"
pytestmark = pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are in ../shared, which is missing")

INSTRUCTIONS = {
    "block1/conv": ([1, 3], [1, 3, 6]),
    "block1/relu": ([6, 7], [9, 11]),
    "block1/pool": ([10], [15]),
    "block2/conv": ([13], [18]),
    "block2/relu": ([15, 16], [20, 22]),
    "block2/add": ([18], [26]),
    "head/concat": ([20, 21, 23], [29, 32, 33, 35]),
    "head/reshape": ([25], [37]),
    "head/fc": ([27], [39, 42]),
    "head/softmax": ([29], [44]),
}
BUILDS = ["float", "quantized"]


@pytest.fixture
def imported(tmp_path):
    runs = []

    def run(*files):
        runs.append(opblame.import_files(files, tmp_path / f"{len(runs)}.opb"))
        return runs[-1]

    yield run
    for each in runs:
        each.close()


def table(run):
    found = {}
    for row in run.show("schedule")["rows"]:
        if row["nodes"]:
            found.setdefault(row["nodes"][0], []).append(int(row["text"].split()[0]))
    return found


def expected(build):
    return {node: numbers[BUILDS.index(build)] for node, numbers in INSTRUCTIONS.items()}


def files(build, *patterns):
    return [path for pattern in patterns for path in (NET / build).glob(pattern)]


@pytest.mark.parametrize(
    "path", sorted(SAMPLES.rglob("*.*")), ids=lambda path: str(path.relative_to(SAMPLES))
)
def test_every_sample_imports_alone(imported, path):
    if path.suffix in (".md", ".tsv", ".onnx"):
        with pytest.raises(opblame.OpblameError, match=path.name):
            imported(path)
    else:
        assert_conserved_everywhere(imported(path))


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    "others", [(), ("graph_after.txt",), ("dag_after.dot",), ("*.log",), ("*.dot", "*.txt", "*.log")], ids=str
)
def test_instructions_reach_the_nodes_of_the_notes(imported, build, others):
    run = imported(MODEL, *files(build, "ir.txt", *others))
    assert table(run) == expected(build)
    rows = [row for row in run.show("schedule")["rows"] if row["nodes"]]
    assert {row["basis"] for row in rows} == {"inferred"}
    assert [row["nodes"] for row in rows if "= convolution" in row["text"]] == [
        ["block1/conv", "block1/bn"],
        ["block2/conv", "block2/bn"],
    ]


@pytest.mark.parametrize("build", BUILDS)
def test_the_rules_do_not_depend_on_these_names(imported, tmp_path, build):
    """Each new name starts with the one before, and the first is also the start of Glow's own suffixes."""
    model = onnx.load(MODEL)
    names = {node.name: "n" + "/max" * index for index, node in enumerate(model.graph.node)}
    for node in model.graph.node:
        node.name = names[node.name]
    onnx.save(model, tmp_path / "m.onnx")
    for path in files(build, "ir.txt", "dag_after.dot"):
        text = path.read_text()
        for old, new in names.items():
            text = text.replace(old.replace("/", "_"), new.replace("/", "_"))
        (tmp_path / path.name).write_text(text)
    run = imported(*(tmp_path / name for name in ("m.onnx", "ir.txt", "dag_after.dot")))
    assert table(run) == {names[node]: numbers for node, numbers in expected(build).items()}


@pytest.mark.parametrize(
    ("build", "total", "hottest", "peak", "instruction"),
    [("float", 1256.337, 1041.293, 262_144, 5), ("quantized", 1290.295, 1099.091, 98_304, 10)],
)
def test_the_hottest_node_and_the_peak(imported, build, total, hottest, peak, instruction):
    run = imported(MODEL, NET / build)
    top, memory = run.top("node"), run.memory()
    assert (top["total_ms"], top["rows"][0]["ms"]) == pytest.approx((total, hottest))
    assert top["rows"][0]["nodes"] == ["block2/conv", "block2/bn"]
    assert (memory["peak_bytes"], memory["estimated"]) == (peak, False)
    assert memory["peak"]["text"].startswith(f"{instruction} %")
    assert memory["peak_nodes"] == ["block1/conv", "block1/bn", "block1/relu"]
    assert_conserved_everywhere(run)
    assert_conserved(run.beside())


def test_an_equal_name_of_another_kind_is_no_origin(imported):
    run = imported(*files("float", "dag_before.dot", "ir.txt"))
    assert table(run)["block1_pool__1"] == [10]
    assert "block1_pool__2" not in table(run)


def test_the_trace_alone_can_only_guess(imported):
    top = imported(MODEL, NET / "float/trace.json").top()
    assert top["rows"][0]["nodes"][0] == "block2/conv"
    assert {row["basis"] for row in top["rows"]} == {"guessed", None}


def test_the_log_names_the_pass_that_folded_a_node(imported):
    steps = imported(MODEL, *files("float", "*.log")).blame("block1/bn")["story"]["steps"]
    assert [(s["name"], s["fused_with"]) for s in steps if s["what"] == "fused"] == [
        ("OptimizeBatchNorm", ["block1/conv"])
    ]


def test_dumps_of_passes_are_in_the_order_of_the_output(imported):
    result = imported(MODEL, NET / "graph_passes").passes()
    changes = [(row["name"], row["removed"].get("BatchNormalization")) for row in result["rows"]]
    assert changes[1:3] == [("before-SinkCode", None), ("SinkCode", None)]
    assert ("OptimizeBatchNorm", 2) in changes
    assert "MergeTransposeIntoMatMulOrFC" not in dict(changes)  # That dump was overwritten.
    assert "8 of the 44 dumps that stdout.txt names were overwritten by later ones" in result["notes"]
    with pytest.raises(opblame.OpblameError, match="standard output"):
        imported(*files("graph_passes", "*.dot"))


def test_passes_of_the_ir(imported):
    run = imported(MODEL, NET / "ir_passes", *files("float", "dag_after.dot", "trace.json"))
    rows = {row["name"]: row for row in reversed(run.passes()["rows"])}
    assert rows["PeepholeOptimizations"]["added"] == {"maxpool": 1}
    assert "IRVerify" not in rows
    assert table(run) == expected("float")
    first = run.show(rows["before-PeepholeOptimizations"]["stage"], node="head/reshape")["rows"]
    assert [row["text"].split()[3] for row in first] == ["tensorview", "copy"]
    assert_conserved_everywhere(run)


def test_the_spelling_of_2018(imported):
    memory = imported(SAMPLES / "lenet_2018.ir.txt").memory()
    assert memory["peak_bytes"] == 401_408 + 41_472
    assert [row["name"] for row in memory["rows"] if row["in_place"]] == ["pool.res", "pool.res0"]


def test_graph_against_schedule(imported):
    result = imported(MODEL, NET / "float").beside()
    assert result["ops"] == {"kept": 11, "lowered": 1, "view": 1, "removed": 1}
    assert result["instructions"] == {"kept": 11, "lowered": 2, "memory": 18}
    assert result["nodes"]["lowered"] == ["block1/relu", "block2/relu", "head/concat"]
    assert result["nodes"]["fused"] == ["block1/conv", "block1/bn", "block2/conv", "block2/bn"]


def test_edges_in_one_buffer_have_one_colour(imported):
    picture = imported(MODEL, NET / "float").graph()
    shared = [e["tensors"] for e in picture.data["edges"] if e.get("buffer") == "block1_conv__2_res"]
    assert shared == [["block1_conv__2"], ["block1_relu__1_max__1"]]
    assert picture.dot().count('color="#0072b2"') == 2


def test_diff_reports_the_peak_with_times_and_without(imported):
    timed = opblame.diff(*(imported(MODEL, NET / build) for build in BUILDS))
    assert timed["peak"] == {"a_bytes": 262_144, "b_bytes": 98_304, "estimated": False}
    assert timed["rows"]
    screen = cli("diff", NET / "float/ir.txt", NET / "quantized/ir.txt").stdout
    assert "from 262,144 to 98,304 bytes (-62.5%)" in screen


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("other", ["trace.json", "dag_after.dot", "graph_after.txt", "*.log", "ir.txt"])
def test_files_of_two_builds_are_refused(imported, tmp_path, other, swap):
    ours, theirs = BUILDS[::-1] if swap else BUILDS
    with pytest.raises(opblame.OpblameError, match="one build"):
        imported(NET / ours / "ir.txt", *files(theirs, other))
    assert not list(tmp_path.iterdir())


def test_another_model_is_refused(tmp_path):
    done = cli("import", matmul_model(tmp_path / "m.onnx", 4), NET / "float/ir.txt", status=2, cwd=tmp_path)
    assert "ir.txt is not of m.onnx" in one_error(done.stderr)


@pytest.mark.parametrize("name", ["ir.txt", "dag_after.dot", "*.log"])
def test_a_file_that_is_cut_off_says_so(imported, tmp_path, name):
    [path] = files("float", name)
    (tmp_path / "cut").write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(opblame.OpblameError, match=r"cut is .* cut off"):
        imported(tmp_path / "cut")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-8-sig")),
        lambda text: "".join(f"2026-01-02T03:04:05.678Z \x1b[0m{x}\n" for x in text.split("\n")).encode(),
    ],
)
def test_files_as_people_save_them(imported, tmp_path, save):
    folder = shutil.copytree(NET / "float", tmp_path / "saved", copy_function=shutil.copyfile)
    for path in folder.iterdir():
        path.write_bytes(save(path.read_text()))
    clean, saved = imported(MODEL, NET / "float"), imported(MODEL, folder)
    assert saved.top()["rows"] == clean.top()["rows"]
    assert saved.memory() == clean.memory()


def test_ir_that_was_copied_from_a_web_page(imported, tmp_path):
    clean = NET / "float/ir.txt"
    (tmp_path / "ir.txt").write_text(clean.read_text().replace(" %", "\xa0%"), encoding="utf-8")
    assert imported(tmp_path / "ir.txt").memory()["rows"] == imported(clean).memory()["rows"]
