import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opblame.formats.mlir.dump_tree import find_dumps, group_by_pass
from opblame.formats.mlir.origins import link, stated_origins
from opblame.formats.mlir.outline import outline
from opblame.formats.mlir.source_nodes import read_source, tensor_spec
from opblame.formats.mlir.syntax import unquote
from opblame.formats.mlir.unit_history import UnitHistory
from opblame.formats.mlir.units import Part
from opblame.model.compilation import Line, Listing, Stage

BASE = Listing([Line(f"node {i}", "op", nodes=(i,)) for i in range(1, 5)])


def linked(text):
    """A location here is the number of a line of BASE, which is also its node."""
    found = outline(text)
    return link(found, stated_origins(found, lambda at: (int(at),) if at.isdecimal() else ()), BASE)


def test_locations_of_ops_that_span_lines():
    found = outline(
        """func.func @f(%a: f32 loc("a")) {
  %0 = linalg.reduce ins(%a : f32)
    (%in: f32 loc(unknown)) {
      linalg.yield %in : f32 loc("y")
    } loc(fused["r", callsite("c" at "d":1:2)])
  stream.cmd.dispatch @k {
    ro %0[%c0 for %c4] : !stream.resource<external>
  } loc("k")
  cf.assert %c, "bad loc(x) {" loc("a ) b"("f":1:1))
} loc("f")"""
    )
    ops = [
        (op, parent, at)
        for op, parent, at in zip(found.ops, found.parents, found.locations, strict=True)
        if op
    ]
    assert ops == [
        ("func.func", 0, '"f"'),
        ("linalg.reduce", 1, 'fused["r", callsite("c" at "d":1:2)]'),
        ("linalg.yield", 2, '"y"'),
        ("stream.cmd.dispatch", 1, '"k"'),
        ("cf.assert", 1, '"a ) b"("f":1:1)'),
    ]
    assert (found.texts[0], found.texts[8]) == ("func.func @f(%a: f32) {", '  cf.assert %c, "bad loc(x) {"')


@settings(derandomize=True, database=None)
@given(st.text())
def test_any_name_survives_as_a_location(name):
    escaped = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in name.encode())
    found = outline(f'%0 = a.b {{x = "{escaped}"}} loc("{escaped}")')
    assert (found.ops, unquote(found.locations[0])) == (["a.b"], name)


def test_weights_are_left_out_and_small_constants_kept():
    small, large = f"dense<{[1] * 16}>", f"dense<{[[1] * 9] * 2}>"
    found = outline(f'%0 = a.c {small}\n%1 = a.c {large}\n%2 = a.c dense<"0x00FF">')
    assert [text[9:] for text in found.texts] == [small, *["dense_resource<__elided__>"] * 2]


def test_a_lost_multiply_add_follows_its_operands_and_not_the_next_node():
    listing = linked(
        """func.func @f() {
  %c = arith.constant 0.0 : f32 loc(unknown)
  %0 = scf.for %i = %c {
    %1 = affine.apply %i loc(unknown)
    %2 = memref.load %m[%1] loc(1)
    %3 = vector.fma %2, %2, %c loc(unknown)
    scf.yield %3 loc(unknown)
  } loc(2)
  %4 = arith.maximumf %0, %c loc(2)
  test.alone loc(unknown)
} loc(3)"""
    )
    assert [(line.nodes, line.basis) for line in listing.lines if line.op] == [
        ((3,), "exact"),
        ((), None),
        ((2,), "exact"),
        ((1,), "inferred"),
        ((1,), "exact"),
        ((1,), "inferred"),
        ((1,), "inferred"),
        ((2,), "exact"),
        ((3,), "inferred"),
    ]


def test_a_fill_belongs_to_its_users_and_not_to_the_first_node_that_had_one():
    listing = linked(
        """func.func @f() {
  %0 = tensor.empty() loc(1)
  %1 = linalg.fill outs(%0) loc(1)
  %2 = linalg.matmul outs(%1) loc(2)
  %3 = linalg.matmul outs(%1) loc(3)
} loc(4)"""
    )
    assert (listing[2].nodes, listing[3].nodes, listing[3].origins) == ((2, 3), (2, 3), (1,))


def test_history_compares_a_function_with_its_last_dump():
    history = UnitHistory()

    def advance(name, path, text):
        stage = Stage(name, name, "pass")
        return stage, *history.advance(stage, [Part(path, outline(text))], linked(text))

    function = "func.func @f() {\n  %0 = a.mul loc(1)\n  %1 = a.add %0 loc(2)\n} loc(3)"
    advance("one", (), "module {\n  " + function.replace("\n", "\n  ") + "\n} loc(4)")
    assert not history.differs(Part(("func_func_f",), outline(function)))
    fused = """func.func @f() {
  linalg.generic {
    %0 = a.mul loc(1)
    a.add loc(2)
    a.new loc(unknown)
  } loc(2)
} loc(3)"""
    stage, [edit], changes = advance("two", ("func_func_f",), fused)
    assert edit == ("func.func @f", [(1, 7)], "one", [(2, 5)])
    assert (stage.added, stage.removed, stage.origins_lost) == ({"linalg.generic": 1, "a.new": 1}, {}, 1)
    assert {node: change.fused_with for node, change in changes.items()} == {1: [2], 2: [1]}


def test_dumps_of_one_pass_on_many_functions_come_out_together_and_in_order(tmp_path):
    files = ["0_inline", "f/0_0_tile", "f/0_1_cse", "f/0_2_lower", "f/0_3_cse", "1_link", "g/1_2_last"]
    for name in (*files, "g/0_0_lower", "g/0_1_cse"):
        (tmp_path / "root" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "root" / f"{name}.mlir").touch()
    groups = [(group[0].title, len(group)) for group in group_by_pass(find_dumps(tmp_path))]
    assert groups == [
        ("inline", 1),
        ("tile", 1),
        ("cse", 1),
        ("lower", 2),
        ("cse", 2),
        ("link", 1),
        ("last", 1),
    ]


def test_the_ops_of_a_module_are_its_nodes():
    nodes, listing = read_source(
        outline(
            """module {
  func.func @main() {
    %0 = tensor.empty() loc("dense/1")
    %1 = linalg.matmul loc("dense/1")
    %2 = scf.for {
      %3 = linalg.generic {
        %4 = arith.addf loc("m.mlir":8:1)
      } loc("m.mlir":7:1)
      scf.yield loc(unknown)
    } loc(unknown)
  } loc(unknown)
  func.func @other() {
    %0 = math.exp loc(unknown)
  } loc(unknown)
} loc(unknown)"""
        ),
        "main",
    )
    assert [(node.name, node.type, node.where) for node in nodes] == [
        ("dense/1", "linalg.matmul", ""),
        ("scf.for#2", "scf.for", ""),
        ("scf.for#2/body/linalg.generic#0", "linalg.generic", "line 7"),
        ("other/math.exp#0", "math.exp", ""),
    ]
    assert listing[7].nodes == (2,)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tensor<?x3xbf16>", ("bfloat16", (None, 3))),
        ("tensor<i1>", ("bool", ())),
        ("tensor<*xui8>", ("uint8", None)),
        ("!torch.vtensor<[1,?],si64>", ("int64", (1, None))),
        ("f32", ("float32", ())),
        ("!hal.buffer_view", None),
    ],
)
def test_argument_types(text, expected):
    spec = tensor_spec("x", text)
    assert (spec and (spec.dtype, spec.shape)) == expected
