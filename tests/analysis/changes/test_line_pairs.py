"""Two forms of one PyTorch model are lined up by module and line, whatever their ops are called."""

import pytest
from made_up_lines import MadeUpNode, own, write

import opblame

CALL = own(30, "x = block(x)")
PRODUCT = own(10, "y = self.fc(x)")
GATE = own(11, "y = gate(y)")
HELPER = own(3, "return y * y.sigmoid()")


def eager_nodes():
    nodes = {}
    for layer in ("blocks.0", "blocks.1"):
        nodes[f"{layer}/linear"] = MadeUpNode("aten::linear", (CALL, PRODUCT), layer)
        nodes[f"{layer}/sigmoid"] = MadeUpNode("aten::sigmoid", (CALL, GATE, HELPER), layer)
        nodes[f"{layer}/mul"] = MadeUpNode("aten::mul", (CALL, GATE, HELPER), layer)
    return nodes


def exported_nodes(wrapper="", moved_by=0):
    """The exporter drops the helper's frame, and spells the product in two ops."""
    call, product, gate = (frame._replace(line=frame.line + moved_by) for frame in (CALL, PRODUCT, GATE))
    nodes = {}
    for index in (0, 1):
        scope = f"{wrapper}blocks.{index}"
        nodes[f"MatMul_{index}"] = MadeUpNode("MatMul", (call, product), scope)
        nodes[f"Add_{index}"] = MadeUpNode("Add", (call, product), scope)
        nodes[f"Swish_{index}"] = MadeUpNode("Swish", (call, gate), scope)
    return nodes


@pytest.mark.parametrize("changes", [{}, {"wrapper": "model/"}, {"moved_by": 1}], ids=str)
def test_each_line_of_each_layer_is_a_row(changes, tmp_path):
    exported = exported_nodes(**changes)
    times = {name: 10.0 if name.endswith("1") else 1.0 for name in exported}
    with (
        write(tmp_path / "a.opb", eager_nodes(), backend="torch", between_launches="python") as a,
        write(tmp_path / "b.opb", exported, times) as b,
    ):
        rows = [row for row in opblame.diff(a, b)["rows"] if row["nodes"]]
    by_node = {node: (row["a_ms"], row["b_ms"]) for row in rows for node in row["nodes"]}
    assert len(rows) == 4
    assert by_node["blocks.0/linear"] == (1.0, 2.0)
    assert by_node["blocks.1/linear"] == (1.0, 20.0)
    assert by_node["blocks.0/sigmoid"] == by_node["blocks.0/mul"] == (2.0, 1.0)
    assert by_node["blocks.1/sigmoid"] == by_node["blocks.1/mul"] == (2.0, 10.0)
