"""The frames in MLIR's locations. In the fixture, which is JAX's, `main` calls `layer` twice."""

import pytest
from places import FIXTURES

import opblame
from opblame.formats.mlir.outline import outline
from opblame.formats.mlir.python_frames import FrameReader
from opblame.formats.mlir.source_nodes import read_source
from opblame.model.compilation import Node
from opblame.tools.tensorflow.dialect.python_frames import with_python_frames

MODULE = FIXTURES / "jax/net.mlir"
OPS_PY = '"/v/tensorflow/python/framework/ops.py":1278:1'


@pytest.mark.parametrize(
    ("location", "frames"),
    [
        ('"/p/a.py":3:1', [(3, "")]),
        ('"Relu"("/p/a.py":3:1)', [(3, "")]),
        ('"jit(f)/sin"("f"("/p/a.py":3:1 to :9))', [(3, "f")]),
        ('callsite("g"("a.py":3:1) at callsite(unknown at "f"("a.py":8:1)))', [(8, "f"), (3, "g")]),
        ('fused<"x">[callsite("a.py":3:1 at "a.py":8:1), callsite("a.py":4:1 at "a.py":8:1)]', [(8, "")]),
        ('fused["a.py":3:1, "a.py":4:1]', []),
        ('"model.mlir":3:1', []),
        (
            f'fused["Sin:", callsite("Sin"("a.py":9:1) at callsite("a.py":3:1 at {OPS_PY}))]',
            [(9, ""), (3, ""), (1278, "")],
        ),
        ("#loop", [(3, "")]),
        ('callsite("a.py":3:1 at', []),
    ],
)
def test_a_location_gives_its_frames_with_the_outermost_first(location, frames):
    reader = FrameReader({"#loop": 'callsite("a.py":3:1 at #loop)'})
    assert [(frame.line, frame.function) for frame in reader.stack_of(location)] == frames


def test_ops_of_one_name_are_a_node_for_each_stack(tmp_path):
    with opblame.import_files([MODULE], tmp_path / "run.opb") as run:
        assert run.blame("model.py:6")["nodes"] == ["jit(main)/dot_general#2", "jit(main)/tanh#2"]
        assert run.blame("model.py:7")["nodes"] == ["jit(main)/dot_general#3", "jit(main)/sin"]


def test_a_later_dump_leads_to_the_node_of_its_own_line(tmp_path):
    lowered = MODULE.read_text().replace("stablehlo.", "mhlo.")
    (tmp_path / "passes.log").write_text(f"// -----// IR Dump After ToHlo (to-hlo) //----- //\n{lowered}")
    with opblame.import_files([MODULE, tmp_path / "passes.log"], tmp_path / "run.opb") as run:
        rows = run.show(run.passes()["rows"][-1]["stage"])["rows"]
        assert [row["nodes"] for row in rows if "%4 = " in row["text"]] == [["jit(main)/dot_general#3"]]


def test_a_function_with_several_callers_does_not_keep_the_first_ones_line():
    text = """\
module {
  func.func @main(%x: f32) -> f32 {
    %0 = call @act(%x) : (f32) -> f32 loc("first"("a.py":5:1))
    %1 = call @act(%0) : (f32) -> f32 loc("second"("a.py":6:1))
    return %1 : f32 loc(unknown)
  } loc(unknown)
  func.func private @act(%x: f32) -> f32 {
    %0 = math.sin %x : f32 loc("sin"("a.py":5:1))
    %1 = math.cos %0 : f32 loc("cos"(callsite("a.py":2:1 at "a.py":5:1)))
    return %1 : f32 loc(unknown)
  } loc(unknown)
} loc(unknown)"""
    nodes, _ = read_source(outline(text), "main")
    lines = {node.name: [frame.line for frame in node.frames] for node in nodes}
    assert lines == {"first": [5], "second": [6], "sin": [], "cos": [2]}


def test_tensorflows_nodes_get_the_frames_of_the_users_text():
    text = f"""\
func.func @main(%x: tensor<f32>) -> tensor<f32> {{
  %0 = "tf.Sin"(%x) : (tensor<f32>) -> tensor<f32> loc(#loc1)
  return %0 : tensor<f32>
}}
#loc1 = loc(fused["Sin:", callsite("head/Sin"("a.py":9:1) at callsite("a.py":3:1 at {OPS_PY}))])
"""
    nodes = with_python_frames([Node("head/Sin", "tf.Sin", 2), Node("other", "tf.Cos", 3)], text)
    assert [[frame.line for frame in node.frames] for node in nodes] == [[9, 3, 1278], []]
