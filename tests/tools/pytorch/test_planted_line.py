"""A slow line in one of four equal layers, in eager mode and inside a kernel that Inductor has fused."""

import gzip
import shutil
import sqlite3
import subprocess
import sys

import pytest
from support import assert_conserved, assert_conserved_everywhere
from torch_support import NETS, line_of, net, place_of

import opblame

pytestmark = [pytest.mark.runtime, pytest.mark.alone]

PLAIN_COMPILE = """
import pathlib, torch, torch_nets
from torch._inductor.codecache import PyCodeCache
torch.set_num_threads(2)
model, inputs = torch_nets.planted()
with torch.no_grad():
    torch.compile(model)(*inputs)
print(pathlib.Path(PyCodeCache.modules[-1].__file__).read_text(), end="")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    shutil.copy(NETS, folder)
    return folder


def recorded(folder, setup):
    return opblame.record(net("planted", folder / NETS.name), setup, folder / f"{setup}.opb", runs=400)


@pytest.fixture(scope="module")
def eager(folder):
    with recorded(folder, "torch,threads=1") as run:
        yield run


@pytest.fixture(scope="module")
def compiled(folder, cpp_compiler):
    with recorded(folder, "inductor,threads=2") as run:
        yield run


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return request.getfixturevalue(request.param)


def test_the_planted_line_leads_by_itself(run):
    """On some processors the four products together take as long, so it is held against their mean."""
    result = run.top("line")
    (products,) = [row for row in result["rows"] if row["line"] == line_of("product")]
    slowest = next(row for row in result["rows"] if row is not products)
    assert (slowest["file"], slowest["line"]) == (NETS.name, line_of("planted"))
    assert len(slowest["lines"]) == 1
    assert slowest["ms"] > 2 * products["ms"] / 4
    assert result["unattributed"]["no_line"] == pytest.approx(0, abs=1e-9)
    assert not result["alarms"]
    assert not [note for note in result["notes"] if "lacks" in note]
    assert_conserved(result)
    assert_conserved_everywhere(run)


def test_blame_names_the_one_layer_and_a_hot_loop(run):
    blamed = run.blame(place_of("planted"))
    assert [row["scopes"] for row in blamed["python"]["instances"]] == [["blocks.2"]]
    assert blamed["nodes"] == ["blocks.2/lgamma"]
    assert blamed["hot_loop"]["rows"]


def test_each_of_the_equal_layers_has_its_own_time(run):
    instances = run.blame(place_of("product"))["python"]["instances"]
    assert sorted(row["scopes"][0] for row in instances) == [f"blocks.{index}/fc" for index in range(4)]
    assert all(row["ms"] > 0 for row in instances)


def test_a_product_has_its_rate(run):
    [row] = [row for row in run.top()["rows"] if row["nodes"] == ["blocks.1/fc/linear"]]
    assert row["gflop_s"] * row["ms"] * 1e6 == pytest.approx(2 * 8192 * 16 * 16)


def test_pythons_time_is_shown_apart(run):
    result = run.top()
    assert 0 < result["python_ms"] < 0.5 * result["total_ms"]
    assert result["unattributed"]["python"] == pytest.approx(result["python_ms"])


def test_each_eager_op_is_a_launch(eager):
    ops_of_layer = ["aten::linear", "aten::abs", "aten::add", "aten::clamp", "aten::mul"]
    rows = eager.top()["rows"]
    assert sorted(row["type"] for row in rows) == sorted([*ops_of_layer * 4, "aten::lgamma"])
    assert {(row["calls"], row["basis"]) for row in rows} == {(1, "exact")}


def test_the_planted_line_is_fused_with_its_neighbours_which_get_little(compiled):
    [launch] = compiled.blame(place_of("planted"))["launches"]
    assert set(launch["nodes"]) == {f"blocks.2/{name}" for name in ("abs", "add", "lgamma", "clamp", "mul")}
    assert launch["ms"] > 0.8 * launch["launch_ms"]


def test_layers_that_share_a_kernel_are_launches_of_their_own(compiled):
    [launch] = compiled.blame("blocks.1/abs")["launches"]
    [other] = launch["shares_kernel_with"]
    assert {node.partition("/")[0] for node in compiled.blame(other)["nodes"]} == {"blocks.3"}
    assert launch["launch_ms"] > 0
    assert compiled.blame(other)["ms"] > 0


def test_the_stages_lead_from_dynamos_graph_to_the_instructions(compiled):
    names = [row["name"] for row in compiled.passes()["rows"]]
    assert names[:2] == ["source", "aot_autograd"]
    assert names[-6:] == ["ir_pre_fusion", "ir_post_fusion", "graph", "schedule", "cpp", "asm"]
    hottest = max(compiled.show("cpp", hot=True)["rows"], key=lambda row: row["ms"])
    assert "lgamma" in hottest["text"]
    assert hottest["nodes"] == ["blocks.2/lgamma"]


def test_the_generated_code_is_that_of_a_plain_compile(compiled, folder):
    plain = subprocess.check_output([sys.executable, "-c", PLAIN_COMPILE], cwd=folder, text=True)
    assert [row["text"] for row in compiled.show("cpp")["rows"]] == plain.split("\n")


def test_eager_and_compiled_are_lined_up(eager, compiled):
    rows = [row for row in opblame.diff(eager, compiled)["rows"] if row["nodes"]]
    assert len(rows) == 8
    assert all(row["a_ms"] and row["b_ms"] for row in rows)
    assert all(len({node.partition("/")[0] for node in row["nodes"]}) == 1 for row in rows)


def test_memory_is_what_the_program_holds(eager, compiled):
    tensor_bytes = 8192 * 16 * 4
    # In `x * y.clamp()`, Python holds the layer's input, `y`, the clamped `y`, and the result.
    assert eager.memory()["peak_bytes"] == 4 * tensor_bytes
    assert compiled.memory()["peak_bytes"] <= 2 * tensor_bytes
    assert not compiled.memory()["estimated"]


def test_the_pictures_and_exports_have_the_line(run, tmp_path):
    assert "blocks.2/lgamma" in run.graph().dot()
    assert opblame.report(run).data["views"]
    run.export("csv", tmp_path / "run.csv")
    assert "torch.lgamma(y)" in (tmp_path / "run.csv").read_text()
    run.export("pprof", tmp_path / "run.pb.gz")
    assert NETS.name.encode() in gzip.decompress((tmp_path / "run.pb.gz").read_bytes())


def test_a_capture_has_no_folder_and_no_line_of_another_function(run, tmp_path):
    run.write_stages(tmp_path / "stages")
    text = "".join(path.read_text() for path in (tmp_path / "stages").iterdir())
    with sqlite3.connect(run.path) as database:
        text += "".join(database.iterdump())
    assert "torch.lgamma(y)" in text
    for private in ("private-folder", "site-packages", "/tmp/", "graph_break"):
        assert private not in text
