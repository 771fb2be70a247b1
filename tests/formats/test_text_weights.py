"""No spelling of a large constant reaches a capture through a compiler's text."""

import json
from contextlib import suppress

import pytest
from support import cli, model, node, saved, tensor

import opblame
from opblame.formats.mlir.elided_constants import without_values
from opblame.formats.mlir.outline import outline

SECRET = "5678"


def listed(form, count=17, between=", "):
    return between.join(form.format(f"{SECRET}{index}") for index in range(count))


def stored_text(*paths):
    with opblame.import_files(paths, paths[0].with_suffix(".opb")) as run:
        stages = [run.show(row["stage"])["rows"] for row in run.passes()["rows"]]
    return json.dumps([row["text"] for rows in stages for row in rows])


MLIR = {
    "dense": f"dense<[{listed('{}.5')}]> : tensor<17xf32>",
    "rows": f"dense<[[{listed('{}', 9)}], [{listed('{}', 9)}]]> : tensor<2x9xi32>",
    "strings": "dense<[" + listed('"a>{}]"') + "]> : tensor<17x!tf_type.string>",
    "complex": f"dense<[{listed('({}.0, 1.0)')}]> : tensor<17xcomplex<f32>>",
    "array": f"array<i64: {listed('{}')}>",
    "list": f"[{listed('{}.5 : f32')}]",
    "lists": f"[[{listed('{}', 9)}], [{listed('{}', 9)}]]",
    "labels": "[" + listed('"%{}"') + "]",
    "tensors": f"[{listed('dense<{}.0> : tensor<f32>')}]",
    "attributes": f"[{listed('#my.value<x = {}>')}]",
    "sparse": f"sparse<[{listed('[{}]')}], [{listed('{}.5')}]> : tensor<999999xf32>",
    "hex": f'dense<"0x{SECRET * 17}"> : tensor<17xi16>',
    "opaque": f'opaque<"tf", "0x{SECRET * 17}"> : tensor<17xi16>',
    "proto": f'#tf_type<tensor_proto : "0x{SECRET * 17}">',
    "bytes": '"' + f"{SECRET}\\80\\00" * 3 + '"',
    "base64": f'"{SECRET * 70}=="',
}


@pytest.mark.parametrize("spelling", MLIR)
def test_each_spelling_in_a_file_an_alias_a_comment_and_a_log(tmp_path, spelling):
    value = MLIR[spelling]
    function = f'func.func @f() {{\n  %0 = "my.op"() {{v = {value}, kept = 7}} : () -> f32 loc("n")\n}}\n'
    aliased = f"#v = {value}\n// CHECK: {value}\n" + function.replace(value, "#v")
    for name, text in {
        "a.mlir": function,
        "b.mlir": aliased,
        "c.log": f"// *** IR Dump After a ***\n{function}",
    }.items():
        (tmp_path / name).write_text(text)
        stored = stored_text(tmp_path / name)
        assert SECRET not in stored
        assert "kept = 7} : () -> f32" in stored


@pytest.mark.parametrize("form", ["dense<[{}]> : tensor<17xf32>", "[{}]", "array<f32: {}>"])
def test_a_list_over_several_lines_leaves_the_others_their_numbers(tmp_path, form):
    value = form.format(listed("{}.5", between=",\n    "))
    (path := tmp_path / "a.mlir").write_text(
        f'func.func @f() {{\n  "my.a"() {{v = {value}}} : () -> ()\n  "my.b"() : () -> ()\n}}\n'
    )
    texts = json.loads(stored_text(path))
    assert SECRET not in "".join(texts)
    assert "my.b" in texts[18]


def test_resources_globals_and_a_line_that_is_cut_off():
    assert SECRET not in "".join(outline(f'{{-#\n  dialect_resources: {{\n  blob: "0x{SECRET * 17}"').texts)
    assert SECRET not in without_values(f'llvm.mlir.global internal constant @constant_0("{SECRET * 5}")')
    assert SECRET not in without_values(f"error: see current operation: [{listed('{}')}")


@pytest.mark.parametrize(
    "text",
    [
        f"my.op {{v = [{listed('{}', 16)}], w = array<i64: {listed('{}', 16)}>}}",
        f"my.op [{listed('%v{}')}]",
        f"func.call @f({listed('%v{}')}) : ({listed('tensor<{}xf32>')}) -> ()",
        f"my.op {{maps = [{listed('affine_map<(a, b, c) -> (a, b, {})>', 5)}]}}",
        'llvm.mlir.global internal constant @om_name("/encoder/layer.0/MatMul\\00")',
        'my.op {onnx_node_name = "a long name with \\01 and \\C3\\A9 in it"}',
    ],
)
def test_what_is_no_large_constant_stays(text):
    assert without_values(text) == text


HLO = {
    "constant": f"f32[17]{{0}} constant({{{listed('{}')}}})",
    "rows": f"f32[2,9]{{1,0}} constant({{ {{ /*i0=0*/ {listed('{}', 9)} }},\n{{ {listed('{}', 9)} }}\n}})",
    "tuple": f"(f32[9], f32[9]) constant(( {{{listed('{}', 9)}}}, {{{listed('{}', 9)}}} ))",
    "literal": f'f32[] custom-call(), custom_call_target="t", literal=f32[17] {{{listed("{}")}}}',
    "config": f'f32[] custom-call(), backend_config={{"w":[{listed("{}")}],"b":"{SECRET * 70}"}}',
}


@pytest.mark.parametrize("spelling", HLO)
def test_each_spelling_in_hlo(tmp_path, spelling):
    lines = [f"%c = {HLO[spelling]}", "%k = f32[2] constant({7, 8})", "ROOT %y = f32[2] add(%k, %k)"]
    (path := tmp_path / "m.txt").write_text(
        "HloModule m\nENTRY %main () -> f32[2] {\n  " + "\n  ".join(lines) + "\n}\n"
    )
    stored = stored_text(path)
    assert SECRET not in stored
    assert "constant({7, 8})" in stored


def test_the_members_of_glows_nodes_and_instructions(tmp_path):
    values = f"[{listed('{}')}]"
    graph = f"Graph structure f:\nBucketize\nName : b\nBoundaries : {values}\nUsers : 1\nResult : float<2>\n"
    instruction = f"0 %b = bucketize @out %y, @in %x {{ Boundaries: {values}}}"
    code = f"function f\ndeclare {{\n}}\ncode {{\n  {instruction}\n}}\n"
    for name, text in {"graph.txt": graph, "ir.txt": code}.items():
        (tmp_path / name).write_text(text)
        stored = stored_text(tmp_path / name)
        assert SECRET not in stored
        assert "Boundaries" in stored


@pytest.mark.runtime
def test_a_recording_that_iree_refuses_or_not(tmp_path):
    nodes = [
        node("Constant", "", "k", "k", value_floats=[5678.5 + i for i in range(64)]),
        node("Mul", "x k", "y", "mul"),
    ]
    path = saved(model(nodes, [tensor("x", [8, 64])], [tensor("y", [8, 64])]), tmp_path / "k.onnx")
    with suppress(opblame.OpblameError):
        opblame.record(path, "iree", tmp_path / "k.opb", runs=2, passes=False).close()
    shown = cli("show", tmp_path / "k.opb", "import").stdout
    assert "onnx.Mul" in shown
    assert "5.6785" not in shown
