"""Who did what in MLIR's dumps: the inliner, fusions under another name, and several modules in one text."""

import pytest
from mlir_tools import run
from support import model, node, saved, tensor, weight

import opblame

CALLING = """\
func.func private @twice(%a: f32) -> f32 {
  %0 = arith.addf %a, %a : f32
  return %0 : f32
}
func.func @main(%x: f32) -> f32 {
  %0 = call @twice(%x) : (f32) -> f32
  %1 = math.exp %0 : f32
  return %1 : f32
}
"""
BEFORE, AFTER = "--mlir-print-ir-before-all", "--mlir-print-ir-after-all"


def imported(folder, *names):
    return opblame.import_files([folder / name for name in names], folder / "run.opb")


def log(folder, text, *flags):
    (folder / "in.mlir").write_text(text)
    flags = (*flags, "--mlir-disable-threading", "--mlir-print-debuginfo")
    run(folder, "mlir-opt", "in.mlir", *flags, "-o", "out.mlir", into="passes.log")


def changes(capture):
    return [(row["name"], row["removed"]) for row in capture.passes()["rows"][1:] if row["removed"]]


@pytest.mark.runtime
@pytest.mark.parametrize("scope", [[], ["--mlir-print-ir-module-scope"]], ids=["function", "module"])
@pytest.mark.parametrize("when", [[BEFORE], [AFTER], [BEFORE, AFTER]], ids=str)
def test_the_inliners_work_is_its_own(tmp_path, when, scope):
    log(tmp_path, CALLING, "--inline", "--cse", *when, *scope)
    with imported(tmp_path, "in.mlir", "passes.log") as capture:
        assert changes(capture) == [("inline", {"func.func": 1, "call": 1, "return": 1})]


@pytest.mark.runtime
def test_a_canonicalize_before_the_inliner_keeps_its_work(tmp_path):
    text = CALLING.replace("  return %1", "  %dead = math.sin %x : f32\n  return %1")
    log(tmp_path, text, "--pass-pipeline=builtin.module(func.func(canonicalize),inline)", AFTER)
    with imported(tmp_path, "in.mlir", "passes.log") as capture:
        assert changes(capture) == [
            ("canonicalize", {"math.sin": 1}),
            ("inline", {"func.func": 1, "call": 1, "return": 1}),
        ]


def chain(*ops):
    """A function in which each op feeds the next. Each is a type and a name."""
    kind = "tensor<1x2x4x4xf32>"
    lines = [
        f'    %{i + 1} = "{op}"(%{i}) : ({kind}) -> {kind} loc("{name}")' for i, (op, name) in enumerate(ops)
    ]
    body = "\n".join(lines)
    head = f"func.func @main(%0: {kind}) -> {kind}"
    return f"module {{\n  {head} {{\n{body}\n    return %{len(ops)} : {kind}\n  }}\n}}\n"


ORIGIN = chain(("top.Conv", "11_Conv"), ("top.Relu", "12_Relu"), ("top.Softmax", "y_Softmax"))


@pytest.mark.parametrize("conv", ["top.Conv", "tpu.Conv2D"])
def test_a_fused_op_that_takes_its_last_nodes_name(tmp_path, conv):
    (tmp_path / "origin.mlir").write_text(ORIGIN)
    (tmp_path / "top.mlir").write_text(chain((conv, "12_Relu"), ("top.Softmax", "y_Softmax")))
    with imported(tmp_path, "origin.mlir", "top.mlir") as capture:
        [step] = capture.blame("11_Conv")["story"]["steps"]
    assert (step["what"], step["fused_with"]) == ("fused", ["12_Relu"])


def test_an_op_that_is_gone_is_not_fused_into_its_user(tmp_path):
    (tmp_path / "origin.mlir").write_text(ORIGIN)
    (tmp_path / "top.mlir").write_text(chain(("tpu.Active", "12_Relu"), ("top.Softmax", "y_Softmax")))
    with imported(tmp_path, "origin.mlir", "top.mlir") as capture:
        assert [step["what"] for step in capture.blame("11_Conv")["story"]["steps"]] == ["removed"]


@pytest.mark.parametrize("fits", [True, False])
def test_ops_that_are_named_after_their_results(tmp_path, fits):
    a, b, y = ("11", "12", "y") if fits else "abc"
    nodes = [node("Conv", "x w", a, "stem"), node("Relu", a, b, "act"), node("Softmax", b, y, "soft")]
    ends = [tensor("x", [1, 2, 4, 4])], [tensor(y, [1, 2, 4, 4])]
    saved(model(nodes, *ends, [weight("w", 2, 2, 1, 1)]), tmp_path / "net.onnx")
    (tmp_path / "origin.mlir").write_text(ORIGIN)
    with imported(tmp_path, "net.onnx", "origin.mlir") as capture:
        found = [row["nodes"] for row in capture.show("origin")["rows"] if '"top.' in row["text"]]
        is_noted = any("cannot be traced back to the model" in note for note in capture.passes()["notes"])
    assert (found, is_noted) == (([["stem"], ["act"], ["soft"]], False) if fits else ([[], [], []], True))


def printed(op, name):
    """A module with its aliases before and after it, as the printer writes one."""
    return f"""\
#loc1 = loc("x")
#map = affine_map<(d0) -> (d0 + {len(op)})>
module {{
  func.func @main(%x: f32 loc("x")) -> f32 {{
    %0 = {op} %x {{at = #map}} : f32 loc(#loc2)
    %1 = math.absf %0 : f32
    return %1 : f32 loc(#loc)
  }} loc(#loc)
}} loc(#loc)
#loc = loc(unknown)
#loc2 = loc("{name}")
"""


def nodes_by_op(capture, stage):
    rows = [row for row in capture.show(stage)["rows"] if " = math." in row["text"]]
    return [(row["text"].split()[2], *row["nodes"]) for row in rows]


@pytest.mark.parametrize("between", ["", "// -----\n"])
def test_each_module_of_a_file_has_its_own_aliases_and_nodes(tmp_path, between):
    (tmp_path / "a.mlir").write_text(between.join([printed("math.exp", "one"), printed("math.tanh", "two")]))
    with imported(tmp_path, "a.mlir") as capture:
        assert nodes_by_op(capture, "source") == [
            ("math.exp", "one"),
            ("math.absf", "math.absf#1"),
            ("math.tanh", "two"),
            ("math.absf", "module#1/math.absf#1"),
        ]
        maps = [row["text"] for row in capture.show("source")["rows"] if "{at" in row["text"]]
    assert ["d0 + 8" in maps[0], "d0 + 9" in maps[1]] == [True, True]


def test_a_name_in_two_modules_is_two_nodes_in_every_stage(tmp_path):
    (tmp_path / "a.mlir").write_text(printed("math.exp", "act") + printed("math.tanh", "act"))
    (tmp_path / "b.mlir").write_text(printed("math.exp2", "act") + printed("math.sin", "act"))
    with imported(tmp_path, "a.mlir", "b.mlir") as capture:
        assert nodes_by_op(capture, "b")[::2] == [("math.exp2", "act"), ("math.sin", "module#1/act")]


@pytest.mark.runtime
def test_a_log_of_several_compilations_blames_no_pass_for_the_next_module(tmp_path):
    log(
        tmp_path,
        CALLING + "// -----\n" + CALLING.replace("math.exp", "math.sin"),
        "--split-input-file",
        "--cse",
        AFTER,
    )
    with imported(tmp_path, "passes.log") as capture:
        assert changes(capture) == []
        assert capture.passes()["alarms"][0].startswith("THE PASSES ARE THOSE OF THE FIRST MODULE")
    with pytest.raises(opblame.OpblameError, match="one by one"):
        imported(tmp_path, "in.mlir", "passes.log")


def test_a_second_compilation_of_one_function_without_locations(tmp_path):
    def dump(title, function, op):
        banner = f"// -----// IR Dump After {title} //----- //"
        return f"{banner}\nmodule {{\n  {function} @k() {{\n    {op}\n  }}\n}}\n"

    once = dump("cse", "tt.func", "tt.dot") + dump("to-llvm", "llvm.func", "llvm.fmul")
    (tmp_path / "passes.log").write_text(once + once.replace("fmul", "fadd"))
    with imported(tmp_path, "passes.log") as capture:
        assert changes(capture) == [("to-llvm", {"tt.func": 1, "tt.dot": 1})]
        assert "are not read: 2" in capture.passes()["alarms"][0]


@pytest.mark.runtime
def test_a_dump_under_a_damaged_banner_is_counted(tmp_path):
    log(tmp_path, CALLING, "--cse", "--inline", AFTER)
    text = (tmp_path / "passes.log").read_text()
    (tmp_path / "passes.log").write_text(text.replace("(inline) //----- //", "(inl"))
    with imported(tmp_path, "passes.log") as capture:
        assert any("under a damaged banner: 1" in note for note in capture.passes()["notes"])
