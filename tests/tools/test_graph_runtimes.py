"""ONNX Runtime and OpenVINO on small models."""

import gzip
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import (
    assert_conserved_everywhere,
    bodies_model,
    cli,
    cli_json,
    matmul_model,
    model,
    node,
    record,
    saved,
    tensor,
    weight,
    without_names,
)

import opblame
from opblame.formats.onnx.demo_models import residual_network

pytestmark = pytest.mark.runtime

PACKAGES = {"ort": "onnxruntime", "openvino": "openvino"}
BLOCKS = [
    [f"block{k}/{name}" for name in names]
    for k in (1, 2, 3)
    for names in (("conv1", "bn1", "relu1"), ("conv2", "bn2", "add", "relu2"))
]


@pytest.fixture(scope="module", params=PACKAGES)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def on(backend):
    return f"{backend},threads=1" + ",precision=f32" * (backend == "openvino")


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return saved(residual_network(), tmp_path_factory.mktemp("net") / "net.onnx")


@pytest.fixture(scope="module")
def run(net, on, tmp_path_factory):
    with opblame.record(net, on, tmp_path_factory.mktemp("run") / "net.opb", runs=200) as recorded:
        yield recorded


def groups(run):
    return [row["nodes"] for row in run.top()["rows"] if not row["inserted"]]


def test_each_residual_add_is_with_the_conv_that_computes_it(run):
    assert all(block in groups(run) for block in BLOCKS)
    assert ["wide/conv", "wide/bn", "wide/relu"] in groups(run)
    assert_conserved_everywhere(run)


def test_inserted_work_is_marked_and_serves_a_node(run):
    inserted = [row for row in run.top()["rows"] if row["inserted"]]
    assert inserted
    assert all(row["type"].startswith(("Reorder", "Transpose")) and row["nodes"] for row in inserted)


def test_rates_come_from_shapes(run):
    [row] = (row for row in run.top()["rows"] if "wide/relu" in row["nodes"] and not row["inserted"])
    flops = 2 * 128 * 14 * 14 * 128 * 5 * 5
    assert row["gflop_s"] == pytest.approx(flops / row["ms"] / 1e6)
    assert row["gb_s"] == pytest.approx(
        4 * (2 * 128 * 14 * 14 + 128 * 128 * 25 + 128) / row["ms"] / 1e6, 0.01
    )


def test_the_stages_tell_how_a_node_was_fused(run, backend):
    names = [row["name"] for row in run.passes()["rows"]]
    expected = {"ort": {"basic", "extended", "all"}, "openvino": {"import", "ConstantFolding"}}[backend]
    assert {"source", "graph", "schedule", *expected} <= set(names)
    steps = run.blame("block1/conv2")["story"]["steps"]
    assert [name for step in steps for name in step["fused_with"]] == [
        "block1/bn2",
        "block1/add",
        "block1/relu2",
    ]
    changed = run.show(
        next(step["stage"] for step in steps if step["fused_with"]), diff=True, node="block1/conv2"
    )
    assert {row["change"] for row in changed["rows"]} >= {"+", "-"}


def test_pseudo_code_has_types_attributes_and_on_request_details(run):
    [line] = run.show("source", node="wide/conv")["rows"]
    assert "f32[1,128,14,14] = Conv(" in line["text"]
    assert "pads=[2,2,2,2]" in line["text"]
    for stage in ("source", "graph"):
        rows = run.show(stage, node="wide/conv", details=True)["rows"]
        details = max(rows, key=lambda row: row["ms"])["details"]
        assert "Conv" in details["kernel"]
        assert details["precision"] == "f32"
        assert details["layout"]


@pytest.mark.alone
def test_the_hot_loop_is_disassembled_and_leads_back(run, backend):
    if not run.top()["about"]["sampler"]:
        pytest.skip("this machine forbids sampling")
    loop = run.blame("wide/conv")["hot_loop"]
    assert loop["is_loop"]
    assert not loop["scalar"]
    assert loop["mix"]["multiply-add"] >= 8
    asm = run.show("asm", hot=True)
    assert asm["basis_ms"]["exact" if backend == "ort" else "inferred"] > 0.7 * asm["total_ms"]
    assert backend == "ort" or asm["basis_ms"]["exact"] == 0
    assert "wide/conv" in run.blame(max(loop["rows"], key=lambda row: row["ms"])["address"])["nodes"]


@pytest.mark.parametrize(
    "words",
    [
        *("top", "top --by node", "top --by scope", "passes", "passes --node block1/add", "blame wide/conv"),
        *("blame block2/add", "blame launch:1", "blame graph:3", "blame source:3", "blame type:Conv"),
        *("show source --details", "show graph --details", "show schedule", "show 1 --diff"),
        *(
            "show graph --diff --node wide/bn",
            "show --all -o stages",
            "graph",
            "graph --stage source -o s.dot",
        ),
    ],
)
def test_every_view_draws(run, words, tmp_path):
    command, *rest = words.split()
    lines = cli(command, run.path, *rest, cwd=tmp_path, env={"COLUMNS": "100"}).stdout.splitlines()
    assert any(word in " ".join(lines[:2]) for word in ("net.onnx", "of an inference", "stages"))


def test_the_capture_holds_no_path_of_the_machine(run):
    assert os.fsencode(run.path.parent.parent) not in run.path.read_bytes()
    assert b"site-packages" not in run.path.read_bytes()


def test_nodes_without_names_get_the_same_launches(net, on, run, tmp_path):
    nodes = onnx.load(net).graph.node
    names = {f"{each.op_type}#{index}": each.name for index, each in enumerate(nodes)}
    with record(without_names(net, tmp_path / "bare.onnx"), on) as bare:
        found = [[names[name] for name in group] for group in groups(bare)]
    assert sorted(group for group in found if len(group) > 1) == sorted(g for g in groups(run) if len(g) > 1)


@pytest.mark.parametrize("heavy", [0, 1, 2])
@pytest.mark.alone
def test_a_planted_heavy_node_is_found_among_twins_of_one_name(on, heavy, tmp_path):
    nodes, weights = [], []
    for k in range(3):
        side = 7 if k == heavy else 1
        weights += [weight(f"w{k}", 32, 32, side, side), weight(f"b{k}", 32, 1, 1)]
        nodes += [node("Conv", f"x{k} w{k}", f"c{k}", "twin", pads=[side // 2] * 4)]
        nodes += [node("Mul", f"c{k} b{k}", f"m{k}", "twin"), node("Relu", f"m{k}", f"x{k + 1}", "twin")]
    shape = [1, 32, 32, 32]
    path = saved(model(nodes, [tensor("x0", shape)], [tensor("x3", shape)], weights), tmp_path / "m.onnx")
    with record(path, on) as run:
        assert groups(run)[0] == [f"Conv#{3 * heavy}", f"Mul#{3 * heavy + 1}", f"Relu#{3 * heavy + 2}"]


@pytest.mark.alone
def test_a_body_counts_once(on, backend, tmp_path):
    with record(bodies_model(tmp_path / "m.onnx"), on, passes=True) as run:
        top = run.top()
        assert_conserved_everywhere(run)
        assert 0.7 * top["total_ms"] < sum(row["ms"] for row in top["rows"]) <= top["total_ms"]
        [loop] = [row for row in top["rows"] if "Loop#0/body/MatMul#1" in row["nodes"]]
        [branch] = [row for row in top["rows"] if "If#3/then_branch/MatMul#0" in row["nodes"]]
        assert loop["ms"] > 2 * branch["ms"]
        if backend == "ort":
            assert (loop["calls"], branch["calls"]) == (4, 1)
            assert top["nodes_not_run"]["idle"] == ["If#3/else_branch/Sigmoid#0"]
        else:
            assert (loop["type"], branch["type"]) == ("Loop", "If")
            assert any("as a whole" in note for note in top["notes"])
        assert any(row["name"] == "Loop#0/body/MatMul#1" for row in run.graph("source").data["rows"])


def test_arithmetic_that_openvino_moves_before_a_view_is_found_there(tmp_path):
    """As in GPT-2: a Gelu that is written out, and the factor of attention."""
    lines = """Gemm x w b > g; Reshape g wide > v;
        Mul v half > h; Pow v three > p; Mul p small > s; Add v s > a; Mul a root > r; Tanh r > t;
        Add t one > u; Mul h u > gelu; Softmax gelu > soft;
        Transpose soft > turn; Mul turn half > scaled; MatMul scaled v2 > m; Reshape m flat > f; Relu f > y"""
    steps = [line.split() for line in lines.split(";")]
    nodes = [node(kind, " ".join(inputs), output, f"n_{output}") for kind, *inputs, _, output in steps]
    scalars = {"half": 0.5, "three": 3, "small": 0.044715, "root": 0.7978845608, "one": 1}
    arrays = {name: np.float32(value) for name, value in scalars.items()}
    arrays |= {"wide": np.array([1, 32, 512]), "flat": np.array([-1, 32])}
    weights = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in arrays.items()]
    inputs = [tensor("x", [32, 128]), tensor("v2", [512, 1, 16])]
    proto = model(
        nodes, inputs, [tensor("y", [8192, 32])], [*weights, weight("w", 128, 512), weight("b", 512)]
    )
    with record(saved(proto, tmp_path / "m.onnx"), "openvino,threads=1,precision=f32") as run:
        found = [row["nodes"] for row in run.graph(limit=0).data["rows"] if not row.get("inserted")]
    assert ["n_g", "n_h", "n_p", "n_s", "n_a", "n_r", "n_t", "n_u", "n_gelu"] in found
    assert ["n_m", "n_y"] in found
    assert ["n_soft"] in found
    assert ["n_scaled"] in found


def test_a_node_that_does_not_run_has_a_fate(on, tmp_path):
    nodes = [node("Transpose", "w", "t", "folded"), node("Identity", "x", "i", "gone")]
    nodes += [node("MatMul", "i t", "y", "mm")]
    proto = model(nodes, [tensor("x", [128, 128])], [tensor("y", [128, 128])], [weight("w", 128, 128)])
    with record(saved(proto, tmp_path / "m.onnx"), on) as run:
        assert run.top()["nodes_not_run"] == {"constant": ["folded"], "removed": ["gone"]}
        assert "constant" in run.blame("folded")["story"]["fate"]


def test_external_data_compression_and_names_with_commas(on, tmp_path):
    names = ["a, b", "<c> & 'd'\"", "é\\N"]
    nodes = [node("MatMul", "x w", "m", names[0]), node("Relu", "m", "r", names[1])]
    nodes += [node("MatMul", "r w", "y", names[2]), node("Abs", "y", "z")]
    proto = model(nodes, [tensor("x", ["n", 128])], [tensor("z", ["n", 128])], [weight("w", 128, 128)])
    path = saved(proto, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    (packed := tmp_path / "m.onnx.gz").write_bytes(gzip.compress(path.read_bytes()))
    for file in (path, packed):
        with record(file, on, shapes={"n": 256}, passes=True) as run:
            assert sorted(row["nodes"][0] for row in run.top()["rows"] if row["type"] == "MatMul") == [
                names[0],
                names[2],
            ]
            assert {name for group in groups(run) for name in group} == {*names, "Abs#3"}
    assert {file.name for file in tmp_path.iterdir()} == {
        "m.onnx",
        "m.onnx.gz",
        "weights.bin",
        "m.opb",
        "m.onnx.opb",
    }


@pytest.mark.parametrize("half", [False, True])
def test_openvino_ir_is_the_default_for_its_own_files(net, tmp_path, half):
    import openvino as ov

    ov.save_model(ov.Core().read_model(net), path := tmp_path / "net.xml", compress_to_fp16=half)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    with record(path, None, passes=True) as run:
        assert run.top()["setup"] == "openvino"
        convs = {group[0]: group for group in groups(run)}
        assert set(convs["block2/conv2"]) >= {"block2/conv2", "block2/add", "block2/relu2"}
        assert "wide/relu" in convs["wide/conv"]
        assert_conserved_everywhere(run)


def test_ort_is_the_default_for_onnx_and_takes_its_settings(net, tmp_path):
    assert cli_json("top", net)["setup"] == "ort"
    setup = "ort,opt=0,threads=2,provider=cpu,session.intra_op.allow_spinning=0,enable_mem_pattern=false"
    with record(net, setup) as run:
        assert (run.top()["threads"], run.top()["about"]["settings"]["opt"]) == (2, "none")
        assert sorted(groups(run)) == sorted([each.name] for each in onnx.load(net).graph.node)
        assert {row["basis"] for row in run.top()["rows"]} == {"exact"}


def test_openvino_takes_its_settings(net):
    setup = "openvino,threads=2,streams=2,precision=f32,ENABLE_CPU_PINNING=NO,env.ONEDNN_MAX_CPU_ISA=SSE41"
    with record(net, setup, runs=5) as run:
        top = run.top()
    assert top["about"]["settings"]["streams"] == str(min(2, len(os.sched_getaffinity(0))))
    assert all(block in [row["nodes"] for row in top["rows"]] for block in BLOCKS[::2])
    kernels = [row["kernel"] for row in top["rows"] if row["type"] == "Conv"]
    assert kernels
    assert not any("avx" in kernel for kernel in kernels)


def test_an_older_release_in_an_environment_without_opblame(net, on, backend, older, tmp_path):
    folder, versions = older
    with opblame.record(net, f"{on},python={folder}/bin/python", tmp_path / "old.opb", runs=20) as run:
        top = run.top()
        assert top["about"]["versions"][PACKAGES[backend]] == versions[PACKAGES[backend]]
        assert str(folder) not in top["setup"]
        assert all(block in groups(run) for block in BLOCKS)
        assert len([row for row in run.passes()["rows"] if row["kind"] == "pass"]) >= 3
        assert_conserved_everywhere(run)
    loads = opblame.bench(net, f"{on},python={folder}", requests=2, count=6)["rows"]
    assert [row["inferences"] for row in loads] == [6, 6]


def test_outputs_that_differ_under_the_profiler_are_announced_first(net, tmp_path):
    """Under this variable, the pinned release nearly always stops at some Conv, and skips the rest."""
    on, path = "openvino,threads=1,precision=f32,env.ONEDNN_VERBOSE=1", tmp_path / "run.opb"
    output = cli("record", net, "--on", on, "--no-passes", "--runs", 50, "-o", path).stdout
    ran = [row for row in cli_json("top", path)["rows"] if row["name"].startswith("Conv") and row["ms"]]
    convs = [node for node in onnx.load(net).graph.node if node.op_type == "Conv"]
    assert output.startswith("THE OUTPUTS DIFFER") == (len(ran) < len(convs))


def test_a_profile_that_hits_the_event_cap_says_so(tmp_path):
    with record(bodies_model(tmp_path / "m.onnx", 2, 70_000), "ort,threads=1", runs=8, sampler="none") as run:
        top = run.top()
    assert any(note.startswith("THE PROFILE IS CUT") for note in top["notes"])
    assert {row["calls"] for row in top["rows"]} == {1, 70_000}


WATCH = """
import os, sys
def note(event, arguments):
    sends = event in ("socket.connect", "socket.getaddrinfo", "urllib.Request")
    if sends or (event == "open" and "openvino_telemetry" + os.sep in str(arguments[0])):
        print("leak", event, file=log, flush=True)
        raise OSError("not in a test")
    if event == "import" and arguments[0] in ("onnxruntime", "openvino"):
        print(arguments[0], os.environ.get("ORT_DISABLE_TELEMETRY"), file=log, flush=True)
log = open(os.environ["WATCH_LOG"], "a")
sys.addaudithook(note)
"""


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("import opblame; opblame.record('m.onnx', 'ort', runs=1)", {"onnxruntime 1"}),
        ("import opblame; opblame.record('m.onnx', 'openvino', runs=1)", {"openvino 1"}),
        ("import opblame; opblame.bench('m.onnx', 'openvino', count=1)", {"openvino 1"}),
        ("import opblame.ovhelper", {"openvino 1"}),
        (
            "import openvino_telemetry",
            {"leak open"},
        ),  # The control: the package is there, and the hook sees it.
    ],
)
def test_telemetry_is_off_in_every_process(code, lines, tmp_path):
    matmul_model(tmp_path / "m.onnx", 16)
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    environment = {
        key: value for key, value in os.environ.items() if key not in ("ORT_DISABLE_TELEMETRY", "CI")
    }
    environment |= {"PYTHONPATH": str(tmp_path), "WATCH_LOG": str(tmp_path / "log")}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True)
    assert set((tmp_path / "log").read_text().splitlines()) == lines
    assert (done.returncode == 0) == ("leak open" not in lines), done.stderr


def test_given_inputs_decide_the_shapes(on, tmp_path):
    proto = model(
        [node("MatMul", "x w", "y", "mm")],
        [tensor("x", ["n", 64])],
        [tensor("y", ["n", 64])],
        [weight("w", 64, 64)],
    )
    np.savez(tmp_path / "in.npz", x=np.ones((300, 64), np.float32))
    with record(saved(proto, tmp_path / "m.onnx"), on, inputs=tmp_path / "in.npz") as run:
        assert "f32[300,64]" in run.show("graph", node="mm")["rows"][0]["text"]
