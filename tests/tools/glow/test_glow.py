"""Glow's real dumps, against the answers in tests/fixtures/glow/README.md."""

import gzip
import shutil

import onnx
import pytest
from packed_fixtures import unpack, unpacked_names
from places import FIXTURES, SHARED
from support import assert_conserved, assert_conserved_everywhere, cli, matmul_model, one_error

import opblame

PACKED = FIXTURES / "glow"
SAMPLES = SHARED / "samples/glow"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="../shared is missing")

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
"""The numbers of each node's instructions, in the float build and in the quantized one."""
BUILDS = ["float", "quantized"]


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return unpack(PACKED, tmp_path_factory.mktemp("glow"))


@pytest.fixture(scope="module")
def model(net):
    return net / "smallnet.onnx"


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


def files(folder, *patterns):
    found = []
    for pattern in patterns:
        matches = sorted(folder.glob(pattern))
        assert matches, f"no {pattern} in {folder}"
        found += matches
    return found


def assert_imports_alone(imported, path):
    if path.suffix in (".md", ".tsv", ".onnx"):
        with pytest.raises(opblame.OpblameError, match=path.name):
            imported(path)
    else:
        assert_conserved_everywhere(imported(path))


@pytest.mark.parametrize("name", unpacked_names(PACKED))
def test_every_fixture_imports_alone(net, imported, name):
    assert_imports_alone(imported, net / name)


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "commit3083.trace.fragment.json",
        "lenet_2018.ir.txt",
        "unittest_empty.ir.txt",
        "unittest_module.graph.txt",
        "unittest_topk.graph.txt",
        "smallnet/graph_passes/stderr.txt",
        "smallnet/quantized/profile.yaml",
    ],
)
def test_every_other_sample_imports_alone(imported, name):
    assert_imports_alone(imported, SAMPLES / name)


def test_gzipped_files_are_read_as_they_lie(imported):
    run = imported(PACKED / "smallnet.onnx.gz", PACKED / "float")
    assert table(run) == expected("float")
    assert run.top()["total_ms"] == pytest.approx(1256.337)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    "others", [(), ("graph_after.txt",), ("dag_after.dot",), ("*.log",), ("*.dot", "*.txt", "*.log")], ids=str
)
def test_instructions_reach_the_nodes_of_the_notes(net, model, imported, build, others):
    run = imported(model, *files(net / build, "ir.txt", *others))
    assert table(run) == expected(build)
    rows = [row for row in run.show("schedule")["rows"] if row["nodes"]]
    assert {row["basis"] for row in rows} == {"inferred"}
    assert [row["nodes"] for row in rows if "= convolution" in row["text"]] == [
        ["block1/conv", "block1/bn"],
        ["block2/conv", "block2/bn"],
    ]


@pytest.mark.parametrize("build", BUILDS)
def test_the_rules_do_not_depend_on_these_names(net, model, imported, tmp_path, build):
    """Each new name starts with the one before, and the first is also the start of Glow's own suffixes."""
    proto = onnx.load(model)
    names = {node.name: "n" + "/max" * index for index, node in enumerate(proto.graph.node)}
    for node in proto.graph.node:
        node.name = names[node.name]
    onnx.save(proto, tmp_path / "m.onnx")
    for path in files(net / build, "ir.txt", "dag_after.dot"):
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
def test_the_hottest_node_and_the_peak(net, model, imported, build, total, hottest, peak, instruction):
    run = imported(model, net / build)
    top, memory = run.top("node"), run.memory()
    assert (top["total_ms"], top["rows"][0]["ms"]) == pytest.approx((total, hottest))
    assert top["rows"][0]["nodes"] == ["block2/conv", "block2/bn"]
    assert (memory["peak_bytes"], memory["estimated"]) == (peak, False)
    assert memory["peak"]["text"].startswith(f"{instruction} %")
    assert memory["peak_nodes"] == ["block1/conv", "block1/bn", "block1/relu"]
    assert_conserved_everywhere(run)
    assert_conserved(run.beside())


def test_an_equal_name_of_another_kind_is_no_origin(net, imported):
    run = imported(*files(net / "float", "dag_before.dot", "ir.txt"))
    assert table(run)["block1_pool__1"] == [10]
    assert "block1_pool__2" not in table(run)


def test_the_trace_alone_can_only_guess(net, model, imported):
    top = imported(model, net / "float/trace.json").top()
    assert top["rows"][0]["nodes"][0] == "block2/conv"
    assert {row["basis"] for row in top["rows"]} == {"guessed", None}


def test_the_log_names_the_pass_that_folded_a_node(net, model, imported):
    steps = imported(model, *files(net / "float", "*.log")).blame("block1/bn")["story"]["steps"]
    assert [(s["name"], s["fused_with"]) for s in steps if s["what"] == "fused"] == [
        ("OptimizeBatchNorm", ["block1/conv"])
    ]


def test_dumps_of_passes_are_in_the_order_of_the_output(net, model, imported):
    result = imported(model, net / "graph_passes").passes()
    changes = [(row["name"], row["removed"].get("BatchNormalization")) for row in result["rows"]]
    assert changes[1:3] == [("before-SinkCode", None), ("SinkCode", None)]
    assert ("OptimizeBatchNorm", 2) in changes
    assert "MergeTransposeIntoMatMulOrFC" not in dict(changes)  # That dump was overwritten.
    assert "2 of the 16 dumps that stdout.txt names were overwritten by later ones" in result["notes"]
    with pytest.raises(opblame.OpblameError, match="standard output"):
        imported(*files(net / "graph_passes", "*.dot"))


@needs_samples
def test_dumps_of_passes_from_several_pass_managers(model, imported):
    """Each manager counts its dumps from 0 again. The fixture has all the dumps of the first one only."""
    result = imported(model, SAMPLES / "smallnet/graph_passes").passes()
    changes = [(row["name"], row["removed"].get("BatchNormalization")) for row in result["rows"]]
    assert changes[1:3] == [("before-SinkCode", None), ("SinkCode", None)]
    assert ("OptimizeBatchNorm", 2) in changes
    assert "8 of the 44 dumps that stdout.txt names were overwritten by later ones" in result["notes"]


def test_passes_of_the_ir(net, model, imported):
    run = imported(model, net / "ir_passes", *files(net / "float", "dag_after.dot", "trace.json"))
    rows = {row["name"]: row for row in reversed(run.passes()["rows"])}
    assert rows["PeepholeOptimizations"]["added"] == {"maxpool": 1}
    assert "IRVerify" not in rows
    assert table(run) == expected("float")
    first = run.show(rows["before-PeepholeOptimizations"]["stage"], node="head/reshape")["rows"]
    assert [row["text"].split()[3] for row in first] == ["tensorview", "copy"]
    assert_conserved_everywhere(run)


@needs_samples
def test_the_spelling_of_2018(imported):
    memory = imported(SAMPLES / "lenet_2018.ir.txt").memory()
    assert memory["peak_bytes"] == 401_408 + 41_472
    assert [row["name"] for row in memory["rows"] if row["in_place"]] == ["pool.res", "pool.res0"]


def test_graph_against_schedule(net, model, imported):
    result = imported(model, net / "float").beside()
    assert result["ops"] == {"kept": 11, "lowered": 1, "view": 1, "removed": 1}
    assert result["instructions"] == {"kept": 11, "lowered": 2, "memory": 18}
    assert result["nodes"]["lowered"] == ["block1/relu", "block2/relu", "head/concat"]
    assert result["nodes"]["fused"] == ["block1/conv", "block1/bn", "block2/conv", "block2/bn"]


def test_edges_in_one_buffer_have_one_colour(net, model, imported):
    picture = imported(model, net / "float").graph()
    shared = [e["tensors"] for e in picture.data["edges"] if e.get("buffer") == "block1_conv__2_res"]
    assert shared == [["block1_conv__2"], ["block1_relu__1_max__1"]]
    assert picture.dot().count('color="#0072b2"') == 2


def test_diff_reports_the_peak_with_times_and_without(net, model, imported):
    timed = opblame.diff(*(imported(model, net / build) for build in BUILDS))
    assert timed["peak"] == {"a_bytes": 262_144, "b_bytes": 98_304, "estimated": False}
    assert timed["rows"]
    screen = cli("diff", net / "float/ir.txt", net / "quantized/ir.txt").stdout
    assert "from 262,144 to 98,304 bytes (-62.5%)" in screen


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("other", ["trace.json", "dag_after.dot", "graph_after.txt", "*.log", "ir.txt"])
def test_files_of_two_builds_are_refused(net, imported, tmp_path, other, swap):
    ours, theirs = BUILDS[::-1] if swap else BUILDS
    with pytest.raises(opblame.OpblameError, match="one build"):
        imported(net / ours / "ir.txt", *files(net / theirs, other))
    assert not list(tmp_path.iterdir())


def test_another_model_is_refused(net, tmp_path):
    done = cli("import", matmul_model(tmp_path / "m.onnx", 4), net / "float/ir.txt", status=2, cwd=tmp_path)
    assert "ir.txt does not match m.onnx" in one_error(done.stderr)


@pytest.mark.parametrize("name", ["ir.txt", "dag_after.dot", "*.log"])
def test_a_file_that_is_cut_off_says_so(net, imported, tmp_path, name):
    [path] = files(net / "float", name)
    (tmp_path / "cut").write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(opblame.OpblameError, match=r"cut is .* cut off"):
        imported(tmp_path / "cut")


def as_powershell_saves(text):
    return text.replace("\n", "\r\n").encode("utf-16")


def gzipped_with_a_byte_order_mark(text):
    return gzip.compress(text.encode("utf-8-sig"))


def as_a_ci_log(text):
    lines = [f"2026-01-02T03:04:05.678Z \x1b[0m{line}\n" for line in text.split("\n")]
    return "".join(lines).encode()


@pytest.mark.parametrize("save", [as_powershell_saves, gzipped_with_a_byte_order_mark, as_a_ci_log])
def test_files_as_people_save_them(net, model, imported, tmp_path, save):
    folder = shutil.copytree(net / "float", tmp_path / "saved", copy_function=shutil.copyfile)
    for path in folder.iterdir():
        path.write_bytes(save(path.read_text()))
    clean, saved = imported(model, net / "float"), imported(model, folder)
    assert saved.top()["rows"] == clean.top()["rows"]
    assert saved.memory() == clean.memory()


def test_ir_that_was_copied_from_a_web_page(net, imported, tmp_path):
    clean = net / "float/ir.txt"
    (tmp_path / "ir.txt").write_text(clean.read_text().replace(" %", "\xa0%"), encoding="utf-8")
    assert imported(tmp_path / "ir.txt").memory()["rows"] == imported(clean).memory()["rows"]
